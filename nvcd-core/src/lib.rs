//! What nvcd's commands and libraries share.
//!
//! Data flows one way: [`request`] -> [`catalog`] -> [`plan`] -> [`engine`] -> records.
//! [`tracker`] follows a running program and drives the engines, and [`entry`] is how a program
//! reaches it.

pub mod catalog;
pub mod cupti;
pub mod engine;
pub mod entry;
pub mod error;
pub mod known;
pub mod os;
pub mod plan;
mod random;
pub mod request;
mod tracker;

pub use error::{Error, Result};

pub(crate) fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(default)
}

pub(crate) fn rss(what: &str) {
    if knob("K_DEBUG", 0) > 1 {
        let text = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let sizes: Vec<u64> = text
            .lines()
            .filter(|it| it.starts_with("Rss"))
            .filter_map(|it| it.split_whitespace().nth(1)?.parse().ok())
            .map(|it: u64| it / 1024)
            .collect();
        os::say(format_args!(
            "rss {what} {sizes:?} at {}",
            std::time::SystemTime::now().duration_since(std::time::UNIX_EPOCH).unwrap().as_millis()
                % 10000
        ));
    }
}
