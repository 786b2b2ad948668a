//! What no real broker would do in SCRAM. The rest of SASL is tested against real Kafka.

use kmeta::{Client, Config, ErrorKind, SaslMechanism, SecurityProtocol};

use crate::support::fake_broker::{PATIENCE, cluster};
use crate::support::model::reply;

/// Answers the first token with a challenge, and the proof with `last`.
fn impostor(token: &str, iterations: &str, last: &str) -> String {
    match token.strip_prefix("n,,n=me,r=") {
        Some(nonce) => format!("r={nonce}more,s=c2FsdA==,i={iterations}"),
        None => last.into(),
    }
}

#[test]
fn a_broker_must_prove_itself_and_ask_for_a_sane_number_of_iterations() {
    type Script = fn(&str) -> String;
    let scripts: [(Script, _); 8] = [
        (
            |token| impostor(token, "4096", "v=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
            "signature is wrong",
        ),
        (|token| impostor(token, "4096", "v="), "signature is wrong"),
        (|token| impostor(token, "4096", ""), "signature is wrong"),
        (|token| impostor(token, "4000000000", ""), "4000000000 iterations"),
        (|token| impostor(token, "1", ""), "1 iterations"),
        (|_| "r=another,s=c2FsdA==,i=4096".into(), "our nonce"),
        (|_| String::new(), "malformed"),
        (|_| "r=x,".into(), "malformed"),
    ];
    for (script, words) in scripts {
        let [broker] = cluster(&reply([]));
        broker.state().sasl = Some(script);
        let config = Config::new(broker.seed()).security_protocol(SecurityProtocol::SaslPlaintext);
        let client = Client::connect(
            config.sasl_mechanism(SaslMechanism::ScramSha256).sasl_username("me").sasl_password("p"),
        )
        .unwrap();
        let error = client.metadata().refresh(PATIENCE).unwrap_err();
        assert!(error.kind() == ErrorKind::Authentication && error.to_string().contains(words), "{error}");
        assert!(broker.state().requests.is_empty());
    }
}
