//! nvcd-report: records as tables, exports and comparisons. It never loads CUDA.
#![forbid(unsafe_code)]

mod formats;
mod gate;
mod lines;
mod options;
mod output;
mod ranks;
mod report;
mod select;

use clap::{CommandFactory, Parser};
use nvcd_records::ReadError;
use options::{Command, Options};
use std::io;
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot write the report: {0}")]
    Write(#[from] io::Error),
    #[error("{0}")]
    Request(String),
}

type Result<T> = std::result::Result<T, Error>;

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Write(error.into())
    }
}

impl From<csv::Error> for Error {
    /// Keeps the kind of an I/O error, so that a closed pipe is still known for one.
    fn from(error: csv::Error) -> Self {
        Self::Write(match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        output::say(&error.to_string());
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    match (&options.command, options.completions) {
        (Some(Command::Diff(options)), _) => return gate::run(options),
        (_, Some(shell)) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Options::command(), "nvcd-report", &mut script);
            output::write_to(None, |out| Ok(out.write_all(&script)?))?;
        }
        _ => formats::write(options)?,
    }
    Ok(ExitCode::SUCCESS)
}
