//! Properties files as people save them.

use kmeta::{Config, SaslMechanism, SecurityProtocol};

const JAVA: &str = include_str!("../properties/java.properties");

fn read(bytes: impl AsRef<[u8]>) -> String {
    let config = Config::default().properties(bytes).unwrap();
    assert_eq!(config.warnings(), [""; 0]);
    format!("{config:?}")
}

#[test]
fn both_clients_files_give_what_the_builder_gives() {
    let java = Config::default()
        .set("bootstrap.servers", "SASL_SSL://kafka.test:9093,[::1]:9093")
        .unwrap()
        .security_protocol(SecurityProtocol::SaslSsl)
        .sasl_mechanism(SaslMechanism::ScramSha512)
        .ssl_truststore_location("/etc/kafka/truststore.p12")
        .client_id("café")
        .request_timeout(std::time::Duration::from_secs(20))
        .set("sasl.jaas.config", "ScramLoginModule required username=zoë password=hunter2;");
    assert_eq!(read(JAVA), format!("{:?}", java.unwrap()));

    let librdkafka = Config::new("kafka.test:9093")
        .security_protocol(SecurityProtocol::SaslSsl)
        .sasl_mechanism(SaslMechanism::Plain)
        .sasl_username("me")
        .sasl_password("hunter2")
        .ssl_truststore_location("ca.pem")
        .ssl_certificate_location("client.pem")
        .ssl_key_location("client.key");
    assert_eq!(read(include_str!("../properties/librdkafka.properties")), format!("{librdkafka:?}"));
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let separated = |separator: &str| {
        JAVA.replace("protocol=", &format!("protocol{separator}")).replace("id=", &format!("id{separator}"))
    };
    let texts = [
        JAVA.replace('\n', "\r\n"),
        JAVA.replace('\n', "\r"),
        format!("\u{feff}{}", JAVA.split_once('\n').unwrap().1),
        JAVA.trim_end().into(),
        JAVA.replace('\n', " \t\n  "),
        separated(": "),
        separated(" = "),
        separated(" "),
        JAVA.replace("client.id", "! a comment that ends in \\\n\n#client.id=C:\\users\nclient.id"),
        JAVA.replace("café", "caf\\u00e9"),
        JAVA.replace("=SASL_SSL\n", "=Sasl_Ssl\n")
            .replace("SCRAM-SHA-512", "scram-sha-512")
            .replace("PKCS12", "pkcs12"),
        format!("request.timeout.ms=overridden below\n{JAVA}"),
    ];
    let latin1 = JAVA.chars().map(|c| c as u8).collect();
    let utf16 = "\u{feff}".encode_utf16().chain(JAVA.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([latin1, utf16]) {
        assert_eq!(read(&bytes), read(JAVA), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn escapes_and_off_switches_read_as_in_java() {
    assert_eq!(read(r"client.id=\uD83D\uDE00\\u"), read(r"client.id=😀\\u"));
    assert_eq!(read("client.id=a\\\n#b"), read("client.id=a#b"));
    assert_eq!(read("connections.max.idle.ms=-1\nsasl.mechanism=GSSAPI"), read("connections.max.idle.ms=0"));
}

#[test]
fn a_bad_value_names_its_line_and_key() {
    let cases = [
        ("=20000", "=20s", "line 13: request.timeout.ms: expected"),
        ("=20000", "=0", "line 13: request.timeout.ms: must be above 0"),
        ("[::1]", "::1", "line 2: bootstrap.servers: "),
        ("\"hunter2\"", "\"hunter2", "line 5: sasl.jaas.config: a quote is not closed"),
        ("/etc/kafka/", "C:\\users\\", "line 8: a \\u escape"),
        ("ssl.truststore.type", "ssl.providers", "line 9: the security setting \"ssl.providers\""),
    ];
    for (good, bad, words) in cases {
        for line_end in ["\n", "\r\n"] {
            let message = Config::default()
                .properties(JAVA.replace(good, bad).replace('\n', line_end))
                .unwrap_err()
                .to_string();
            assert!(message.starts_with(words) && !message.contains("hunter2"), "{message}");
        }
    }
    assert!(
        Config::default().properties(vec![b'#'; (4 << 20) + 1]).unwrap_err().to_string().contains("4 MiB")
    );
}
