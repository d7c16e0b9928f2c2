//! One device's measuring: its plan, its meter and its books. Devices share none of these.

use super::ledger::{Entry, Ledger};
use super::meter::Meter;
use super::regions::Visit;
use super::select::Selector;
use super::{Tracker, libnvcd};
use crate::cuda::{Context, is_before_turing, nvml};
use crate::engine::{Setup, default_interval};
use crate::error::{Error, Result};
use crate::os;
use crate::request::EngineKind;
use nvcd_records::{Doubt, Quality, Reason};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A change of context costs as much as hundreds of launches.
const MAX_CONTEXT_CHANGES: usize = 8;
/// How old a reading may get before it is stored.
pub const FLUSH_PERIOD: Duration = Duration::from_secs(1);
pub const STILL_RUNNING: &str = "earlier work on the GPU outlasted the wait; see --wait";
const CROWDED: &str = "another process is on the GPU, and the sampler counts the whole device";
pub const CAPTURING: &str = "a graph was being captured meanwhile";

pub struct Device {
    pub info: nvcd_records::Device,
    pub is_selected: bool,
    /// Launches that are inside the driver without holding the state's lock.
    pub in_flight: AtomicUsize,
    /// The measured launch that is inside the driver, and since when.
    pub running: Mutex<Option<(Instant, &'static str)>>,
    /// Its engine counts the whole device, so copies and other processes matter.
    pub counts_everything: AtomicBool,
    /// Another process had a context on it when nvcd last looked.
    pub is_crowded: AtomicBool,
    pub state: Mutex<Option<State>>,
}

pub struct State {
    pub tracker: &'static Tracker,
    pub device: &'static Device,
    pub selector: Selector,
    pub ledger: Ledger,
    pub meter: Option<Meter>,
    /// An engine that could not be stopped, because its GPU was busy.
    parked: Option<Meter>,
    pub segment: Option<super::segments::Segment>,
    /// Why nothing more is measured here.
    stopped: Option<Reason>,
    has_gpu_lock: bool,
    has_seen_others: bool,
    context_changes: usize,
    last_flush: Instant,
}

pub type Guard = parking_lot::MappedMutexGuard<'static, State>;

impl Device {
    pub fn new(info: nvcd_records::Device, is_selected: bool) -> Self {
        let (in_flight, running, counts_everything, is_crowded, state) = Default::default();
        Self { info, is_selected, in_flight, running, counts_everything, is_crowded, state }
    }

    pub fn look_for_others(&self) -> bool {
        let is_crowded = nvml::compute_processes(&self.info.uuid).is_some_and(|count| count > 1);
        self.is_crowded.store(is_crowded, Ordering::Relaxed);
        is_crowded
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
            parked: None,
            segment,
            stopped,
            has_gpu_lock: false,
            has_seen_others: false,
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
        if !self.retire_parked() {
            return Err(STILL_RUNNING.into());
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
        self.has_seen_others |=
            self.meter.as_ref().is_some_and(|meter| meter.engine.has_seen_others());
        if self.is_crowded() && self.is_sampling_by_choice() {
            let _ = self.retire_plan();
        }
        if self.meter.is_none() {
            self.make_meter(context).map_err(|error| self.fail(&error))?;
        }
        Ok(())
    }

    /// libnvcd's lines need more counters, and the first launches may come before its first region.
    pub fn replan_for_libnvcd(&mut self) {
        let lacks_lines = self.ledger.planned.as_ref().is_some_and(|it| it.lines.is_none());
        if lacks_lines && libnvcd::prints_lines(self.tracker) && self.retire_plan().is_ok() {
            self.selector.forget_calls();
        } else if libnvcd::needs_extremes(self.tracker) && self.is_sampling_by_choice() {
            let _ = self.retire_plan();
        }
    }

    fn retire_plan(&mut self) -> std::result::Result<(), Reason> {
        self.retire_meter()?;
        self.ledger.write_skips(self.tracker);
        self.ledger.planned = None;
        Ok(())
    }

    fn is_crowded(&self) -> bool {
        self.has_seen_others || self.device.is_crowded.load(Ordering::Relaxed)
    }

    fn is_sampling_by_choice(&self) -> bool {
        self.tracker.request().engine.is_none() && self.engine() == Some(EngineKind::Sampler)
    }

    pub fn engine(&self) -> Option<EngineKind> {
        self.ledger.planned.as_ref().map(|planned| planned.schedule.engine)
    }

    fn make_meter(&mut self, context: Context) -> Result<()> {
        if self.ledger.planned.is_some() {
            return self.start_engine(context);
        }
        let (tracker, info) = (self.tracker, &self.device.info);
        let no_sampler = self.is_crowded().then_some(CROWDED);
        let plan = |no_sampler| tracker.plan(info, Some(context), no_sampler);
        if is_before_turing(info) {
            // Planning for such a GPU already uses its counters.
            self.claim_gpu()?;
        }
        self.ledger.planned = Some(plan(no_sampler)?);
        if self.is_sampling_by_choice() && self.device.look_for_others() {
            self.ledger.planned = Some(plan(Some(CROWDED))?);
        }
        let mut started = self.start_engine(context);
        if matches!(started, Err(Error::Cupti { .. } | Error::UnknownSamples(_)))
            && self.is_sampling_by_choice()
        {
            // A counter that only the sampler has leaves the first failure standing.
            if let Ok(planned) =
                plan(Some("the sampler failed to start, and --engine sampler says why"))
            {
                self.ledger.planned = Some(planned);
                started = self.start_engine(context);
            }
        }
        self.ledger.planned.iter().for_each(|planned| tracker.record_plan(planned, info));
        self.device.counts_everything.store(
            matches!(self.engine(), Some(EngineKind::Sampler | EngineKind::Timeline)),
            Ordering::Relaxed,
        );
        // CUPTI's catalogs are large.
        os::release_free_memory();
        started
    }

    fn claim_gpu(&mut self) -> Result<()> {
        let info = &self.device.info;
        if !self.has_gpu_lock {
            self.tracker.cupti.check_support(self.tracker.driver, info)?;
            if !os::lock_gpu(&info.uuid) {
                return Err(Error::GpuLocked(info.uuid.clone()));
            }
            self.has_gpu_lock = true;
        }
        Ok(())
    }

    fn start_engine(&mut self, context: Context) -> Result<()> {
        let (Tracker { driver, cupti, settings, .. }, info) = (self.tracker, &self.device.info);
        let Some(schedule) = self.ledger.planned.as_ref().map(|it| it.schedule.clone()) else {
            return Ok(());
        };
        self.claim_gpu()?;
        // A chip with fewer passes than another in the machine repeats its own.
        let pass = settings.pass.filter(|_| !self.tracker.is_in_excerpt());
        let group = pass.map(|pass| (pass as usize - 1) % schedule.plan.groups.len());
        let interval = settings
            .interval
            .or_else(|| default_interval(schedule.engine, self.tracker.request().per));
        let setup = Setup { driver, cupti, context, ordinal: info.ordinal, schedule, interval };
        let _entered = driver.enter(context)?;
        self.meter = Some(Meter::new(setup, group, settings.wait)?);
        self.last_flush = Instant::now();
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
        let is_mixed = self.device.is_crowded.load(Ordering::Relaxed)
            && self.device.counts_everything.load(Ordering::Relaxed);
        self.ledger.write_samples(self.tracker, meter.engine.take_samples());
        while let Some(mut outcome) = meter.engine.take() {
            if let (Ok(reading), true) = (&mut outcome, is_mixed) {
                reading.doubts.push(Doubt::new(Quality::Shared, CROWDED));
            }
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
            self.with_meter(|meter| {
                meter.is_tracing = false;
                meter.engine.drain()
            })?;
        }
        Ok(())
    }

    /// The engine's housekeeping, which nothing in the program prompts.
    pub fn tend(&mut self) {
        if !self.tracker.captures.any() && self.retire_parked() && self.meter.is_some() {
            let wants_drain = self.with_meter(|meter| meter.engine.tend()) == Ok(true);
            if wants_drain { self.flush_if_idle() } else { self.flush_if_due() }
        }
    }

    /// Stores what has waited for long, if that holds nothing up.
    pub fn flush_if_due(&mut self) {
        if self.last_flush.elapsed() >= FLUSH_PERIOD && self.engine() != Some(EngineKind::Timeline)
        {
            self.flush_if_idle();
        }
    }

    fn flush_if_idle(&mut self) {
        let in_flight = &self.device.in_flight;
        let has_work = self.ledger.is_waiting() || self.segment.is_some();
        let may_cut = self.segment.as_ref().is_none_or(|segment| !segment.is_in_use())
            && !self.tracker.captures.any();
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
            self.parked = self.meter.take();
            self.lose_pending(&reason);
        }
        self.ledger.write_skips(self.tracker);
    }

    /// Stops the engine with no attempt to read it, after a fault that makes reading pointless.
    pub fn abandon(&mut self) {
        let _ = self.wait_until_idle();
        self.drop_meter();
        self.lose_pending(&self.tracker.stopped.get().cloned().unwrap_or_default());
    }

    /// Stops an engine that was left running, once its GPU is idle. Says whether none is left.
    pub fn retire_parked(&mut self) -> bool {
        let (driver, in_flight) = (self.tracker.driver, &self.device.in_flight);
        if let Some(mut meter) = self.parked.take() {
            let _entered = driver.enter(meter.context);
            if meter.is_idle_now(in_flight).is_ok_and(|is_idle| !is_idle) {
                self.parked = Some(meter);
            } else {
                drop(meter);
            }
        }
        self.parked.is_none()
    }

    /// Ends this run's measuring, so that another's can begin.
    pub fn start_afresh(&mut self, keeps_gpu_lock: bool) {
        self.finish();
        self.device.counts_everything.store(false, Ordering::Relaxed);
        self.device.is_crowded.store(false, Ordering::Relaxed);
        let (selector, has_gpu_lock) =
            (std::mem::take(&mut self.selector), self.has_gpu_lock && keeps_gpu_lock);
        let parked = self.parked.take();
        *self = Self { selector, has_gpu_lock, parked, ..Self::new(self.tracker, self.device) };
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
