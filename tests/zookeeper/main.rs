//! `kmeta node`, `describe --zookeeper` and `watch --zookeeper`, as processes on a real ZooKeeper.
//!
//! ```sh
//! scripts/zookeeper start
//! cargo test --all-features --test zookeeper -- --ignored
//! ```

#[allow(dead_code, unused_imports, reason = "nodes serve only some of these")]
#[path = "../embedded/requests.rs"]
mod requests;
#[path = "../support/mod.rs"]
mod support;

#[cfg(unix)]
mod admin;
#[cfg(unix)]
mod failures;
#[cfg(unix)]
mod joining;
#[cfg(unix)]
mod observing;
#[cfg(unix)]
mod rig;

#[cfg(not(unix))]
#[test]
#[ignore = "THE WHOLE SUITE IS COMPILED OUT: it needs Unix signals"]
fn the_suite_runs() {
    panic!("this suite needs Unix signals");
}
