//! An excerpt: a run of its own that a program begins and ends while it is running.
//!
//! Whatever else was being measured is set aside meanwhile. If nothing was, CUPTI and the GPU's
//! counters are given up between excerpts, so that other tools can have them.

use super::device::Guard;
use super::lifetime::{Arrival, subscribe};
use super::output::Output;
use super::{Tracker, events};
use crate::error::{Error, Result};
use crate::os;
use crate::request::variables::{self, Variables};
use crate::request::{Passes, Request, job};
use nvcd_records::{Per, ROOT_REGION, Record, Shape, Skip, Skipped};
use parking_lot::Mutex;
use std::sync::atomic::Ordering;

const CHOICES: [&str; 7] = [
    variables::EVENTS,
    variables::METRICS,
    variables::SET,
    variables::PER,
    variables::ENGINE,
    variables::PASSES,
    variables::OUTPUT,
];

/// The output and the launches of what was set aside.
static OUTER: Mutex<Option<(Output, u64)>> = Mutex::new(None);

/// `choices` are variables with their values.
pub fn begin_excerpt(choices: &[(String, std::ffi::OsString)]) -> Result<()> {
    let variables = variables_for(choices)?;
    let request = read_request(&variables)?;
    let no_folder =
        || Error::Request(format!("{} must name a folder for the records", variables::OUTPUT));
    let folder = job::output_folder(&variables)?.ok_or_else(no_folder)?;
    if job::resident_run(&folder).is_some() {
        return Err(Error::Request(format!(
            "{} already holds a run. Choose another folder",
            folder.display()
        )));
    }
    let mut outer = OUTER.lock();
    if outer.is_some() {
        return Err(Error::Request(
            "a measurement is running already, and they do not nest. Use a region inside it".into(),
        ));
    }
    let tracker = subscribe(&variables, Arrival::ForExcerpt)?;
    if !tracker.is_watching() {
        super::ownership::open_visits().iter().for_each(|visit| visit.note_unwatched());
    }
    tracker.listen()?;
    let mut states = tracker.hold_devices();
    *tracker.excerpt_request.write() = Some(request);
    let opened = tracker
        .check_request()
        .and_then(|()| Output::in_folder(&folder, tracker.header(&variables, request.per)));
    let own = opened.inspect_err(|_| tracker.leave_excerpt(std::mem::take(&mut states)))?;
    *outer = Some((
        std::mem::replace(&mut tracker.output(), own),
        tracker.launches.swap(0, Ordering::Relaxed),
    ));
    Ok(())
}

pub fn end_excerpt() {
    let (Some(tracker), mut outer) = (Tracker::active(), OUTER.lock()) else { return };
    if let Some(outer) = outer.take() {
        let states = tracker.hold_devices();
        tracker.restore(outer);
        tracker.leave_excerpt(states);
    }
}

/// The exit handler has finished the devices' work.
pub fn end_at_exit(tracker: &Tracker) {
    if let Some(outer) = OUTER.try_lock().and_then(|mut outer| outer.take()) {
        tracker.restore(outer);
    }
}

/// The environment, with `choices` in place of whatever it says to measure.
fn variables_for(choices: &[(String, std::ffi::OsString)]) -> Result<Variables> {
    let mut variables = Variables::from_environment();
    let of_another_run = [
        variables::TIMELINE,
        variables::PASS,
        variables::GROUPS,
        variables::RUN_ID,
        job::INHERITED_RUN,
    ];
    CHOICES.iter().chain(&of_another_run).for_each(|name| variables.remove(name));
    for (name, value) in choices {
        if !CHOICES.contains(&&**name) {
            return Err(Error::Request(format!(
                "{name} cannot be set for a measurement. These can: {}",
                CHOICES.join(", ")
            )));
        }
        variables.set(name, value);
    }
    // Each is a run of its own, even within one job.
    let alone = job::run_id(&Variables::default());
    variables.set(variables::RUN_ID, alone);
    Ok(variables)
}

/// The same one for the same request, so that its plans are made once.
fn read_request(variables: &Variables) -> Result<&'static Request> {
    static KNOWN: Mutex<Vec<&'static Request>> = Mutex::new(Vec::new());
    let request = Request::read(variables)?;
    if request.passes == Some(Passes::Rerun) || request.per == Per::Line {
        return Err(Error::Request(
            "rerun and measuring per line need the program from its start. Use nvcd-run".into(),
        ));
    }
    let mut known = KNOWN.lock();
    let at = known.iter().position(|it| **it == request).unwrap_or(known.len());
    if at == known.len() {
        known.push(Box::leak(request.into()));
    }
    Ok(known[at])
}

impl Tracker {
    fn listen(&'static self) -> Result<()> {
        if let Some(reason) = self.stopped.get() {
            return Err(Error::Request(format!(
                "nvcd has stopped measuring in this process: {reason}"
            )));
        }
        let mut subscription = self.subscription.lock();
        if subscription.is_none() {
            self.subscriptions.fetch_add(1, Ordering::Relaxed);
            self.devices().iter().for_each(|device| device.in_flight.store(0, Ordering::Relaxed));
            *subscription = Some(self.cupti.subscribe(events::listen)?);
        }
        Ok(())
    }

    /// Books all work so far. No launch begins until the guards go.
    fn hold_devices(&'static self) -> Vec<Guard> {
        let mut states: Vec<Guard> =
            self.activate().iter().map(|device| device.lock(self)).collect();
        states.iter_mut().for_each(|state| state.start_afresh(self.measures_throughout));
        states
    }

    /// Fails only if no device could be measured: the program may never use the others.
    fn check_request(&self) -> Result<()> {
        let mut outcome = Ok(());
        for info in self.devices().iter().map(|device| &device.info) {
            outcome = self
                .cupti
                .check_support(self.driver, info)
                .and_then(|()| self.plan(info, None, None))
                .map(drop);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    fn restore(&self, (outer, earlier): (Output, u64)) {
        let (mut output, launches) =
            (self.output(), self.launches.fetch_add(earlier, Ordering::Relaxed));
        std::mem::replace(&mut *output, outer).close(launches);
        let (region, shape, why) = (ROOT_REGION, Shape::default(), Skip::Filtered);
        output.write(&Record::Skipped(Skipped {
            plan: None,
            kernel: None,
            region,
            shape,
            launches,
            why,
        }));
    }

    fn leave_excerpt(&self, states: Vec<Guard>) {
        *self.excerpt_request.write() = None;
        // Unsubscribing may wait for a callback that is waiting for a device.
        drop(states);
        if !self.measures_throughout {
            drop(self.subscription.lock().take());
            self.captures.forget();
            os::unlock_gpus();
        }
    }
}
