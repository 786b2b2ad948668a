//! Any text as a PEM file, and any bytes as a block's content.

#![no_main]

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

// Through the `tls` feature, every target would have to build rustls and ring.
#[path = "../../src/client/net/tls/pem.rs"]
mod pem;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    if let Ok(blocks) = pem::blocks(&text) {
        assert!(
            blocks.iter().map(|(label, content)| label.len() + content.len()).sum::<usize>() <= text.len()
        );
    }
    // A properties file turns line breaks into spaces, or drops them.
    for line_break in ["\n", "\r\n", " ", ""] {
        let lines: String = input.chunks(48).map(|line| STANDARD.encode(line) + line_break).collect();
        let block = format!("-----BEGIN A KEY-----{line_break}{lines}-----END A KEY-----{line_break}");
        assert_eq!(pem::blocks(&block.repeat(2)), Ok(vec![("A KEY", input.to_vec()); 2]));
    }
});
