//! Kafka's three config providers: environment variables, a properties file, and a folder of files.

use std::collections::{BTreeMap, BTreeSet};
use std::env::{self, VarError};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::MAX_FILE_BYTES;

/// What `config.providers` and the keys under it say.
#[derive(Clone, Debug, Default)]
pub(super) struct Providers {
    names: BTreeSet<String>,
    declarations: BTreeMap<String, Declaration>,
}

#[derive(Clone, Debug, Default)]
struct Declaration {
    class: Option<String>,
    allowlist_pattern: Option<String>,
    allowed_paths: Option<String>,
}

pub(super) enum Provider<'a> {
    Env { allowlist_pattern: Option<&'a str> },
    File { allowed_paths: Option<&'a str> },
    Directory { allowed_paths: Option<&'a str> },
}

impl Providers {
    /// `false` if the key isn't one of theirs.
    pub(super) fn declare(&mut self, key: &str, value: &str) -> bool {
        if key == "config.providers" {
            self.names = value.split(',').map(|name| name.trim().to_owned()).collect();
            return true;
        }
        let Some(rest) = key.strip_prefix("config.providers.") else { return false };
        let value = Some(value.to_owned());
        if let Some(name) = rest.strip_suffix(".class") {
            self.declaration(name).class = value;
        } else if let Some(name) = rest.strip_suffix(".param.allowlist.pattern") {
            self.declaration(name).allowlist_pattern = value;
        } else if let Some(name) = rest.strip_suffix(".param.allowed.paths") {
            self.declaration(name).allowed_paths = value;
        } else {
            return false;
        }
        true
    }

    fn declaration(&mut self, name: &str) -> &mut Declaration {
        self.declarations.entry(name.to_owned()).or_default()
    }

    /// `None` if it isn't declared, or is of a class that only Java can run.
    pub(super) fn named(&self, name: &str) -> Option<Provider<'_>> {
        if !self.names.contains(name) {
            return None;
        }
        let declaration = self.declarations.get(name);
        let allowlist_pattern = declaration.and_then(|declared| declared.allowlist_pattern.as_deref());
        let allowed_paths = declaration.and_then(|declared| declared.allowed_paths.as_deref());
        // By the class's own name, because some distributions move Kafka's packages.
        let class = declaration.and_then(|declared| declared.class.as_deref()?.rsplit('.').next());
        match (class, name) {
            (Some("EnvVarConfigProvider"), _) | (None, "env") => Some(Provider::Env { allowlist_pattern }),
            (Some("FileConfigProvider"), _) | (None, "file") => Some(Provider::File { allowed_paths }),
            (Some("DirectoryConfigProvider"), _) | (None, "directory") => {
                Some(Provider::Directory { allowed_paths })
            }
            _ => None,
        }
    }
}

impl Provider<'_> {
    /// An error names the variable or the file, and shows nothing that is in them.
    pub(super) fn get(&self, path: &str, key: &str) -> Result<String, String> {
        let in_file = |file: &Path, problem| format!("{file:?}: {problem}");
        match *self {
            Self::Env { .. } if !path.is_empty() => Err("the env provider takes no path".into()),
            Self::Env { allowlist_pattern } => variable(key, allowlist_pattern),
            _ if path.is_empty() => {
                Err("a reference to a file needs a path, as in ${provider:path:key}".into())
            }
            Self::File { allowed_paths } => read(Path::new(path), allowed_paths)
                .and_then(|bytes| property(&bytes, key))
                .map_err(|problem| in_file(Path::new(path), problem)),
            Self::Directory { .. } if Path::new(key).file_name() != Some(key.as_ref()) => {
                Err(format!("{key:?} is not a file's name"))
            }
            Self::Directory { allowed_paths } => {
                let file = Path::new(path).join(key);
                let bytes = read(&file, allowed_paths).map_err(|problem| in_file(&file, problem))?;
                let text = String::from_utf8(bytes).map_err(|_| in_file(&file, "not UTF-8".into()))?;
                // Editors add these, and within the quotes of a JAAS entry they would be part of the password.
                Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }
}

fn variable(name: &str, allowlist_pattern: Option<&str>) -> Result<String, String> {
    let failure = |problem| format!("the environment variable {name:?} {problem}");
    if let Some(pattern) = allowlist_pattern
        && !matches_whole(pattern, name)?
    {
        return Err(failure("doesn't match the provider's allowlist.pattern"));
    }
    env::var(name).map_err(|error| match error {
        VarError::NotPresent => failure("is not set"),
        VarError::NotUnicode(_) => failure("is not UTF-8"),
    })
}

#[cfg(feature = "properties")]
fn matches_whole(pattern: &str, name: &str) -> Result<bool, String> {
    // As in Java, `\w` and its like are ASCII.
    regex::bytes::RegexBuilder::new(&format!("^(?:{pattern})$"))
        .unicode(false)
        .size_limit(256 << 10)
        .build()
        .map(|regex| regex.is_match(name.as_bytes()))
        .map_err(|_| {
            "the provider's allowlist.pattern is malformed, too large, or looks ahead or back".into()
        })
}

#[cfg(not(feature = "properties"))]
fn matches_whole(_: &str, _: &str) -> Result<bool, String> {
    Err("allowlist.pattern needs kmeta's cargo feature `properties`".into())
}

#[cfg(feature = "properties")]
fn property(bytes: &[u8], key: &str) -> Result<String, String> {
    let entry = super::properties::entries(bytes)?.into_iter().rfind(|entry| entry.key == key);
    entry.map(|entry| entry.value).ok_or_else(|| format!("it has no key {key:?}"))
}

#[cfg(not(feature = "properties"))]
fn property(_: &[u8], _: &str) -> Result<String, String> {
    Err("the file provider needs kmeta's cargo feature `properties`".into())
}

fn read(path: &Path, allowed_paths: Option<&str>) -> Result<Vec<u8>, String> {
    if cfg!(fuzzing) {
        return Err("a fuzzer's paths are not opened".into());
    }
    let path = allowed(path, allowed_paths)?;
    // Opening a pipe or a device could block for ever.
    if !path.is_file() {
        return Err("not a regular file".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("longer than the limit of {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok(bytes)
}

/// The real path, so that neither `..` nor a link leads out of the allowed ones.
fn allowed(path: &Path, allowed_paths: Option<&str>) -> Result<PathBuf, String> {
    let real = fs::canonicalize(path).map_err(|error| error.to_string())?;
    let Some(list) = allowed_paths.filter(|list| !list.is_empty()) else { return Ok(real) };
    let mut roots = list.split(',').filter_map(|root| fs::canonicalize(root.trim()).ok());
    if roots.any(|root| real.starts_with(root)) {
        Ok(real)
    } else {
        Err("not within the provider's allowed.paths".into())
    }
}
