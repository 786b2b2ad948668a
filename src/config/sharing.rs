//! The settings that all who share one `Metadata` have in common.

use super::Config;
use crate::Error;

impl Config {
    /// Refuses a value that could have no effect, because the metadata goes by `client`'s.
    pub(crate) fn check_shares_metadata_of(&self, client: &Self) -> Result<(), Error> {
        macro_rules! differing {
            ($($field:ident = $setting:literal,)*) => {
                [$(($setting, self.$field != client.$field)),*].into_iter().find(|(_, differs)| *differs)
            };
        }
        let differing = differing! {
            bootstrap_servers = "bootstrap.servers",
            metadata_max_age = "metadata.max.age.ms",
            metadata_max_idle = "metadata.max.idle.ms",
            topic_metadata_propagation_max = "topic.metadata.propagation.max.ms",
            allow_auto_create_topics = "allow.auto.create.topics",
            metadata_all_topics = "metadata.all.topics",
            metadata_fail_on_unknown_topic = "metadata.fail.on.unknown.topic",
            metadata_recovery_strategy = "metadata.recovery.strategy",
            metadata_recovery_rebootstrap_trigger = "metadata.recovery.rebootstrap.trigger.ms",
            metadata_cluster_check_enable = "metadata.cluster.check.enable",
            metadata_adopt_new_cluster = "metadata.adopt.new.cluster",
        };
        match differing {
            None => Ok(()),
            Some((setting, _)) => Err(Error::invalid_input(format!(
                "{}: differs from the client's, whose metadata is shared; start from a clone of the client's settings",
                self.key(setting)
            ))),
        }
    }
}
