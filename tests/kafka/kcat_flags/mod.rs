//! A flag that kcat also has means what it means there. Both programs get the same flags and the embedded
//! cluster. Each difference that is asserted here is listed in `docs/command-line.md`.

mod consuming;
mod producing;

use std::ffi::OsStr;
use std::fmt::Debug;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use kmeta::embedded::EmbeddedCluster;
use tempfile::NamedTempFile;

use crate::support::fake_broker::PATIENCE;

/// What `timeout` exits with if it had to end the program.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    Kmeta,
    Kcat,
}

impl Tool {
    /// Stdout, or `None` if it failed. In `flags`, `''` is an empty argument and `BROKERS` the cluster's
    /// addresses, which `-b` is given unless `flags` names them.
    fn run(
        self,
        cluster: &EmbeddedCluster,
        verb: &str,
        topic: &str,
        flags: &[u8],
        stdin: &[u8],
    ) -> Option<Vec<u8>> {
        let brokers = cluster.bootstrap_servers();
        let words = Vec::from_iter(flags.split(|byte| *byte == b' ').filter(|word| !word.is_empty()));
        let is_member = words.contains(&&b"-G"[..]);
        let mut command = Command::new("timeout");
        command.args(["-k", "1", &PATIENCE.as_secs().to_string()]);
        match self {
            Self::Kmeta => command.args([env!("CARGO_BIN_EXE_kmeta"), verb, "-t", topic]),
            Self::Kcat if verb == "produce" => command.args(["kcat", "-P", "-t", topic]),
            Self::Kcat if is_member => command.arg("kcat"),
            Self::Kcat => command.args(["kcat", "-C", "-t", topic]),
        };
        if !String::from_utf8_lossy(flags).contains("BROKERS") {
            command.args(["-b", &brokers]);
        }
        if verb == "consume" {
            command.args(["-X", "fetch.wait.max.ms=10", "-X", "fetch.error.backoff.ms=10"]);
        }
        for word in words {
            match str::from_utf8(word) {
                Ok("''") => command.arg(""),
                // Only kmeta waits for a topic or a partition to appear.
                Ok("IMPATIENT") if self == Self::Kmeta => command.arg("--timeout=0.3"),
                Ok("IMPATIENT") => command.args(["-X", "topic.metadata.propagation.max.ms=300"]),
                Ok(text) => command.arg(text.replace("BROKERS", &brokers)),
                Err(_) => command.arg(OsStr::from_bytes(word)),
            };
        }
        if self == Self::Kcat && is_member {
            command.arg(topic);
        }
        // kcat looks there for settings.
        command.env_remove("HOME").env_remove("KCAT_CONFIG").env_remove("KAFKACAT_CONFIG");

        let mut input = tempfile::tempfile().unwrap();
        input.write_all(stdin).unwrap();
        input.rewind().unwrap();
        let output = command.stdin(input).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let code = output.status.code();
        assert_ne!(code, Some(TIMED_OUT), "{command:?} never ended: {stderr}");
        assert!(matches!(code, Some(0..=2)), "{command:?}: {code:?} {stderr}");
        output.status.success().then_some(output.stdout)
    }
}

/// Collects the mismatches, so that one run shows them all.
#[derive(Default)]
struct Mismatches(Vec<String>);

impl Mismatches {
    fn check<T: Debug + PartialEq>(&mut self, tool: Tool, flags: &[u8], got: T, expected: T) {
        if got != expected {
            self.0.push(format!("{tool:?} {}: {got:?}, not {expected:?}", String::from_utf8_lossy(flags)));
        }
    }

    #[track_caller]
    fn assert_none(self) {
        assert!(self.0.is_empty(), "{}", self.0.join("\n"));
    }
}

fn settings_file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}
