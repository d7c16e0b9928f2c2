//! Tells a run's record files from whatever else lies in its folder.

use super::error::{ReadError, io_error};
use crate::format::{BASELINE_MARK, FILE_EXTENSION};
use crate::text;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The record files in a folder, sorted, or the one file that `path` is.
pub fn record_files(path: &Path) -> Result<Vec<PathBuf>, ReadError> {
    if path.is_file() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(io_error(path))? {
        let file = entry.map_err(io_error(path))?.path();
        let is_hidden =
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if file.extension().is_some_and(|it| it == FILE_EXTENSION)
            && file.is_file()
            && !is_hidden
            && !is_baseline(&file)
        {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}

/// Whether a file begins as a baseline does, in any encoding that a baseline may have.
pub fn is_baseline(file: &Path) -> bool {
    let mut start = Vec::new();
    let read = File::open(file).and_then(|file| file.take(512).read_to_end(&mut start));
    // The mark must be a key, since a header may hold the same word as a program's name.
    let (start, key) = (text::decode_lossy(&start), format!("\"{BASELINE_MARK}\""));
    read.is_ok() && start.split(&key).skip(1).any(|rest| rest.trim_start().starts_with(':'))
}
