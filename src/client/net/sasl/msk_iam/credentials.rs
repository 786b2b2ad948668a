//! AWS credentials, from the usual sources or from those that `sasl.jaas.config` names.

use std::time::{Duration, SystemTime};

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use super::platform;
use crate::client::net::sasl::http::Http;
use crate::client::net::sasl::mechanism::without_secrets;
use crate::client::net::sasl::renewal::{Failure, Issued};
use crate::{Config, Error};

/// Credentials that never expire are still read again, since their file may change.
const REREAD_WITHIN: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) credential: Credential,
    /// For a broker whose name has none.
    pub(super) default_region: Option<String>,
}

pub(super) struct Sources {
    config: Box<Config>,
    context: Context,
}

impl Sources {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let has = |name| config.jaas_option(name).is_some();
        if has("awsRoleAccessKeyId") != has("awsRoleSecretAccessKey")
            || has("awsRoleAccessKeyId") && !has("awsRoleArn")
        {
            return Err(Error::invalid_input(
                "sasl.jaas.config: awsRoleAccessKeyId, awsRoleSecretAccessKey and awsRoleArn go together",
            ));
        }
        if config.jaas_option("awsAddDefaultProviders") == Some("false")
            && !has("awsProfileName")
            && !has("awsRoleArn")
        {
            return Err(Error::invalid_input(
                "sasl.jaas.config: awsAddDefaultProviders=false needs awsProfileName or awsRoleArn",
            ));
        }
        Ok(Self { config: config.clone().into(), context: platform::context(Http::new(config)?) })
    }

    /// It blocks.
    pub(super) fn resolve(&self) -> Result<Issued<Identity>, Failure> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().build().map_err(|error| error.to_string())?;
        let credential = runtime.block_on(self.credential())?;
        let lifetime = match credential.expires_in {
            Some(expiry) => expiry
                .as_system_time()
                .duration_since(SystemTime::now())
                .map_err(|_| "they have expired".to_owned())?,
            None => REREAD_WITHIN,
        };
        let profile = self
            .config
            .jaas_option("awsProfileName")
            .into_iter()
            .fold(SharedConfig::new(), SharedConfig::with_profile);
        let default_region = runtime.block_on(profile.resolve_region(&self.context)).unwrap_or_default();
        Ok(Issued { value: Identity { credential, default_region }, lifetime })
    }

    /// As in Java, a profile counts before a role. Unlike there, neither falls back on another identity.
    async fn credential(&self) -> Result<Credential, Failure> {
        let (found, places) =
            match (self.config.jaas_option("awsProfileName"), self.config.jaas_option("awsRoleArn")) {
                (Some(profile), _) => {
                    let chain = DefaultCredentialProvider::builder()
                        .with_profile(profile)
                        .no_env()
                        .no_web_identity()
                        .no_ecs()
                        .no_imds();
                    (
                        chain.build().provide_credential(&self.context).await,
                        format!("the profile {profile:?}"),
                    )
                }
                (None, Some(role)) => {
                    (self.role(role).provide_credential(&self.context).await, format!("the role {role:?}"))
                }
                (None, None) => (
                    DefaultCredentialProvider::new().provide_credential(&self.context).await,
                    "the environment, the profile, a web identity, the container or the instance".into(),
                ),
            };
        let found = found.map_err(|error| {
            Failure::new(without_secrets(&format!("{places}: {error}"), &[]), error.is_retryable())
        })?;
        Ok(found.ok_or_else(|| format!("none come from {places}"))?)
    }

    fn role(&self, arn: &str) -> AssumeRoleCredentialProvider {
        let option = |name| self.config.jaas_option(name);
        let region = option("awsStsRegion").filter(|region| *region != "aws-global");
        let sts = RequestSigner::new("sts", region.unwrap_or("us-east-1"));
        let signer = match option("awsRoleAccessKeyId").zip(option("awsRoleSecretAccessKey")) {
            Some((id, secret)) => {
                let mut keys = StaticCredentialProvider::new(id, secret);
                if let Some(token) = option("awsRoleSessionToken") {
                    keys = keys.with_session_token(token);
                }
                Signer::new(self.context.clone(), keys, sts)
            }
            None => Signer::new(self.context.clone(), DefaultCredentialProvider::new(), sts),
        };
        // Policies may name the session, so the default is Java's.
        let session = option("awsRoleSessionName").unwrap_or("aws-msk-iam-auth");
        let mut role =
            AssumeRoleCredentialProvider::new(arn.into(), signer).with_role_session_name(session.into());
        if let Some(id) = option("awsRoleExternalId") {
            role = role.with_external_id(id.into());
        }
        if let Some(region) = region {
            role = role.with_region(region.into()).with_regional_sts_endpoint();
        }
        role
    }
}
