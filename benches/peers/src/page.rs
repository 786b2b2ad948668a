//! The generated parts of the page of benchmarks.

#[path = "chart.rs"]
mod chart;

use std::fs;
use std::path::Path;

const END: &str = "<!-- end -->";

/// Replaces what stands between `writer`'s marker and the next end marker, and draws the chart anew.
pub fn replace(path: &Path, writer: &str, text: &str) {
    let page = fs::read_to_string(path).unwrap();
    let start = format!("<!-- written by {writer} -->");
    let (before, rest) = page.split_once(&start).unwrap();
    let after = rest.split_once(END).unwrap().1;
    let page = format!("{before}{start}\n\n{text}\n{END}{after}");
    fs::write(path, &page).unwrap();
    fs::write(path.with_extension("svg"), chart::svg(&page)).unwrap();
}
