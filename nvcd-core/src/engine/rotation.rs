//! Groups that take turns over repeated work.
//!
//! A change of group costs as much as hundreds of launches. So the first round's turns are short,
//! for every group to see a short program, and later rounds' are long. Their order and length are
//! random, so that they cannot fall into step with the program.

use super::{Engine, Other, Outcome, Work};
use crate::error::Result;
use crate::random::Random;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The least pieces of work in a turn, by round. The last holds for all later rounds.
const TURN_LENGTHS: [usize; 4] = [2, 32, 512, 2048];
/// Beside this much work a change is cheap, however few the launches.
const LONGEST_TURN: Duration = Duration::from_secs(10);

pub struct Rotation<Make> {
    make: Make,
    groups: usize,
    round: usize,
    waiting: Vec<usize>,
    random: Random,
    turn: Option<Turn>,
    /// Of earlier turns.
    outcomes: VecDeque<Outcome>,
}

struct Turn {
    engine: Box<dyn Engine>,
    left: usize,
    began: Instant,
}

impl<Make: FnMut(usize, usize) -> Result<Box<dyn Engine>>> Rotation<Make> {
    /// `make` is given the group and the length of its turn.
    pub fn new(groups: usize, make: Make) -> Self {
        let (waiting, outcomes) = Default::default();
        Self { make, groups, round: 0, waiting, random: Random::new(1), turn: None, outcomes }
    }

    fn next_turn(&mut self) -> Result<Turn> {
        if let Some(mut turn) = self.turn.take() {
            turn.engine.drain()?;
            self.outcomes.extend(std::iter::from_fn(|| turn.engine.take()));
        }
        if self.waiting.is_empty() {
            self.waiting.extend(0..self.groups);
            self.random.shuffle(&mut self.waiting);
            self.round += 1;
        }
        let least = TURN_LENGTHS[self.round.min(TURN_LENGTHS.len()) - 1];
        let left = least + self.random.below(least / 2);
        let engine = (self.make)(self.waiting.pop().unwrap_or(0), left)?;
        Ok(Turn { engine, left, began: Instant::now() })
    }

    fn with_engine(&mut self, act: impl FnOnce(&mut dyn Engine) -> Result<()>) -> Result<()> {
        self.turn.as_mut().map_or(Ok(()), |turn| act(&mut *turn.engine))
    }
}

impl<Make: FnMut(usize, usize) -> Result<Box<dyn Engine>> + Send> Engine for Rotation<Make> {
    fn open(&mut self, work: Work) -> Result<()> {
        let mut turn =
            match self.turn.take_if(|turn| turn.left > 0 && turn.began.elapsed() < LONGEST_TURN) {
                Some(turn) => turn,
                None => self.next_turn()?,
            };
        turn.left -= 1;
        self.turn.insert(turn).engine.open(work)
    }

    fn close(&mut self, ran: bool) -> Result<()> {
        self.with_engine(|engine| engine.close(ran))
    }

    fn is_watching(&self, other: Other) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.engine.is_watching(other))
    }

    fn pass_by(&mut self, other: Other, is_idle: bool) -> Result<()> {
        self.with_engine(|engine| engine.pass_by(other, is_idle))
    }

    fn drain(&mut self) -> Result<()> {
        self.with_engine(|engine| engine.drain())
    }

    fn tend(&mut self) -> Result<bool> {
        self.turn.as_mut().map_or(Ok(false), |turn| turn.engine.tend())
    }

    fn submitted(&mut self, work: Work, is_measured: bool) {
        self.turn.iter_mut().for_each(|turn| turn.engine.submitted(work, is_measured));
    }

    fn has_seen_others(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.engine.has_seen_others())
    }

    fn take_samples(&mut self) -> Vec<nvcd_records::Reading> {
        self.turn.as_mut().map_or(Vec::new(), |turn| turn.engine.take_samples())
    }

    fn take(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front().or_else(|| self.turn.as_mut()?.engine.take())
    }
}
