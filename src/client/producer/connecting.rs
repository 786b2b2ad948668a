//! Making a producer on an I/O thread of its own.

use super::settings::{NewPartitioner, Settings};
use super::{Producer, TransactionalProducer};
use crate::client::engine::IoThread;
use crate::{Client, Config, Error, Partitioner};

impl Producer {
    /// Starts the I/O thread, and returns without waiting for the network.
    ///
    /// # Errors
    /// If the settings are unusable or contradict each other, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        Self::start(config, None, None)
    }

    /// As [`connect`](Self::connect), on the metadata of `client`. It has its own buffer, I/O thread and connections, so
    /// closing it leaves the client and its other users running. Make `config` from a clone of the client's.
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// use kmeta::{Acks, Client, Config, Producer};
    ///
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).start()?;
    /// let config = Config::new(cluster.bootstrap_servers());
    /// let client = Client::connect(config.clone())?;
    /// let orders = Producer::from_client(&client, config.clone())?;
    /// let clicks = Producer::from_client(&client, config.acks(Acks::None))?;
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`connect`](Self::connect), or if `bootstrap.servers` or a setting on metadata differs from the client's.
    pub fn from_client(client: &Client, config: Config) -> Result<Self, Error> {
        Self::start(config, Some(client), None)
    }

    /// As [`connect`](Self::connect), with a partitioner of your own for the records that name no
    /// partition, in place of any `partitioner.class`. `new` makes one for each topic and sending thread.
    ///
    /// It runs within the send, which passes its panic on. For a record that had to wait for its topic, it
    /// runs on the I/O thread, and a panic fails that record. If it sends to this producer, that send is refused.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub fn connect_with_partitioner<P: Partitioner + Send + 'static>(
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, None, Some(Box::new(move || Box::new(new()))))
    }

    /// As [`from_client`](Self::from_client), with a [partitioner of your own](Self::connect_with_partitioner).
    ///
    /// # Errors
    /// As [`from_client`](Self::from_client).
    pub fn from_client_with_partitioner<P: Partitioner + Send + 'static>(
        client: &Client,
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, Some(client), Some(Box::new(move || Box::new(new()))))
    }

    fn start(
        config: Config,
        client: Option<&Client>,
        new_partitioner: Option<NewPartitioner>,
    ) -> Result<Self, Error> {
        config.check_references()?;
        if config.is_transactional() {
            return Err(Error::invalid_input(
                "transactional.id: it is for a TransactionalProducer, and not for a Producer",
            ));
        }
        let settings = Settings::new(config, new_partitioner)?;
        let thread = IoThread::new(settings.config.clone(), client.map(|client| &client.keep_open))?;
        let (producer, sender) = Self::new(settings, thread.context.clone());
        thread.start(sender)?;
        Ok(producer)
    }
}

impl TransactionalProducer {
    /// Starts the I/O thread, and returns without waiting for the network. It fences nobody before the [init](Self::init).
    ///
    /// # Errors
    /// As [`Producer::connect`], without a `transactional.id`, or if a setting rules out idempotence.
    pub fn connect(config: Config) -> Result<Self, Error> {
        Self::start(config, None, None)
    }

    /// As [`connect`](Self::connect), on the metadata of `client`.
    ///
    /// # Errors
    /// As [`connect`](Self::connect) and [`Producer::from_client`].
    pub fn from_client(client: &Client, config: Config) -> Result<Self, Error> {
        Self::start(config, Some(client), None)
    }

    /// As [`connect`](Self::connect), with a [partitioner of your own](Producer::connect_with_partitioner).
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub fn connect_with_partitioner<P: Partitioner + Send + 'static>(
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, None, Some(Box::new(move || Box::new(new()))))
    }

    /// As [`from_client`](Self::from_client), with a [partitioner of your own](Producer::connect_with_partitioner).
    ///
    /// # Errors
    /// As [`from_client`](Self::from_client).
    pub fn from_client_with_partitioner<P: Partitioner + Send + 'static>(
        client: &Client,
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, Some(client), Some(Box::new(move || Box::new(new()))))
    }

    fn start(
        config: Config,
        client: Option<&Client>,
        new_partitioner: Option<NewPartitioner>,
    ) -> Result<Self, Error> {
        config.check_references()?;
        if !config.transactional_id.as_ref().is_some_and(|id| (1..=i16::MAX as usize).contains(&id.len())) {
            return Err(Error::invalid_input("transactional.id: must have 1 to 32767 bytes"));
        }
        let settings = Settings::new(config, new_partitioner)?;
        let thread = IoThread::new(settings.config.clone(), client.map(|client| &client.keep_open))?;
        let (producer, sender) = Self::new(settings, thread.context.clone());
        thread.start(sender)?;
        Ok(producer)
    }
}
