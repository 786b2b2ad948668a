//! Any text as a JAAS entry, as what surrounds a password, and as a quoted value.

#![no_main]

use kmeta::Config;

const SECRET: &str = "w7Qz9-Kp4X";

fn shown(entry: &str) -> String {
    format!("{:?}", Config::default().set("sasl.jaas.config", entry))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    shown(&text);
    // A user's name is no secret, and the text could make the password part of one.
    if !text.contains("username") {
        let (before, after) = text.split_once('\n').unwrap_or((&text, ""));
        assert!(!shown(&format!("{before}{SECRET}{after}")).contains(SECRET));
    }
    let quoted = text.replace('\\', r"\\").replace('"', r#"\""#);
    assert!(
        shown(&format!(r#"PlainLoginModule required username="{quoted}";"#))
            .contains(&format!("username: Some({text:?})"))
    );
});
