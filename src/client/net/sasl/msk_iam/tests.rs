use std::process::Command;

use reqsign_aws_v4::Credential;

use super::*;

#[test]
fn the_region_is_the_label_after_the_service() {
    for (host, region) in [
        ("b-1.us-east-1.abc123.c2.kafka.eu-west-1.amazonaws.com", Some("eu-west-1")),
        ("BOOT-X.C1.KAFKA-SERVERLESS.AP-SOUTHEAST-2.AMAZONAWS.COM.", Some("ap-southeast-2")),
        ("b-2.demo.abc123.c3.kafka.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
        ("b-2-public.demo.abc123.c3.kafka.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
        ("my-kafka-1.example.com", None),
        ("kafka.example.com", None),
    ] {
        assert_eq!(region_in(host).as_deref(), region, "{host}");
    }
}

/// Neither side connects to anything.
#[test]
#[ignore = "needs KMETA_CONFLUENT_PYTHON, with aws-msk-iam-sasl-signer-python and freezegun"]
fn both_mechanisms_send_what_aws_signs() {
    const TIME: &str = "2026-02-28T23:59:07Z";
    const HOST: &str = "b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com";
    for session_token in [None, Some("a/session+token= ~*")] {
        let credential = Credential {
            access_key_id: "AKIDOFATEST".into(),
            secret_access_key: "a/secret+of/a+test".into(),
            session_token: session_token.map(String::from),
            expires_in: None,
        };
        let output = Command::new(std::env::var("KMETA_CONFLUENT_PYTHON").unwrap())
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/other_brokers/sign_for_msk.py"))
            .args([TIME, "eu-west-1", HOST, &credential.access_key_id, &credential.secret_access_key])
            .args(session_token)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let (their_token, their_url) = printed.trim().split_once('\n').unwrap();
        let ours = |is_oauth| {
            let identity =
                Identity { credential: credential.clone(), default_region: Some("us-east-2".into()) };
            String::from_utf8(login(identity, HOST, is_oauth, TIME.parse().unwrap()).unwrap().1).unwrap()
        };

        // Each names itself, after the signature.
        let signed_part = |token: &str| {
            let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
            url.split_once("&User-Agent=").unwrap().0.to_owned()
        };
        let our_token = ours(true).replace("n,,\x01auth=Bearer ", "").replace('\x01', "");
        assert_eq!(signed_part(&our_token), signed_part(their_token));

        let query = form_urlencoded::parse(their_url.split_once('?').unwrap().1.as_bytes());
        let mut theirs: Map<_, _> = query.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let unsigned = [("version", "2020_10_22"), ("host", HOST), ("user-agent", USER_AGENT)];
        theirs.extend(unsigned.map(|(name, value)| (name.into(), value.into())));
        assert_eq!(serde_json::from_str::<Map<_, _>>(&ours(false)).unwrap(), theirs);
    }
}
