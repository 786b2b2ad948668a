//! Any bytes as a properties file. In a fuzzing build, config providers open no files.

#![no_main]

use kmeta::{Config, Metadata};

/// The settings and their warnings, as text.
fn read(bytes: &[u8]) -> Result<String, String> {
    let config = Config::default().properties(bytes).map_err(|error| error.to_string())?;
    let shown = format!("{config:?}");
    drop(Metadata::new(config));
    Ok(shown)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let outcome = read(input);
    if let Err(message) = &outcome {
        assert!(message.starts_with("line ") || message.starts_with("not text"), "{message}");
    }
    if let Ok(text) = str::from_utf8(input)
        && !text.contains('\r')
    {
        assert_eq!(read(text.replace('\n', " \r\n").as_bytes()), outcome);
    }
});
