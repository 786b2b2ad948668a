//! Opens a TCP socket with the configured options.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpSocket, TcpStream};

use crate::{Config, Error, ErrorKind};

/// Azure drops a connection that is idle for 240 s, and systems send their first probe after two hours.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);

pub(super) async fn connect(address: SocketAddr, config: &Config) -> Result<TcpStream, Error> {
    let unreachable =
        |error| Error::new(ErrorKind::Connection, format!("can't connect to {address}: {error}"));
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    let socket = socket.map_err(unreachable)?;
    // Before connecting, since that fixes the scale of the window.
    tune(&SockRef::from(&socket), config);
    let stream = socket.connect(address).await.map_err(unreachable)?;
    stream.set_nodelay(config.socket_nagle_disable)?;
    Ok(stream)
}

/// The connection works without these options, so one that the system refuses is only logged.
fn tune(socket: &SockRef<'_>, config: &Config) {
    let report = |setting, outcome: io::Result<()>| {
        if let Err(error) = outcome {
            tracing::warn!("{}: the system refuses it: {error}", config.key(setting));
        }
    };
    if let Some(size) = config.send_buffer_bytes {
        report("send.buffer.bytes", socket.set_send_buffer_size(size.0 as usize));
    }
    if let Some(size) = config.receive_buffer_bytes {
        report("receive.buffer.bytes", socket.set_recv_buffer_size(size.0 as usize));
    }
    if config.socket_keepalive_enable {
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_IDLE);
        // So that a lost probe is repeated in good time. Not every system lets this be set.
        #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", target_os = "windows"))]
        let keepalive = keepalive.with_interval(Duration::from_secs(15));
        report("socket.keepalive.enable", socket.set_tcp_keepalive(&keepalive));
    }
}

#[cfg(test)]
mod tests {
    use socket2::Socket;
    use tokio::net::TcpListener;

    use super::*;

    async fn socket_with(settings: &[(&str, &str)]) -> Socket {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config =
            settings.iter().fold(Config::default(), |config, (key, value)| config.set(key, value).unwrap());
        connect(listener.local_addr().unwrap(), &config).await.unwrap().into_std().unwrap().into()
    }

    #[tokio::test]
    async fn keepalive_probes_come_well_before_azure_drops_an_idle_connection() {
        assert!(!socket_with(&[]).await.keepalive().unwrap());
        let socket = socket_with(&[("socket.keepalive.enable", "true")]).await;
        assert!(socket.keepalive().unwrap());
        #[cfg(target_os = "linux")]
        {
            let third_probe =
                socket.tcp_keepalive_time().unwrap() + 2 * socket.tcp_keepalive_interval().unwrap();
            assert!(third_probe.as_secs() < 240, "{third_probe:?}");
        }
    }

    #[tokio::test]
    async fn buffer_sizes_are_set_by_either_clients_keys() {
        for prefix in ["", "socket."] {
            let send_key = format!("{prefix}send.buffer.bytes");
            let receive_key = format!("{prefix}receive.buffer.bytes");
            let socket = socket_with(&[(&send_key, "9000"), (&receive_key, "20000")]).await;
            // Linux doubles them, for its bookkeeping.
            assert!((9000..=18_000).contains(&socket.send_buffer_size().unwrap()));
            assert!((20_000..=40_000).contains(&socket.recv_buffer_size().unwrap()));
        }
    }

    #[tokio::test]
    async fn nagle_is_off_unless_it_is_asked_for() {
        assert!(socket_with(&[]).await.tcp_nodelay().unwrap());
        assert!(!socket_with(&[("socket.nagle.disable", "false")]).await.tcp_nodelay().unwrap());
    }
}
