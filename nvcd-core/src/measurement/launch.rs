//! A launch's way through nvcd, from the driver's entry to its exit.

use super::lifecycle::Phase;
use super::process::{Current, Process};
use super::{exit, marks};
use crate::cuda::events::LaunchInfo;
use crate::device::modes::{Admitted, Completion, DrivenEngine, Launch};
use crate::device::{Gpu, InDriver, Patience, TrackerGuard};
use crate::engine::{UnmeasuredWork, Work};
use crate::record::SeenLaunch;
use crate::select::Decision;
use nvcd_records::{Reason, Skip};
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
    route: Result<Admitted, Skip>,
    hold: Hold,
    /// It is not measured, but overlaps work that is, so the engine must hear of it.
    is_followed: bool,
    closes_window: bool,
}

/// How other threads are kept from taking the GPU for idle meanwhile.
enum Hold {
    Lock(TrackerGuard<'static>),
    Count(InDriver),
}

impl LaunchInProgress {
    pub fn begin(process: &'static Process, gpu: &'static Gpu, info: &LaunchInfo) -> Self {
        let (device, is_captured) =
            (gpu.ordinal(), process.captures.holds(process.common.driver, info.stream));
        let stack = marks::stack_of_work(process, device);
        stack.visits.iter().for_each(|visit| _ = visit.devices.insert(device));

        let mut tracker = gpu.lock();
        let (kernel, measurement) = (tracker.kernels.identify(info), process.current());
        let (phase, n) = (measurement.lifecycle.phase(), measurement.recorder().count_launch());
        if !is_captured && !phase.is_exiting() {
            tracker.serve(measurement.assignment_in(phase), Patience::Full);
        }
        let Decision { skip, closes_window } = match () {
            () if is_captured => Decision::skip(CAPTURED),
            () if phase == Phase::Idle || !measurement.selects_device(&gpu.status.info) => {
                Decision::skip(Skip::Filtered)
            }
            () => measurement.selector().decide(kernel, info.shape, &stack),
        };
        let seen = SeenLaunch { n, device, kernel: &kernel.name, shape: info.shape, stack };
        let launch = Launch { seen: &seen, info, communicates: kernel.communicates };
        let route = match (skip, phase.stop_cause()) {
            (Some(why), _) => Err(why),
            (None, Some(cause)) => Err(Skip::Lost(cause.reason())),
            (None, None) => tracker.admit(&launch).map_err(Skip::Lost),
        };
        let stand_clear = |driven: &mut DrivenEngine| {
            driven.before_unmeasured(UnmeasuredWork::Launch, &seen.stack);
            !driven.engine.capabilities.needs_idle_gpu
        };
        let is_followed =
            route.is_err() && !is_captured && tracker.drive(stand_clear) == Some(true);
        let hold = if let Ok(Admitted { completion: Completion::UnderSameLock, .. }) = route {
            *gpu.status.lone_launch.lock() = Some((Instant::now(), &kernel.name.text));
            Hold::Lock(tracker)
        } else {
            Hold::Count(gpu.status.enter_driver())
        };
        Self {
            gpu,
            measurement,
            work: launch.work(),
            seen,
            route,
            hold,
            is_followed,
            closes_window,
        }
    }

    /// Says whether the program is now to be ended, as `--kill` asks.
    pub fn end(self, succeeded: bool) -> bool {
        let Self { gpu, measurement, seen, work, route, hold, is_followed, closes_window } = self;
        let recorder = measurement.recorder();
        match &route {
            Ok(_) if succeeded => {}
            Ok(admitted) => recorder.withdraw(admitted.id, &seen, REJECTED),
            Err(why) => recorder.skip(&seen, if succeeded { why.clone() } else { REJECTED }),
        }
        // The count goes before the lock is taken, since its holder may be waiting for that.
        let held = match hold {
            Hold::Lock(tracker) => Some(tracker),
            Hold::Count(in_driver) => {
                drop(in_driver);
                None
            }
        };
        if let Ok(Admitted { id, completion }) = route {
            if let Some(mut tracker) = held {
                tracker.drive(|driven| driven.complete(id, succeeded));
                *gpu.status.lone_launch.lock() = None;
            } else if completion == Completion::UnderNewLock {
                gpu.lock().drive(|driven| driven.complete(id, succeeded));
            }
            exit::stop_before_cuda_does();
        } else if is_followed && succeeded {
            gpu.lock().drive(|driven| driven.engine.after_unmeasured(work));
        }
        closes_window && measurement.settings().filters.kill
    }
}
