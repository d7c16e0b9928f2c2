//! From launches and readings to records. Plain data goes in, and nothing here touches a GPU.

mod ids;
pub mod libnvcd;
mod pending;
mod readings;
mod recorder;
pub mod sinks;
mod skips;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use ids::KernelName;
pub use pending::{Pending, Subject};
pub use recorder::Recorder;
pub use skips::SeenLaunch;
