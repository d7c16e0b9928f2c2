//! What a launch is of, and whether the user wants it measured.

mod kernels;
mod selector;

pub use kernels::Kernels;
pub use selector::{Decision, Selector};
