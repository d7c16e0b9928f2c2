//! A row's readings, kept by stratum, and the metrics that they add up to.

use super::estimate::Estimate;
use super::metrics::{NO_KERNEL, formula_of, metrics_of, not_measured, not_on_chip};
use super::rows::Value;
use super::scale::scaled_total;
use super::stratum::{Stratum, StratumSums};
use crate::format::{Combine, DURATION, Formula, Metric, Plan, Reading, Reason};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub struct Totals {
    strata: FxHashMap<Stratum, StratumSums>,
    /// Launches that were lost before their device had a plan.
    unplanned: StratumSums,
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
        let sums = self.strata.entry(stratum).or_default();
        sums.count(pass, launches);
        sums.add(plan, launches, reading);
    }

    pub fn add_unread(&mut self, stratum: Option<Stratum>, pass: u32, launches: u64, why: &Reason) {
        let sums = match stratum {
            Some(stratum) => self.strata.entry(stratum).or_default(),
            None => &mut self.unplanned,
        };
        sums.count(pass, launches);
        sums.gap.get_or_insert_with(|| why.clone());
    }

    pub(crate) fn merge(&mut self, other: Self, plans: &[Plan]) {
        self.unplanned.merge(other.unplanned, &[]);
        for (stratum, sums) in other.strata {
            self.strata.entry(stratum).or_default().merge(sums, &plans[stratum.plan].counters);
        }
    }

    /// These totals, in which a graph's kernel that was never read takes its readings from `all`.
    ///
    /// Few replays are measured by node, so most regions that replay a graph have no reading.
    pub(crate) fn filled_from(&self, all: &Self) -> Self {
        let mut filled = self.clone();
        for (stratum, sums) in &mut filled.strata {
            if let Some(elsewhere) = all.strata.get(stratum) {
                sums.borrow_from(elsewhere);
            }
        }
        filled
    }

    pub fn launches(&self) -> u64 {
        self.strata
            .values()
            .fold(self.unplanned.launches(), |sum, sums| sum.saturating_add(sums.launches()))
    }

    pub(crate) fn is_same_in_all(&self, runs: usize) -> bool {
        self.strata.values().all(|sums| sums.is_same_in_all(runs))
    }

    /// The launches' time on the GPU in nanoseconds, whether or not it was asked for as a metric.
    pub fn duration(&self, plans: &[Plan]) -> Option<f64> {
        let mut each =
            self.plans_used().into_iter().map(|plan| self.counter(plans, plan, DURATION, 1).value);
        each.try_fold(0.0, |sum, part| Some(sum + part?)).filter(|_| self.unplanned.gap.is_none())
    }

    /// Each metric of `plans`, once. `runs` is how often the program was run for them.
    pub fn values(&self, plans: &[Plan], runs: usize) -> Vec<Value> {
        if let (Some(gap), []) = (&self.unplanned.gap, plans) {
            let any = Metric { name: "(every metric)".into(), ..Metric::default() };
            return vec![Estimate::missing(gap.clone()).into_value(&any)];
        }
        let mut used = self.plans_used();
        if used.is_empty() && !plans.is_empty() {
            used.push(0);
        }
        let by_name: Vec<FxHashMap<&str, &Metric>> = plans
            .iter()
            .map(|plan| plan.metrics.iter().map(|metric| (metric.name.as_str(), metric)).collect())
            .collect();
        let value = |metric: &Metric| {
            let parts = used.iter().map(|&plan| (plan, by_name[plan].get(&*metric.name).copied()));
            self.across_plans(plans, parts.collect(), runs).into_value(metric)
        };
        metrics_of(plans).into_iter().map(value).collect()
    }

    fn plans_used(&self) -> Vec<usize> {
        let mut used: Vec<usize> = self.strata.keys().map(|stratum| stratum.plan).collect();
        used.sort_unstable();
        used.dedup();
        used
    }

    fn across_plans(
        &self,
        plans: &[Plan],
        parts: Vec<(usize, Option<&Metric>)>,
        runs: usize,
    ) -> Estimate {
        if let Some(gap) = &self.unplanned.gap {
            return Estimate::missing(gap.clone());
        }
        let mut formulas = Vec::new();
        for (plan, metric) in parts {
            let Some(metric) = metric else {
                return Estimate::missing(not_on_chip(&plans[plan]));
            };
            match formula_of(metric) {
                Ok(formula) => formulas.push((plan, metric, formula)),
                Err(reason) => return Estimate::missing(reason),
            }
        }
        let under_own_plan = |(plan, metric, formula): &(usize, &Metric, Formula)| {
            let counter = |name: &str| self.counter(plans, *plan, name, runs);
            Estimate::of_formula(formula, metric.doubt.as_ref(), counter)
        };
        let (first_plan, _, first) = match &formulas[..] {
            [] => return Estimate::missing(NO_KERNEL),
            [only] => return under_own_plan(only),
            [first, ..] => first,
        };
        let weight = |plan| self.counter(plans, plan, DURATION, runs).value.unwrap_or(1.0).max(1.0);
        let weights: Vec<f64> = formulas.iter().map(|it| weight(it.0)).collect();

        // A formula such as `x.max - x.min` needs each extreme over all devices before it is worked
        // out.
        let combine_of = |name: &str| plans[*first_plan].combine_of(&Formula::Name(name.into()));
        let is_extreme = |name| matches!(combine_of(name), Combine::Min | Combine::Max);
        if first.names().into_iter().any(is_extreme) && formulas.iter().all(|it| it.2 == *first) {
            let doubts = formulas.iter().filter_map(|it| it.1.doubt.as_ref());
            return Estimate::of_formula(first, doubts.max_by_key(|it| it.quality), |name| {
                let parts = formulas.iter().map(|it| self.counter(plans, it.0, name, runs));
                Estimate::over_devices(parts, &weights, combine_of(name))
            });
        }
        let how = plans[*first_plan].combine_of(first);
        let is_agreed = formulas.iter().all(|it| plans[it.0].combine_of(&it.2) == how);
        let parts = formulas.iter().map(under_own_plan);
        Estimate::over_devices(parts, &weights, if is_agreed { how } else { Combine::Ratio })
    }

    fn counter(&self, plans: &[Plan], plan: usize, name: &str, runs: usize) -> Estimate {
        let Some(index) = plans[plan].counter(name) else {
            return Estimate::missing(not_measured(name));
        };
        let strata: Vec<_> =
            self.strata.iter().filter(|(stratum, _)| stratum.plan == plan).collect();
        scaled_total(&strata, &plans[plan], index, runs)
    }
}
