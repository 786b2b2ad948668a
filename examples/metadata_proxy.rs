//! A small metadata proxy: it follows a cluster, and lists it with each broker at the proxy's own address.
//!
//! `cargo run --example metadata_proxy -- localhost:9092 127.0.0.1:19092`, and then `kcat -L -b 127.0.0.1:19092`.
//! It serves only ApiVersions and Metadata. A whole proxy would give each broker a port, and pass the rest on.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;
use std::{env, thread};

use bytes::{Buf, BufMut};
use kmeta::{Client, Config, ErrorCode, Metadata};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const METADATA: i16 = 3;
const API_VERSIONS: i16 = 18;
const FIRST_FLEXIBLE_METADATA: i16 = 9;
const MAX_REQUEST_BYTES: u32 = 16 << 20;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [servers, listen] = &args[..] else {
        return Err("usage: metadata_proxy HOST:PORT LISTEN_IP:PORT".into());
    };
    let config = Config::new(servers).metadata_all_topics(true).metadata_max_age(Duration::from_secs(1));
    let client = Client::connect(config)?;
    client.metadata().refresh(Duration::from_secs(30))?;

    let listener = TcpListener::bind(listen)?;
    println!("listening on {}", listener.local_addr()?);
    for connection in listener.incoming() {
        let connection = connection?;
        let metadata = client.metadata().clone();
        thread::spawn(move || {
            if let Err(error) = serve(connection, &metadata) {
                eprintln!("closing a connection: {error}");
            }
        });
    }
    Ok(())
}

fn serve(mut connection: TcpStream, metadata: &Metadata) -> Result<()> {
    let own_address = connection.local_addr()?;
    let mut size = [0; 4];
    while connection.read_exact(&mut size).is_ok() {
        let size = u32::from_be_bytes(size);
        if size > MAX_REQUEST_BYTES {
            return Err(format!("a request of {size} bytes is over the limit of {MAX_REQUEST_BYTES}").into());
        }
        let mut request = vec![0; size as usize];
        connection.read_exact(&mut request)?;
        let response = respond(&request, metadata, own_address)?;
        connection.write_all(&[&u32::try_from(response.len())?.to_be_bytes(), &response[..]].concat())?;
    }
    Ok(())
}

fn respond(mut request: &[u8], metadata: &Metadata, own_address: SocketAddr) -> Result<Vec<u8>> {
    let api_key = request.try_get_i16()?;
    let version = request.try_get_i16()?;
    let correlation_id = request.try_get_i32()?;
    let client_id_len = request.try_get_i16()?.max(0) as usize;
    let mut body = request.get(client_id_len..).ok_or("the client id is cut short")?;

    let mut response = correlation_id.to_be_bytes().to_vec();
    match api_key {
        API_VERSIONS => put_api_versions(version, &mut response),
        METADATA => {
            if version >= FIRST_FLEXIBLE_METADATA {
                body = body.strip_prefix(&[0]).ok_or("the header has tagged fields")?;
                response.put_u8(0);
            }
            // A busy proxy would keep this copy until `version()` changes.
            let outside =
                metadata.snapshot().map_addresses(|_| (own_address.ip().to_string(), own_address.port()))?;
            outside.answer(body, version, &mut response)?;
        }
        _ => return Err(format!("API {api_key} isn't served").into()),
    }
    Ok(response)
}

/// Always in v0. A client that has asked in a later version is told so, and asks again.
fn put_api_versions(version: i16, response: &mut Vec<u8>) {
    let error = if version == 0 { ErrorCode::NONE } else { ErrorCode::UNSUPPORTED_VERSION };
    let served = [[METADATA, 0, 13], [API_VERSIONS, 0, 0]];
    response.put_i16(error.get());
    response.put_i32(served.len() as i32);
    for key_or_version in served.as_flattened() {
        response.put_i16(*key_or_version);
    }
}
