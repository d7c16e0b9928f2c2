//! The ways to read counters, behind one trait. Only this file knows which there are.

mod code;
mod contract;
mod fence_log;
mod legacy;
mod range;
mod rotation;
mod sampler;
mod sass;
mod setup;
mod stalls;

pub use code::SourceLines;
pub use contract::*;
pub use fence_log::{FenceLog, HeldSoFar};
pub use setup::{Setup, Workload};

use crate::cuda::cupti::activity::{Traced, Tracing};
use crate::cuda::cupti::callbacks::Subscription;
use crate::cuda::{Cupti, cubins};
use crate::error::Result;
use crate::request::{EngineKind, Request};
use std::time::Duration;

/// Turns on what the request's engine needs from the moment that CUDA starts.
pub fn prepare_process(
    cupti: &'static Cupti,
    subscription: &Subscription,
    request: &Request,
) -> Result<()> {
    match request.engine {
        // Tracing stays on for good, since a graph has to be instantiated under it.
        Some(EngineKind::Timeline) => {
            std::mem::forget(Tracing::start(cupti, Traced::ConcurrentKernels));
            subscription.follow_synchronisations();
            subscription.follow_cubins()?
        }
        Some(kind @ (EngineKind::Source | EngineKind::Stalls)) => {
            if kind == EngineKind::Stalls {
                subscription.follow_unloads()?;
            }
            cubins::want_lines();
            subscription.follow_cubins()?
        }
        _ => {}
    }
    Ok(())
}

/// Whether the time between kernels is the program's own, so that what the host did in it matters.
pub fn follows_host(request: &Request) -> bool {
    request.engine == Some(EngineKind::Timeline)
}

/// Without `only_group`, several groups take turns.
pub fn start(mut setup: Setup, only_group: Option<usize>) -> Result<Box<dyn Engine>> {
    if setup.schedule.engine != EngineKind::Stalls {
        setup.interval = setup.interval.or_else(|| default_interval(setup.reads_each_launch));
    }
    let groups = setup.schedule.plan.groups.len();
    match only_group.or((groups == 1).then_some(0)) {
        Some(group) => for_group(&setup, group, usize::MAX),
        None => {
            let make = move |group, length| for_group(&setup, group, length);
            Ok(Box::new(rotation::Rotation::new(groups, make)?))
        }
    }
}

/// `length` is about how many pieces of work the engine will be given.
fn for_group(setup: &Setup, group: usize, length: usize) -> Result<Box<dyn Engine>> {
    Ok(match (setup.schedule.engine, &setup.schedule.chip.legacy) {
        (_, Some(chip)) => Box::new(legacy::LegacyEngine::new(setup, chip, group)?),
        (EngineKind::Range | EngineKind::Legacy, _) => {
            Box::new(range::RangeEngine::new(setup.clone(), group, length))
        }
        (EngineKind::Sampler, _) if setup.reads_each_launch => {
            Box::new(sampler::Paced::new(setup, group)?)
        }
        (EngineKind::Sampler, _) => Box::new(sampler::Spans::new(setup, group)?),
        (EngineKind::Source, _) => Box::new(sass::SassEngine::new(setup)?),
        (EngineKind::Stalls, _) => Box::new(stalls::StallEngine::new(setup)?),
        (EngineKind::Timeline, _) => Box::new(sampler::Timeline::new(setup.clone(), group)?),
    })
}

/// An interval that is light on the host, or none where the engine should choose a short one.
fn default_interval(reads_each_launch: bool) -> Option<Duration> {
    // Launching, decoding and evaluating each keep a core busy.
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() >= 3);
    (!(reads_each_launch && has_cores)).then_some(Duration::from_micros(400))
}
