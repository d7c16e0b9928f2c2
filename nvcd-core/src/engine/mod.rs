//! The ways to read counters, behind one trait.

mod range;
mod turns;

use crate::cupti::{Context, Cupti, Driver};
use crate::error::Result;
use crate::plan::Schedule;
use crate::request::{EngineKind, Passes};
use nvcd_records::{Reading, Reason};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Kernel {
        correlation: u32,
    },
    Graph,
    /// Any number of launches, between two region boundaries.
    Span,
}

pub type Outcome = std::result::Result<Reading, Reason>;

/// Measures one context's work, a piece at a time. Every call has that context current.
pub trait Engine: Send {
    /// The GPU is idle, and the work comes next.
    fn open(&mut self, work: Work) -> Result<()>;

    /// The work has been submitted, or the driver has rejected it, in which case it has no outcome.
    fn close(&mut self, ran: bool) -> Result<()>;

    /// Whether it has to be told of work that is not to be measured.
    fn is_watching(&self) -> bool;

    /// Work that is not to be measured comes next.
    fn pass_by(&mut self) -> Result<()>;

    /// Finishes the outcomes of all closed work. The GPU is idle.
    fn drain(&mut self) -> Result<()>;

    /// Outcomes come in the order of their work.
    fn take(&mut self) -> Option<Outcome>;
}

/// What an engine is made from.
#[derive(Clone)]
pub struct Setup {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub context: Context,
    pub ordinal: u32,
    pub schedule: Arc<Schedule>,
}

impl Setup {
    /// `only` is the one group to measure. Without it, several groups take turns.
    pub fn start(self, only: Option<usize>) -> Result<Box<dyn Engine>> {
        let groups = self.schedule.plan.groups.len();
        match only.or((groups == 1).then_some(0)) {
            Some(group) => self.for_group(group, usize::MAX),
            None => Ok(Box::new(turns::Turns::new(groups, move |group, length| {
                self.for_group(group, length)
            }))),
        }
    }

    /// `length` is the most pieces of work that it will be given.
    fn for_group(&self, group: usize, length: usize) -> Result<Box<dyn Engine>> {
        match self.schedule.engine {
            EngineKind::Range => Ok(Box::new(range::RangeEngine::new(self.clone(), group, length))),
        }
    }
}

/// Why measuring `work` under `schedule` could harm the program.
pub fn refusal(schedule: &Schedule, work: Work, communicates: bool) -> Option<&'static str> {
    match work {
        _ if schedule.way != Some(Passes::Replay) => None,
        Work::Graph => Some("a graph is never replayed; use --passes rotate or rerun"),
        _ if communicates => {
            Some("a kernel that communicates is never replayed; use --passes rotate or rerun")
        }
        _ => None,
    }
}
