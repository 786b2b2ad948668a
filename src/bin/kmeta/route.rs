//! `kmeta route`.

use std::io::{self, Read, Write};
use std::slice;

use kmeta::{Cluster, Config, Node, Partitioner, StandardPartitioner, Topic};
use serde_json::json;

use crate::args::Route;
use crate::failure::Failure;
use crate::json;
use crate::lines::Lines;
use crate::source::{Asker, print_warnings, usable_topic};
use crate::text::{escaped, or_dash};

struct Router<'a> {
    cluster: &'a Cluster,
    topic: &'a Topic,
    partitioner: StandardPartitioner,
    hex: bool,
    json: bool,
}

pub fn run(args: Route, out: &mut impl Write) -> Result<(), Failure> {
    // A wrong call is reported before anything is asked or printed.
    let keys = args.keys.iter().map(|key| key.as_encoded_bytes());
    let decoded: Vec<_> =
        keys.clone().map(|key| decode(key, args.hex).map_err(Failure::Usage)).collect::<Result<_, _>>()?;

    let connect = &args.source.connect;
    let log = args.kraft.read(connect, slice::from_ref(&args.topic), false)?;
    let replayed = log.as_ref().map(|log| log.metadata().snapshot());
    let saved = args.source.saved()?;
    let response = &mut None;
    let config = match &log {
        Some(log) => log.metadata().config().clone(),
        None if saved.is_some() => Config::default(),
        None => connect.config(Config::default())?,
    };
    if args.partitioner.is_none() {
        print_warnings(config.partitioner_warning());
    }
    let partitioner = args.partitioner.map_or_else(|| StandardPartitioner::from_config(&config), Ok)?;
    let cluster = match saved.as_ref().or(replayed.as_deref()) {
        Some(cluster) => cluster,
        None => response
            .insert(Asker::new(config, slice::from_ref(&args.topic), connect.timeout)?.ask_anyone()?)
            .cluster(),
    };
    let topic = usable_topic(cluster, &args.topic).map_err(Failure::Failed)?;
    let mut router = Router { cluster, topic, partitioner, hex: args.hex, json: args.json };
    if args.keys.is_empty() {
        return router.route_lines(Lines::new(io::stdin()), out);
    }
    keys.zip(decoded).try_for_each(|(given, key)| router.route(given, &key, out))
}

fn decode(given: &[u8], is_hex: bool) -> Result<Vec<u8>, String> {
    if !is_hex {
        return Ok(given.to_vec());
    }
    let digits = given.trim_ascii();
    hex::decode(digits.strip_prefix(b"0x").unwrap_or(digits)).map_err(|error| {
        format!(
            "the key {:?} is not hexadecimal: {error}",
            String::from_utf8_lossy(&given[..given.len().min(80)])
        )
    })
}

impl Router<'_> {
    fn route_lines(&mut self, mut lines: Lines<impl Read>, out: &mut impl Write) -> Result<(), Failure> {
        loop {
            // Whoever feeds keys one by one waits for each answer.
            if !lines.is_ready() {
                out.flush()?;
            }
            let Some((number, given)) = lines.next()? else { return Ok(()) };
            let key = decode(given, self.hex)
                .map_err(|problem| Failure::Failed(format!("line {number}: {problem}")))?;
            self.route(given, &key, out)?;
        }
    }

    fn route(&mut self, given: &[u8], key: &[u8], out: &mut impl Write) -> Result<(), Failure> {
        let partition = self.partitioner.partition(self.topic, Some(key), None, self.cluster);
        let route = self.topic.route_to(partition).map_err(|error| Failure::Failed(error.to_string()))?;
        let (shown, address) =
            (String::from_utf8_lossy(given), self.topic.leader(partition).map(Node::address));
        if !self.json {
            let (leader, address) = (or_dash(route.leader_id()), escaped(&or_dash(address)));
            return Ok(writeln!(
                out,
                "{}\tpartition {partition}\tleader {leader}\t{address}",
                escaped(&shown)
            )?);
        }
        let mut line = json!({"key": shown, "partition": partition, "leader": json::id(route.leader_id()), "address": address});
        if shown.as_bytes() != given {
            line["key_hex"] = hex::encode(key).into();
        }
        Ok(json::write_line(out, &line)?)
    }
}
