//! AWS credentials, from the usual sources or from those that `sasl.jaas.config` names.

use std::error::Error as _;
use std::time::{Duration, SystemTime};

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    DefaultCredentialProvider, DefaultCredentialProviderBuilder, ECSCredentialProvider,
    IMDSv2CredentialProvider, ProcessCredentialProvider, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredentialDyn, Signer};

use super::platform;
use crate::client::net::sasl::http::Http;
use crate::client::net::sasl::mechanism::without_secrets;
use crate::client::net::sasl::renewal::{Failure, Issued};
use crate::{Config, Error};

/// Credentials that never expire are still read again, since their file may change.
const REREAD_WITHIN: Duration = Duration::from_secs(900);

type Provider = dyn ProvideCredentialDyn<Credential = Credential>;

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

    /// As in Java, a profile counts before a role. Unlike there, neither falls back on another identity.
    pub(super) async fn resolve(&self) -> Result<Issued<Identity>, Failure> {
        let profile = self.config.jaas_option("awsProfileName");
        let credential = match (profile, self.config.jaas_option("awsRoleArn")) {
            (Some(profile), _) => self.of_profile(profile).await?,
            (None, Some(role)) => self.of_role(role).await?,
            (None, None) => self.usual().await?,
        };
        let left =
            credential.expires_in.map(|expiry| expiry.as_system_time().duration_since(SystemTime::now()));
        let lifetime = left.unwrap_or(Ok(REREAD_WITHIN)).map_err(|_| "they have expired".to_owned())?;
        let shared =
            profile.map_or_else(SharedConfig::new, |profile| SharedConfig::new().with_profile(profile));
        let default_region = shared.resolve_region(&self.context).await.unwrap_or_default();
        Ok(Issued { value: Identity { credential, default_region }, lifetime })
    }

    /// The first source that is set up decides. reqsign's own chain would pass over its failure, to another identity.
    async fn first_of(&self, sources: &[(&str, &Provider)]) -> Result<Credential, Failure> {
        for (name, source) in sources {
            match source.provide_credential_dyn(&self.context).await {
                Ok(Some(credential)) => return Ok(credential),
                Ok(None) => {}
                Err(error) => {
                    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
                    return Err(Failure::new(
                        without_secrets(&format!("{name}: {error}{cause}"), &[]),
                        error.is_retryable(),
                    ));
                }
            }
        }
        let names: Vec<_> = sources.iter().map(|(name, _)| *name).collect();
        Err(format!("none come from {}", names.join(", or ")).into())
    }

    async fn usual(&self) -> Result<Credential, Failure> {
        self.first_of(&[
            ("the environment or the profile", &local_sources().build()),
            ("a web identity", &AssumeRoleWithWebIdentityCredentialProvider::new()),
            ("the profile's process", &ProcessCredentialProvider::new()),
            ("the container", &ECSCredentialProvider::new()),
            ("the instance", &IMDSv2CredentialProvider::new()),
        ])
        .await
    }

    async fn of_profile(&self, profile: &str) -> Result<Credential, Failure> {
        self.first_of(&[
            (&format!("the profile {profile:?}"), &local_sources().no_env().with_profile(profile).build()),
            ("the profile's process", &ProcessCredentialProvider::new().with_profile(profile)),
        ])
        .await
    }

    async fn of_role(&self, arn: &str) -> Result<Credential, Failure> {
        let option = |name| self.config.jaas_option(name);
        let caller = match option("awsRoleAccessKeyId").zip(option("awsRoleSecretAccessKey")) {
            Some((id, secret)) => Credential {
                access_key_id: id.into(),
                secret_access_key: secret.into(),
                session_token: option("awsRoleSessionToken").map(String::from),
                expires_in: None,
            },
            None => self.usual().await?,
        };
        let mut keys = StaticCredentialProvider::new(&caller.access_key_id, &caller.secret_access_key);
        if let Some(token) = &caller.session_token {
            keys = keys.with_session_token(token);
        }
        let region = option("awsStsRegion").filter(|region| *region != "aws-global");
        let signer =
            Signer::new(self.context.clone(), keys, RequestSigner::new("sts", region.unwrap_or("us-east-1")));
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
        self.first_of(&[(&format!("the role {arn:?}"), &role)]).await
    }
}

/// The environment, and a profile's keys, role or SSO.
fn local_sources() -> DefaultCredentialProviderBuilder {
    DefaultCredentialProvider::builder().no_web_identity().no_process().no_ecs().no_imds()
}
