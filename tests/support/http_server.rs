//! An HTTP server on loopback that answers as a test says, and keeps what it was asked.

#![allow(dead_code, reason = "each binary uses a part")]

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct Request {
    /// With its query.
    pub path: String,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    /// Of the form in its body, or of its query.
    pub fn field(&self, name: &str) -> Option<String> {
        let query = self.path.split_once('?').unwrap_or_default().1;
        let mut fields =
            [&self.body, query].into_iter().flat_map(|text| form_urlencoded::parse(text.as_bytes()));
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into())
    }
}

pub struct HttpServer {
    scheme: &'static str,
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    /// `answer` gives a status and a body.
    pub fn start(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        Self::serve("http", |stream| stream, answer)
    }

    /// With the certificate and key of this PEM file.
    pub fn start_with_tls(
        pem: &Path,
        answer: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Self {
        #[allow(deprecated, reason = "each build with TLS has ring")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![PemObject::from_pem_file(pem).unwrap()],
                PemObject::from_pem_file(pem).unwrap(),
            );
        let config = Arc::new(config.unwrap());
        Self::serve(
            "https",
            move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream),
            answer,
        )
    }

    fn serve<S: Read + Write>(
        scheme: &'static str,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        mut answer: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { scheme, address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(wrap) {
                let Ok(request) = read(&mut stream) else { continue };
                requests.lock().unwrap().push(request.clone());
                let (status, body) = answer(&request);
                let head = format!(
                    "HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: {}\r\nConnection: close",
                    body.len()
                );
                // The client may have given up.
                let _ = write!(stream, "{head}\r\n\r\n{body}");
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.scheme, self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: impl Read) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?;
    let headers: HashMap<_, String> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.into()))
        .collect();
    let mut body = String::new();
    reader
        .take(headers.get("content-length").map_or(0, |len| len.parse().unwrap()))
        .read_to_string(&mut body)?;
    Ok(Request { path: path.into(), headers, body })
}
