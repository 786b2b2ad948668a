//! What each released commit's binary did, and today's must still do. See README.md in this folder.

#[allow(dead_code, unused_imports, reason = "this suite needs only some of these")]
#[path = "../embedded/requests.rs"]
mod requests;
#[path = "../support/mod.rs"]
mod support;

mod auto_traits;
mod cluster;
mod contents;
mod data_folder;
mod flags;
mod json;
mod recording;
mod release;
