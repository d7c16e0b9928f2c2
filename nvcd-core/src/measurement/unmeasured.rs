//! The program's calls that launch nothing, but that an engine must hear of first.

use super::calls::is_inside_launch;
use super::process::Process;
use super::{host_times, marks};
use crate::cuda::driver::Queue;
use crate::cuda::events::TimerUse;
use crate::device::{Gpu, InDriver};
use crate::engine::{Capabilities, Separation, UnmeasuredKind, UnmeasuredWork};
use crate::os;

const TINY_FILL_BYTES: usize = 128;
const DISTORTED: &str = "the program times itself with CUDA events, and this engine holds up each launch, so \
    those times are too long and an autotuner may choose wrongly. The sampler corrects them, and \
    --timeline and --per region leave them alone";

/// Only an engine that counts the whole device, a piece at a time, has to keep copies apart.
pub fn transfer(
    process: &Process,
    gpu: &Gpu,
    queue: Option<Queue>,
    filled_bytes: Option<usize>,
) -> Option<InDriver> {
    let keeps_apart =
        |it: Capabilities| it.counts_whole_device && it.separation != Separation::None;
    let kind = match filled_bytes {
        Some(..=TINY_FILL_BYTES) => UnmeasuredKind::TinyFill,
        _ => UnmeasuredKind::Transfer,
    };
    let work = UnmeasuredWork { kind, queue };
    announce(process, gpu, work, keeps_apart, || gpu.status.enter_driver())
}

/// A timeline learns of a copy only once it has run, by the id of its call.
pub fn note_region_of_copy(process: &Process, gpu: &Gpu, correlation: u32) {
    if gpu.status.capabilities().is_some_and(|it| it.separation == Separation::None) {
        let region = marks::stack_of_work(process, gpu.ordinal()).region;
        process.current().recorder().note_call(correlation, region, host_times::of_call(process));
    }
}

pub fn wait(process: &Process, gpu: &Gpu, queue: Queue) {
    let may_hang = |it: Capabilities| !it.counts_whole_device;
    announce(process, gpu, UnmeasuredKind::Wait.on(queue), may_hang, || ());
}

/// Loading keeps the GPU busy for about 3 us, which would be added to a kernel in the same sample.
pub fn module_load(process: &Process, gpu: &Gpu) {
    announce(process, gpu, UnmeasuredKind::Load.anywhere(), has_fences, || ());
}

/// `gpu` is that of a record, once the program has launched anything.
pub fn timer(process: &Process, gpu: Option<&Gpu>, event: usize, what: TimerUse) {
    let timers = &process.timers;
    match what {
        TimerUse::Created { has_timing } => timers.note_created(event, has_timing),
        TimerUse::Destroying => timers.forget(event),
        TimerUse::Recording(_) if !timers.has_timing(event) => {}
        TimerUse::Recording(queue) if is_captured(process, queue) => timers.forget(event),
        TimerUse::Recording(queue) => {
            let held = gpu.map(|gpu| {
                let (work, latest) =
                    (UnmeasuredKind::Timestamp.on(queue), || gpu.status.fence_log.latest());
                announce(process, gpu, work, has_fences, latest).unwrap_or_else(latest)
            });
            timers.note_recorded(event, held.unwrap_or_default(), is_inside_launch());
        }
        TimerUse::Read { start, milliseconds } => {
            let measurement = process.current();
            if measurement.settings().corrects_event_timings {
                timers.correct(start, event, milliseconds);
            }
            let waits = |it: Capabilities| it.separation == Separation::IdleGpu;
            if !measurement.cuts_at_regions()
                && process.gpus().any(|gpu| gpu.status.capabilities().is_some_and(waits))
            {
                os::warn(DISTORTED);
            }
        }
    }
}

/// Tells an engine that `is_concerned`, and then runs `locked` before any other work can come.
fn announce<T>(
    process: &Process,
    gpu: &Gpu,
    work: UnmeasuredWork,
    is_concerned: impl FnOnce(Capabilities) -> bool,
    locked: impl FnOnce() -> T,
) -> Option<T> {
    if is_inside_launch()
        || !gpu.status.capabilities().is_some_and(is_concerned)
        || work.queue.is_some_and(|queue| is_captured(process, queue))
    {
        return None;
    }
    let (stack, mut tracker) = (marks::stack_of_work(process, gpu.ordinal()), gpu.lock());
    tracker.drive(|driven| driven.before_unmeasured(work, &stack));
    Some(locked())
}

fn has_fences(engine: Capabilities) -> bool {
    engine.separation == Separation::Fences
}

fn is_captured(process: &Process, queue: Queue) -> bool {
    process.captures.holds(process.common.driver, queue.stream)
}
