//! One device's measuring: its plan, its meter and its books. Devices share none of these.

use super::ledger::{Entry, Ledger};
use super::meter::Meter;
use super::regions::Visit;
use super::select::Selector;
use super::{Tracker, libnvcd};
use crate::cupti::Context;
use crate::engine::Setup;
use crate::error::{Error, Result};
use crate::os;
use nvcd_records::Reason;
use parking_lot::Mutex;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

/// A change of context costs as much as hundreds of launches.
const MAX_CONTEXT_CHANGES: usize = 8;
/// How old a reading may get before it is stored.
pub const FLUSH_PERIOD: Duration = Duration::from_secs(1);
pub const STILL_RUNNING: &str = "earlier work on the GPU outlasted the wait; see --wait";
pub const CAPTURING: &str = "a graph was being captured meanwhile";

pub struct Device {
    pub info: nvcd_records::Device,
    pub is_taken: bool,
    /// Launches that are inside the driver without holding the state's lock.
    pub in_flight: AtomicUsize,
    /// The measured launch that is inside the driver, and since when.
    pub running: Mutex<Option<(Instant, &'static str)>>,
    pub state: Mutex<Option<State>>,
}

pub struct State {
    pub tracker: &'static Tracker,
    pub device: &'static Device,
    pub selector: Selector,
    pub ledger: Ledger,
    pub meter: Option<Meter>,
    pub segment: Option<super::segments::Segment>,
    /// Why nothing more is measured here.
    stopped: Option<Reason>,
    has_gpu_lock: bool,
    context_changes: usize,
    last_flush: Instant,
}

pub type Guard = parking_lot::MappedMutexGuard<'static, State>;

impl Device {
    pub fn new(info: nvcd_records::Device, is_taken: bool) -> Self {
        Self {
            info,
            is_taken,
            in_flight: AtomicUsize::new(0),
            running: Mutex::new(None),
            state: Mutex::new(None),
        }
    }

    pub fn lock(&'static self, tracker: &'static Tracker) -> Guard {
        parking_lot::MutexGuard::map(self.state.lock(), |state| {
            state.get_or_insert_with(|| State::new(tracker, self))
        })
    }

    /// `None` also if nothing was ever launched here.
    pub fn lock_within(&'static self, limit: Duration) -> Option<Guard> {
        parking_lot::MutexGuard::try_map(self.state.try_lock_for(limit)?, Option::as_mut).ok()
    }
}

impl State {
    fn new(tracker: &'static Tracker, device: &'static Device) -> Self {
        let (selector, ledger, meter, segment, stopped) = Default::default();
        let last_flush = Instant::now();
        Self {
            tracker,
            device,
            selector,
            ledger,
            meter,
            segment,
            stopped,
            has_gpu_lock: false,
            context_changes: 0,
            last_flush,
        }
    }

    /// Has a plan and a meter ready for `context`, or says why not.
    pub fn prepare(&mut self, context: Context) -> std::result::Result<(), Reason> {
        if let Some(reason) = self.stopped.clone().or_else(|| self.tracker.stopped.get().cloned()) {
            return Err(reason);
        }
        if self.tracker.captures.any() {
            return Err(CAPTURING.into());
        }
        if self.meter.as_ref().is_some_and(|meter| meter.context.id != context.id) {
            if self.context_changes == MAX_CONTEXT_CHANGES {
                return Err(
                    "they were in a second context, and the program changes context too often"
                        .into(),
                );
            }
            self.retire_meter()?;
            self.context_changes += 1;
        }
        if self.meter.is_none() {
            self.make_meter(context).map_err(|error| self.fail(&error))?;
        }
        Ok(())
    }

    /// libnvcd's lines need more counters, and the first launches may come before its first region.
    pub fn replan_for_libnvcd(&mut self) {
        let is_outdated = self.ledger.planned.as_ref().is_some_and(|it| it.lines.is_none());
        if is_outdated && libnvcd::prints_lines(self.tracker) && self.retire_meter().is_ok() {
            self.ledger.write_skips(self.tracker);
            self.ledger.planned = None;
            self.selector.forget_calls();
        }
    }

    fn make_meter(&mut self, context: Context) -> Result<()> {
        let (tracker, info) = (self.tracker, &self.device.info);
        let schedule = match &self.ledger.planned {
            Some(planned) => planned.schedule.clone(),
            None => self.ledger.planned.insert(tracker.plan(info)?).schedule.clone(),
        };
        if !self.has_gpu_lock {
            tracker.cupti.check_support(tracker.driver, info)?;
            if !os::lock_gpu(&info.uuid) {
                return Err(Error::GpuLocked(info.uuid.clone()));
            }
            self.has_gpu_lock = true;
        }
        // A chip with fewer passes than another in the machine repeats its own.
        let group =
            tracker.settings.pass.map(|pass| (pass as usize - 1) % schedule.plan.groups.len());
        let setup = Setup {
            driver: tracker.driver,
            cupti: tracker.cupti,
            context,
            ordinal: info.ordinal,
            schedule,
        };
        let _entered = tracker.driver.enter(context)?;
        self.meter = Some(Meter::new(setup, group, tracker.settings.wait)?);
        Ok(())
    }

    /// Runs `act` with the meter's context current, and books what the engine has finished.
    /// A failure stops measuring on this device.
    pub fn with_meter<T>(
        &mut self,
        act: impl FnOnce(&mut Meter) -> Result<T>,
    ) -> std::result::Result<T, Reason> {
        let Some(meter) = &mut self.meter else {
            return Err(self.stopped.clone().unwrap_or("its context ended".into()));
        };
        let result = meter.entered(act);
        while let Some(outcome) = meter.engine.take() {
            self.ledger.settle(self.tracker, outcome);
            self.last_flush = Instant::now();
        }
        result.map_err(|error| self.fail(&error))
    }

    pub fn wait_until_idle(&mut self) -> std::result::Result<(), Reason> {
        if self.tracker.captures.forbid_waiting() {
            return Err(CAPTURING.into());
        }
        let in_flight = &self.device.in_flight;
        self.with_meter(|meter| meter.wait_until_idle(in_flight))?
            .then_some(())
            .ok_or(STILL_RUNNING.into())
    }

    /// Books everything so far, if the GPU becomes idle in time.
    pub fn flush(&mut self) -> std::result::Result<(), Reason> {
        if self.meter.is_some() {
            self.cut()?;
            self.wait_until_idle()?;
            self.with_meter(|meter| meter.engine.drain())?;
        }
        Ok(())
    }

    /// Stores what has waited for long, if that holds nothing up.
    pub fn flush_if_due(&mut self) {
        if self.last_flush.elapsed() < FLUSH_PERIOD || self.tracker.captures.any() {
            return;
        }
        let in_flight = &self.device.in_flight;
        let has_work = self.ledger.is_waiting() || self.segment.is_some();
        let may_cut = self.segment.as_ref().is_none_or(|segment| !segment.is_in_use());
        if has_work && may_cut && self.with_meter(|meter| meter.is_idle_now(in_flight)) == Ok(true)
        {
            let _ = self.flush();
        }
        self.last_flush = Instant::now();
    }

    /// Whether all of the visit's work here has been booked, after a flush if need be.
    pub fn complete(&mut self, visit: &Visit) -> bool {
        let is_open = |state: &Self| {
            state.ledger.is_waiting_for(visit)
                || state.segment.as_ref().is_some_and(|it| it.entry.is_within(visit))
        };
        !is_open(self) || self.flush().is_ok() || !is_open(self)
    }

    fn retire_meter(&mut self) -> std::result::Result<(), Reason> {
        self.flush()?;
        self.drop_meter();
        Ok(())
    }

    /// The meter's context or the process is ending, whether or not its work is done.
    pub fn finish(&mut self) {
        if let Some(meter) = &mut self.meter {
            meter.renew_patience(self.tracker.settings.wait);
        }
        if let Err(reason) = self.retire_meter() {
            // Stopping the profiler would wait for that work.
            std::mem::forget(self.meter.take());
            self.lose_pending(&reason);
        }
        self.ledger.write_skips(self.tracker);
    }

    fn drop_meter(&mut self) {
        if let Some(meter) = self.meter.take() {
            let _entered = self.tracker.driver.enter(meter.context);
            drop(meter);
        }
    }

    pub fn fail(&mut self, error: &Error) -> Reason {
        self.tracker.fault(error);
        let reason = Reason::from(error.cause());
        self.drop_meter();
        self.lose_pending(&reason);
        self.stopped.insert(reason).clone()
    }

    fn lose_pending(&mut self, reason: &Reason) {
        let open: Option<Entry> = self.segment.take().map(|segment| segment.entry);
        open.into_iter().for_each(|entry| self.ledger.expect(entry));
        while self.ledger.is_waiting() {
            self.ledger.settle(self.tracker, Err(reason.clone()));
        }
    }
}
