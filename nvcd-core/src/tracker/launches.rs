//! A launch's way through nvcd, from the driver's entry to its exit.

use super::device::{Device, Guard, State};
use super::ledger::{Entry, Share};
use super::regions::Place;
use super::select::{Kernel, Verdict};
use super::{Tracker, libnvcd, ownership};
use crate::cupti::callbacks::{LaunchCall, LaunchKind};
use crate::engine::{Work, refusal};
use nvcd_records::{Per, Reason, Shape, Skip};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

const REJECTED: Skip = Skip::NotRun(Reason::Borrowed("the driver rejected them"));
const CAPTURED: Skip =
    Skip::NotRun(Reason::Borrowed("captured into a graph, and counted when that is launched"));

/// A launch that is inside the driver.
pub struct Flight {
    device: &'static Device,
    n: u64,
    kernel: &'static Kernel,
    shape: Shape,
    place: Arc<Place>,
    route: Route,
    closes_window: bool,
}

enum Route {
    /// The lock keeps every other launch off the device.
    Alone(Guard),
    InSegment(u64),
    Skipped(Skip),
}

impl Flight {
    pub fn begin(tracker: &'static Tracker, device: &'static Device, call: &LaunchCall) -> Self {
        let is_captured = tracker.captures.holds(tracker.driver, call.stream);
        let place =
            ownership::place_of_launch(device.info.ordinal, !tracker.settings.strict_threads);
        let mut state = device.lock(tracker);
        let n = tracker.launches.fetch_add(1, Ordering::Relaxed);
        let kernel = state.selector.kernel(tracker, call);
        let unjudged = |skip| Verdict { skip: Some(skip), closes_window: false };
        let Verdict { skip, closes_window } = match () {
            () if is_captured => unjudged(CAPTURED),
            () if !device.is_taken => unjudged(Skip::Filtered),
            () => {
                state.replan_for_libnvcd();
                state.selector.judge(tracker, kernel, call.shape, &place)
            }
        };

        let lost = |reason| Route::Skipped(Skip::Lost(reason));
        let route = match (skip, tracker.settings.request.per) {
            (Some(skip), _) => Route::Skipped(skip),
            (None, Per::Region) => {
                state.admit_to_segment(n, call, kernel, &place).map_or_else(lost, Route::InSegment)
            }
            (None, Per::Launch) => match state.admit_alone(call, kernel) {
                Err(reason) => lost(reason),
                Ok(()) => {
                    *device.running.lock() = Some((Instant::now(), &kernel.name));
                    return Self {
                        device,
                        n,
                        kernel,
                        shape: call.shape,
                        place,
                        route: Route::Alone(state),
                        closes_window,
                    };
                }
            },
        };
        if matches!(route, Route::Skipped(_)) && !is_captured {
            state.let_pass(&place);
        }
        device.in_flight.fetch_add(1, Ordering::Relaxed);
        Self { device, n, kernel, shape: call.shape, place, route, closes_window }
    }

    /// Whether it was the last launch that the user asked for.
    pub fn end(self, tracker: &'static Tracker, succeeded: bool) -> bool {
        let Self { device, n, kernel, shape, place, route, closes_window } = self;
        if !matches!(route, Route::Alone(_)) {
            device.in_flight.fetch_sub(1, Ordering::Release);
        }
        let skip = |state: &mut State, why| {
            state.ledger.skip(tracker, Some((kernel, shape)), &place, 1, why)
        };
        match route {
            Route::Skipped(why) => {
                skip(&mut device.lock(tracker), if succeeded { why } else { REJECTED })
            }
            Route::InSegment(_) if succeeded => {}
            Route::InSegment(number) => {
                let mut state = device.lock(tracker);
                if state.leave_segment(number, &place) {
                    skip(&mut state, REJECTED);
                }
            }
            Route::Alone(mut state) => {
                if succeeded {
                    let share = Share {
                        place: place.clone(),
                        launches: 1,
                        adopted: place.is_adopted.into(),
                    };
                    let kernel_and_shape = Some((kernel, shape));
                    state.ledger.expect(Entry {
                        n,
                        kernel: kernel_and_shape,
                        shares: vec![share],
                        has_graph: kernel.is_graph,
                        doubt: None,
                    });
                } else {
                    skip(&mut state, REJECTED);
                }
                let _ = state.with_meter(|meter| meter.engine.close(succeeded));
                let began = device.running.lock().take();
                if let (Some((began, _)), Some(planned), true) =
                    (began, &state.ledger.planned, succeeded)
                {
                    libnvcd::time_kernel(
                        &place,
                        began.elapsed(),
                        planned.schedule.runs_per_launch(),
                    );
                }
                tracker.finish_before_cuda();
                state.flush_if_due();
            }
        }
        closes_window
    }
}

impl State {
    fn admit_alone(&mut self, call: &LaunchCall, kernel: &Kernel) -> Result<(), Reason> {
        self.prepare(call.context)?;
        let work = match call.kind {
            LaunchKind::Kernel => Work::Kernel { correlation: call.correlation },
            LaunchKind::Graph { .. } => Work::Graph,
            LaunchKind::MultiDevice => {
                return Err("they span several devices; use --per region".into());
            }
        };
        if kernel.communicates && !self.tracker.settings.filters.names_kernels() {
            return Err("kernels that communicate may hang if run alone; use --per region, or name them with -k".into());
        }
        if let Some(reason) = self
            .ledger
            .planned
            .as_ref()
            .and_then(|it| refusal(&it.schedule, work, kernel.communicates))
        {
            return Err(reason.into());
        }
        self.wait_until_idle()?;
        self.with_meter(|meter| meter.engine.open(work))
    }

    fn admit_to_segment(
        &mut self,
        n: u64,
        call: &LaunchCall,
        kernel: &Kernel,
        place: &Arc<Place>,
    ) -> Result<u64, Reason> {
        self.prepare(call.context)?;
        let number = self.join_segment(n, place, kernel.is_graph)?;
        self.tracker.finish_before_cuda();
        Ok(number)
    }

    fn let_pass(&mut self, place: &Place) {
        self.keep_out_of_segment(place);
        self.stand_aside();
    }

    /// Keeps the engine from taking the work that comes next.
    pub fn stand_aside(&mut self) {
        if self.segment.is_none()
            && self.meter.as_ref().is_some_and(|meter| meter.engine.is_watching())
        {
            let _ = self.with_meter(|meter| meter.engine.pass_by());
        }
    }
}
