//! The operating system, used as a guest in someone else's process has to use it.
#![allow(unsafe_code)]

mod cache;
mod excused;
pub mod ffi;
mod file_lock;
pub mod good_end;
mod gpu_lock;
mod guard;
mod libraries;
mod mapped_count;
mod messages;
mod process;
pub mod python;
mod streams;
pub mod sudden_exit;
pub mod torch;

pub use cache::{cache_folder, unpack};
pub use excused::{excuse, excusing};
pub use file_lock::FileLock;
pub use gpu_lock::GpuLock;
pub use guard::{guarded, has_panicked};
pub use libraries::{file_holding, find_next_symbol, find_symbol, loaded_libraries, own_file};
pub use mapped_count::MappedCount;
pub use messages::{say_once, take_warnings, warn};
pub use process::*;
pub use streams::{
    append, note_closed_stderr, print, replace_file, say, stderr_width, to_stderr, without_signals,
};
