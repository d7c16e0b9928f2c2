//! The running sums for launches that are alike.

use crate::format::{Combine, DURATION, Doubt, Plan, Reading, Reason, Shape};

/// Launches that are expected to be alike, so that some can stand for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stratum {
    /// An index into the plans that are given to `Totals::values`.
    pub plan: usize,
    /// The kernel, or per region the region.
    pub subject: u32,
    pub shape: Shape,
}

impl Stratum {
    pub fn new(plan: usize, kernel: Option<u32>, region: u32, shape: Shape) -> Self {
        Self { plan, subject: kernel.unwrap_or(region), shape }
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
        self.counters.resize_with(plan.counters.len(), CounterSums::default);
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
                    if doubt.map(|new| new.quality) > sums.doubt.as_ref().map(|old| old.quality) {
                        sums.doubt = doubt.cloned().map(Box::new);
                    }
                }
            }
        }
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

    fn add(&mut self, combine: Combine, value: f64, launches: u64, weight: f64) {
        self.total = match combine {
            Combine::Sum => self.total + value,
            Combine::Min | Combine::Max if self.readings == 0 => value,
            Combine::Min => self.total.min(value),
            Combine::Max => self.total.max(value),
            Combine::Peak | Combine::Ratio => self.total + value * weight,
        };
        self.squares += value * value / launches.max(1) as f64;
        self.weight += weight;
        self.readings += 1;
        self.launches = self.launches.saturating_add(launches.max(1));
    }

    /// The variance of a sum that is scaled up to `all` launches. One reading shows no spread.
    pub fn variance_when_scaled(&self, all: u64) -> Option<f64> {
        let (seen, all) = (self.launches as f64, all as f64);
        if seen >= all {
            return Some(0.0);
        }
        (self.readings > 1).then(|| {
            let spread = (self.squares - self.total * self.total / seen).max(0.0);
            spread / (self.readings - 1) as f64 * all * (all - seen) / seen
        })
    }
}
