//! What nvcd's commands and libraries share.
//!
//! Data flows one way: [`request`] -> [`catalog`] -> [`plan`] -> [`engine`] -> records.
//! [`tracker`] follows a running program and drives the engines, and [`entry`] is how a program
//! reaches it.

pub mod catalog;
pub mod cuda;
pub mod engine;
pub mod entry;
pub mod error;
pub mod os;
pub mod plan;
mod random;
pub mod request;
pub mod self_test;
mod tracker;

pub use error::{Error, Result};
