//! How each type of setting is read from text.

use std::path::PathBuf;
use std::time::Duration;

use super::RecoveryStrategy;

pub(super) trait Value: Sized {
    /// The error says what is wrong, and repeats no secret.
    fn parse(text: &str) -> Result<Self, String>;
}

fn expected(what: &str, text: &str) -> String {
    // A stray backslash joins the next line to a value, and that line may hold a password.
    if text.contains(|c: char| c.is_whitespace() || "=:".contains(c)) {
        return format!("expected {what}; is another setting joined to this one?");
    }
    format!("expected {what}, got {text:?}")
}

/// The option with this name, in any letter case.
pub(super) fn one_of<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T, String> {
    let names = || {
        options.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" or ")
    };
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, option)| *option).ok_or_else(|| expected(&names(), text))
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for PathBuf {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, String> {
        match text {
            // librdkafka's short forms.
            "1" | "t" | "T" => Ok(true),
            "0" | "f" | "F" => Ok(false),
            _ => one_of(text, &[("true", true), ("false", false)]),
        }
    }
}

impl Value for usize {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| expected("a whole number, 0 or more", text))
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Within<const MIN: i32, const MAX: i32>(pub(crate) i32);

impl<const MIN: i32, const MAX: i32> Value for Within<MIN, MAX> {
    fn parse(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (MIN..=MAX).contains(number));
        number.map(Self).ok_or_else(|| expected(&format!("a whole number from {MIN} to {MAX}"), text))
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Duration::from_millis)
            .map_err(|_| expected("a whole number of milliseconds, 0 or more", text))
    }
}

impl Value for RecoveryStrategy {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("rebootstrap", Self::Rebootstrap), ("none", Self::None)])
    }
}

/// An empty value unsets it.
impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }
}

/// Java's way to write a flag: the name of the check, or nothing.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(crate) struct HostNameCheck(pub(crate) bool);

impl Value for HostNameCheck {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("https", true), ("none", false), ("", false)]).map(Self)
    }
}

impl From<bool> for HostNameCheck {
    fn from(is_on: bool) -> Self {
        Self(is_on)
    }
}
