//! Where a process's records go: a file, or a tally for the table at exit.

use super::regions::Region;
use super::select::Kernel;
use crate::error::{Error, Result};
use crate::os;
use crate::request::job;
use nvcd_records::{FILE_EXTENSION, Header, ROOT_REGION, Record, Source, Tally};
use rustc_hash::FxHashSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FLUSH_BYTES: usize = 256 << 10;

pub struct Output {
    sink: Sink,
    /// The ids that its records have defined.
    kernels: FxHashSet<u32>,
    regions: FxHashSet<u32>,
}

enum Sink {
    File {
        path: PathBuf,
        unwritten: Vec<u8>,
    },
    Tally(Box<(Tally, Source)>),
    /// Nothing is being measured.
    Unwanted,
    Closed,
}

impl Output {
    fn to(sink: Sink) -> Self {
        Self { sink, kernels: FxHashSet::default(), regions: FxHashSet::default() }
    }

    pub fn unwanted() -> Self {
        Self::to(Sink::Unwanted)
    }

    pub fn in_folder(folder: &Path, header: Header) -> Result<Self> {
        let mut output =
            Self::to(Sink::File { path: create(folder, &header)?, unwritten: Vec::new() });
        output.write(&Record::Header(header.into()));
        output.flush();
        Ok(output)
    }

    /// Falls back on a tally if there is no folder, or it cannot be written.
    pub fn open(folder: Option<&Path>, header: Header) -> Self {
        match folder.map(|folder| Self::in_folder(folder, header.clone())) {
            Some(Ok(output)) => return output,
            Some(Err(error)) => {
                os::say(format_args!("{error}. No records are stored; a table follows at exit"))
            }
            None => {}
        }
        let mut output = Self::to(Sink::Tally(Box::default()));
        output.write(&Record::Header(header.into()));
        output
    }

    pub fn write(&mut self, record: &Record) {
        match &mut self.sink {
            Sink::File { unwritten, .. } => {
                let _ = serde_json::to_writer(&mut *unwritten, record);
                unwritten.push(b'\n');
                if unwritten.len() >= FLUSH_BYTES {
                    self.flush();
                }
            }
            Sink::Tally(tally) => _ = tally.0.add(&mut tally.1, record),
            Sink::Unwanted | Sink::Closed => {}
        }
    }

    /// The id by which records can now refer to `kernel`.
    pub fn kernel(&mut self, kernel: &Kernel) -> u32 {
        if self.kernels.insert(kernel.id) {
            self.write(&Record::Kernel { id: kernel.id, name: kernel.name.clone() });
        }
        kernel.id
    }

    /// The id by which records can now refer to `region`.
    pub fn region(&mut self, region: &Region) -> u32 {
        if region.id != ROOT_REGION && self.regions.insert(region.id) {
            let parent = region.parent.map_or(ROOT_REGION, |parent| self.region(parent));
            self.write(&Record::Region { id: region.id, parent, name: region.name.to_string() });
        }
        region.id
    }

    pub fn knows(&self, region: &Region) -> bool {
        self.regions.contains(&region.id)
    }

    pub fn flush(&mut self) {
        if let Sink::File { path, unwritten } = &mut self.sink
            && !unwritten.is_empty()
        {
            match os::append(path, unwritten) {
                Ok(()) => unwritten.clear(),
                Err(cause) => {
                    let path = path.display();
                    os::say(format_args!(
                        "cannot write {path}: {cause}. The records from here on are lost, and the program runs on"
                    ));
                    self.sink = Sink::Closed;
                }
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.sink, Sink::Closed)
    }

    /// Gives the tally, if that is where the records went.
    pub fn close(&mut self, launches: u64) -> Option<Tally> {
        self.write(&Record::End { launches });
        self.flush();
        match std::mem::replace(&mut self.sink, Sink::Closed) {
            Sink::Tally(tally) => Some(tally.0),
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
