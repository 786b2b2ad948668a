//! Which partition a record goes to.

#[cfg(any(fuzzing, all(test, not(loom))))]
#[cfg(target_arch = "x86_64")]
pub(crate) mod fuzz;
mod groups;
mod hash;
mod keyless;
mod keys;
mod many;
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "instructions that are chosen at run time, and loads without bounds checks")]
mod vector;

use std::str::FromStr;

use crate::config::PartitionerScheme as Scheme;
use crate::{Cluster, Config, Error, LookupError, Route, Topic};
pub use groups::RowGroups;
pub use hash::murmur2;
use keyless::RoundRobin;
pub use keyless::Sticky;
pub(crate) use keys::sealed::Private;
pub use keys::{KeyColumn, KeyOffset, Keys};

impl Topic {
    /// The route for a key, to the partition that Java's producer would choose.
    ///
    /// # Errors
    /// If the topic has no partitions.
    #[inline(always)]
    pub fn route(&self, key: &[u8]) -> Result<Route, LookupError> {
        self.route_to(self.partition_of_hash(hash::positive_murmur2(key)))
    }
}

/// Chooses partitions. The caller owns the value and lends it to each lookup, so its state needs no lock.
///
/// ```
/// use kmeta::{Cluster, Partitioner, Topic};
///
/// /// Keeps partition 0 for records without a key.
/// struct Reserved;
///
/// impl Partitioner for Reserved {
///     fn partition(&mut self, topic: &Topic, key: Option<&[u8]>, _: Option<&[u8]>, _: &Cluster) -> i32 {
///         let others = topic.partition_count() as u32 - 1;
///         key.and_then(|key| kmeta::murmur2(key).checked_rem(others)).map_or(0, |n| n as i32 + 1)
///     }
/// }
/// ```
pub trait Partitioner {
    /// The partition for one record. In a lookup, `topic` has at least one partition, and an
    /// answer beyond them becomes [`LookupError::NoSuchPartition`].
    fn partition(
        &mut self,
        topic: &Topic,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        cluster: &Cluster,
    ) -> i32;

    /// The route to the chosen partition, for a partitioner that has looked it up already.
    #[doc(hidden)]
    #[inline(always)]
    fn choose_route(
        &mut self,
        topic: &Topic,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        cluster: &Cluster,
        _: Private,
    ) -> Result<Route, LookupError> {
        if topic.partition_count() == 0 {
            return Err(topic.why_no_route());
        }
        topic.route_to(self.partition(topic, key, value, cluster))
    }

    /// Whether every key goes where [`Topic::route`] sends it, so that many can be hashed at once.
    #[doc(hidden)]
    fn hashes_keys_as_java(&self, _: Private) -> bool {
        false
    }
}

/// The partitioners of Java and librdkafka, chosen by librdkafka's names. Keep one for each topic.
///
/// | Name | Hash | No key | Empty key |
/// |---|---|---|---|
/// | `murmur2_random` (the default, and Java's) | murmur2 | sticky | hashed |
/// | `murmur2` | murmur2 | as the empty key | hashed |
/// | `consistent_random` (librdkafka's default) | CRC-32 | sticky | sticky |
/// | `consistent` | CRC-32 | as the empty key | hashed |
/// | `fnv1a_random` (Sarama's default hash) | FNV-1a | sticky | hashed |
/// | `fnv1a` | FNV-1a | as the empty key | hashed |
/// | `random` | none | sticky | sticky |
/// | `round_robin` | none | in turn | in turn |
///
/// ```
/// let partitioner: kmeta::StandardPartitioner = "consistent_random".parse()?;
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct StandardPartitioner {
    scheme: Scheme,
    sticky: Sticky,
    round_robin: RoundRobin,
}

impl StandardPartitioner {
    /// The one that a producer with these settings uses, by `partitioner`, `partitioner.class` and
    /// `partitioner.ignore.keys`.
    ///
    /// # Errors
    /// If the name is unknown, or the class isn't one of Java's standard ones.
    pub fn from_config(config: &Config) -> Result<Self, Error> {
        config.check_references()?;
        let class = config.partitioner_class.as_deref();
        let scheme = match class.map(|class| class.strip_prefix("org.apache.kafka.clients.producer.")) {
            None | Some(Some("internals.DefaultPartitioner")) => config.partitioner.parse::<Self>()?.scheme,
            Some(Some("RoundRobinPartitioner")) => Scheme::RoundRobin,
            Some(Some("UniformStickyPartitioner")) => Scheme::Random,
            // Ignoring it would send keys to other partitions than its users expect.
            Some(_) => {
                return Err(Error::invalid_input(
                    "partitioner.class: kmeta can't run a Java class; see Producer::connect_with_partitioner",
                ));
            }
        };
        let drops_hash = config.partitioner_ignore_keys && !matches!(scheme, Scheme::RoundRobin);
        Ok(Self { scheme: if drops_hash { Scheme::Random } else { scheme }, ..Self::default() })
    }

    /// Replaces the state that places records without a key, to give it another batch size.
    #[must_use]
    pub fn sticky(self, sticky: Sticky) -> Self {
        Self { sticky, ..self }
    }

    /// Whether a record with this key is placed by the sticky choice, for a producer that has its own.
    #[cfg(feature = "producer")]
    #[inline]
    pub(crate) fn is_sticky(&self, key: Option<&[u8]>) -> bool {
        match self.scheme {
            Scheme::Murmur2Random | Scheme::Fnv1aRandom => key.is_none(),
            Scheme::ConsistentRandom => key.is_none_or(<[u8]>::is_empty),
            Scheme::Random => true,
            Scheme::Murmur2 | Scheme::Consistent | Scheme::Fnv1a | Scheme::RoundRobin => false,
        }
    }
}

impl FromStr for StandardPartitioner {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match Scheme::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, scheme)) => Ok(Self { scheme: *scheme, ..Self::default() }),
            None => {
                let known = Scheme::ALL.map(|(known, _)| known).join(", ");
                Err(Error::invalid_input(format!("unknown partitioner {name:?}; choose one of {known}")))
            }
        }
    }
}

impl Partitioner for StandardPartitioner {
    fn hashes_keys_as_java(&self, _: Private) -> bool {
        matches!(self.scheme, Scheme::Murmur2Random | Scheme::Murmur2)
    }

    #[inline]
    fn partition(
        &mut self,
        topic: &Topic,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        cluster: &Cluster,
    ) -> i32 {
        let hash = match self.scheme {
            Scheme::Murmur2Random => key.map(hash::positive_murmur2),
            Scheme::Murmur2 => Some(hash::positive_murmur2(key.unwrap_or_default())),
            Scheme::ConsistentRandom => key.filter(|key| !key.is_empty()).map(crc32fast::hash),
            Scheme::Consistent => Some(crc32fast::hash(key.unwrap_or_default())),
            Scheme::Fnv1aRandom => key.map(hash::absolute_fnv1a),
            Scheme::Fnv1a => Some(hash::absolute_fnv1a(key.unwrap_or_default())),
            Scheme::Random => None,
            Scheme::RoundRobin => return self.round_robin.next(topic),
        };
        match hash {
            Some(hash) => topic.partition_of_hash(hash),
            None => self.sticky.partition(topic, key, value, cluster),
        }
    }
}
