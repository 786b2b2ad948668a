//! The warning of a build that lacks features, as with `--no-default-features` or in the packaged crate.

use std::io::{self, Write};

#[test]
fn warns_that_tests_are_compiled_out() {
    let rule = "!".repeat(100);
    let warning = format!(
        "\n{rule}\nWARNING: features are off, so TESTS ARE COMPILED OUT: whole suites, parts of this one, unit tests\n\
         and doc tests. `cargo test --all-features` runs them all.\n{rule}\n"
    );
    // The harness would hide what `eprintln!` writes.
    io::stderr().write_all(warning.as_bytes()).unwrap();
}
