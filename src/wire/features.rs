//! The cluster's finalized features, which ApiVersions carries from v3 on (KIP-584).

use super::cursor::{Cursor, Fault};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FinalizedFeatures {
    /// `None` while the broker doesn't know them.
    epoch: Option<i64>,
    levels: Vec<(String, i16)>,
}

impl FinalizedFeatures {
    /// Takes one of the response's tagged fields.
    pub(super) fn read(&mut self, tag: u32, mut value: Cursor<'_>) -> Result<(), Fault> {
        match tag {
            1 => {
                self.epoch =
                    Some(i64::from_be_bytes(value.array("finalized_features_epoch")?)).filter(|it| *it >= 0)
            }
            2 => {
                for _ in 0..value.count("finalized_features", 6)? {
                    self.levels.push((value.string("name")?.to_owned(), value.i16("max_version_level")?));
                    value.i16("min_version_level")?;
                    value.skip_tags("feature tags")?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(feature = "client")]
impl FinalizedFeatures {
    /// Keeps the newer of the two, since a broker may lag.
    pub(crate) fn learn(&mut self, other: &Self) {
        if other.epoch > self.epoch {
            self.clone_from(other);
        }
    }

    pub(crate) fn level(&self, feature: &str) -> Option<i16> {
        self.levels.iter().find(|(name, _)| name == feature).map(|(_, level)| *level)
    }
}
