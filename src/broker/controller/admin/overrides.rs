//! Changing the overrides of a topic or a broker.

use super::{Verdict, refuse, within_size};
use crate::ErrorCode;
use crate::broker_side::controller::Controller;
use crate::broker_side::controller::catalog::{self, Kind};
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout::{self, Overrides, Stored};
use crate::broker_side::controller::store::Op;

/// A change to one key, as in IncrementalAlterConfigs.
#[derive(Clone)]
pub(crate) enum Edit {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
    /// Drops all overrides, whatever the key, as AlterConfigs does before it sets its own.
    Clear,
}

pub(super) fn check_override(entity: &Entity, key: &str, value: Option<&str>) -> Verdict {
    let is_topic = matches!(entity, Entity::Topic(_));
    match (entity.setting(key), value) {
        (None, Some(_)) if is_topic => {
            refuse(ErrorCode::INVALID_CONFIG, format!("{key:?} is not a topic setting"))
        }
        (Some(setting), _) if setting.topic_key.is_empty() => {
            refuse(ErrorCode::INVALID_REQUEST, format!("{key} can't change while a broker runs"))
        }
        (Some(setting), Some(value)) => {
            let code = if is_topic { ErrorCode::INVALID_CONFIG } else { ErrorCode::INVALID_REQUEST };
            setting.kind.check(value).or_else(|problem| refuse(code, format!("{key}: {problem}")))
        }
        // Kafka's brokers take keys that they don't know, for their plug-ins.
        _ => Ok(()),
    }
}

impl Controller {
    pub(crate) fn alter_config(
        &self,
        entity: &Entity,
        edits: &[(String, Edit)],
        validate_only: bool,
    ) -> Verdict {
        self.until_unopposed(|| {
            let mut ops = Vec::new();
            if let Entity::Topic(name) = entity {
                ops.push(Op::check(layout::child(layout::TOPICS, name), self.read_topic(name)?.version));
            }
            let node = self.read(&entity.path())?;
            let mut overrides = Overrides::from_node(&entity.path(), node.as_ref()).unwrap_or_default();
            edits.iter().try_for_each(|(key, edit)| apply_edit(entity, &mut overrides, key, edit))?;
            ops.extend([
                Op::replace(entity.path(), within_size(overrides.encode())?, node.as_ref()),
                entity.notification(),
            ]);
            Ok((if validate_only { Vec::new() } else { ops }, ()))
        })?;
        Ok(self.shared.configs.reload(self.session()?, std::slice::from_ref(entity))?)
    }
}

fn apply_edit(entity: &Entity, overrides: &mut Overrides, key: &str, edit: &Edit) -> Verdict {
    let value = match edit {
        Edit::Set(value) => Some(value.clone()),
        Edit::Delete => None,
        Edit::Clear => {
            overrides.config.clear();
            return Ok(());
        }
        Edit::Append(given) | Edit::Subtract(given) => {
            let Some(setting) = entity.setting(key).filter(|setting| matches!(setting.kind, Kind::List(_)))
            else {
                return refuse(ErrorCode::INVALID_CONFIG, format!("{key:?} is not a list"));
            };
            let present = overrides.config.get(key).map_or(setting.default, String::as_str);
            let mut items: Vec<_> = catalog::items(present).collect();
            if let Edit::Append(_) = edit {
                items.extend(
                    catalog::items(given).filter(|new| !catalog::items(present).any(|item| item == *new)),
                );
            } else {
                items.retain(|item| !catalog::items(given).any(|gone| gone == *item));
            }
            Some(items.join(","))
        }
    };
    check_override(entity, key, value.as_deref())?;
    match value {
        Some(value) => overrides.config.insert(key.to_owned(), value),
        None => overrides.config.remove(key),
    };
    Ok(())
}
