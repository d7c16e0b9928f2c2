//! CUPTI's callbacks, sent on to the GPU that they concern.

use super::activation::activate;
use super::calls::{LAUNCH_DEPTH, is_inside_launch};
use super::launch::LaunchInProgress;
use super::lifecycle::Phase;
use super::process::{PROCESS, Process};
use super::scope::Common;
use super::{exit, graphs, host_times, marks, unmeasured};
use crate::cuda::driver::{Queue, Stream};
use crate::cuda::events::{Event, GraphChange, LaunchInfo, TimerUse};
use crate::cuda::{Context, cubins, parents};
use crate::device::{Gpu, InDriver};
use crate::os;
use crate::regions::RegionStack;
use crate::request::Graphs;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::thread::LocalKey;

/// It has no destructor, so that it still works in exit handlers.
type Slot<T> = Cell<ManuallyDrop<Option<T>>>;

thread_local! {
    static LAUNCH: Slot<LaunchInProgress> = const { Cell::new(ManuallyDrop::new(None)) };
    static TRANSFER: Slot<InDriver> = const { Cell::new(ManuallyDrop::new(None)) };
    /// The process's count of subscriptions at this thread's last event.
    static SUBSCRIPTIONS: Cell<u32> = const { Cell::new(0) };
    /// The id of the context that this thread last used, with its GPU.
    static LAST_CONTEXT: Cell<Option<(u32, &'static Gpu)>> = const { Cell::new(None) };
}

fn replace<T>(slot: &'static LocalKey<Slot<T>>, value: Option<T>) -> Option<T> {
    ManuallyDrop::into_inner(slot.replace(ManuallyDrop::new(value)))
}

pub fn listen(event: Event) {
    if let Some(process) = PROCESS.get() {
        os::guarded(|| {
            match process.outer.spending.as_ref().filter(|_| process.nested().is_none()) {
                Some(spending) => spending.charge(|| handle(process, event)),
                None => handle(process, event),
            }
        });
    }
}

fn handle(process: &'static Process, event: Event) {
    if SUBSCRIPTIONS.replace(process.subscriptions()) != process.subscriptions() {
        // The end of a call that this thread was in may have gone unseen.
        LAUNCH_DEPTH.set(0);
        drop((replace(&LAUNCH, None), replace(&TRANSFER, None)));
    }
    match event {
        Event::Launching(info) => launching(process, &info),
        Event::Launched { succeeded } => launched(process, succeeded),
        Event::Transferring { context, stream, filled_bytes, correlation } => {
            transferring(process, context, stream, filled_bytes, correlation)
        }
        Event::Transferred => {
            drop(replace(&TRANSFER, None));
            host_times::end_wait(process);
        }
        Event::Synchronising => host_times::begin_wait(process),
        Event::Synchronised => host_times::end_wait(process),
        Event::Waiting(queue) => {
            active_gpu_of(process, queue.context)
                .inspect(|gpu| unmeasured::wait(process, gpu, queue));
        }
        Event::Timer(event, what) => {
            let gpu = match what {
                TimerUse::Recording(queue) => active_gpu_of(process, queue.context),
                _ => None,
            };
            unmeasured::timer(process, gpu, event, what);
        }
        Event::CaptureBeginning(stream) => process.captures.begin(stream, || {
            // Every GPU must be clear of the profiler first, however long a launch takes.
            process.gpus().for_each(|gpu| _ = gpu.lock().drive(|driven| driven.before_capture()));
        }),
        Event::CaptureOver(stream) => process.captures.end(stream),
        Event::Profiling(is_on) => {
            if process.outer.selector().set_profiling(is_on) && !is_on {
                process.region_boundary(|_| true, &|_| true);
            }
        }
        Event::LoadingModule(context) => {
            active_gpu_of(process, context).inspect(|gpu| unmeasured::module_load(process, gpu));
        }
        Event::CubinLoaded(cubin) => {
            parents::note_cubin(cubin);
            process.common.cupti.keep_cubin(cubin);
        }
        Event::CubinUnloading => cubins::note_unload(),
        Event::Graph(handle, change) => graph_changed(process, handle, change),
        Event::NodeMade { node, original: Some(original) } => {
            process.graphs.note_clone(node, original)
        }
        Event::NodeMade { node, original: None } => {
            process.graphs.note_node(node, Some(stack_of_new_node(process)))
        }
        Event::NodeDestroyed(node) => process.graphs.note_node(node, None),
        Event::ContextEnding(_) if is_inside_launch() => {}
        Event::ContextEnding(context) => context_ending(process, context),
    }
}

fn launching(process: &'static Process, info: &LaunchInfo) {
    // With no context the driver rejects the launch.
    if LAUNCH_DEPTH.replace(LAUNCH_DEPTH.get() + 1) == 0
        && let Some(gpu) = gpu_of(process, info.context)
    {
        process.stop_if_panicked();
        replace(&LAUNCH, Some(LaunchInProgress::begin(process, gpu, info)));
    }
}

fn launched(process: &Process, succeeded: bool) {
    if LAUNCH_DEPTH.replace(LAUNCH_DEPTH.get().saturating_sub(1)) == 1
        && replace(&LAUNCH, None).is_some_and(|launch| launch.end(succeeded))
    {
        exit::kill(process);
    }
}

fn transferring(
    process: &'static Process,
    context: Context,
    stream: Option<Stream>,
    filled_bytes: Option<usize>,
    correlation: u32,
) {
    let gpu = active_gpu_of(process, context);
    gpu.inspect(|gpu| unmeasured::note_region_of_copy(process, gpu, correlation));
    host_times::begin_wait(process);
    // A copy that the driver makes of other copies is kept apart once.
    let in_driver = replace(&TRANSFER, None).or_else(|| {
        let queue = stream.map(|stream| Queue { context, stream });
        unmeasured::transfer(process, gpu?, queue, filled_bytes)
    });
    replace(&TRANSFER, in_driver);
}

fn graph_changed(process: &Process, handle: usize, change: GraphChange) {
    let (Common { driver, cupti, .. }, measurement) = (&process.common, process.current());
    let is_wanted = measurement.settings().graphs != Graphs::Whole
        && measurement.lifecycle.phase() == Phase::Measuring;
    let obstacle = match () {
        () if !is_wanted => Some(graphs::UNSEEN),
        () if !cupti.sees_all_graph_changes(driver) => {
            Some("this CUPTI is too old to see every change to it")
        }
        () => None,
    };
    process.graphs.apply(driver, handle, change, obstacle);
}

/// A node that is captured belongs where its launch would have.
fn stack_of_new_node(process: &Process) -> Arc<RegionStack> {
    let launch = replace(&LAUNCH, None);
    let stack = launch.as_ref().map(|launch| launch.stack().clone());
    replace(&LAUNCH, launch);
    stack.unwrap_or_else(|| marks::with_site(process, marks::own_stack().into(), b""))
}

fn context_ending(process: &Process, context: Context) {
    process.graphs.end_context(context);
    for gpu in process.gpus() {
        let engine = *gpu.status.engine.lock();
        if engine.is_some_and(|(own, _)| own.has_address_of(context))
            && !process.current().lifecycle.phase().is_exiting()
        {
            gpu.lock().end_context(context);
        }
    }
}

/// `None` until the program has launched something.
fn active_gpu_of(process: &'static Process, context: Context) -> Option<&'static Gpu> {
    process.gpus.get().and_then(|_| gpu_of(process, context))
}

fn gpu_of(process: &'static Process, context: Context) -> Option<&'static Gpu> {
    match LAST_CONTEXT.get() {
        _ if context.is_null() => None,
        Some((id, gpu)) if id == context.id => Some(gpu),
        _ => {
            let first = process.outer.spending.as_ref().filter(|_| process.gpus.get().is_none());
            let gpus =
                first.map_or_else(|| activate(process), |it| it.start_up(|| activate(process)));
            let driver = process.common.driver;
            let ordinal = driver.enter(context).and_then(|_entered| driver.current_device());
            let fault = ordinal.as_ref().err().filter(|error| !error.is_driver_shutting_down());
            fault.inspect(|error| process.current().recorder().fault(error));
            let ordinal = ordinal.ok()?;
            let gpu = gpus.get(ordinal as usize)?;
            LAST_CONTEXT.set(Some((context.id, gpu)));
            Some(gpu)
        }
    }
}
