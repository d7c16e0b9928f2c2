//! A row's readings, kept by stratum.

use super::counter_totals::CounterTotals;
use super::formulas::PlanFormulas;
use super::rows::{Grids, Value};
use super::stored::{DoubtLists, StoredSums};
use super::stratum::{Stratum, StratumSums};
use super::stratum_map::StratumMap;
use crate::format::{DURATION, Plan, Reading, Reason};

#[derive(Clone, Debug, Default)]
pub struct Totals {
    strata: StratumMap<StoredSums>,
    doubts: DoubtLists,
    /// Launches that were lost before their device had a plan.
    unplanned: Option<Box<StratumSums>>,
}

impl Totals {
    pub fn add(
        &mut self,
        stratum: Stratum,
        plan: &Plan,
        pass: u32,
        launches: u64,
        reading: &Reading,
    ) {
        self.strata.entry(stratum).add(plan, pass, launches, reading, &mut self.doubts);
    }

    pub fn add_unread(&mut self, stratum: Option<Stratum>, pass: u32, launches: u64, why: &Reason) {
        let sums = match stratum {
            Some(stratum) => self.strata.entry(stratum).for_unread(),
            None => self.unplanned.get_or_insert_default(),
        };
        sums.count(pass, launches);
        sums.gap.get_or_insert_with(|| why.clone());
    }

    pub(crate) fn merge(&mut self, other: Self, plans: &[Plan]) {
        if self.strata.is_empty() && self.unplanned.is_none() {
            *self = other;
            return;
        }
        if let Some(unplanned) = other.unplanned {
            self.unplanned.get_or_insert_default().merge(*unplanned, &[]);
        }
        for (stratum, stored) in other.strata.iter() {
            let plan = &plans[stratum.plan];
            let sums = stored.sums(plan, &other.doubts).into_owned();
            self.strata.entry(stratum).summed(plan, &self.doubts).merge(sums, &plan.counters);
        }
    }

    pub fn launches(&self) -> u64 {
        let unplanned = self.unplanned.as_ref().map_or(0, |sums| sums.runs.launches());
        let each = self.strata.iter().map(|(_, stored)| stored.runs().launches());
        each.fold(unplanned, u64::saturating_add)
    }

    pub(crate) fn is_same_in_all(&self, runs: usize) -> bool {
        self.strata.iter().all(|(_, stored)| stored.runs().is_same_in_all(runs))
    }

    /// Each metric of `plans`, once. `runs` is how often the program was run for them.
    pub fn values(&self, plans: &[Plan], runs: usize) -> Vec<Value> {
        self.counters(&PlanFormulas::new(plans), runs, None).values()
    }

    /// For one kernel's launches. `sms` is by plan.
    pub(super) fn grids(&self, formulas: &PlanFormulas, sms: &[Option<u32>]) -> Option<Grids> {
        let (mut main, mut count, mut extremes) = (None::<(f64, Stratum)>, 0, [f64::MAX, 0.0]);
        for (stratum, stored) in self.strata.iter().filter(|it| it.0.shape.blocks() > 0.0) {
            let sums = stored.sums(&formulas.plans[stratum.plan], &self.doubts);
            let timed =
                formulas.counter(stratum.plan, DURATION).and_then(|at| sums.counters.get(at));
            let each = timed.filter(|it| it.launches > 0).map(|it| it.total / it.launches as f64);
            extremes = each.map_or(extremes, |it| [extremes[0].min(it), extremes[1].max(it)]);
            let time = each.unwrap_or(0.0) * sums.runs.launches() as f64;
            main = main
                .filter(|it| (it.0, it.1.shape) > (time, stratum.shape))
                .or(Some((time, stratum)));
            count += 1;
        }
        let spread = (extremes[1] / extremes[0].max(1.0)).max(1.0);
        main.map(|(_, it)| Grids {
            main: it.shape,
            sms: sms[it.plan],
            residency: None,
            count,
            spread,
        })
    }

    /// Each counter's total. A graph's kernel that was never read here takes its readings from
    /// `elsewhere`: few replays are measured by node, so most regions that replay one have none.
    pub(super) fn counters<'a>(
        &self,
        formulas: &'a PlanFormulas,
        runs: usize,
        elsewhere: Option<&Self>,
    ) -> CounterTotals<'a> {
        let strata = || {
            self.strata.iter().map(|(stratum, stored)| {
                let plan = &formulas.plans[stratum.plan];
                let mut sums = stored.sums(plan, &self.doubts);
                if let Some(all) = elsewhere.filter(|_| stratum.graph.is_some())
                    && let Some(like) = all.strata.get(&stratum)
                {
                    sums.to_mut().borrow_from(&like.sums(plan, &all.doubts));
                }
                (stratum, sums)
            })
        };
        let gap = self.unplanned.as_ref().and_then(|sums| sums.gap.clone());
        CounterTotals::new(formulas, strata, gap, runs)
    }
}
