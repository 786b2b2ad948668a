//! Values that refer to a config provider, as `${provider:path:key}` does (KIP-421).
//!
//! A value is kept as it was written, and expanded from that again whenever the providers change. So the
//! order of the lines doesn't matter, and what a provider gave is never searched for references.

use std::ops::Range;

use super::keys::Key;
use super::providers::Providers;
use super::{Config, MAX_FILE_BYTES};
use crate::Error;

/// Each may read a file.
const MAX_REFERENCES: usize = 64;
const UNDECLARED: &str = "it looks like a reference to a config provider, but config.providers declares no env, \
    file or directory provider of that name";

#[derive(Clone)]
pub(super) struct Reference {
    key: Key,
    place: String,
    text: String,
    state: State,
}

#[derive(Clone)]
enum State {
    Unexpanded,
    Applied,
    Failed(String),
    /// The text doesn't fit its key as it is, but its provider may still be declared.
    AwaitsProvider,
}

impl Reference {
    pub(super) fn new(key: Key, place: &str, text: &str) -> Self {
        Self { key, place: place.to_owned(), text: text.to_owned(), state: State::Unexpanded }
    }

    pub(super) fn forget_expansion(&mut self) {
        self.state = State::Unexpanded;
    }

    fn error(&self, problem: &str) -> Error {
        Error::invalid_input(format!("{}{}: {problem}", self.place, self.key.written))
    }
}

impl Config {
    pub(super) fn expand_references(&mut self) {
        let mut references = std::mem::take(&mut self.extras.given.references);
        for reference in
            references.values_mut().filter(|reference| matches!(reference.state, State::Unexpanded))
        {
            let (state, warning) = self.apply_reference(reference.key, &reference.text);
            self.replace_warning(&reference.place, reference.key, warning);
            reference.state = state;
        }
        self.extras.given.references = references;
    }

    /// With a warning, if there is one.
    fn apply_reference(&mut self, key: Key, text: &str) -> (State, Option<String>) {
        let expansion = match expand(text, &self.extras.providers) {
            Ok(expansion) => expansion,
            Err(problem) => {
                // What was expanded before an allow-list came must not stay.
                drop(self.apply(key, text));
                return (State::Failed(problem), None);
            }
        };
        let value = expansion.value.trim();
        match self.apply(key, value) {
            Ok(_) if expansion.has_undeclared => {
                (State::Applied, Some(format!("{UNDECLARED}, so kmeta takes the text as it is")))
            }
            Err(_) if expansion.has_undeclared => (State::AwaitsProvider, None),
            Ok(warning) => (State::Applied, warning.map(|warning| hide_value(warning, value))),
            Err(problem) => (State::Failed(hide_value(problem, value)), None),
        }
    }

    /// Fails if a declared provider gave no usable value.
    pub(super) fn check_expansions(&self) -> Result<(), Error> {
        for reference in self.extras.given.references.values() {
            if let State::Failed(problem) = &reference.state {
                return Err(reference.error(problem));
            }
        }
        Ok(())
    }

    /// For settings that are about to be used, when no more providers can be declared.
    pub(crate) fn check_references(&self) -> Result<(), Error> {
        self.check_expansions()?;
        let mut references = self.extras.given.references.values();
        match references.find(|reference| matches!(reference.state, State::AwaitsProvider)) {
            Some(reference) => Err(reference.error(UNDECLARED)),
            None => Ok(()),
        }
    }
}

/// Takes the value, or a part of it, out of a message that quotes it: providers are for secrets.
fn hide_value(message: String, value: &str) -> String {
    let Some((before, rest)) = message.split_once('"') else { return message };
    match rest.rsplit_once('"') {
        Some((quoted, after)) if format!("{value:?}").contains(quoted) => format!("{before}[hidden]{after}"),
        _ => message,
    }
}

struct Expansion {
    value: String,
    /// Whether something that looks like a reference was left in it.
    has_undeclared: bool,
}

fn expand(text: &str, providers: &Providers) -> Result<Expansion, String> {
    let mut expansion = Expansion { value: String::new(), has_undeclared: false };
    let mut copied = 0;
    let mut count = 0;
    for variable in variables(text) {
        let Some(provider) = providers.named(variable.provider) else {
            expansion.has_undeclared = true;
            continue;
        };
        count += 1;
        if count > MAX_REFERENCES {
            return Err(format!("it has more than {MAX_REFERENCES} references"));
        }
        expansion.value += &text[copied..variable.span.start];
        expansion.value += &provider.get(variable.path, variable.key)?;
        copied = variable.span.end;
        if expansion.value.len() > MAX_FILE_BYTES {
            return Err(format!("it expands to more than {} MiB", MAX_FILE_BYTES >> 20));
        }
    }
    expansion.value += &text[copied..];
    Ok(expansion)
}

pub(super) fn has_reference(text: &str) -> bool {
    variables(text).next().is_some()
}

/// `${provider:key}` or `${provider:path:key}`.
struct Variable<'a> {
    span: Range<usize>,
    provider: &'a str,
    path: &'a str,
    key: &'a str,
}

fn variables(text: &str) -> impl Iterator<Item = Variable<'_>> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let mut searched = 0;
    std::iter::from_fn(move || {
        loop {
            let start = searched + text[searched..].find("${")?;
            let (inner, _) = text[start + 2..].split_once('}')?;
            searched = start + inner.len() + 3;
            if let Some((provider, rest)) = inner.split_once(':')
                && is_name(provider)
            {
                let (path, key) = rest.split_once(':').unwrap_or(("", rest));
                return Some(Variable { span: start..searched, provider, path, key });
            }
        }
    })
}
