//! A launch's way through nvcd, from the driver's entry to its exit.

use super::budget::Spending;
use super::lifecycle::Phase;
use super::process::{Current, Process};
use super::replay::{NodeFate, Replay};
use super::scope::Measurement;
use super::{exit, host_times, marks};
use crate::cuda::Driver;
use crate::cuda::events::{LaunchInfo, LaunchKind};
use crate::cuda::resources::LaunchedKernel;
use crate::device::modes::{Admitted, Completion, DrivenEngine, Launch};
use crate::device::{Gpu, InDriver, Patience, TrackerGuard};
use crate::engine::{Separation, UnmeasuredKind, Work};
use crate::record::{Recorder, SeenLaunch, TracedNodes};
use crate::regions::RegionStack;
use crate::select::{Decision, Kernel};
use nvcd_records::{NodeCover, Reason, Skip};
use std::sync::Arc;
use std::time::Instant;

const REJECTED: Skip = Skip::NotRun(Reason::Borrowed("the driver rejected them"));
const CAPTURED: Skip =
    Skip::NotRun(Reason::Borrowed("captured into a graph, and counted when that is launched"));

/// A launch that is inside the driver.
pub struct LaunchInProgress {
    gpu: &'static Gpu,
    measurement: Current<'static>,
    seen: SeenLaunch,
    work: Work,
    route: Route,
    nodes: NodeFate,
    /// Set for a kernel whose resources are to be recorded.
    launched: Option<LaunchedKernel>,
    wants_residency: bool,
    hold: Hold,
    /// It is not measured, but overlaps work that is, so the engine must hear of it.
    is_followed: bool,
    closes_window: bool,
}

enum Route {
    Admitted(Admitted),
    Skipped(Skip),
    /// A graph whose nodes have been accounted for in its place.
    ByNode,
}

/// How other threads are kept from taking the GPU for idle meanwhile.
enum Hold {
    Lock(TrackerGuard<'static>),
    Count(InDriver),
}

impl LaunchInProgress {
    pub fn begin(process: &'static Process, gpu: &'static Gpu, info: &LaunchInfo) -> Self {
        let (asked, host) = (Instant::now(), host_times::of_call(process));
        let (device, is_captured) =
            (gpu.ordinal(), process.captures.holds(process.common.driver, info.stream));
        let mut stack = marks::stack_of_work(process, device);
        // Under a budget, only the launches that are picked are worth finding the place of.
        if is_captured || process.current().spending.is_none() {
            stack = marks::with_site(process, stack, info.name);
        }
        stack.visits.iter().for_each(|visit| _ = visit.devices.insert(device));

        let mut tracker = gpu.lock();
        let measurement = process.current();
        let graph = match info.kind {
            LaunchKind::Graph { handle } => {
                process.timers.forget_those_in_graphs();
                Some(process.graphs.at_launch(handle, info.context))
            }
            _ => None,
        };
        let mut graph = graph.as_ref().map(|graph| graph.lock());
        let kernel = match &mut graph {
            Some(graph) => *graph.name.get_or_insert_with(|| tracker.kernels.new_graph()),
            None => tracker.kernels.named(info.name),
        };
        if let Some(earlier) = graph.as_ref().and_then(|it| it.unfinished).filter(|_| !is_captured)
        {
            let _ = earlier.hold_back(process.common.driver, info.stream);
        }
        let (phase, n) = (measurement.lifecycle.phase(), measurement.recorder().count_launch());
        if !is_captured && !phase.is_exiting() {
            tracker.serve(measurement.assignment_in(phase), Patience::Full);
        }
        let name = tracker.kernels.variant(kernel, info.function, info.dynamic_shared_bytes);
        let mut seen = SeenLaunch { n, device, kernel: name, shape: info.shape, stack, host };
        let hidden = |decision| (decision, NodeFate::Hidden);
        let (Decision { skip, closes_window }, nodes) = match &mut graph {
            _ if is_captured => hidden(Decision::skip(CAPTURED)),
            _ if phase == Phase::Idle || !measurement.selects_device(&gpu.status.info) => {
                hidden(Decision::skip(Skip::Filtered))
            }
            Some(graph) if phase == Phase::Measuring => {
                let replay = Replay {
                    process,
                    measurement: &measurement,
                    gpu,
                    name: kernel,
                    info,
                    seen: &seen,
                    asked,
                };
                replay.decide(&mut tracker, graph)
            }
            _ => {
                let mut decision = measurement.selector().decide(kernel, info.shape, &seen.stack);
                if let (Some(spending), None, Phase::Measuring) =
                    (&measurement.spending, &decision.skip, phase)
                {
                    let is_picked = is_worth_picking(&measurement, kernel)
                        && spending.pick(gpu, &mut tracker, &seen, None, info, asked).is_some()
                        && add_site(process, spending, &mut tracker, &mut seen, info);
                    decision.skip = (!is_picked).then_some(Skip::Sampled);
                }
                hidden(decision)
            }
        };
        let wants_nodes = matches!(nodes, NodeFate::Traced(_));
        let launch =
            Launch { seen: &seen, info, asked, communicates: kernel.communicates, wants_nodes };
        let route = match (skip, phase.stop_cause()) {
            _ if matches!(nodes, NodeFate::Unfolded | NodeFate::Booked(_)) => Route::ByNode,
            (Some(why), _) => Route::Skipped(why),
            (None, Some(cause)) => Route::Skipped(Skip::Lost(cause.reason())),
            (None, None) => tracker
                .admit(&launch)
                .map_or_else(|why| Route::Skipped(Skip::Lost(why)), Route::Admitted),
        };
        let stand_clear = |driven: &mut DrivenEngine| {
            driven.before_unmeasured(UnmeasuredKind::Launch.on(info.queue()), &seen.stack);
            driven.engine.capabilities.separation == Separation::None
        };
        let is_followed = matches!(route, Route::Skipped(_))
            && !is_captured
            && tracker.drive(stand_clear) == Some(true);
        let LaunchInfo { function, shape, dynamic_shared_bytes, .. } = *info;
        let is_read = info.kind == LaunchKind::Kernel && matches!(route, Route::Admitted(_));
        let wants_residency = is_read && tracker.wants_residency(name, shape);
        let launched = (wants_residency || (is_read && tracker.needs_attributes()))
            .then_some(LaunchedKernel { function, shape, dynamic_shared_bytes });
        let hold = match route {
            Route::Admitted(Admitted { completion: Completion::UnderSameLock, .. }) => {
                *gpu.status.lone_launch.lock() = Some((Instant::now(), &kernel.name.text));
                Hold::Lock(tracker)
            }
            // Every unfolded replay launches the same empty graph, which is not safe from two threads.
            Route::ByNode => Hold::Lock(tracker),
            _ => Hold::Count(gpu.status.enter_driver()),
        };
        Self {
            gpu,
            measurement,
            work: launch.work(),
            seen,
            route,
            nodes,
            launched,
            wants_residency,
            hold,
            is_followed,
            closes_window,
        }
    }

    pub fn stack(&self) -> &Arc<RegionStack> {
        &self.seen.stack
    }

    /// Says whether the program is now to be ended, as `--kill` asks.
    pub fn end(self, succeeded: bool) -> bool {
        let Self {
            gpu,
            measurement,
            seen,
            work,
            route,
            nodes,
            hold,
            is_followed,
            closes_window,
            ..
        } = self;
        // Only now is the kernel sure to be loaded.
        if let (Route::Admitted(admitted), Some(kernel), true) = (&route, self.launched, succeeded)
        {
            let resources = Driver::get().ok().and_then(|driver| driver.resources(kernel));
            measurement.recorder().with_pending(admitted.id, |it| it.resources = resources);
            if let Some(resources) = resources.filter(|_| self.wants_residency) {
                measurement.recorder().describe(seen.device, seen.kernel, seen.shape, resources);
            }
        }
        account_for(measurement.recorder(), &seen, &route, nodes, succeeded);
        if succeeded || matches!(hold, Hold::Lock(_)) {
            // A launch that an engine runs to its end fails if its own kernel faults.
            *gpu.status.last_launched.lock() = Some(&seen.kernel.text);
        }
        // The count goes before the lock is taken, since its holder may be waiting for that.
        let held = match hold {
            Hold::Lock(tracker) => Some(tracker),
            Hold::Count(in_driver) => {
                drop(in_driver);
                None
            }
        };
        if let Route::Admitted(Admitted { id, completion }) = route {
            if let Some(mut tracker) = held {
                tracker.drive(|driven| driven.complete(id, succeeded));
                *gpu.status.lone_launch.lock() = None;
            } else if completion == Completion::UnderNewLock {
                gpu.lock().drive(|driven| driven.complete(id, succeeded));
            }
        } else if is_followed && succeeded {
            gpu.lock().drive(|driven| driven.engine.after_unmeasured(work));
        }
        // An engine may have been started for a launch that it then could not take.
        if !matches!(route, Route::Skipped(Skip::Filtered | Skip::NotRun(_)))
            && (!matches!(route, Route::Skipped(_)) || gpu.status.capabilities().is_some())
        {
            exit::stop_before_cuda_does();
        }
        closes_window && measurement.settings().filters.kill
    }
}

/// The engine would refuse it, and a budget is not spent on finding that out.
fn is_worth_picking(measurement: &Measurement, kernel: &Kernel) -> bool {
    !kernel.communicates || measurement.settings().filters.names_kernels()
}

/// The GPU is unlocked meanwhile. False if another measurement has taken it over.
fn add_site(
    process: &Process,
    spending: &Spending,
    tracker: &mut TrackerGuard,
    seen: &mut SeenLaunch,
    info: &LaunchInfo,
) -> bool {
    if process.outer.settings().request.has_stacks {
        let find = || marks::with_site(process, seen.stack.clone(), info.name);
        seen.stack = TrackerGuard::unlocked(tracker, || spending.find_site(find));
    }
    process.nested().is_none()
}

fn account_for(
    recorder: &Recorder,
    seen: &SeenLaunch,
    route: &Route,
    nodes: NodeFate,
    succeeded: bool,
) {
    match (route, nodes) {
        (_, NodeFate::Booked(kernels)) if !succeeded => {
            kernels.iter().for_each(|(id, kernel)| recorder.withdraw(*id, kernel, REJECTED))
        }
        (Route::ByNode, _) => {}
        (Route::Admitted(it), _) if !succeeded => recorder.withdraw(it.id, seen, REJECTED),
        (Route::Skipped(_), _) if !succeeded => recorder.skip(seen, REJECTED),
        (Route::Skipped(_), NodeFate::BetweenBursts(nodes)) => recorder.skip_replay(seen, &nodes),
        (Route::Skipped(why), NodeFate::Counted(nodes) | NodeFate::Traced(nodes)) => {
            recorder.count_nodes(seen, &nodes, Some(why.clone()))
        }
        (Route::Skipped(why), _) => recorder.skip(seen, why.clone()),
        (Route::Admitted(it), NodeFate::Counted(nodes)) => {
            if recorder
                .with_pending(it.id, |pending| pending.nodes = Some(NodeCover::Counted))
                .is_some()
            {
                recorder.count_nodes(seen, &nodes, None);
            }
        }
        (Route::Admitted(it), NodeFate::Traced(nodes)) => {
            let traced = TracedNodes { nodes, readings: Vec::new() };
            recorder.with_pending(it.id, |pending| pending.traced = Some(traced.into()));
        }
        (Route::Admitted(_), _) => {}
    }
}
