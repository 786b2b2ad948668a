//! MSK's two kinds of files, with each source of AWS credentials. The command runs with no variables but the
//! test's, and those point each of AWS's services at loopback or turn it off.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kmeta::embedded::Api;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::http_server::HttpServer;
use crate::rig::*;
use crate::support::sasl_front::SaslFront;

const IAM: &str = "software.amazon.msk.auth.iam";
const EXPIRY: &str = "2099-01-01T00:00:00Z";
const ROLE: &str = "arn:aws:iam::123456789012:role/orders";
const FROM_ENV: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "AKIDOFTHEENVIRONMENT"), ("AWS_SECRET_ACCESS_KEY", "hunter2")];

fn own_mechanism(options: &str) -> String {
    format!(
        "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config={IAM}.IAMLoginModule required {options};\n\
         sasl.client.callback.handler.class={IAM}.IAMClientCallbackHandler"
    )
}

struct Home {
    folder: TempDir,
    /// STS, and the credentials of a container and of an instance.
    aws: HttpServer,
}

impl Home {
    fn new() -> Self {
        let aws = HttpServer::start(|request| {
            let keys = |id| {
                json!({"Code": "Success", "AccessKeyId": id, "SecretAccessKey": "hunter2", "Token": "session-hunter2", "Expiration": EXPIRY}).to_string()
            };
            let body = match (request.field("Action"), request.path.as_str()) {
                (Some(_), _) if request.field("ExternalId").is_some_and(|id| id == "wrong") => {
                    return (
                        403,
                        "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>".into(),
                    );
                }
                (Some(action), _) => format!(
                    "<{action}Response><{action}Result><Credentials><AccessKeyId>ASIAOFTHEASSUMEDROLE</AccessKeyId>\
                     <SecretAccessKey>hunter2</SecretAccessKey><SessionToken>session-hunter2</SessionToken>\
                     <Expiration>{EXPIRY}</Expiration></Credentials></{action}Result></{action}Response>"
                ),
                (None, "/busy") => return (503, "try later".into()),
                (None, "/container") => keys("ASIAOFTHECONTAINER"),
                (None, "/latest/meta-data/iam/security-credentials/a-role") => keys("ASIAOFTHEINSTANCE"),
                _ => "a-role".into(),
            };
            (200, body)
        });
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".aws")).unwrap();
        Self { folder, aws }
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    /// What the broker was sent, or else the command's error.
    fn log_in(&self, settings: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let rig = Rig::new(1, 1);
        rig.cap_version(Api::ApiVersions, 4);
        let (seed, front) = SaslFront::listening_before(&rig.bootstrap_servers());
        let file = self.write("client.properties", &format!("security.protocol=SASL_PLAINTEXT\n{settings}"));
        let output = Command::new(env!("CARGO_BIN_EXE_kmeta"))
            .args(["describe", "-vv", "-b", &seed, "-F", &file])
            .env_clear()
            .env("HOME", self.folder.path())
            .env("AWS_REGION", "eu-west-1")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .envs(
                ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL"]
                    .map(|name| (name, self.aws.url(""))),
            )
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(!errors.contains("hunter2"), "{errors}");
        if output.status.success() { Ok(front.messages().remove(0)) } else { Err(errors) }
    }

    fn key_id(&self, options: &str, variables: &[(&str, &str)]) -> String {
        let fields: Value =
            serde_json::from_str(&self.log_in(&own_mechanism(options), variables).unwrap()).unwrap();
        let (id, scope) = fields["x-amz-credential"].as_str().unwrap().split_once('/').unwrap();
        assert!(
            scope.ends_with("/eu-west-1/kafka-cluster/aws4_request") && fields["host"] == "127.0.0.1",
            "{fields}"
        );
        assert_eq!(fields["x-amz-security-token"].is_string(), id.starts_with("ASIA"));
        id.into()
    }
}

#[test]
fn a_file_for_oauthbearer_sends_a_signed_url() {
    let settings = format!(
        "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;\n\
         sasl.login.callback.handler.class={IAM}.IAMOAuthBearerLoginCallbackHandler\n\
         sasl.client.callback.handler.class={IAM}.IAMOAuthBearerLoginCallbackHandler"
    );
    let message = Home::new().log_in(&settings, &FROM_ENV).unwrap();
    let token = message.strip_prefix("n,,\x01auth=Bearer ").unwrap().trim_end_matches('\x01');
    let url = String::from_utf8(URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
    assert!(
        url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"),
        "{url}"
    );
    assert!(url.contains("X-Amz-Credential=AKIDOFTHEENVIRONMENT%2F"), "{url}");
}

#[test]
fn credentials_come_from_each_usual_source() {
    let home = Home::new();
    assert_eq!(home.key_id("", &[("AWS_EC2_METADATA_DISABLED", "false")]), "ASIAOFTHEINSTANCE");
    assert_eq!(
        home.key_id("", &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &home.aws.url("/container"))]),
        "ASIAOFTHECONTAINER"
    );
    let token_file = home.write("web-identity", "a-web-identity");
    assert_eq!(
        home.key_id("", &[("AWS_WEB_IDENTITY_TOKEN_FILE", &token_file), ("AWS_ROLE_ARN", ROLE)]),
        "ASIAOFTHEASSUMEDROLE"
    );

    let printed = home.write(
        "printed.json",
        r#"{"Version": 1, "AccessKeyId": "AKIDOFAPROCESS", "SecretAccessKey": "hunter2"}"#,
    );
    home.write(".aws/config", &format!("[profile run]\ncredential_process = /bin/cat {printed}\n"));
    let profile = |name, id| format!("[{name}]\naws_access_key_id = {id}\naws_secret_access_key = hunter2\n");
    home.write(
        ".aws/credentials",
        &(profile("default", "AKIDOFTHEDEFAULT") + &profile("orders", "AKIDOFTHEPROFILE")),
    );
    assert_eq!(home.key_id("", &[]), "AKIDOFTHEDEFAULT");
    assert_eq!(home.key_id("awsDebugCreds=true", &FROM_ENV), "AKIDOFTHEENVIRONMENT");
    assert_eq!(home.key_id("awsProfileName=\"orders\"", &FROM_ENV), "AKIDOFTHEPROFILE");
    assert_eq!(home.key_id("awsProfileName=\"run\"", &FROM_ENV), "AKIDOFAPROCESS");
}

#[test]
fn a_role_is_assumed_with_the_usual_credentials_or_its_own() {
    let home = Home::new();
    let role = format!("awsRoleArn=\"{ROLE}\" awsRoleSessionName=\"producer\" awsRoleExternalId=\"outside\"");
    let own = format!(
        "{role} awsStsRegion=\"us-west-2\" awsRoleAccessKeyId=\"AKIDOFTHEFILE\" awsRoleSecretAccessKey=\"hunter2\""
    );
    for (options, signer, region) in
        [(role, "AKIDOFTHEENVIRONMENT", "us-east-1"), (own, "AKIDOFTHEFILE", "us-west-2")]
    {
        assert_eq!(home.key_id(&options, &FROM_ENV), "ASIAOFTHEASSUMEDROLE");
        let request = home.aws.requests().pop().unwrap();
        assert_eq!(
            ["RoleArn", "RoleSessionName", "ExternalId"].map(|name| request.field(name).unwrap()),
            [ROLE, "producer", "outside"]
        );
        let authorization = &request.headers["authorization"];
        assert!(
            authorization.contains(signer) && authorization.contains(&format!("/{region}/sts/")),
            "{authorization}"
        );
    }
}

#[test]
fn a_source_that_fails_is_named_and_no_other_identity_takes_its_place() {
    let home = Home::new();
    let impatient = "\nsasl.login.read.timeout.ms=3000\nsocket.connection.setup.timeout.ms=8000";
    let no_region = [FROM_ENV[0], FROM_ENV[1], ("AWS_REGION", "")];
    let busy = home.aws.url("/busy");
    let before_the_instance =
        [("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*busy), ("AWS_EC2_METADATA_DISABLED", "false")];
    home.write(".aws/config", "[profile stuck]\ncredential_process = /bin/sleep 600\n");
    for (options, variables, words) in [
        (String::new(), &[][..], "none come from the environment"),
        ("awsProfileName=\"absent\"".into(), &FROM_ENV, "the profile \"absent\""),
        (format!("awsRoleArn=\"{ROLE}\" awsRoleExternalId=\"wrong\""), &FROM_ENV, "role/orders"),
        (String::new(), &before_the_instance, "the container: ECS metadata service error: try later"),
        ("awsProfileName=stuck".into(), &[], "process: it ran for over 3s"),
        (String::new(), &no_region, "set AWS_REGION"),
        ("awsRoleAccessKeyId=a".into(), &FROM_ENV, "go together"),
        ("awsShouldUseFips=true".into(), &FROM_ENV, "awsShouldUseFips"),
    ] {
        let errors = home.log_in(&(own_mechanism(&options) + impatient), variables).unwrap_err();
        assert!(errors.contains(words), "{errors}");
    }
}
