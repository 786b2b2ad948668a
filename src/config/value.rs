//! How each type of setting is read from text.

use std::time::Duration;

use super::RecoveryStrategy;

pub(super) trait Value: Sized {
    /// The error describes what was expected.
    fn parse(text: &str) -> Result<Self, &'static str>;
}

impl Value for String {
    fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(text.to_owned())
    }
}

impl Value for bool {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.to_ascii_lowercase().parse().map_err(|_| "true or false")
    }
}

impl Value for usize {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.parse().map_err(|_| "a whole number, 0 or more")
    }
}

impl Value for Duration {
    fn parse(text: &str) -> Result<Self, &'static str> {
        text.parse().map(Duration::from_millis).map_err(|_| "a whole number of milliseconds, 0 or more")
    }
}

impl Value for RecoveryStrategy {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.to_ascii_lowercase().as_str() {
            "rebootstrap" => Ok(Self::Rebootstrap),
            "none" => Ok(Self::None),
            _ => Err("rebootstrap or none"),
        }
    }
}
