//! The headline chart.

use std::fmt::Write;

use crate::results::{Measure, Results, Who};

const PANELS: [Measure; 4] = [Measure::HotName, Measure::AnyName, Measure::Healthy, Measure::MemoryHealthy];
const PANEL_WIDTH: usize = 420;
const PANEL_HEIGHT: usize = 160;
const LABEL_WIDTH: usize = 130;
const LONGEST_BAR: f64 = 210.0;

pub fn svg(results: &Results) -> String {
    let (width, height) = (2 * PANEL_WIDTH, 2 * PANEL_HEIGHT + 30);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="#222">
<title>kmeta beside its peers; shorter is better</title>
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
<text x="16" y="{}" font-size="12" fill="#666">Shorter is better. 1,000 topics of 100 partitions; medians.</text>
"##,
        height - 12
    );
    for (index, measure) in PANELS.into_iter().enumerate() {
        panel(&mut svg, results, measure, index % 2 * PANEL_WIDTH, index / 2 * PANEL_HEIGHT).unwrap();
    }
    svg + "</svg>\n"
}

fn panel(svg: &mut String, results: &Results, measure: Measure, left: usize, top: usize) -> std::fmt::Result {
    let (title, unit) = measure.label();
    let contenders = [Who::Kmeta].into_iter().chain(Who::PEERS);
    let mut bars: Vec<_> = contenders.filter_map(|who| Some((who, results.median(measure, who)?))).collect();
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let longest = bars.last().map_or(1.0, |bar| bar.1);
    writeln!(svg, r#"<text x="{}" y="{}" font-weight="bold">{title}</text>"#, left + 16, top + 26)?;
    for (row, (who, value)) in bars.into_iter().enumerate() {
        let (x, y, length) =
            (left + LABEL_WIDTH + 16, top + 38 + row * 22, (value / longest * LONGEST_BAR).max(1.5));
        let (label, colour) =
            (who.label().replace('<', "&lt;"), if who == Who::Kmeta { "#d9480f" } else { "#adb5bd" });
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#, x - 8, y + 13)?;
        writeln!(svg, r#"<rect x="{x}" y="{y}" width="{length:.1}" height="16" fill="{colour}"/>"#)?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{}">{}</text>"#,
            x as f64 + length + 6.0,
            y + 13,
            unit.show(value)
        )?;
    }
    Ok(())
}
