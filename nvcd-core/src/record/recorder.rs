//! A measurement's account: every launch goes in, and comes out as a reading or as skipped.

use super::ids::RecordWriter;
use super::pending::{Pending, Subject};
use super::readings::{self, RecordedPlan};
use super::sinks::Sink;
use super::skips::{SeenLaunch, SkipCounts, Unread};
use crate::engine::{Outcome, WorkId};
use crate::error::Error;
use crate::os;
use crate::regions::{Region, RegionStack};
use nvcd_records::{Header, Per, Plan, Reading, Reason, Record, Shape, Skip};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

/// Its lock is never held while the GPU is waited for, so a stuck launch cannot hold up the account.
pub struct Recorder {
    launches: AtomicU64,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    per: Per,
    writer: RecordWriter,
    /// Each device's plan and skips, by its ordinal.
    devices: BTreeMap<u32, DeviceAccount>,
    pending: PendingReadings,
    plans_recorded: u32,
    faults: Vec<String>,
}

type PendingReadings = BTreeMap<WorkId, Pending>;

#[derive(Default)]
struct DeviceAccount {
    plan: Option<RecordedPlan>,
    skips: SkipCounts,
}

impl Recorder {
    /// Its records go nowhere until it is opened.
    pub fn new(per: Per) -> Self {
        Self { launches: 0.into(), account: Account { per, ..Account::default() }.into() }
    }

    pub fn open(&self, sinks: Vec<Box<dyn Sink>>, header: Header) {
        let writer = &mut self.account.lock().writer;
        writer.sinks = sinks;
        writer.write(&Record::Header(header.into()));
        writer.sinks.iter_mut().for_each(|sink| sink.flush());
    }

    /// Gives the launch's number. It must then be skipped, or be added to something pending.
    pub fn count_launch(&self) -> u64 {
        self.launches.fetch_add(1, Ordering::Relaxed)
    }

    /// The device's readings are under `plan` from now on. `index` is its place among the process's.
    pub fn set_plan(&self, device: u32, index: usize, plan: Plan) {
        let account = &mut *self.account.lock();
        let plan = Plan { id: account.plans_recorded, ..plan };
        account.plans_recorded += 1;
        let device = account.devices.entry(device).or_default();
        // What was skipped before any plan goes under the first, so that totals can cover it.
        if device.plan.is_some() {
            device.skips.write(&mut account.writer, device.plan.as_ref());
        }
        account.writer.write(&Record::Plan(plan.clone().into()));
        device.plan = Some(RecordedPlan { index, plan });
    }

    pub fn expect(&self, id: WorkId, pending: Pending) {
        self.account.lock().pending.insert(id, pending);
    }

    /// `None` if the work has been resolved or given up.
    pub fn with_pending<T>(&self, id: WorkId, act: impl FnOnce(&mut Pending) -> T) -> Option<T> {
        self.account.lock().pending.get_mut(&id).map(act)
    }

    pub fn is_waiting_for(&self, device: u32) -> bool {
        self.account.lock().pending.values().any(|pending| pending.device == device)
    }

    /// An outcome for work that has been given up is dropped.
    pub fn resolve(&self, id: WorkId, outcome: Outcome) {
        let mut account = self.account.lock();
        if let Some(pending) = account.pending.remove(&id) {
            account.resolve(pending, outcome);
        }
    }

    /// Counts all that is pending as lost: on one device, or on all.
    pub fn give_up(&self, device: Option<u32>, reason: &Reason) {
        let mut account = self.account.lock();
        for (id, pending) in std::mem::take(&mut account.pending) {
            if device.is_none_or(|device| device == pending.device) {
                account.resolve(pending, Err(reason.clone()));
            } else {
                account.pending.insert(id, pending);
            }
        }
    }

    /// Marks the pending segments that hold a stack which `is_meant`.
    pub fn mark_shared(
        &self,
        device: u32,
        is_meant: &dyn Fn(&RegionStack) -> bool,
        reason: &'static str,
    ) {
        for pending in self.account.lock().pending.values_mut() {
            let is_segment = matches!(pending.subject, Subject::Segment { .. });
            if is_segment && pending.device == device && pending.holds(is_meant) {
                pending.mark_shared(reason);
            }
        }
    }

    pub fn skip(&self, launch: &SeenLaunch, why: Skip) {
        self.account.lock().skip_one(launch, why);
    }

    /// Takes a launch back out of the work `id`, and skips it.
    pub fn withdraw(&self, id: WorkId, launch: &SeenLaunch, why: Skip) {
        let mut account = self.account.lock();
        let Some(pending) = account.pending.get_mut(&id) else { return };
        let has_no_outcome = matches!(pending.subject, Subject::Launch { .. });
        if pending.remove_launch(&launch.stack) {
            account.skip_one(launch, why);
        }
        if has_no_outcome {
            account.pending.remove(&id);
        }
    }

    /// Accounts for the launches that another measurement took in this one's place.
    pub fn skip_set_aside(&self, launches: u64) {
        self.launches.fetch_add(launches, Ordering::Relaxed);
        let (stack, why) = (&RegionStack::empty(), Skip::Filtered);
        let unread = Unread { kernel: None, shape: Shape::default(), stack, launches, why };
        self.account.lock().skip(0, unread);
    }

    pub fn add_sample(&self, device: u32, reading: Reading) {
        let account = &mut *self.account.lock();
        if let Some(plan) = account.devices.get(&device).and_then(|it| it.plan.as_ref()) {
            account.writer.write(&Record::Sample { plan: plan.plan.id, reading });
        }
    }

    /// Per region, each visit that launched nothing is a result. Otherwise one shows that the region exists.
    pub fn add_empty_visit(&self, region: &Region) {
        let Account { per, writer, .. } = &mut *self.account.lock();
        if *per == Per::Region || !writer.has_defined(region) {
            let region = writer.region(region);
            writer.write(&Record::Empty { n: self.launches.load(Ordering::Relaxed), region });
        }
    }

    /// The user is told once in a process, and each measurement's records once.
    pub fn fault(&self, error: &Error) {
        os::say_once(&format!("{error}. The program runs on unmeasured"));
        let (mut account, text) = (self.account.lock(), error.to_string());
        if !account.faults.contains(&text) {
            account.writer.write(&Record::Fault(text.clone()));
            account.faults.push(text);
        }
    }

    pub fn flush(&self) {
        let mut account = self.account.lock();
        account.write_what_has_gathered();
        account.writer.sinks.iter_mut().for_each(|sink| sink.flush());
    }

    pub fn has_broken_sink(&self) -> bool {
        self.account.lock().writer.sinks.iter().any(|sink| sink.is_broken())
    }

    /// Writes the end mark, after which records go nowhere. Gives the number of launches.
    pub fn close(&self) -> u64 {
        let (mut account, launches) = (self.account.lock(), self.launches.load(Ordering::Relaxed));
        account.write_what_has_gathered();
        account.writer.write(&Record::End { launches });
        account.writer.sinks.drain(..).for_each(|sink| sink.close());
        launches
    }
}

impl Account {
    fn resolve(&mut self, mut pending: Pending, outcome: Outcome) {
        pending.shares.retain(|share| share.launches > 0);
        let plan = self.devices.get(&pending.device).and_then(|device| device.plan.as_ref());
        let reason = match (outcome, plan) {
            _ if pending.shares.is_empty() => return,
            (Ok(reading), Some(plan)) => {
                return readings::record(&mut self.writer, plan, &pending, reading);
            }
            (Ok(_), None) => "their device had no plan".into(),
            (Err(reason), _) => reason,
        };
        let (kernel, shape) = (pending.subject.kernel(), pending.subject.shape());
        for share in &pending.shares {
            let (stack, launches, why) =
                (&*share.stack, share.launches, Skip::Lost(reason.clone()));
            self.skip(pending.device, Unread { kernel, shape, stack, launches, why });
        }
    }

    fn skip_one(&mut self, launch: &SeenLaunch, why: Skip) {
        let (kernel, shape, stack) = (Some(launch.kernel), launch.shape, &*launch.stack);
        self.skip(launch.device, Unread { kernel, shape, stack, launches: 1, why });
    }

    fn skip(&mut self, device: u32, unread: Unread) {
        let DeviceAccount { plan, skips } = self.devices.entry(device).or_default();
        skips.add(self.per, plan.as_ref(), unread);
        if skips.is_full() {
            skips.write(&mut self.writer, plan.as_ref());
        }
    }

    fn write_what_has_gathered(&mut self) {
        for DeviceAccount { plan, skips } in self.devices.values_mut() {
            skips.write(&mut self.writer, plan.as_ref());
        }
        os::take_warnings().into_iter().for_each(|text| self.writer.write(&Record::Note(text)));
    }
}
