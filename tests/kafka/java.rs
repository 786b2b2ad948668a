//! Java programs that a test talks to while they run.

use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use crate::support::process::Running;

pub fn java_command(program: &str, args: &[&str]) -> Command {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut command = Command::new(format!("{root}/scripts/kafka/cluster"));
    command.arg("java").arg(format!("{root}/tests/kafka/{program}.java")).args(args);
    command
}

/// It ends when its stdin closes, which dropping this does.
pub struct Java {
    stdin: PipeWriter,
    pub output: Running,
}

impl Java {
    pub fn start(program: &str, args: &[&str]) -> Self {
        Self::of(&mut java_command(program, args))
    }

    pub fn of(command: &mut Command) -> Self {
        let (reader, stdin) = io::pipe().unwrap();
        Self { stdin, output: Running::start(command.stdin(reader)) }
    }

    pub fn tell(&self, line: &str) {
        writeln!(&self.stdin, "{line}").unwrap();
    }
}

pub const TOPICS: &str = "org.apache.kafka.tools.TopicCommand";
pub const CONFIGS: &str = "org.apache.kafka.tools.ConfigCommand";
pub const GROUPS: &str = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand";

/// One JVM runs Kafka's command-line tools for all tests, and ends with this process.
static TOOLS: LazyLock<Mutex<Java>> = LazyLock::new(|| Mutex::new(Java::start("RunTools", &[])));

/// Whether it succeeded, and its stdout and stderr together.
pub fn attempt_tool(class: &str, args: &[&str]) -> (bool, String) {
    let tools = TOOLS.lock().expect("an earlier tool never ended");
    tools.tell(&[&[class], args].concat().join("\t"));
    let mut printed = String::new();
    loop {
        let line = tools.output.next_line();
        match line.strip_prefix("exit ") {
            Some(status) => return (status == "0", printed.trim().to_owned()),
            None => printed.extend([&line, "\n"]),
        }
    }
}

pub fn run_tool(class: &str, args: &[&str]) -> String {
    let (succeeded, printed) = attempt_tool(class, args);
    assert!(succeeded, "{class} {args:?}: {printed}");
    printed
}
