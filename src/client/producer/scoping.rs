//! Handles that hear of their own records.

use super::results::Scope;
use super::{Delivered, Producer};
use crate::Error;

impl Producer {
    /// A handle on the same producer whose [`flush`](Self::flush) waits for, and reports, exactly the records that went
    /// through it or its clones. Use one for each request or job. It keeps this handle's listener.
    ///
    /// Its clones count as one handle, and a scope that is made from it is apart. [`close`](Self::close) still closes the whole producer.
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// use std::time::Duration;
    /// use kmeta::Record;
    ///
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 1, 1).start()?;
    /// # let producer = kmeta::Producer::connect(kmeta::Config::new(cluster.bootstrap_servers()))?;
    /// producer.send(Record::new("orders").partition(99))?; // someone else's, which can't be delivered
    ///
    /// let mine = producer.scoped();
    /// mine.send(Record::new("orders").value("two apples"))?;
    /// mine.flush(Duration::from_secs(30))?;
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    #[must_use]
    pub fn scoped(&self) -> Self {
        Self { scope: Some(Scope::new(self.scope.as_deref())), is_scoped: true, ..self.clone() }
    }

    /// A clone of this handle, for which `listener` gets the [tag](crate::Record::tag) and the fate of each record that
    /// it, its clones and its scopes accept. It hears of one partition's records in their order, and before a flush returns.
    /// Nothing is allocated for a record.
    ///
    /// It runs on the I/O thread, which it must not hold up. There a send doesn't wait for memory, and a panic is caught.
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// use std::time::Duration;
    /// use kmeta::Record;
    ///
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 1, 1).start()?;
    /// # let producer = kmeta::Producer::connect(kmeta::Config::new(cluster.bootstrap_servers()))?;
    /// let producer = producer.with_listener(|line, fate| match fate {
    ///     Ok(delivered) => println!("line {line} is at offset {:?}", delivered.offset()),
    ///     Err(error) => eprintln!("line {line}: {error}"),
    /// });
    /// for (line, text) in (1..).zip(["two apples", "a pear"]) {
    ///     producer.send(Record::new("orders").value(text).tag(line))?;
    /// }
    /// producer.flush(Duration::from_secs(30))?;
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    #[must_use]
    pub fn with_listener(
        &self,
        listener: impl FnMut(u64, Result<&Delivered, &Error>) + Send + 'static,
    ) -> Self {
        Self { scope: Some(Scope::listening(self.scope.as_deref(), listener)), ..self.clone() }
    }
}
