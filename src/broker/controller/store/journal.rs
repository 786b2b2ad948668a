//! Keeps the memory store's persistent nodes in a file.
//!
//! Each line is one transaction: a JSON array of `[path, version, created_at_ms, data]`, with null
//! data for a deletion. A line without its newline was never acknowledged.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Znode;
use super::memory::{MemoryStore, Nodes};

/// The file is rewritten once it has this many changes more than twice its nodes.
const SLACK: usize = 10_000;

type Change = (String, i32, i64, Option<String>);

struct Journal {
    path: PathBuf,
    len: u64,
    changes: usize,
}

impl MemoryStore {
    /// A store with the nodes of the file, if it exists, and whose changes go to it before they count.
    /// Sequential nodes are numbered on from those in these folders.
    pub(crate) fn journaled(path: PathBuf, sequential_folders: &[&str]) -> io::Result<Self> {
        let (nodes, len, changes) = read(&path)?;
        OpenOptions::new().write(true).create(true).truncate(false).open(&path)?.set_len(len)?;
        let mut journal = Journal { path, len, changes };
        Ok(Self::restored(
            nodes,
            sequential_folders,
            Some(Box::new(move |changes, all| journal.append(changes, all))),
        ))
    }
}

/// The nodes, the length of the whole lines, and how many changes those have.
fn read(path: &Path) -> io::Result<(BTreeMap<String, Znode>, u64, usize)> {
    let bytes = if path.try_exists()? { fs::read(path)? } else { Vec::new() };
    let (mut nodes, mut len, mut count) = (BTreeMap::new(), 0, 0);
    for (number, line) in
        (1..).zip(bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")))
    {
        let damaged =
            |error| io::Error::other(format!("line {number} of {} is damaged: {error}", path.display()));
        for (path, version, created_at_ms, data) in
            serde_json::from_slice::<Vec<Change>>(line).map_err(damaged)?
        {
            match data {
                Some(data) => nodes
                    .insert(path, Znode { data: data.into(), version, created_at_ms, ..Znode::default() }),
                None => nodes.remove(&path),
            };
            count += 1;
        }
        len += line.len() as u64;
    }
    Ok((nodes, len, count))
}

fn line<'a>(changes: impl IntoIterator<Item = (&'a str, Option<&'a Znode>)>) -> io::Result<Vec<u8>> {
    let fields = |(path, node): (&'a str, Option<&'a Znode>)| match node {
        Some(node) => (path, node.version, node.created_at_ms, Some(String::from_utf8_lossy(&node.data))),
        None => (path, 0, 0, None),
    };
    let mut line = serde_json::to_vec(&changes.into_iter().map(fields).collect::<Vec<_>>())?;
    line.push(b'\n');
    Ok(line)
}

impl Journal {
    fn append(&mut self, changes: &[(&str, Option<&Znode>)], all: &Nodes) -> io::Result<()> {
        let (line, mut file) =
            (line(changes.iter().copied())?, OpenOptions::new().write(true).open(&self.path)?);
        file.seek(SeekFrom::Start(self.len))?;
        file.write_all(&line).inspect_err(|_| drop(file.set_len(self.len)))?;
        self.len += line.len() as u64;
        self.changes += changes.len();
        if self.changes > 2 * all.len() + SLACK {
            self.changes = all.len();
            self.rewrite(all)
                .unwrap_or_else(|error| tracing::warn!(%error, "can't shorten the metadata journal"));
        }
        Ok(())
    }

    fn rewrite(&mut self, all: &Nodes) -> io::Result<()> {
        let persistent = all.iter().filter(|(path, entry)| !path.is_empty() && entry.node.owner.is_none());
        let line = line(persistent.map(|(path, entry)| (&**path, Some(&entry.node))))?;
        let draft = self.path.with_extension("tmp");
        let mut file = File::create(&draft)?;
        file.write_all(&line)
            .and_then(|()| file.sync_all())
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, &self.path).map(|()| self.len = line.len() as u64)
    }
}
