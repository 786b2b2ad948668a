//! `--controllers` and `--kraft-log`: the KRaft metadata log as a command's source.

use kmeta::kraft::{LogPoint, LogReader, Observer};
use kmeta::{Config, Error, Metadata, TopicHandle};

use crate::args::{Connect, Kraft};
use crate::failure::Failure;
use crate::source::print_warnings;
use crate::text::{list, note, time, warn};

pub enum Source {
    Quorum(Observer),
    Files(Box<LogReader>),
}

pub struct Log {
    pub source: Source,
    /// With these, a missing topic has the error that a broker would give.
    _tracked: Vec<TopicHandle>,
}

impl Log {
    pub fn metadata(&self) -> &Metadata {
        self.source.metadata()
    }
}

impl Source {
    fn metadata(&self) -> &Metadata {
        match self {
            Self::Quorum(observer) => observer.metadata(),
            Self::Files(reader) => reader.replay().metadata(),
        }
    }
}

impl Kraft {
    /// If one of its flags is given. Nothing has been read yet.
    pub fn open(
        &self,
        connect: &Connect,
        topics: &[String],
        takes_brokers: bool,
    ) -> Result<Option<Log>, Failure> {
        let listener = self.listener.as_deref();
        let source = if let Some(folder) = &self.kraft_log {
            Source::Files(LogReader::open(folder, listener)?.into())
        } else if self.at.is_some() {
            return Err(Failure::Usage("--at needs --kraft-log, since only files have the past".into()));
        } else if self.controllers.is_none() {
            return Ok(None);
        } else if connect.brokers.is_some() && !takes_brokers {
            return Err(Failure::Usage("-b goes with --controllers only in describe --compare".into()));
        } else {
            // One silent controller must leave time for the others.
            let patience = connect.timeout.div_f64(3.0).max(std::time::Duration::from_secs(1));
            let defaults =
                Config::default().request_timeout(patience).socket_connection_setup_timeout(patience);
            Source::Quorum(Observer::connect(
                connect.config_for(self.controllers.as_ref(), defaults)?,
                listener,
            )?)
        };
        let tracked =
            topics.iter().map(|name| source.metadata().track(name)).collect::<Result<_, Error>>()?;
        Ok(Some(Log { source, _tracked: tracked }))
    }

    /// As [`open`](Self::open), and read up to `--at` or the end.
    pub fn read(
        &self,
        connect: &Connect,
        topics: &[String],
        takes_brokers: bool,
    ) -> Result<Option<Log>, Failure> {
        let Some(mut log) = self.open(connect, topics, takes_brokers)? else { return Ok(None) };
        match &mut log.source {
            Source::Quorum(observer) => {
                observer.metadata().refresh(connect.timeout)?;
                self.check_listener(&observer.listeners())?;
            }
            Source::Files(reader) => {
                self.seek(reader, LogPoint::End)?;
                let replay = reader.replay();
                if let Some(written) = replay.timestamp() {
                    note(&format!("as of offset {}, written at {}", replay.next_offset() - 1, time(written)));
                }
            }
        }
        Ok(Some(log))
    }

    /// To `--at`, or else to `default`.
    pub fn seek(&self, reader: &mut LogReader, default: LogPoint) -> Result<(), Failure> {
        reader.seek(self.at.unwrap_or(default))?;
        print_warnings(reader.warnings().to_vec());
        let replay = reader.replay();
        match self.at {
            Some(LogPoint::Offset(offset)) if offset >= replay.next_offset() => {
                return Err(Failure::Failed(format!(
                    "the log ends at offset {}, before {offset}",
                    replay.next_offset() - 1
                )));
            }
            Some(LogPoint::Timestamp(at)) if replay.timestamp().is_none() => {
                warn(format_args!("the log starts after {}", time(at)))
            }
            _ => {}
        }
        self.check_listener(&replay.listeners())
    }

    pub fn check_listener(&self, known: &[String]) -> Result<(), Failure> {
        match &self.listener {
            Some(wanted)
                if !known.is_empty() && !known.iter().any(|name| name.eq_ignore_ascii_case(wanted)) =>
            {
                Err(Failure::Failed(format!(
                    "no broker has the listener {wanted:?}; they have {}",
                    list(known)
                )))
            }
            _ => Ok(()),
        }
    }
}
