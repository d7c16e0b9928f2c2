//! The running sums for launches that are alike.

use crate::format::{Combine, Counter, DURATION, Doubt, Plan, Reading, Reason, Shape};
use std::hash::{Hash, Hasher};

/// Launches that are expected to be alike, so that some can stand for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stratum {
    /// An index into the plans that are given to `Totals::values`.
    pub plan: usize,
    /// The kernel, or per region the region.
    pub subject: u32,
    pub shape: Shape,
    /// The graph that the kernel is a node of.
    pub(crate) graph: Option<u32>,
}

/// Strata are added up in the order of their hashes. Work outside graphs hashes without `graph`, so
/// that a stored run's totals stay the same to the last digit.
impl Hash for Stratum {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.plan, self.subject, self.shape).hash(state);
        self.graph.inspect(|graph| graph.hash(state));
    }
}

impl Stratum {
    pub fn new(plan: usize, kernel: Option<u32>, region: u32, shape: Shape) -> Self {
        Self { plan, subject: kernel.unwrap_or(region), shape, graph: None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct StratumSums {
    /// Launches, measured or not, in each run of the program. Only rerun has several.
    launches: Vec<(u32, u64)>,
    pub counters: Vec<CounterSums>,
    /// Why some launches have no reading.
    pub gap: Option<Reason>,
}

/// One counter's readings.
#[derive(Clone, Debug, Default)]
pub struct CounterSums {
    pub readings: u64,
    pub launches: u64,
    /// The sum, the extreme, or the duration-weighted sum, by [`Combine`].
    pub total: f64,
    pub weight: f64,
    squares: f64,
    pub doubt: Option<Box<Doubt>>,
    /// Why a reading had no value for this counter.
    pub gap: Option<Reason>,
    /// Why a reading had only a stand-in for this counter.
    stand_in: Option<Reason>,
    /// Whether some value was not a stand-in. The sums then hold only such values.
    has_real: bool,
    /// Whether the readings are those of like launches in other rows.
    pub is_borrowed: bool,
}

impl StratumSums {
    pub fn launches(&self) -> u64 {
        self.launches.iter().map(|&(_, launches)| launches).max().unwrap_or(0)
    }

    /// Whether each of `runs` runs of the program made the same number of these launches.
    pub fn is_same_in_all(&self, runs: usize) -> bool {
        self.launches.len() >= runs && self.launches.iter().all(|run| run.1 == self.launches[0].1)
    }

    pub fn count(&mut self, pass: u32, launches: u64) {
        match self.launches.iter_mut().find(|run| run.0 == pass) {
            Some(run) => run.1 = run.1.saturating_add(launches),
            None => self.launches.push((pass, launches)),
        }
    }

    pub fn add(&mut self, plan: &Plan, launches: u64, reading: &Reading) {
        let Some(group) = plan.groups.get(reading.group) else { return };
        self.make_room(plan.counters.len());
        let value_at = |position: usize| reading.values.get(position).copied().flatten();
        let duration = group.iter().position(|&counter| plan.counters[counter].name == DURATION);
        let weight = duration.and_then(value_at).unwrap_or(1.0).max(1.0);

        for (position, &counter) in group.iter().enumerate() {
            let sums = &mut self.counters[counter];
            match reading.value(position) {
                Err(gap) => _ = sums.gap.get_or_insert(gap),
                Ok((value, doubt)) => {
                    if !sums.admit(reading.stand_in(position)) {
                        continue;
                    }
                    sums.add(plan.counters[counter].combine, value, launches, weight);
                    sums.note_doubt(doubt);
                }
            }
        }
    }

    /// `counters` are those of the plan that both were read under.
    pub fn merge(&mut self, other: Self, counters: &[Counter]) {
        other.launches.into_iter().for_each(|(pass, launches)| self.count(pass, launches));
        self.gap = self.gap.take().or(other.gap);
        self.make_room(other.counters.len());
        for ((own, other), counter) in self.counters.iter_mut().zip(other.counters).zip(counters) {
            own.merge(other, counter.combine);
        }
    }

    /// Takes the readings of `elsewhere` for each counter that has none here.
    pub fn borrow_from(&mut self, elsewhere: &Self) {
        self.make_room(elsewhere.counters.len());
        for (own, other) in self.counters.iter_mut().zip(&elsewhere.counters) {
            if own.readings == 0 && own.gap.is_none() {
                *own = CounterSums { is_borrowed: true, ..other.clone() };
            }
        }
    }

    fn make_room(&mut self, counters: usize) {
        self.counters.resize_with(self.counters.len().max(counters), CounterSums::default);
    }
}

impl CounterSums {
    /// Whether a value belongs in the sums. The first real one empties them of stand-ins.
    fn admit(&mut self, stand_in: Option<&Reason>) -> bool {
        match stand_in {
            Some(reason) => _ = self.stand_in.get_or_insert_with(|| reason.clone()),
            None if !self.has_real => {
                let (gap, stand_in) = (self.gap.take(), self.stand_in.take());
                *self = Self { gap, stand_in, has_real: true, ..Self::default() };
            }
            None => {}
        }
        stand_in.is_none() || !self.has_real
    }

    /// Why some values were stand-ins, if the sums leave those out.
    pub fn ignored_stand_in(&self) -> Option<&Reason> {
        self.stand_in.as_ref().filter(|_| self.has_real)
    }

    fn note_doubt(&mut self, doubt: Option<&Doubt>) {
        if doubt.map(|new| new.quality) > self.doubt.as_ref().map(|old| old.quality) {
            self.doubt = doubt.cloned().map(Box::new);
        }
    }

    fn add_to_total(&mut self, combine: Combine, part: f64) {
        self.total = match combine {
            Combine::Min | Combine::Max if self.readings == 0 => part,
            Combine::Min => self.total.min(part),
            Combine::Max => self.total.max(part),
            Combine::Sum | Combine::Peak | Combine::Ratio => self.total + part,
        };
    }

    fn merge(&mut self, mut other: Self, combine: Combine) {
        self.gap = self.gap.take().or(other.gap.take());
        self.stand_in = self.stand_in.take().or(other.stand_in.clone());
        if other.readings == 0 || !self.admit(other.stand_in.as_ref().filter(|_| !other.has_real)) {
            return;
        }
        self.add_to_total(combine, other.total);
        self.note_doubt(other.doubt.as_deref());
        self.squares += other.squares;
        self.weight += other.weight;
        self.readings += other.readings;
        self.launches = self.launches.saturating_add(other.launches);
    }

    fn add(&mut self, combine: Combine, value: f64, launches: u64, weight: f64) {
        let is_mean = matches!(combine, Combine::Peak | Combine::Ratio);
        self.add_to_total(combine, if is_mean { value * weight } else { value });
        self.squares += value * value / launches.max(1) as f64;
        self.weight += weight;
        self.readings += 1;
        self.launches = self.launches.saturating_add(launches.max(1));
    }

    /// The variance of a sum that is scaled up to `all` launches. One reading shows no spread.
    pub fn variance_when_scaled(&self, all: u64) -> Option<f64> {
        let (seen, all) = (self.launches as f64, all as f64);
        if self.is_borrowed {
            return None;
        }
        if seen >= all {
            return Some(0.0);
        }
        (self.readings > 1).then(|| {
            let spread = (self.squares - self.total * self.total / seen).max(0.0);
            spread / (self.readings - 1) as f64 * all * (all - seen) / seen
        })
    }
}
