//! Which launches a budget pays for: those of short bursts at random places, and each new kernel's first few.
//!
//! The budget earns time as the program runs, and what the bursts really cost is taken from that.
//! All times here are seconds.

use crate::random::Random;
use crate::record::CostAccount;
use nvcd_records::Shape;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// What a burst's fences may cost. Starting and stopping the sampler takes about as long.
const USUAL_BURST: f64 = 0.02;
/// Kernels run one at a time in a burst, and the overlap that they lose is not measured.
const LONGEST_BURST: f64 = 0.5;
/// What a fence is taken to cost until some have been timed, and the least that it can.
const USUAL_FENCE: f64 = 100e-6;
const LEAST_FENCE: f64 = 20e-6;
/// New kernels may be measured with this much that is not yet earned, and with this part of what is.
const ADVANCE: f64 = 0.1;
const PART_FOR_NEW: f64 = 0.5;
const SHAPES_TAKEN_AS_NEW: usize = 16;
/// Launches of one shape can differ, as cuBLAS's do. The later of these leave half of the advance.
const FIRST_LAUNCHES: u32 = 8;
/// Bursts get this much of the budget even if counting launches takes it all.
const LEAST_PART: f64 = 0.25;
/// The counters are given up between bursts if taking them again is earned within this time, and
/// within this part of the run so far.
const LONGEST_SAVING: f64 = 10.0;
const SAVING_PART: f64 = 0.1;
/// A longer pause earns only as far as the GPU is busy, or a server's few requests would pay for its idling.
const LONGEST_PAUSE: f64 = 0.05;
/// How much the latest gap between bursts counts in the mean of them.
const LATEST_WEIGHT: f64 = 0.125;

pub struct Candidate {
    /// The stored id of its kernel or graph.
    pub kernel: u32,
    pub shape: Shape,
    /// The kernels in it, for a graph that can be measured by node.
    pub nodes: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct EngineState {
    pub is_up: bool,
    /// What the last start of an engine took.
    pub start: f64,
    /// Each start takes the next of several groups.
    pub rotates: bool,
}

impl EngineState {
    /// What a burst must spend before its first reading.
    fn next_start(self) -> f64 {
        if self.rotates || !self.is_up { self.start } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    Whole,
    ByNode,
}

#[derive(Default)]
struct History {
    picks: u64,
    /// The first shapes, each with its picks up to `FIRST_LAUNCHES`.
    shapes: Vec<(Shape, u32)>,
}

impl History {
    /// `None` for a shape that came too late to be followed.
    fn picks_of(&mut self, shape: Shape) -> Option<&mut u32> {
        let count = self.shapes.len();
        let at = self.shapes.iter().position(|it| it.0 == shape).unwrap_or(count);
        if at == count && count < SHAPES_TAKEN_AS_NEW {
            self.shapes.push((shape, 0));
        }
        self.shapes.get_mut(at).map(|it| &mut it.1)
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Saving,
    /// So many more launches are let pass. A start at a random time would favour those that follow a pause.
    Waiting {
        launches: f64,
        until: f64,
    },
    Bursting {
        pieces: f64,
        until: f64,
        price: f64,
    },
}

pub struct Bursts {
    share: f64,
    /// A burst in one rank holds up all that wait for it, so they share the budget.
    ranks: f64,
    account: Arc<CostAccount>,
    random: Random,
    phase: Phase,
    /// Rises whenever the engines are to be given up.
    pub turn: u64,
    balance: f64,
    /// What new kernels may still take of that, and whether the last pick was for one outside a burst.
    for_new: f64,
    is_paying_for_new: bool,
    /// The time of the latest launch, and the time in which the program has been at work.
    latest: f64,
    now: f64,
    /// The spending that the balance has taken in.
    settled: f64,
    last: LastBurst,
    fence: f64,
    /// The mean of the launches, and of the time, from one burst to the next.
    gap: [f64; 2],
    known: FxHashMap<u32, History>,
}

/// When the last burst began, with what fences had cost by then, and what has come since.
#[derive(Default)]
struct LastBurst {
    began: f64,
    held: f64,
    cost: f64,
    launches: f64,
    pieces: f64,
}

impl Bursts {
    pub fn new(share: f64, ranks: u64, account: Arc<CostAccount>, seed: u64) -> Self {
        Self {
            share,
            ranks: ranks.max(1) as f64,
            account,
            random: Random::new(seed),
            phase: Phase::Saving,
            turn: 0,
            balance: 0.0,
            for_new: ADVANCE,
            is_paying_for_new: false,
            latest: 0.0,
            now: 0.0,
            settled: 0.0,
            last: LastBurst::default(),
            fence: USUAL_FENCE,
            gap: [0.0; 2],
            known: FxHashMap::default(),
        }
    }

    pub fn is_bursting(&self) -> bool {
        matches!(self.phase, Phase::Bursting { .. })
    }

    /// Is told of every selected launch. `time` is since the first.
    pub fn pick(&mut self, time: f64, launch: &Candidate, engine: EngineState) -> Option<Pick> {
        self.last.launches += 1.0;
        let pause = (time - self.latest).max(0.0);
        let worked = pause.min(LONGEST_PAUSE).max(pause * self.account.busy_share());
        (self.latest, self.now) = (self.latest + pause, self.now + worked);
        let price = self.settle(worked, engine);
        self.advance(price, engine);

        let is_bursting = self.is_bursting();
        let history = self.known.entry(launch.kernel).or_default();
        // A graph's own time needs a whole replay, and its kernels need one by node.
        let (pick, pieces) = match launch.nodes {
            Some(nodes) if history.picks % 2 == 1 => (Pick::ByNode, nodes as f64),
            _ => (Pick::Whole, 1.0),
        };
        let has_new_nodes = history.picks == 1 && pick == Pick::ByNode;
        let picks_of_shape = history.picks_of(launch.shape);
        let kept_back = match picks_of_shape.as_deref() {
            _ if has_new_nodes => 0.0,
            Some(0) => 0.0,
            Some(..FIRST_LAUNCHES) if launch.nodes.is_none() => ADVANCE / 2.0,
            _ => f64::INFINITY,
        };
        let start = if engine.is_up { 0.0 } else { engine.start };
        let is_wanted = self.for_new > start + kept_back
            || (is_bursting
                && self.random.fraction() < self.account.chance(launch.kernel, launch.shape));
        if !is_wanted {
            return None;
        }
        self.is_paying_for_new = !is_bursting;
        picks_of_shape.into_iter().for_each(|it| *it = FIRST_LAUNCHES.min(*it + 1));
        history.picks += 1;
        self.last.pieces += pieces;
        if let Phase::Bursting { pieces: left, .. } = &mut self.phase {
            *left -= pieces;
        }
        Some(pick)
    }

    /// The launch that was picked last could not be measured, as when another tool has the counters.
    pub fn postpone(&mut self, launch: &Candidate) {
        self.known.remove(&launch.kernel);
        (self.balance, self.for_new) = (self.balance.min(0.0), self.for_new.min(-USUAL_BURST));
        self.set(Phase::Saving);
    }

    fn rate(&self) -> f64 {
        (self.share - self.account.between_share()).max(self.share * LEAST_PART) / self.ranks
    }

    /// Brings the balance up to date, and gives what the next burst is likely to cost.
    fn settle(&mut self, worked: f64, engine: EngineState) -> f64 {
        let [spent, _] = self.account.spent();
        let (earned, cost) =
            (self.rate() * worked, spent - std::mem::replace(&mut self.settled, spent));
        self.for_new = (self.for_new + earned * PART_FOR_NEW).min(ADVANCE);
        if self.is_paying_for_new {
            self.for_new -= cost
        } else {
            self.last.cost += cost
        }
        let price = match self.phase {
            Phase::Bursting { price, .. } => price,
            _ => self.last.cost.max(USUAL_BURST + engine.next_start()),
        };
        // Savings must not be spent all at once.
        self.balance = (self.balance + earned).min(2.0 * price) - cost;
        price
    }

    fn advance(&mut self, price: f64, engine: EngineState) {
        let now = self.now;
        match &mut self.phase {
            Phase::Saving if self.balance >= price => {
                let since = [self.last.launches, now - self.last.began];
                let [launches, time] = if self.gap[0] > 0.0 { self.gap } else { since };
                let launches = launches * self.random.fraction();
                self.set(Phase::Waiting { launches, until: now + 2.0 * time });
            }
            Phase::Saving => {}
            Phase::Waiting { launches: ..1.0, .. } => self.begin(price, engine),
            // The program launches less often than it did.
            Phase::Waiting { launches, until } if now > *until => {
                self.gap[0] = self.gap[0].min(self.last.launches);
                *launches = launches.min(self.gap[0]) / 2.0;
                *until = now + self.gap[1];
            }
            Phase::Waiting { launches, .. } => *launches -= 1.0,
            Phase::Bursting { pieces, until, .. }
                if *pieces > 0.0 && now < *until && self.balance > -price => {}
            Phase::Bursting { .. } => {
                self.turn += u64::from(self.can_give_up(engine));
                self.set(Phase::Saving);
            }
        }
    }

    fn can_give_up(&self, engine: EngineState) -> bool {
        engine.start / self.rate() <= LONGEST_SAVING.min(self.now * SAVING_PART)
    }

    fn begin(&mut self, price: f64, engine: EngineState) {
        let (now, [_, held]) = (self.now, self.account.spent());
        let last = std::mem::replace(
            &mut self.last,
            LastBurst { began: now, held, ..LastBurst::default() },
        );
        if last.pieces > 0.0 {
            self.fence = ((held - last.held) / last.pieces).max(LEAST_FENCE);
        }
        let weight = if self.gap[0] > 0.0 { LATEST_WEIGHT } else { 1.0 };
        for (mean, latest) in self.gap.iter_mut().zip([last.launches, now - last.began]) {
            *mean += weight * (latest - *mean);
        }
        self.turn += u64::from(engine.rotates);
        // A burst that has to start an engine is made worth that.
        let start = engine.next_start();
        let allowed = USUAL_BURST.max(start.min(self.balance - start));
        self.account.count_burst();
        self.set(Phase::Bursting {
            pieces: allowed / self.fence,
            until: now + start + LONGEST_BURST,
            price,
        });
    }

    fn set(&mut self, phase: Phase) {
        self.phase = phase;
        self.account.is_bursting.store(self.is_bursting(), Relaxed);
    }
}

#[cfg(test)]
mod tests;
