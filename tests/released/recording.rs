//! Makes the folder of a new release.

use std::path::PathBuf;
use std::{env, fs};

use crate::release::Release;
use crate::{data_folder, flags, json};

#[test]
#[ignore = "writes the newest release's folder: see tests/released/README.md"]
fn record_the_newest_release() {
    let binary =
        PathBuf::from(env::var_os("KMETA_RELEASED_BINARY").expect("KMETA_RELEASED_BINARY is not set"));
    let flags = flags::observe(&binary);
    let json = json::observe(&binary);
    for command in flags.iter().filter_map(|fact| fact.strip_suffix(" --json")) {
        assert!(json.iter().any(|fact| fact.starts_with(command)), "json.rs must run `{command} --json`");
    }

    let release = Release::all().pop().unwrap();
    fs::create_dir(release.folder()).expect("a release is recorded only once");
    release.record("flags.txt", &flags);
    release.record("json.txt", &json);
    release.record("data.txt", &data_folder::write(&binary, &release.folder().join("data")));
}
