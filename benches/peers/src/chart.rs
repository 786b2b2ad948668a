//! The headline chart. It is drawn from the page's tables, since two programs write those.

use std::fmt::{self, Write};

/// Each one's title, the row that it shows, and whether more is better.
const PANELS: [(&str, &str, bool); 4] = [
    ("Producer: records for a CPU second", "records per CPU second, 12 partitions, a callback each", true),
    ("Producer: p99 latency, no linger", "p99 at 20,000 a second, `linger.ms=0`", false),
    ("Router: a key's route, one topic", "keyed route by name, one topic", false),
    ("Router: a key's route, 1,000 topics", "keyed route by name, 1,000 topics at random", false),
];
const PANEL_WIDTH: usize = 440;
const PANEL_HEIGHT: usize = 180;
const LABEL_WIDTH: usize = 146;
const LONGEST_BAR: f64 = 210.0;

struct Bar<'a> {
    who: &'a str,
    shown: &'a str,
    value: f64,
}

pub fn svg(page: &str) -> String {
    let width = 2 * PANEL_WIDTH;
    let height = 2 * PANEL_HEIGHT;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#222">
<title>kmeta's producer and router beside their peers</title>
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
"##
    );
    for (index, (title, row, is_more_better)) in PANELS.into_iter().enumerate() {
        let corner = [index % 2 * PANEL_WIDTH, index / 2 * PANEL_HEIGHT];
        panel(&mut svg, corner, title, bars(page, row), is_more_better).unwrap();
    }
    svg + "</svg>\n"
}

/// From the first table that has this row.
fn bars<'a>(page: &'a str, row: &str) -> Vec<Bar<'a>> {
    let cells = |line: &'a str| line.split('|').skip(1).map(str::trim);
    let found = page.split("\n\n").find_map(|table| {
        let line = table.lines().find(|line| cells(line).next() == Some(row))?;
        Some(cells(table.lines().next()?).zip(cells(line)))
    });
    let columns = found.unwrap_or_else(|| panic!("the page has no row {row:?}"));
    let bar = |(who, cell): (&'a str, &'a str)| {
        let shown = cell.split(" ±").next().unwrap();
        let (number, unit) = shown.split_once(' ').unwrap_or((shown, "ns"));
        let thousands = ["ns", "µs", "ms", "s"].iter().position(|known| *known == unit).unwrap();
        Bar {
            who,
            shown,
            value: number.replace(',', "").parse::<f64>().unwrap() * 1e3_f64.powi(thousands as i32),
        }
    };
    columns.skip(1).filter(|(_, cell)| !cell.is_empty()).map(bar).collect()
}

fn panel(
    svg: &mut String,
    [left, top]: [usize; 2],
    title: &str,
    mut bars: Vec<Bar<'_>>,
    is_more_better: bool,
) -> fmt::Result {
    bars.sort_by(|a, b| a.value.total_cmp(&b.value));
    let longest = bars.last().map_or(1.0, |bar| bar.value);
    if is_more_better {
        bars.reverse();
    }
    let better = if is_more_better { "more" } else { "less" };
    writeln!(svg, r#"<text x="{}" y="{}" font-weight="bold">{title}"#, left + 16, top + 26)?;
    writeln!(svg, r##"<tspan dx="6" font-weight="normal" fill="#666">({better} is better)</tspan></text>"##)?;
    for (row, Bar { who, shown, value }) in bars.into_iter().enumerate() {
        let x = left + LABEL_WIDTH;
        let y = top + 38 + row * 22;
        let length = (value / longest * LONGEST_BAR).max(1.5);
        let colour = if who == "kmeta" { "#d9480f" } else { "#adb5bd" };
        writeln!(
            svg,
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            x - 8,
            y + 13,
            who.replace("\\<", "&lt;")
        )?;
        writeln!(svg, r#"<rect x="{x}" y="{y}" width="{length:.1}" height="16" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{:.1}" y="{}">{shown}</text>"#, x as f64 + length + 6.0, y + 13)?;
    }
    Ok(())
}
