//! Why a file or a run cannot be read at all.

use crate::format::FORMAT_VERSION;
use crate::text::TextError;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Text { path: PathBuf, cause: TextError },
    #[error("{} has no nvcd records. Give the folder that `nvcd-run -o` or NVCD_OUTPUT named", .0.display())]
    NoRecords(PathBuf),
    #[error("{} does not begin with a whole nvcd header", .0.display())]
    NoHeader(PathBuf),
    #[error(
        "{} has format version {found}, and this nvcd reads up to version {FORMAT_VERSION}. Use a newer nvcd-report",
        path.display()
    )]
    NewerFormat { path: PathBuf, found: u64 },
    #[error(
        "{} and {} belong to different runs, which are never mixed. Move one, or name a single file",
        .0.display(), .1.display()
    )]
    MixedRuns(PathBuf, PathBuf),
}

pub(super) fn io_error(path: &Path) -> impl Fn(io::Error) -> ReadError {
    move |cause| ReadError::Io { path: path.into(), cause }
}
