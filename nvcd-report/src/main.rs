//! nvcd-report: records as tables and exports. It never loads CUDA.
#![forbid(unsafe_code)]

mod formats;
mod options;
mod ranks;

use clap::Parser;
use nvcd_records::names::printable;
use nvcd_records::{ReadError, Run};
use options::Options;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot write {0}: {1}")]
    Write(String, io::Error),
    #[error("{0}")]
    Request(String),
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        // A reader that has seen enough, such as `head`, is no fault.
        Err(Error::Write(_, cause)) if cause.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            say(&error.to_string());
            ExitCode::from(2)
        }
        Ok(()) => ExitCode::SUCCESS,
    }
}

fn run(options: &Options) -> Result<(), Error> {
    let run = Run::read(&options.run, options.by.into())?;
    run.tally
        .faults
        .iter()
        .chain(&run.tally.notes)
        .chain(&run.problems)
        .for_each(|message| say(message));
    write_to(options.output.as_deref(), |out| formats::write(&run, options, out))
}

fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    if let Some(path) =
        path.filter(|path| path.is_file() && nvcd_records::read_header(path).is_ok())
    {
        return Err(Error::Request(format!(
            "{} holds records, which a report never replaces. Choose another file",
            path.display()
        )));
    }
    let opened: io::Result<Box<dyn Write>> = match path {
        Some(path) => File::create(path).map(|file| Box::new(file) as _),
        None => Ok(Box::new(io::stdout().lock())),
    };
    let written =
        opened.map(BufWriter::new).and_then(|mut out| write(&mut out).and_then(|()| out.flush()));
    written.map_err(|cause| {
        Error::Write(path.map_or("the report".into(), |path| path.display().to_string()), cause)
    })
}

fn say(message: &str) {
    let _ = writeln!(io::stderr(), "nvcd-report: {}", printable(message));
}
