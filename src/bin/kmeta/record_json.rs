//! A record as a JSON object, with kcat's fields: what `consume -J` prints, and `produce -J` reads.
//!
//! JSON has only text. So a key, a payload or the headers are in base64 if they aren't UTF-8, and a field beside them says so.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kmeta::{ConsumedRecord, Header, NodeId};
use serde::Deserialize;
use serde_json::{Value, json};

pub fn describe(record: &ConsumedRecord, leader: Option<NodeId>) -> Value {
    let mut object = json!({
        "topic": record.topic(),
        "partition": record.partition(),
        "offset": record.offset(),
        "tstype": if record.has_append_time() { "logappend" } else { "create" },
        "ts": record.timestamp(),
        "broker": crate::json::id(leader),
    });
    let mut put = |name: &str, fields: &[Option<&[u8]>], shape: fn(Vec<Value>) -> Value| {
        let is_text = fields.iter().flatten().all(|bytes| str::from_utf8(bytes).is_ok());
        let text = |bytes| {
            if is_text { String::from_utf8_lossy(bytes).into_owned() } else { STANDARD.encode(bytes) }
        };
        object[name] = shape(fields.iter().map(|field| field.map(text).into()).collect());
        if !is_text {
            object[format!("{name}_encoding")] = "base64".into();
        }
    };
    let headers =
        Vec::from_iter(record.headers().flat_map(|header| [Some(header.raw_key()), header.value()]));
    if !headers.is_empty() {
        put("headers", &headers, Value::Array);
    }
    put("key", &[record.key()], |mut one| one.remove(0));
    put("payload", &[record.value()], |mut one| one.remove(0));
    object
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Base64,
}

/// Its other fields tell where it was, and are passed over.
#[derive(Deserialize)]
#[serde(expecting = "an object with a payload")]
struct Fields {
    partition: Option<i32>,
    ts: Option<i64>,
    #[serde(default)]
    headers: Vec<Option<String>>,
    headers_encoding: Option<Encoding>,
    key: Option<String>,
    key_encoding: Option<Encoding>,
    /// It must be there, so that a misspelt name doesn't make tombstones.
    #[serde(deserialize_with = "Option::deserialize")]
    payload: Option<String>,
    payload_encoding: Option<Encoding>,
}

pub struct JsonRecord {
    pub partition: Option<i32>,
    pub timestamp: Option<i64>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

fn bytes(name: &str, text: Option<String>, encoding: Option<Encoding>) -> Result<Option<Vec<u8>>, String> {
    let decode = |text: String| match encoding {
        None => Ok(text.into_bytes()),
        Some(Encoding::Base64) => {
            STANDARD.decode(text).map_err(|error| format!("{name} is not base64: {error}"))
        }
    };
    text.map(decode).transpose()
}

impl JsonRecord {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let fields: Fields = serde_json::from_slice(line).map_err(|error| {
            format!("not a record as `consume -J` prints it: {error}").replace(" at line 1 ", " at ")
        })?;
        let headers = fields.headers.chunks(2).map(|pair| {
            let decode = |text: &Option<String>| bytes("a header", text.clone(), fields.headers_encoding);
            match pair {
                [key @ Some(_), value] => Ok((decode(key)?.unwrap_or_default(), decode(value)?)),
                _ => Err("headers must be names, each followed by its value".to_owned()),
            }
        });
        Ok(Self {
            partition: fields.partition.filter(|partition| *partition != -1),
            timestamp: fields.ts.filter(|time| *time != -1),
            headers: headers.collect::<Result<_, _>>()?,
            key: bytes("the key", fields.key, fields.key_encoding)?,
            value: bytes("the payload", fields.payload, fields.payload_encoding)?,
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter().map(|(key, value)| Header::raw(key, value.as_deref()))
    }
}
