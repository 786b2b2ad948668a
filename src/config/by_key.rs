//! Sets a setting from text, and remembers under which key, so that messages can use the same.

use std::collections::BTreeMap;
use std::fmt;

use super::keys::Key;
use super::other_keys::{self, Unused};
use super::references::{self, Reference};
use super::{Config, checks, seeds, special_values, unknown_keys};
use crate::Error;

/// How the settings were given. Both maps go by [`Key::setting`].
#[derive(Clone, Default)]
pub(super) struct Given {
    keys: BTreeMap<&'static str, &'static str>,
    pub(super) references: BTreeMap<&'static str, Reference>,
    /// The first key that only librdkafka has.
    pub(super) librdkafka_key: Option<&'static str>,
}

/// The text around a reference may be a secret, and the rest doesn't change what the settings are.
impl fmt::Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Warning {
    /// It ends when this is set again.
    pub(super) setting: Option<&'static str>,
    pub(super) text: String,
}

impl Config {
    /// Sets one setting by Java's or librdkafka's key for it, also with kcat's `topic.` prefix. Times
    /// are in milliseconds.
    ///
    /// A key that can have no effect here, such as a serializer's, is passed over. Any other that kmeta
    /// doesn't honour gives a [warning](Self::warnings).
    ///
    /// `${env:NAME}`, `${file:path:key}` and `${directory:path:file}` in a value are expanded if
    /// `config.providers` declares them, before or after this call. If that fails, making a client from
    /// these settings gives the error.
    ///
    /// # Errors
    /// If the value doesn't fit the key, or it is a security setting that kmeta doesn't support.
    pub fn set(mut self, key: &str, value: &str) -> Result<Self, Error> {
        self.set_from("", key, value)?;
        self.expand_references();
        Ok(self)
    }

    /// Whether the setting that this key names has been given, by any of its keys or by its method: for a
    /// program whose own default for it depends on other things.
    pub fn is_set(&self, key: &str) -> bool {
        Key::find(key).is_some_and(|key| self.given_key(key.setting).is_some())
    }

    /// Whether it has a `transactional.id`, and so is for a `TransactionalProducer` and not for a `Producer`.
    pub fn is_transactional(&self) -> bool {
        self.transactional_id.is_some()
    }

    /// `place` starts each message. A value with a reference waits for `expand_references`.
    pub(super) fn set_from(&mut self, place: &str, key: &str, value: &str) -> Result<(), Error> {
        let key = key.trim();
        let value = value.trim();
        if self.extras.providers.declare(key, value) {
            self.extras.given.references.values_mut().for_each(Reference::forget_expansion);
            return Ok(());
        }
        let Some(key) = Key::find(key) else { return self.set_unknown(place, key, value) };
        if key.is_librdkafkas_own {
            self.extras.given.librdkafka_key.get_or_insert(key.written);
        }
        let is_value_used = !matches!(key.unused, Some(Unused::NoEffect | Unused::Warn(_)));
        if is_value_used && references::has_reference(value) {
            self.extras.given.references.insert(key.setting, Reference::new(key, place, value));
            return Ok(());
        }
        self.extras.given.references.remove(key.setting);
        let warning = self
            .apply(key, value)
            .map_err(|problem| Error::invalid_input(format!("{place}{}: {problem}", key.written)))?;
        self.replace_warning(place, key, warning);
        Ok(())
    }

    fn set_unknown(&mut self, place: &str, key: &str, value: &str) -> Result<(), Error> {
        if other_keys::has_no_effect_prefix(key) {
            return Ok(());
        }
        let warning = unknown_keys::judge(key, value)
            .map_err(|problem| Error::invalid_input(format!("{place}{problem}")))?;
        if let Some(warning) = warning {
            self.extras.warnings.push(Warning { setting: None, text: format!("{place}{warning}") });
        }
        Ok(())
    }

    /// `Ok` holds a warning, if there is one. After an error, the settings are as they were.
    pub(super) fn apply(&mut self, key: Key, value: &str) -> Result<Option<String>, String> {
        if let Some(unused) = key.unused {
            return Ok(unused.judge(value)?.or_else(|| special_values::caveat(key, value)));
        }
        if !special_values::keeps_earlier_value(key, value) {
            match self.store(key, &special_values::normalized(key.name, value)) {
                Err(problem) if key.is_lenient() => return Ok(Some(format!("passed over: {problem}"))),
                outcome => outcome?,
            }
        }
        Ok(special_values::caveat(key, value))
    }

    fn store(&mut self, key: Key, value: &str) -> Result<(), String> {
        checks::check_value(key, value)?;
        self.set_field(key.setting, value)?;
        if key.setting == "bootstrap.servers" {
            self.extras.earlier_prefix = seeds::implied_protocol(value).or(self.extras.earlier_prefix);
        }
        self.name_as(key.setting, key.written);
        Ok(())
    }

    pub(super) fn replace_warning(&mut self, place: &str, key: Key, warning: Option<String>) {
        self.end_warning(key.setting);
        if let Some(warning) = warning {
            let text = format!("{place}{}: {warning}", key.written);
            self.extras.warnings.push(Warning { setting: Some(key.setting), text });
        }
    }

    fn end_warning(&mut self, setting: &'static str) {
        self.extras.warnings.retain(|warning| warning.setting != Some(setting));
    }

    /// A typed method replaces all that a key has said of its setting.
    pub(super) fn note_method(&mut self, setting: &'static str) {
        self.extras.given.references.remove(setting);
        self.end_warning(setting);
        self.name_as(setting, setting);
    }

    /// Whether a key that only librdkafka has was given.
    #[cfg(feature = "tls")]
    pub(crate) fn has_librdkafka_key(&self) -> bool {
        self.extras.given.librdkafka_key.is_some()
    }

    /// Makes messages name the setting by this key.
    pub(crate) fn name_as(&mut self, setting: &'static str, key: &'static str) {
        self.extras.given.keys.insert(setting, key);
    }

    /// The key by which the user gave a setting. `setting` is its first key, which is Java's.
    pub(crate) fn key(&self, setting: &'static str) -> &'static str {
        self.given_key(setting).unwrap_or(setting)
    }

    /// `None` if the setting has been left at its default.
    pub(crate) fn given_key(&self, setting: &str) -> Option<&'static str> {
        self.extras.given.keys.get(setting).copied()
    }
}
