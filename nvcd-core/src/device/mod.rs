//! One GPU's measuring: its engine, the mode that drives it, and the bounded waits for the GPU.

mod assignment;
mod capture_gate;
mod gpu;
mod idle;
pub mod modes;
mod planner;
mod running;
mod starter;
mod status;
mod tracker;

pub use assignment::Assignment;
pub use capture_gate::CaptureGate;
pub use gpu::{Busy, Gpu, TrackerGuard};
pub use planner::{PlanCache, Planner};
pub use running::{FLUSH_PERIOD, Patience};
pub use status::InDriver;
