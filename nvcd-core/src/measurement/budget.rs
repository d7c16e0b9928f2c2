//! A measurement under a budget: which launches it takes, and what each callback is charged.

use crate::cuda::events::LaunchInfo;
use crate::device::{Assignment, Gpu, TrackerGuard};
use crate::os;
use crate::record::{CostAccount, SeenLaunch};
use crate::request::Budget;
use crate::select::{Bursts, Candidate, Pick};
use nvcd_records::Header;
use parking_lot::Mutex;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Between bursts, one launch in this many looks whether its stream has work.
const LOOK_ONE_IN: u64 = 64;
/// Multiples of the golden ratio fall into step with no loop of the program's.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

pub struct Spending {
    pub account: Arc<CostAccount>,
    assignment: Arc<Assignment>,
    bursts: Mutex<Bursts>,
    first_launch: OnceLock<Instant>,
    has_found_site: AtomicBool,
}

impl Spending {
    pub fn new(budget: Budget, header: &Header, assignment: Arc<Assignment>) -> Self {
        let ranks = header
            .job
            .as_ref()
            .map_or(1, |job| job.asked.as_ref().map_or(job.size.into(), |it| it.count()));
        let (account, seed) = (Arc::<CostAccount>::default(), RandomState::new().hash_one(0));
        let bursts = Bursts::new(budget.share, ranks, account.clone(), seed).into();
        let (first_launch, has_found_site) = Default::default();
        Self { account, assignment, bursts, first_launch, has_found_site }
    }

    /// Runs a callback, and charges the time that it takes.
    pub fn charge(&self, callback: impl FnOnce()) {
        // Callbacks nest, and the outer one must not be charged for this again.
        self.account.charge_call(os::excusing(callback).1);
    }

    /// Runs something that a process does once, which the budget does not cover.
    pub fn start_up<T>(&self, act: impl FnOnce() -> T) -> T {
        self.start(true, act)
    }

    /// The first search for a launch's place reads the program's debug information, which is start-up.
    pub fn find_site<T>(&self, find: impl FnOnce() -> T) -> T {
        if self.has_found_site.swap(true, Ordering::Relaxed) { find() } else { self.start_up(find) }
    }

    fn start<T>(&self, is_first: bool, act: impl FnOnce() -> T) -> T {
        let (result, own) = os::excusing(act);
        self.account.charge_start(own, is_first);
        result
    }

    /// The waits of a nested measurement's fences are not its own, and are passed over.
    pub fn charge_fences(&self, gpu: &Gpu, are_own: bool) {
        let held = gpu.status.fence_log.take_held();
        are_own.then(|| self.account.charge_held(held));
    }

    /// Whether a selected launch is to be measured. If so, its GPU has an engine.
    /// `nodes` are the kernels in it, for a graph that can be measured by node.
    pub fn pick(
        &self,
        gpu: &Gpu,
        tracker: &mut TrackerGuard,
        seen: &SeenLaunch,
        nodes: Option<usize>,
        info: &LaunchInfo,
        asked: Instant,
    ) -> Option<Pick> {
        self.charge_fences(gpu, true);
        // With no engine to be had, the launch goes on to be lost for the reason that it failed.
        let Some(engine) = tracker.engine_state() else { return Some(Pick::Whole) };
        // The GPU's lock holds back any capture that is announced after this.
        if self.assignment.captures.is_any_announced() {
            return None;
        }
        let now = asked.saturating_duration_since(*self.first_launch.get_or_init(|| asked));
        let launch = Candidate { kernel: seen.kernel.stored_id, shape: seen.shape, nodes };
        let (pick, turn, is_bursting) = {
            let mut bursts = self.bursts.lock();
            (bursts.pick(now.as_secs_f64(), &launch, engine), bursts.turn, bursts.is_bursting())
        };
        tracker.begin_turn(turn);
        if pick.is_none() {
            if !is_bursting {
                tracker.drive(|it| it.engine.rest());
                self.look_at_stream(seen.n, info);
            }
            return None;
        }
        let context = info.context;
        let ready = match tracker.engine_state().filter(|it| !it.is_up) {
            Some(_) => self.start(!tracker.has_plan(), || tracker.make_ready(context)),
            None => tracker.make_ready(context),
        };
        if ready.is_err() && tracker.engine_state().is_some() {
            self.bursts.lock().postpone(&launch);
            return None;
        }
        pick
    }

    fn look_at_stream(&self, launch: u64, info: &LaunchInfo) {
        if launch.wrapping_mul(GOLDEN) < u64::MAX / LOOK_ONE_IN {
            // It may wait for another thread's launch, as this launch then would.
            let (has_work, _) = os::excusing(|| self.assignment.driver.has_work(info.stream));
            self.account.note_look(has_work);
        }
    }
}
