//! A launch's way through nvcd, from the driver's entry to its exit.

use super::device::{Device, Guard, State};
use super::ledger::{Entry, Share};
use super::regions::Place;
use super::select::{Kernel, Verdict};
use super::{Tracker, libnvcd, ownership};
use crate::cuda::events::{LaunchInfo, LaunchKind};
use crate::engine::{Other, Work, refusal};
use crate::request::EngineKind;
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
    queue: [u32; 2],
    work: Work,
    place: Arc<Place>,
    route: Route,
    closes_window: bool,
}

enum Route {
    /// The lock keeps every other launch off the device.
    Alone(Guard),
    InSegment(u64),
    /// On a timeline.
    Traced,
    Skipped(Skip),
}

impl Flight {
    pub fn begin(tracker: &'static Tracker, device: &'static Device, call: &LaunchInfo) -> Self {
        let is_captured = tracker.captures.holds(tracker.driver, call.stream);
        let place = ownership::place_of_work(device.info.ordinal, !tracker.settings.strict_threads);
        place.visits.iter().for_each(|visit| _ = visit.devices.insert(device.info.ordinal));
        let mut state = device.lock(tracker);
        let n = tracker.launches.fetch_add(1, Ordering::Relaxed);
        let (kernel, request) = (state.selector.kernel(tracker, call), tracker.request());
        let unjudged = |skip| Verdict { skip: Some(skip), closes_window: false };
        let Verdict { skip, closes_window } = match () {
            () if is_captured => unjudged(CAPTURED),
            () if !device.is_selected => unjudged(Skip::Filtered),
            () => {
                state.replan_for_libnvcd();
                state.selector.judge(tracker, kernel, call.shape, &place)
            }
        };

        let work = match call.kind {
            LaunchKind::Graph { .. } => Work::Graph { correlation: call.correlation },
            _ => Work::Kernel { correlation: call.correlation },
        };
        let queue = if skip.is_none() && request.per == Per::Launch {
            [call.context.id, tracker.cupti.stream_id(call)]
        } else {
            [0; 2]
        };
        let flight = |route, place| Self {
            device,
            n,
            kernel,
            shape: call.shape,
            queue,
            work,
            place,
            route,
            closes_window,
        };
        let lost = |reason| Route::Skipped(Skip::Lost(reason));
        let route = match (skip, request.per) {
            (Some(skip), _) => Route::Skipped(skip),
            (None, Per::Region | Per::Line) => {
                state.admit_to_segment(n, call, kernel, &place).map_or_else(lost, Route::InSegment)
            }
            _ if request.engine == Some(EngineKind::Timeline) => {
                state.admit_to_timeline(call, work).map_or_else(lost, |()| Route::Traced)
            }
            (None, Per::Launch) => match state.admit_alone(call, work, kernel) {
                Err(reason) => lost(reason),
                Ok(()) => {
                    *device.running.lock() = Some((Instant::now(), &kernel.name));
                    return flight(Route::Alone(state), place);
                }
            },
        };
        if matches!(route, Route::Skipped(_)) && !is_captured {
            state.let_pass(Other::Launch, &place);
        }
        device.in_flight.fetch_add(1, Ordering::Relaxed);
        flight(route, place)
    }

    /// Whether it was the last launch that the user asked for.
    pub fn end(self, tracker: &'static Tracker, succeeded: bool) -> bool {
        let Self { device, n, kernel, shape, queue, work, place, route, closes_window } = self;
        if !matches!(route, Route::Alone(_)) {
            device.in_flight.fetch_sub(1, Ordering::Release);
        }
        let skip = |state: &mut State, why| {
            state.ledger.skip(tracker, Some((kernel, shape)), &place, 1, why)
        };
        let expect = |state: &mut State| {
            let shares =
                vec![Share { place: place.clone(), launches: 1, adopted: place.is_adopted.into() }];
            state.ledger.expect(Entry {
                n,
                kernel: Some((kernel, shape)),
                queue,
                shares,
                has_graph: kernel.is_graph,
                doubt: None,
            });
        };
        match route {
            Route::InSegment(_) if succeeded => {}
            Route::InSegment(number) => {
                let mut state = device.lock(tracker);
                if state.leave_segment(number, &place) {
                    skip(&mut state, REJECTED);
                }
            }
            Route::Skipped(_) | Route::Traced if !succeeded => {
                skip(&mut device.lock(tracker), REJECTED)
            }
            Route::Skipped(why) => {
                let mut state = device.lock(tracker);
                if let Some(meter) =
                    state.meter.as_mut().filter(|_| !matches!(why, Skip::NotRun(_)))
                {
                    meter.engine.submitted(work, false);
                }
                skip(&mut state, why);
            }
            Route::Traced => {
                let mut state = device.lock(tracker);
                match state.meter.as_mut().map(|meter| meter.engine.submitted(work, true)) {
                    Some(()) => expect(&mut state),
                    None => skip(&mut state, Skip::Lost("measuring stopped meanwhile".into())),
                }
                tracker.finish_before_cuda();
            }
            Route::Alone(mut state) => {
                if succeeded {
                    expect(&mut state)
                } else {
                    skip(&mut state, REJECTED)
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
    fn admit_alone(
        &mut self,
        call: &LaunchInfo,
        work: Work,
        kernel: &Kernel,
    ) -> Result<(), Reason> {
        self.prepare(call.context)?;
        if call.kind == LaunchKind::MultiDevice {
            return Err("they span several devices; use --per region".into());
        }
        if kernel.communicates && !self.tracker.settings.filters.names_kernels() {
            return Err("kernels that communicate may hang if run alone; use --per region or --timeline, or name them with -k".into());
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

    fn admit_to_timeline(&mut self, call: &LaunchInfo, work: Work) -> Result<(), Reason> {
        let is_running = self.meter.as_ref().is_some_and(|meter| meter.is_tracing)
            && self.tracker.stopped.get().is_none();
        if is_running {
            return Ok(());
        }
        self.prepare(call.context)?;
        self.with_meter(|meter| meter.engine.open(work).map(|()| meter.is_tracing = true))
    }

    fn admit_to_segment(
        &mut self,
        n: u64,
        call: &LaunchInfo,
        kernel: &'static Kernel,
        place: &Arc<Place>,
    ) -> Result<u64, Reason> {
        self.prepare(call.context)?;
        if self.tracker.request().per == Per::Line {
            if kernel.is_graph || kernel.communicates {
                return Err("graphs and kernels that communicate are not counted per line".into());
            }
            // Counts add up by function, so a segment must hold one kernel for its callees to be told apart.
            if self.segment.as_ref().is_some_and(|segment| !segment.is_only_of(kernel, place)) {
                self.cut()?;
            }
        }
        let number = self.join_segment(n, kernel, place)?;
        self.tracker.finish_before_cuda();
        Ok(number)
    }

    pub fn let_pass(&mut self, other: Other, place: &Place) {
        self.keep_out_of_segment(other, place);
        self.stand_aside(other);
    }

    /// Keeps the engine from taking the work that comes next.
    pub fn stand_aside(&mut self, other: Other) {
        if self.segment.is_none()
            && self.meter.as_ref().is_some_and(|meter| meter.engine.is_watching(other))
        {
            let is_idle = self.wait_until_idle().is_ok();
            let _ = self.with_meter(|meter| meter.engine.pass_by(other, is_idle));
        }
    }
}
