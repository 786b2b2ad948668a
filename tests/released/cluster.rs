//! `kmeta cluster` on a data folder.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::requests::{RawClient, eventually};
use crate::support::process::run;

pub const BROKERS: [i32; 3] = [1, 2, 3];

/// It is killed when dropped.
pub struct Cluster {
    child: Child,
    pub bootstrap_servers: String,
}

impl Cluster {
    pub fn start(binary: &Path, folder: &Path) -> Self {
        let mut command = Command::new(binary);
        command.args(["cluster", "--brokers", &BROKERS.len().to_string(), "--data-dir"]).arg(folder);
        let child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut cluster = Self { child, bootstrap_servers: String::new() };
        let stdout = BufReader::new(cluster.child.stdout.take().unwrap());
        let line = stdout.lines().next().expect("the cluster refused the folder").unwrap();
        cluster.bootstrap_servers = line.strip_prefix("bootstrap.servers=").unwrap().into();
        cluster
    }

    pub fn at(&self, broker: i32) -> RawClient {
        RawClient::connect(self.bootstrap_servers.split(',').nth(broker as usize - 1).unwrap())
    }

    pub fn stop_cleanly(mut self) {
        run(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.child.id())]), "");
        eventually("the cluster ends", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
