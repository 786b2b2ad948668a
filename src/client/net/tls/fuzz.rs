//! The fuzzer's way in to stores, keys and a broker's certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::formats::{Access, Contents, Password, Purpose};
use super::verifier::Verifier;
use super::{identity, provider};
use crate::Config;

const PASSWORD: &str = "w7Qz9-Kp4X";

/// Reads `input` as each kind of store, and shows each certificate in it, and `input` itself, as a broker's.
pub fn fuzz_key_store(input: &[u8]) {
    check_pem_round_trip(input);
    let provider = provider(&Config::default()).unwrap();
    let algorithms = provider.signature_verification_algorithms;
    let mut shown = vec![CertificateDer::from(input.to_vec())];
    for purpose in [Purpose::Trust, Purpose::Identity] {
        // Without the store's password no checksum stands in the fuzzer's way.
        for text in [None, Some(PASSWORD)] {
            let store_password = Password { setting: "store", text };
            let key_password = Password { setting: "key", text: Some(PASSWORD) };
            let mut contents = Contents::default();
            if let Err(problem) = contents.add(input, Access { purpose, store_password, key_password }) {
                assert!(!problem.contains(PASSWORD));
            }
            shown.extend_from_slice(&contents.certificates);
            for entry in contents.into_keys() {
                drop(identity::load(entry, &provider));
            }
        }
    }
    let name = "kafka.test".try_into().unwrap();
    for own in shown.iter().take(3) {
        let verify = |trusted| {
            Verifier::new(trusted, algorithms, true).verify_server_cert(
                own,
                &shown,
                &name,
                &[],
                UnixTime::now(),
            )
        };
        assert!(verify(Vec::new()).is_err(), "trusted with an empty trust store");
        drop(verify(shown.clone()));
        drop(verify(shown.iter().filter(|other| *other != own).cloned().collect()));
    }
}

/// A properties file turns line breaks into spaces, or drops them.
fn check_pem_round_trip(input: &[u8]) {
    let none = Password { setting: "", text: None };
    for line_break in ["\n", "\r\n", " ", ""] {
        let lines: String = input.chunks(48).map(|line| STANDARD.encode(line) + line_break).collect();
        let block =
            format!("-----BEGIN CERTIFICATE-----{line_break}{lines}-----END CERTIFICATE-----{line_break}");
        let mut contents = Contents::default();
        let access = Access { purpose: Purpose::Trust, store_password: none, key_password: none };
        contents.add(block.repeat(2).as_bytes(), access).unwrap();
        assert_eq!(contents.certificates, vec![CertificateDer::from(input); 2]);
    }
}
