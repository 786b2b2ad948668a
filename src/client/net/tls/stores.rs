//! Certificates and keys, from wherever the settings say.

use std::fs;
use std::path::{Path, PathBuf};

use rustls::crypto::CryptoProvider;

use super::certificate::Certificate;
use super::formats::{Access, Chain, Contents, Password, Purpose};
use super::identity::Identities;
use crate::client::net::files::{self, Files};
use crate::config::Secret;
use crate::{Config, Error};

pub(super) struct Stores<'a> {
    config: &'a Config,
    pub(super) history: History,
}

/// What reading the stores again must know of the last time.
#[derive(Clone, Default)]
pub(super) struct History {
    files: Files,
    /// The files in a folder of CAs that could be read. One that then can't is being written.
    folder_files: Vec<PathBuf>,
}

/// The files and folders that the settings name.
pub(super) fn paths(config: &Config) -> impl Iterator<Item = &Path> {
    trust_location(config).into_iter().chain(identity_locations(config).into_iter().map(|(_, path)| path))
}

fn trust_location(config: &Config) -> Option<&Path> {
    // librdkafka's word for the system's roots.
    config.ssl_truststore_location.as_deref().filter(|path| path.as_os_str() != "probe")
}

fn identity_locations(config: &Config) -> Vec<(&'static str, &Path)> {
    let mut locations = Vec::new();
    for (key, path) in [
        ("ssl.keystore.location", &config.ssl_keystore_location),
        ("ssl.certificate.location", &config.ssl_certificate_location),
        ("ssl.key.location", &config.ssl_key_location),
    ] {
        // One PEM file with both is often named twice.
        if let Some(path) =
            path.as_deref().filter(|path| locations.iter().all(|(_, earlier)| earlier != path))
        {
            locations.push((key, path));
        }
    }
    locations
}

impl<'a> Stores<'a> {
    pub(super) fn new(config: &'a Config, history: History) -> Self {
        Self { config, history }
    }

    /// The configured certificates, or else the system's.
    pub(super) fn trusted(&mut self) -> Result<Chain, Error> {
        let config = self.config;
        let access = self.access(
            Purpose::Trust,
            Password::new("ssl.truststore.password", &config.ssl_truststore_password),
        );
        let location = trust_location(config);
        let mut contents = Contents::default();
        if let Some(path) = location {
            self.add_path(&mut contents, config.key("ssl.truststore.location"), path, access)?;
        }
        self.add_text(
            &mut contents,
            "ssl.truststore.certificates",
            &config.ssl_truststore_certificates,
            access,
        )?;

        let (mut trusted, problem) = if location.is_some() || config.ssl_truststore_certificates.is_some() {
            (contents.certificates, "it holds no usable certificate")
        } else {
            (
                rustls_native_certs::load_native_certs().certs,
                "not set, and the system has no root certificates",
            )
        };
        trusted.retain(|der| Certificate::parse(der).is_ok());
        if trusted.is_empty() {
            let given = config.given_key("ssl.truststore.certificates").filter(|_| location.is_none());
            let key = given.unwrap_or(config.key("ssl.truststore.location"));
            return Err(Error::invalid_input(format!("{key}: {problem}")));
        }
        Ok(trusted)
    }

    pub(super) fn identities(&mut self, provider: &CryptoProvider) -> Result<Identities, Error> {
        let config = self.config;
        let access = self
            .access(Purpose::Identity, Password::new("ssl.keystore.password", &config.ssl_keystore_password));
        let mut contents = Contents::default();
        for (key, path) in identity_locations(config) {
            self.add_path(&mut contents, key, path, access)?;
        }
        self.add_text(
            &mut contents,
            "ssl.keystore.certificate.chain",
            &config.ssl_keystore_certificate_chain,
            access,
        )?;
        self.add_text(&mut contents, "ssl.keystore.key", &config.ssl_keystore_key, access)?;

        let has_pem = contents.has_pem;
        let entries = contents.into_keys();
        if entries.iter().any(|entry| entry.chain.is_empty()) {
            return Err(Error::invalid_input(
                "ssl.certificate.location: the client has a private key, but no certificate",
            ));
        }
        if entries.is_empty() && has_pem {
            return Err(Error::invalid_input(
                "ssl.keystore.location or ssl.key.location: no private key was found",
            ));
        }
        if entries.is_empty() && config.ssl_keystore_location.is_some() {
            tracing::warn!(
                "ssl.keystore.location: it holds no private key, so the client shows no certificate"
            );
        }
        let is_librdkafkas = config.has_librdkafka_key() || config.ssl_certificate_location.is_some();
        Identities::new(entries, provider, is_librdkafkas).map_err(Error::invalid_input)
    }

    fn access(&self, purpose: Purpose, store_password: Password<'a>) -> Access<'a> {
        Access {
            purpose,
            store_password,
            key_password: Password::new("ssl.key.password", &self.config.ssl_key_password),
        }
    }

    fn add_text(
        &self,
        contents: &mut Contents,
        setting: &'static str,
        text: &Option<Secret>,
        access: Access<'_>,
    ) -> Result<(), Error> {
        let Some(Secret(text)) = text else { return Ok(()) };
        let added = contents.add(text.as_bytes(), access);
        added.map_err(|problem| Error::invalid_input(format!("{}: {problem}", self.config.key(setting))))
    }

    fn add_path(
        &mut self,
        contents: &mut Contents,
        key: &str,
        path: &Path,
        access: Access<'_>,
    ) -> Result<(), Error> {
        let invalid = |path: &Path, problem| {
            Error::invalid_input(format!("{key}: {}", files::problem_with(path, problem)))
        };
        if access.purpose == Purpose::Identity || !path.is_dir() {
            return self.add_file(contents, path, access).map_err(|problem| invalid(path, problem));
        }
        let read_before = std::mem::take(&mut self.history.folder_files);
        for file in files_in(path) {
            match self.add_file(contents, &file, access) {
                Ok(()) => self.history.folder_files.push(file),
                Err(problem) if read_before.contains(&file) => return Err(invalid(&file, problem)),
                // As with OpenSSL, a folder's other files are passed over.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn add_file(&mut self, contents: &mut Contents, path: &Path, access: Access<'_>) -> Result<(), String> {
        contents.add(&self.history.files.read(path)?, access)
    }
}

/// None unless it is a folder.
pub(super) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}
