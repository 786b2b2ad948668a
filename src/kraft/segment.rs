//! Reads one segment's batches, and tells a torn tail from damage.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use super::corrupt;
use super::files::{LogFile, unreadable};
use super::snapshot::wanted_bytes;
use crate::Error;
use crate::records::{Batch, BatchHeader, HEADER_BYTES};

pub(super) enum Next<'a> {
    Batch(Batch<'a>),
    /// It ends before the offset that is wanted, so damage within it does no harm.
    Earlier,
    End,
    /// What a crash within a write leaves: a batch that isn't whole, and then nothing, or only zeros.
    Torn(Error),
}

#[derive(Debug)]
pub(super) struct SegmentReader {
    input: BufReader<File>,
    /// Where the batch that was last asked for starts.
    pub(super) position: u64,
    /// Of that batch.
    size: u64,
}

impl SegmentReader {
    pub(super) fn open(file: &LogFile) -> Result<Self, Error> {
        Ok(Self { input: file.open()?, position: 0, size: 0 })
    }

    pub(super) fn next<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
        wanted_offset: i64,
    ) -> Result<Next<'a>, Error> {
        self.position += self.size;
        buffer.clear();
        self.fill(buffer, HEADER_BYTES)?;
        let fault = match wanted_bytes(buffer) {
            _ if buffer.is_empty() => return Ok(Next::End),
            Ok(size) => {
                self.fill(buffer, size)?;
                if buffer.len() == size
                    && BatchHeader::parse(buffer).is_ok_and(|it| it.last_offset() < wanted_offset)
                {
                    return Ok(Next::Earlier);
                }
                match Batch::parse(buffer) {
                    Ok(batch) => return Ok(Next::Batch(batch)),
                    Err(fault) => corrupt(fault),
                }
            }
            Err(fault) => fault,
        };
        if self.is_rest_blank()? { Ok(Next::Torn(fault)) } else { Err(fault) }
    }

    fn fill(&mut self, buffer: &mut Vec<u8>, size: usize) -> Result<(), Error> {
        self.input.by_ref().take((size - buffer.len()) as u64).read_to_end(buffer).map_err(unreadable)?;
        self.size = buffer.len() as u64;
        Ok(())
    }

    fn is_rest_blank(&mut self) -> Result<bool, Error> {
        loop {
            let chunk = self.input.fill_buf().map_err(unreadable)?;
            let len = chunk.len();
            if len == 0 || chunk.iter().any(|byte| *byte != 0) {
                return Ok(len == 0);
            }
            self.input.consume(len);
        }
    }
}
