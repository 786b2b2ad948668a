//! Takes the controller's updates to brokers over TCP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use crate::broker_side::controller::Delivery;
use crate::broker_side::controller::layout::Registration;
use crate::broker_side::controller::runner::{Answer, Transport};
use crate::broker_side::server::connection::read_frame;
use crate::sync::Mutex;
use crate::wire::update_metadata::writing::{read_response, request_frame};
use crate::{Error, ErrorCode, ErrorKind};

/// Kafka's `controller.socket.timeout.ms`.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1024;

type Stream = BufReader<TcpStream>;
type Idle = (Arc<Registration>, Stream);

pub(super) struct Tcp {
    runtime: Handle,
    /// One connection to each broker, with the registration for which it was made. It is taken
    /// out while it is in use, so a failure closes it.
    idle: Arc<Mutex<HashMap<i32, Idle>>>,
    correlation_id: i32,
}

impl Tcp {
    pub(super) fn new(runtime: Handle) -> Self {
        Self { runtime, idle: Arc::default(), correlation_id: 0 }
    }
}

impl Transport for Tcp {
    fn send(&mut self, delivery: Delivery, answer: Answer) {
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let (idle, broker, correlation_id) = (self.idle.clone(), delivery.ticket.broker, self.correlation_id);
        let open = idle.lock().remove(&broker).filter(|(to, _)| *to == delivery.to).map(|(_, stream)| stream);
        self.runtime.spawn(async move {
            let timed_out = |_| Err(Error::new(ErrorKind::TimedOut, "no answer"));
            match tokio::time::timeout(TIMEOUT, exchange(open, &delivery, correlation_id))
                .await
                .unwrap_or_else(timed_out)
            {
                Ok((stream, code)) => {
                    let mut idle = idle.lock();
                    // Brokers that have gone leave theirs behind.
                    idle.retain(|_, (_, stream)| {
                        stream
                            .get_ref()
                            .try_read(&mut [0])
                            .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
                    });
                    idle.insert(broker, (delivery.to, stream));
                    answer.give(code);
                }
                Err(error) => tracing::debug!(broker, %error, "can't deliver an update"),
            }
        });
    }
}

async fn exchange(
    open: Option<Stream>,
    delivery: &Delivery,
    correlation_id: i32,
) -> Result<(Stream, ErrorCode), Error> {
    let mut stream = match open {
        Some(stream) => stream,
        None => {
            let plaintext = delivery.to.endpoints.iter().find(|endpoint| endpoint.protocol == 0);
            let endpoint =
                plaintext.ok_or_else(|| Error::new(ErrorKind::Connection, "it has no plaintext listener"))?;
            let stream = TcpStream::connect((&*endpoint.host, endpoint.port)).await?;
            stream.set_nodelay(true)?;
            BufReader::new(stream)
        }
    };
    stream.write_all(&request_frame(&delivery.body(), correlation_id)).await?;
    let code = read_response(&read_frame(&mut stream, MAX_RESPONSE_BYTES).await?, correlation_id)?;
    Ok((stream, code))
}
