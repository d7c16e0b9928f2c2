//! The group CSV format: no header, and a group of names on each line.

use crate::error::{Error, Result};
use std::path::{Path, PathBuf};

pub fn write<S: AsRef<str>>(path: &Path, groups: &[Vec<S>]) -> Result<()> {
    let line = |group: &Vec<S>| group.iter().map(S::as_ref).collect::<Vec<_>>().join(",") + "\n";
    let text: String = groups.iter().map(line).collect();
    // The ranks of a job may all be writing and reading it.
    crate::os::replace_file(path, text.as_bytes()).map_err(Error::file("write", path))
}

/// Reads back what [`write`] wrote. Lists that people have edited go through `request::list`.
pub fn read(path: &Path) -> Option<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(path).ok()?;
    Some(text.lines().map(|line| line.split(',').map(String::from).collect()).collect())
}

/// Where nvcd-run leaves a chip's groups, so that no process has to pack them again.
pub fn of_run(folder: &Path, run: &str, chip: &str) -> PathBuf {
    folder.join(format!(".{}-{chip}.csv", run.replace('/', "_")))
}
