//! Every launch of a measurement goes in here, and comes out as a reading or as skipped.

use super::account::Account;
use super::ids::KernelName;
use super::pending::{ChosenNode, Pending, SeenLaunch, Subject};
use super::readings::RecordedPlan;
use super::replays::{Part, Replays};
use super::sinks::Sink;
use super::skips::{Role, Unread};
use crate::cuda::cupti::transfers::TransferRun;
use crate::cuda::resources::Resources;
use crate::engine::{NodeReading, Outcome, WorkId};
use crate::error::Error;
use crate::os::{self, MappedCount};
use crate::regions::{Region, RegionStack};
use nvcd_records::{
    Header, HostTimes, NodeCover, Per, Reading, Reason, Record, Shape, Skip, Transfer,
};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

/// Further notes are only recorded.
const NOTES_SAID: usize = 12;
const CALLS_KEPT: usize = 1 << 17;

/// Its lock is never held while the GPU is waited for, so a stuck launch cannot hold up the account.
pub struct Recorder {
    launches: AtomicU64,
    /// Follows `launches`, for an end of the process that no code sees.
    lasting_count: OnceLock<MappedCount>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    account: Account,
    pending: PendingReadings,
    replays: Replays,
    /// The faults and notes that have been recorded.
    told: FxHashSet<String>,
    /// The latest calls that may copy, by CUPTI's id of each.
    calls: BTreeMap<u32, (&'static Region, Option<HostTimes>)>,
}

type PendingReadings = BTreeMap<WorkId, Pending>;

impl Recorder {
    /// Its records go nowhere until it is opened.
    pub fn new(per: Per) -> Self {
        Self {
            launches: 0.into(),
            lasting_count: OnceLock::new(),
            state: State { account: Account::new(per), ..State::default() }.into(),
        }
    }

    pub fn open(&self, sinks: Vec<Box<dyn Sink>>, header: Header) {
        let writer = &mut self.state.lock().account.writer;
        writer.sinks = sinks;
        writer.write(&Record::Header(header.into()));
        writer.sinks.iter_mut().for_each(|sink| sink.flush());
    }

    /// Must come before the first launch.
    pub fn keep_count_in(&self, count: MappedCount) {
        let _ = self.lasting_count.set(count);
    }

    /// Gives the launch's number. It must then be skipped, or be added to something pending.
    pub fn count_launch(&self) -> u64 {
        self.count(1)
    }

    /// The number that the next launch will have.
    pub fn launches(&self) -> u64 {
        self.launches.load(Ordering::Relaxed)
    }

    /// Counts a replay's kernel as a launch of its own. The first takes the replay's number.
    pub fn count_as_launch(&self, replay: &SeenLaunch, node: &ChosenNode) -> SeenLaunch {
        let n = if node.index == 0 { replay.n } else { self.count_launch() };
        let ChosenNode { kernel, shape, .. } = *node;
        SeenLaunch { n, kernel, shape, stack: node.stack.clone(), ..*replay }
    }

    /// Gives the number of launches before these.
    fn count(&self, launches: u64) -> u64 {
        self.lasting_count.get().inspect(|count| count.add(launches));
        self.launches.fetch_add(launches, Ordering::Relaxed)
    }

    /// The device's readings are under `plan` from now on.
    pub fn set_plan(&self, device: u32, plan: RecordedPlan) {
        self.state.lock().account.set_plan(device, plan);
    }

    /// Stores what the kernel's blocks of this size take of an SM.
    pub fn describe(&self, device: u32, kernel: &KernelName, shape: Shape, resources: Resources) {
        self.state.lock().account.describe(device, kernel, shape, resources);
    }

    pub fn expect(&self, id: WorkId, pending: Pending) {
        self.state.lock().pending.insert(id, pending);
    }

    /// `None` if the work has been resolved or given up.
    pub fn with_pending<T>(&self, id: WorkId, act: impl FnOnce(&mut Pending) -> T) -> Option<T> {
        self.state.lock().pending.get_mut(&id).map(act)
    }

    pub fn is_waiting_for(&self, device: u32) -> bool {
        let state = self.state.lock();
        state.pending.values().any(|it| it.device == device) || state.replays.is_waiting_for(device)
    }

    /// An outcome for work that has been given up is dropped.
    pub fn resolve(&self, id: WorkId, outcome: Outcome) {
        let State { account, pending, replays, .. } = &mut *self.state.lock();
        match pending.remove(&id) {
            Some(pending) if pending.traced.is_some() => {
                replays.resolve_traced(account, pending, outcome)
            }
            Some(pending) => account.resolve(pending, outcome),
            None => replays.resolve_part(account, id, outcome),
        }
    }

    /// Keeps the readings of a traced graph's kernels until the graph's own comes.
    pub fn add_node_readings(&self, id: WorkId, readings: Vec<NodeReading>) {
        self.with_pending(id, |pending| pending.traced.as_mut().map(|it| it.readings = readings));
    }

    /// Counts all that is pending as lost: on one device, or on all.
    pub fn give_up(&self, device: Option<u32>, reason: &Reason) {
        let is_meant = |own: u32| device.is_none_or(|device| device == own);
        let ids = |state: &State| -> Vec<WorkId> {
            state.pending.iter().filter(|it| is_meant(it.1.device)).map(|it| *it.0).collect()
        };
        let pending = ids(&self.state.lock());
        pending.into_iter().for_each(|id| self.resolve(id, Err(reason.clone())));
        let State { account, replays, .. } = &mut *self.state.lock();
        replays.give_up(account, is_meant, reason);
    }

    /// Marks the pending segments that hold a stack which `is_meant`.
    pub fn mark_shared(
        &self,
        device: u32,
        is_meant: &dyn Fn(&RegionStack) -> bool,
        reason: &'static str,
    ) {
        for pending in self.state.lock().pending.values_mut() {
            let is_segment = matches!(pending.subject, Subject::Segment { .. });
            if is_segment && pending.device == device && pending.holds(is_meant) {
                pending.mark_shared(reason);
            }
        }
    }

    pub fn skip(&self, launch: &SeenLaunch, why: Skip) {
        self.state.lock().account.skip(launch.device, Unread::one(launch, why, None));
    }

    /// Accounts for the kernels of a replay that ran whole, and for the replay too if it is `skipped`.
    pub fn count_nodes(&self, replay: &SeenLaunch, nodes: &[ChosenNode], skipped: Option<Skip>) {
        let account = &mut self.state.lock().account;
        account.skip_nodes(
            replay.device,
            replay.kernel,
            nodes,
            skipped.as_ref().unwrap_or(&Skip::Sampled),
        );
        if let Some(why) = skipped {
            account.skip(replay.device, Unread::one(replay, why, Some(NodeCover::Counted)));
        }
    }

    /// As [`Self::count_nodes`] for a replay between bursts, at a cost that does not grow with the graph.
    pub fn skip_replay(&self, replay: &SeenLaunch, nodes: &Arc<[ChosenNode]>) {
        self.state.lock().account.skip_replay(replay, nodes);
    }

    /// Begins a replay that is measured in parts, all under `group`. Its reading is their sum.
    /// With `is_thinned`, some kernels may be left between samples in this replay or in later ones.
    pub fn open_replay(&self, pending: Pending, group: usize, is_thinned: bool) -> WorkId {
        self.state.lock().replays.open(pending, group, is_thinned)
    }

    pub fn expect_part(&self, id: WorkId, part: Part) {
        self.state.lock().replays.expect_part(id, part);
    }

    pub fn skip_part(&self, part: Part, why: Skip) {
        let State { account, replays, .. } = &mut *self.state.lock();
        replays.add_part(account, part, Err(why));
    }

    /// The replay has no more parts.
    pub fn close_replay(&self, id: WorkId) {
        let State { account, replays, .. } = &mut *self.state.lock();
        replays.close(account, id);
    }

    /// Takes a launch back out of the work `id`, and skips it.
    pub fn withdraw(&self, id: WorkId, launch: &SeenLaunch, why: Skip) {
        let State { account, pending: all, .. } = &mut *self.state.lock();
        let Some(pending) = all.get_mut(&id) else { return };
        if pending.remove_launch(&launch.stack) {
            account.skip(launch.device, Unread::one(launch, why, None));
        }
        // An engine gives no outcome for a launch that did not run.
        if matches!(pending.subject, Subject::Launch { .. }) {
            all.remove(&id);
        }
    }

    /// Accounts for the launches that another measurement took in this one's place.
    pub fn skip_set_aside(&self, launches: u64) {
        self.count(launches);
        let (stack, why, role) = (&RegionStack::empty(), Skip::Filtered, Role::Launches(None));
        let unread = Unread { kernel: None, shape: Shape::default(), stack, launches, why, role };
        self.state.lock().account.skip(0, unread);
    }

    pub fn add_sample(&self, device: u32, reading: Reading) {
        self.state.lock().account.write_sample(device, reading);
    }

    /// The copies and fills that this call leads to belong to `region`.
    pub fn note_call(&self, correlation: u32, region: &'static Region, host: Option<HostTimes>) {
        let calls = &mut self.state.lock().calls;
        calls.insert(correlation, (region, host));
        if calls.len() > CALLS_KEPT {
            calls.pop_first();
        }
    }

    pub fn add_transfer(&self, device: u32, run: TransferRun) {
        let State { account, calls, .. } = &mut *self.state.lock();
        if let Some(plan) = account.plan(device).map(|it| it.id) {
            let (region, host) =
                calls.get(&run.correlation).copied().unwrap_or((Region::root(), None));
            let region = account.writer.region(region);
            account.writer.write(&Record::Transfer(Transfer {
                plan,
                region,
                host,
                ..run.transfer
            }));
        }
    }

    /// Per region, each visit that launched nothing is a result. Otherwise one shows that the region exists.
    pub fn add_empty_visit(&self, region: &Region) {
        let Account { per, writer, .. } = &mut self.state.lock().account;
        if *per == Per::Region || !writer.has_defined(region) {
            let region = writer.region(region);
            writer.write(&Record::Empty { n: self.launches.load(Ordering::Relaxed), region });
        }
    }

    /// The user is told once in a process, and each measurement's records once.
    pub fn fault(&self, error: &Error) {
        os::say_once(&format!("{error}. The program runs on unmeasured"));
        let mut state = self.state.lock();
        if state.told.insert(error.to_string()) {
            state.account.writer.write(&Record::Fault(error.to_string()));
        }
    }

    pub fn note(&self, text: String) {
        let mut state = self.state.lock();
        if state.told.insert(text.clone()) {
            match state.told.len() {
                ..=NOTES_SAID => os::say_once(&text),
                _ => os::say_once("there are more notes, which nvcd-report shows"),
            };
            state.account.writer.write(&Record::Note(text));
        }
    }

    pub fn flush(&self) {
        let account = &mut self.state.lock().account;
        account.write_what_has_gathered();
        account.writer.sinks.iter_mut().for_each(|sink| sink.flush());
    }

    pub fn has_broken_sink(&self) -> bool {
        self.state.lock().account.writer.sinks.iter().any(|sink| sink.is_broken())
    }

    /// Writes the end mark, after which records go nowhere. Gives the number of launches.
    pub fn close(&self) -> u64 {
        let (account, launches) =
            (&mut self.state.lock().account, self.launches.load(Ordering::Relaxed));
        account.write_what_has_gathered();
        account
            .writer
            .write(&Record::End { launches, digest: Some(account.writer.digest.value()) });
        account.writer.sinks.drain(..).for_each(|sink| sink.close());
        launches
    }
}
