//! Graphs: how they are built, read, instantiated, changed and launched.

mod action;
mod build;
pub mod capture;
mod executable;
mod query;
mod store;
mod update;

pub use action::Action;
