//! The first record of a process's file.

use crate::os;
use crate::request::job;
use crate::request::variables::{self, Variables};
use nvcd_records::{FORMAT_VERSION, Header};
use std::path::Path;

/// All that is known without CUDA.
pub fn header(variables: &Variables) -> Header {
    let program = std::env::args_os().next().unwrap_or_default();
    let text =
        |(name, value): (&str, &std::ffi::OsStr)| (name.into(), value.to_string_lossy().into());
    Header {
        format: FORMAT_VERSION,
        nvcd: env!("CARGO_PKG_VERSION").into(),
        run: job::run_id(variables),
        host: os::host_name(),
        pid: std::process::id(),
        rank: job::rank(variables),
        program: Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into(),
        engine: variables.text(variables::ENGINE).unwrap_or("auto".into()),
        request: variables.own().map(text).collect(),
        pass: variables.text(variables::PASS).and_then(|pass| pass.parse().ok()),
        ..Header::default()
    }
}
