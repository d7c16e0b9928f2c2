//! What an engine is made from.

use super::FenceLog;
use crate::cuda::{Context, Cupti, Driver};
use crate::plan::Schedule;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Setup {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub context: Context,
    pub ordinal: u32,
    pub schedule: Arc<Schedule>,
    /// The time between samples. Without one, the engine goes by what a sample costs to decode.
    pub interval: Option<Duration>,
    /// If not, every piece of work is a span.
    pub reads_each_launch: bool,
    /// How long one of the program's launches may be held up by work that does not end.
    pub hold: Duration,
    pub fence_log: Arc<FenceLog>,
    pub workload: Workload,
}

/// What is known beforehand of the work that will be measured.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workload {
    Usual,
    /// Mostly graphs' kernels, which are short and many.
    Short,
    /// A few launches now and then, under a budget.
    Bursts,
}
