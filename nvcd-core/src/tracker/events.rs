//! CUPTI's callbacks, sent on to the device that they concern.

use super::device::Device;
use super::launches::Flight;
use super::{TRACKER, Tracker, ownership};
use crate::cuda::Context;
use crate::cuda::events::{Event, LaunchInfo};
use crate::engine::Other;
use crate::request::EngineKind;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;

// With no destructors, so that they still work in exit handlers.
thread_local! {
    static FLIGHT: RefCell<ManuallyDrop<Option<Flight>>> = const { RefCell::new(ManuallyDrop::new(None)) };
    /// The launch calls that this thread is inside. Only the outermost is the program's.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static TRANSFER: Cell<Option<&'static Device>> = const { Cell::new(None) };
    static SUBSCRIPTION: Cell<u32> = const { Cell::new(0) };
    static LAST_CONTEXT: Cell<Option<(u32, &'static Device)>> = const { Cell::new(None) };
}

pub fn listen(event: Event) {
    if let Some(tracker) = TRACKER.get() {
        crate::os::guarded(|| tracker.handle(event));
    }
}

pub fn is_inside_launch() -> bool {
    DEPTH.get() > 0
}

impl Tracker {
    fn handle(&'static self, event: Event) {
        let subscription = self.subscriptions.load(Ordering::Relaxed);
        if SUBSCRIPTION.replace(subscription) != subscription {
            // The end of a call that this thread was in may have gone unseen.
            DEPTH.set(0);
            TRANSFER.set(None);
            FLIGHT.with_borrow_mut(|flight| flight.take());
        }
        match event {
            Event::Launching(call) if DEPTH.replace(DEPTH.get() + 1) == 0 => self.launching(&call),
            Event::Launched { succeeded } if DEPTH.replace(DEPTH.get().saturating_sub(1)) == 1 => {
                let flight = FLIGHT.with_borrow_mut(|flight| flight.take());
                if flight.is_some_and(|flight| flight.end(self, succeeded))
                    && self.settings.filters.kill
                {
                    self.kill();
                }
            }
            Event::Launching(_) | Event::Launched { .. } => {}
            Event::Transferring(context) => self.transferring(context),
            Event::Transferred => {
                _ = TRANSFER.take().map(|device| device.in_flight.fetch_sub(1, Ordering::Release))
            }
            Event::CaptureBeginning(stream) => self.captures.begin(stream, || {
                // Every device must be clear of the profiler first, however long a launch takes.
                for device in self.devices() {
                    if let Some(state) = device
                        .state
                        .lock()
                        .as_mut()
                        .filter(|it| it.engine() != Some(EngineKind::Timeline))
                    {
                        let _ = state.flush();
                        state.stand_aside(Other::Launch);
                    }
                }
            }),
            Event::CaptureOver(stream) => self.captures.end(stream),
            Event::Profiling(is_on)
                if !self.settings.filters.from_start && self.measures_throughout =>
            {
                self.is_profiling.store(is_on, Ordering::Relaxed);
                self.each_state(|_| !is_on, |state| _ = state.cut());
            }
            Event::Profiling(_) => {}
            Event::CubinLoaded(cubin) => self.cupti.keep_cubin(cubin),
            Event::ContextEnding(_) if is_inside_launch() => {}
            Event::ContextEnding(context) => self.each_state(
                |_| true,
                |state| {
                    if state
                        .meter
                        .as_ref()
                        .is_some_and(|meter| meter.context.has_address_of(context))
                    {
                        state.finish();
                    }
                },
            ),
        }
    }

    fn launching(&'static self, call: &LaunchInfo) {
        // With no context the driver rejects the launch.
        if let Some(device) = self.device_of(call.context) {
            let flight = Flight::begin(self, device, call);
            FLIGHT.with_borrow_mut(|slot| **slot = Some(flight));
        }
    }

    fn transferring(&'static self, context: Context) {
        let is_fenced =
            self.devices.get().is_some() && self.request().engine != Some(EngineKind::Timeline);
        if !is_fenced || is_inside_launch() || TRANSFER.get().is_some() {
            return;
        }
        if let Some(device) =
            self.device_of(context).filter(|it| it.counts_everything.load(Ordering::Relaxed))
        {
            let place =
                ownership::place_of_work(device.info.ordinal, !self.settings.strict_threads);
            let mut state = device.lock(self);
            state.let_pass(Other::Transfer, &place);
            device.in_flight.fetch_add(1, Ordering::Relaxed);
            TRANSFER.set(Some(device));
        }
    }

    fn device_of(&'static self, context: Context) -> Option<&'static Device> {
        match LAST_CONTEXT.get() {
            _ if context.is_null() => None,
            Some((id, device)) if id == context.id => Some(device),
            _ => {
                let ordinal =
                    self.driver.enter(context).and_then(|_entered| self.driver.current_device());
                let device = self
                    .activate()
                    .get(ordinal.inspect_err(|error| self.fault(error)).ok()? as usize)?;
                LAST_CONTEXT.set(Some((context.id, device)));
                Some(device)
            }
        }
    }
}
