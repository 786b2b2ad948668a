//! The generated parts of a Markdown page.

use std::fs;
use std::path::Path;

const END: &str = "<!-- end -->";

/// Replaces what stands between `writer`'s marker and the next end marker.
pub fn replace(path: &Path, writer: &str, text: &str) {
    let (page, start) = (fs::read_to_string(path).unwrap(), format!("<!-- written by {writer} -->"));
    let (before, rest) = page.split_once(&start).unwrap();
    let after = rest.split_once(END).unwrap().1;
    fs::write(path, format!("{before}{start}\n\n{text}\n{END}{after}")).unwrap();
}
