//! An HTTP server on loopback that answers as a test says, and keeps what it was asked.

#![allow(dead_code, reason = "each binary uses a part")]

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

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
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl HttpServer {
    /// `answer` gives a status and a body.
    pub fn start(mut answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = read(&stream) else { continue };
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
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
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
