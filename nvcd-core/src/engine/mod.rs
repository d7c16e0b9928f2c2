//! The ways to read counters, behind one trait.

mod legacy;
mod range;
mod rotation;
mod sampler;
mod sass;

use crate::cuda::{Context, Cupti, Driver};
use crate::error::Result;
use crate::plan::Schedule;
use crate::request::{EngineKind, Passes};
use nvcd_records::{Per, Reading, Reason};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Kernel {
        correlation: u32,
    },
    Graph {
        correlation: u32,
    },
    /// Any number of launches, between two region boundaries.
    Span,
}

/// Work that is not measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Other {
    Launch,
    Transfer,
}

pub type Outcome = std::result::Result<Reading, Reason>;

/// Measures one context's work, a piece at a time. Every call has that context current.
pub trait Engine: Send {
    /// The GPU is idle, and the work comes next.
    fn open(&mut self, work: Work) -> Result<()>;

    /// The work has been submitted, or the driver has rejected it, in which case it has no outcome.
    fn close(&mut self, ran: bool) -> Result<()>;

    /// For an engine that lets launches overlap, this takes the place of `close`.
    fn submitted(&mut self, _work: Work, _is_measured: bool) {}

    /// Whether it has to be told before such work.
    fn is_watching(&self, other: Other) -> bool;

    /// Such work comes next.
    fn pass_by(&mut self, other: Other, is_idle: bool) -> Result<()>;

    /// Called several times a second, whatever the GPU is doing. True asks for a drain.
    fn tend(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Finishes the outcomes of all closed work. The GPU is idle.
    fn drain(&mut self) -> Result<()>;

    /// Outcomes come in the order of their work.
    fn take(&mut self) -> Option<Outcome>;

    /// Whether the samples have shown work that is not this process's.
    fn has_seen_others(&self) -> bool {
        false
    }

    /// Counters over time.
    fn take_samples(&mut self) -> Vec<Reading> {
        Vec::new()
    }
}

/// What an engine is made from.
#[derive(Clone)]
pub struct Setup {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub context: Context,
    pub ordinal: u32,
    pub schedule: Arc<Schedule>,
    /// Between samples. Without one, the engine goes by what a sample costs to decode.
    pub interval: Option<Duration>,
}

impl Setup {
    /// `only` is the one group to measure. Without it, several groups take turns.
    pub fn start(self, only: Option<usize>) -> Result<Box<dyn Engine>> {
        let groups = self.schedule.plan.groups.len();
        match only.or((groups == 1).then_some(0)) {
            Some(group) => self.for_group(group, usize::MAX),
            None => Ok(Box::new(rotation::Rotation::new(groups, move |group, length| {
                self.for_group(group, length)
            }))),
        }
    }

    /// `length` is the most pieces of work that it will be given.
    fn for_group(&self, group: usize, length: usize) -> Result<Box<dyn Engine>> {
        match self.schedule.engine {
            EngineKind::Range | EngineKind::Legacy => match &self.schedule.chip.legacy {
                Some(chip) => Ok(Box::new(legacy::LegacyEngine::new(self, chip, group)?)),
                None => Ok(Box::new(range::RangeEngine::new(self.clone(), group, length))),
            },
            EngineKind::Sampler => Ok(Box::new(sampler::Fenced::new(self.clone(), group)?)),
            EngineKind::Source => Ok(Box::new(sass::SassEngine::new(self)?)),
            EngineKind::Timeline => Ok(Box::new(sampler::Timeline::new(self.clone(), group)?)),
        }
    }
}

/// One that is light on the host, unless a short one is worth having. Then the engine chooses.
pub fn default_interval(engine: EngineKind, per: Per) -> Option<Duration> {
    // Launching, decoding and evaluating each keep a core busy.
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() >= 3);
    match (engine, per) {
        (EngineKind::Sampler, Per::Launch) | (EngineKind::Timeline, _) if has_cores => None,
        _ => Some(Duration::from_micros(400)),
    }
}

/// Why measuring `work` under `schedule` could harm the program.
pub fn refusal(schedule: &Schedule, work: Work, communicates: bool) -> Option<&'static str> {
    match work {
        _ if schedule.pass_strategy != Some(Passes::Replay) => None,
        Work::Graph { .. } => Some("a graph is never replayed; use --passes rotate or rerun"),
        _ if communicates => {
            Some("a kernel that communicates is never replayed; use --passes rotate or rerun")
        }
        _ => None,
    }
}
