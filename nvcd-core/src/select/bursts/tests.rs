//! Programs on a simulated clock, where every cost is known.

use super::*;
use std::time::Duration;

const FENCE: f64 = 60e-6;
const SAMPLER_START: f64 = 0.003;
const ENGINE_START: f64 = 0.2;

struct Program {
    bursts: Bursts,
    now: f64,
    /// The time that it would have taken with no tool.
    native: f64,
    last_pick: f64,
    engine: EngineState,
    turn: u64,
    starts: u64,
}

impl Program {
    fn new(share: f64, ranks: u64, seed: u64) -> Self {
        let bursts = Bursts::new(share, ranks, Arc::default(), seed);
        let engine = EngineState { is_up: true, start: ENGINE_START, rotates: false };
        Self { bursts, now: 0.0, native: 0.0, last_pick: -1.0, engine, turn: 0, starts: 0 }
    }

    fn launch(&mut self, kernel: u32, nodes: Option<usize>, time: f64) -> Option<Pick> {
        let launch = Candidate { kernel, shape: Shape::default(), nodes };
        let pick = self.bursts.pick(self.now, &launch, self.engine);
        self.engine.is_up &= std::mem::replace(&mut self.turn, self.bursts.turn) == self.turn;
        if let Some(pick) = pick {
            let held = FENCE * nodes.filter(|_| pick == Pick::ByNode).unwrap_or(1) as f64;
            let mut own = if self.now - self.last_pick > 0.2 { SAMPLER_START } else { 0.0 };
            if !std::mem::replace(&mut self.engine.is_up, true) {
                (own, self.starts) = (own + ENGINE_START, self.starts + 1);
            }
            self.bursts.account.charge_held(Duration::from_secs_f64(held));
            self.bursts.account.charge_call(Duration::from_secs_f64(own));
            self.now += held + own;
            self.last_pick = self.now;
        }
        self.pause(time);
        pick
    }

    fn pause(&mut self, time: f64) {
        (self.now, self.native) = (self.now + time, self.native + time);
    }

    /// Gives the cost of this stretch, as a share of it.
    fn run(&mut self, seconds: f64, mut step: impl FnMut(&mut Self)) -> f64 {
        let (now, native) = (self.now, self.native);
        while self.native < native + seconds {
            step(self);
        }
        (self.now - now) / (self.native - native) - 1.0
    }
}

fn eager(program: &mut Program) {
    (0..700).for_each(|at| _ = program.launch(at % 40, None, 300e-6));
}

fn graph(program: &mut Program) {
    program.launch(1000, Some(385), 1.6e-3);
}

fn assert_near(cost: f64, budget: f64) {
    assert!((0.5 * budget..1.1 * budget).contains(&cost), "{cost} for a budget of {budget}");
}

#[test]
fn the_budget_is_mostly_used_and_holds_as_the_load_changes() {
    for (share, seed) in [(0.01, 1), (0.01, 2), (0.002, 3), (0.05, 4)] {
        let mut program = Program::new(share, 1, seed);
        let seconds = 2.0 / share;
        let slow = |it: &mut Program| (0..5).for_each(|at| _ = it.launch(at, None, 3e-3));
        assert_near(program.run(seconds, eager), share);
        assert_near(program.run(seconds, graph), share);
        assert_near(program.run(seconds, slow), share);
        assert_near(program.run(seconds, eager), share);
    }
}

#[test]
fn a_short_run_has_every_kernel_and_costs_little_more_than_its_budget() {
    let (mut program, mut picks) = (Program::new(0.01, 1, 1), Vec::new());
    let cost = program.run(12.8, |it| picks.extend(it.launch(0, Some(385), 1.6e-3)));
    assert_eq!(picks[..2], [Pick::Whole, Pick::ByNode]);
    assert!(picks.len() >= 4 && cost < 0.0125, "{cost} for {picks:?}");
}

#[test]
fn a_jobs_ranks_share_the_budget() {
    assert_near(Program::new(0.04, 8, 1).run(600.0, graph), 0.005);
}

#[test]
fn ever_new_kernels_are_held_to_the_budget_too() {
    let mut kernel = 0;
    let cost = Program::new(0.01, 1, 1).run(100.0, |it| {
        kernel += 1;
        it.launch(kernel, None, 1e-3);
    });
    assert!(cost < 0.01 + 1.1 * ADVANCE / 100.0, "{cost}");
}

#[test]
fn every_part_of_a_request_is_measured_however_long_the_pause_before_it() {
    let (mut program, mut quarters) = (Program::new(0.01, 1, 1), [0; 4]);
    let cost = program.run(20_000.0, |it| {
        (0..4000).for_each(|at| quarters[at / 1000] += it.launch(0, None, 50e-6).iter().count());
        it.pause(10.0);
    });
    let (least, most) = (quarters.iter().min().unwrap(), quarters.iter().max().unwrap());
    assert!(*least > 5000 && *most < least * 3 / 2, "{quarters:?}");
    let of_requests = cost * 10.2 / 0.2;
    assert!(of_requests < 0.014, "{of_requests}");
}

#[test]
fn the_counters_are_given_up_only_where_taking_them_again_is_affordable() {
    let starts = |share| {
        let mut program = Program::new(share, 1, 1);
        program.run(600.0, graph);
        program.starts
    };
    assert_eq!(starts(0.01), 0);
    assert!(starts(0.05) > 30);
}

#[test]
fn groups_take_turns_at_the_same_price() {
    let mut program = Program::new(0.01, 1, 1);
    program.engine.rotates = true;
    assert_near(program.run(3000.0, graph), 0.01);
    assert!(program.starts > 40);
}

#[test]
fn a_kernels_first_few_launches_are_read_but_leave_enough_for_later_kernels() {
    let mut program = Program::new(0.0001, 1, 1);
    let picks = |kernel| (0..20).filter_map(|_| program.launch(kernel, None, 1e-5)).count();
    let picks = Vec::from_iter((0..500).map(picks));
    assert_eq!((picks[0], picks[499]), (FIRST_LAUNCHES as usize, 1));
}
