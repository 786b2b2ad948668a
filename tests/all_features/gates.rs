//! How a suite may depend on features.

use std::fs;
use std::path::Path;

/// With `#![cfg]`, a suite whose feature is off passes with no tests. With `required-features`, asking
/// for it is an error that names the feature.
#[test]
fn no_suite_compiles_itself_out() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let roots: Vec<_> = fs::read_dir(tests)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| if path.is_dir() { path.join("main.rs") } else { path })
        .filter(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "rs"))
        .collect();
    assert!(!roots.is_empty(), "{} has no suites", tests.display());
    for root in roots {
        assert!(
            !fs::read_to_string(&root).unwrap().contains("#![cfg("),
            "{} has `#![cfg]`; give it `required-features` in Cargo.toml instead",
            root.display()
        );
    }
}
