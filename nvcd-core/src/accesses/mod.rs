//! What is made of a kernel's accesses to memory as they stream in. Nothing here touches a GPU.

mod analysis;
mod draw;
mod file;
mod followers;
mod metrics;
mod requests;
mod reuse;
mod sampling;
#[cfg(test)]
mod tests;
mod totals;

pub use analysis::Analysis;
pub use draw::Draw;
pub use file::TraceFile;
pub use metrics::{COUNTS, plan, reading};
