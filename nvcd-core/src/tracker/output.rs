//! Where a process's records go: a file, or a tally for the table at exit.

use super::regions::Region;
use crate::error::{Error, Result};
use crate::os;
use crate::request::job;
use nvcd_records::{FILE_EXTENSION, Header, ROOT_REGION, Record, Source, Tally};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

const FLUSH_BYTES: usize = 256 << 10;

pub enum Output {
    File { path: PathBuf, unwritten: Vec<u8> },
    Tally(Box<(Tally, Source)>),
    Closed,
}

impl Output {
    /// Falls back on a tally if the folder cannot be written.
    pub fn open(folder: Option<&Path>, header: Header) -> Self {
        let file =
            folder.map(|folder| create(folder, &header)).transpose().unwrap_or_else(|error| {
                os::say(format_args!("{error}. No records are stored; a table follows at exit"));
                None
            });
        let mut output = match file {
            Some(path) => Self::File { path, unwritten: Vec::new() },
            None => Self::Tally(Box::default()),
        };
        output.write(&Record::Header(header.into()));
        output.flush();
        output
    }

    pub fn write(&mut self, record: &Record) {
        match self {
            Self::File { unwritten, .. } => {
                let _ = serde_json::to_writer(&mut *unwritten, record);
                unwritten.push(b'\n');
                if unwritten.len() >= FLUSH_BYTES {
                    self.flush();
                }
            }
            Self::Tally(tally) => _ = tally.0.add(&mut tally.1, record),
            Self::Closed => {}
        }
    }

    /// The id by which records can now refer to `region`.
    pub fn region(&mut self, region: &Region) -> u32 {
        if region.id != ROOT_REGION && !region.is_recorded.swap(true, Ordering::Relaxed) {
            let parent = region.parent.map_or(ROOT_REGION, |parent| self.region(parent));
            self.write(&Record::Region { id: region.id, parent, name: region.name.to_string() });
        }
        region.id
    }

    pub fn flush(&mut self) {
        if let Self::File { path, unwritten } = self
            && !unwritten.is_empty()
        {
            match os::append(path, unwritten) {
                Ok(()) => unwritten.clear(),
                Err(cause) => {
                    let path = path.display();
                    os::say(format_args!(
                        "cannot write {path}: {cause}. The records from here on are lost, and the program runs on"
                    ));
                    *self = Self::Closed;
                }
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Closed)
    }

    /// Gives the tally, if that is where the records went.
    pub fn close(&mut self, launches: u64) -> Option<Tally> {
        self.write(&Record::End { launches });
        self.flush();
        match std::mem::replace(self, Self::Closed) {
            Self::Tally(tally) => Some(tally.0),
            _ => None,
        }
    }
}

fn create(folder: &Path, header: &Header) -> Result<PathBuf> {
    let mut folder = folder.to_owned();
    if job::resident_run(&folder).is_some_and(|run| run != header.run) {
        let apart = folder.join(format!("run-{}", header.run.replace('/', "_")));
        os::say(format_args!(
            "{} holds another run, so this one goes to {}",
            folder.display(),
            apart.display()
        ));
        folder = apart;
    }
    fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;

    let tag = |name: &str, number: Option<u32>| {
        number.map_or(String::new(), |number| format!("{name}{number}-"))
    };
    let stem = format!(
        "{}{}{}-{}",
        tag("pass", header.pass),
        tag("rank", header.rank),
        header.host.replace('/', "_"),
        header.pid
    );
    // A process that execs keeps its pid.
    let mut suffix = String::new();
    loop {
        let path = folder.join(format!("{stem}{suffix}.{FILE_EXTENSION}"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => suffix.push('+'),
            made => return made.map(|_| path.clone()).map_err(Error::file("create", &path)),
        }
    }
}
