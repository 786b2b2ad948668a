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
    next_offset: i64,
}

impl SegmentReader {
    pub(super) fn open(file: &LogFile) -> Result<Self, Error> {
        Ok(Self { input: file.open()?, position: 0, size: 0, next_offset: file.offset })
    }

    pub(super) fn next<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
        wanted_offset: i64,
    ) -> Result<Next<'a>, Error> {
        self.position += self.size;
        buffer.clear();
        self.fill(buffer, HEADER_BYTES)?;
        if buffer.is_empty() {
            return Ok(Next::End);
        }
        let header = match wanted_bytes(buffer).and_then(|_| BatchHeader::parse(buffer).map_err(corrupt)) {
            Ok(header) => header,
            Err(fault) => return self.torn_or_damaged(fault),
        };
        // The checksum covers neither this nor the length.
        if header.base_offset != self.next_offset {
            return Err(corrupt(format_args!(
                "a batch starts at {}, and not at {}",
                header.base_offset, self.next_offset
            )));
        }
        self.fill(buffer, header.size)?;
        self.next_offset = header.last_offset() + 1;
        if buffer.len() == header.size && self.next_offset <= wanted_offset {
            return Ok(Next::Earlier);
        }
        let starts_next =
            |at: usize| BatchHeader::parse(&buffer[at..]).is_ok_and(|it| it.base_offset == self.next_offset);
        match Batch::parse(buffer) {
            Ok(batch) => Ok(Next::Batch(batch)),
            Err(_) if (HEADER_BYTES..buffer.len()).any(starts_next) => {
                Err(corrupt("the batch's length takes in the next batch"))
            }
            Err(fault) => self.torn_or_damaged(corrupt(fault)),
        }
    }

    fn torn_or_damaged<'a>(&mut self, fault: Error) -> Result<Next<'a>, Error> {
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
