//! Adds up readings, scales them over launches that have none, and judges the result.

use crate::cell::{Cell, Sums};
use crate::{
    Combine, DURATION, Doubt, Formula, Metric, Plan, Quality, Reading, Reason, Shape, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) const DAMAGED: &str = "its stored formula is damaged";
pub(crate) const DIVIDES_BY_ZERO: &str = "its formula divides by zero";
pub(crate) const OTHER_GROUP: &str = "its group was not the one being measured";

pub(crate) fn not_on_chip(plan: &Plan) -> String {
    format!("it is not measured on {}", plan.chip)
}

pub(crate) fn not_measured(counter: &str) -> String {
    format!("{counter} was not measured")
}

/// The metrics that every row has: each plan's, once.
pub fn metrics_of(plans: &[Plan]) -> Vec<&Metric> {
    let mut seen = FxHashSet::default();
    plans.iter().flat_map(|plan| &plan.metrics).filter(|it| seen.insert(&it.name)).collect()
}

/// Launches that are expected to be alike, so that some can stand for the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stratum {
    /// An index into the plans that are given to [`Totals::values`].
    pub plan: usize,
    /// The kernel, or per region the region.
    pub subject: u32,
    pub shape: Shape,
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    cells: FxHashMap<Stratum, Cell>,
    /// Launches that were lost before their device had a plan.
    unplanned: Cell,
}

/// A counter or a metric over all strata.
#[derive(Clone, Default)]
struct Estimate {
    value: Option<f64>,
    doubt: Option<Doubt>,
    coverage: f64,
    /// Unknown if a stratum had too few readings.
    variance: Option<f64>,
}

impl Estimate {
    fn missing(reason: impl Into<Reason>) -> Self {
        Self { doubt: Some(Doubt::new(Quality::Missing, reason)), ..Self::default() }
    }

    fn doubt(&mut self, doubt: Option<&Doubt>) {
        if doubt.map(|new| new.quality) > self.doubt.as_ref().map(|old| old.quality) {
            self.doubt = doubt.cloned();
        }
    }

    fn estimated(&mut self, reason: impl Into<Reason>) {
        self.doubt(Some(&Doubt::new(Quality::Estimated, reason)));
    }

    fn absorb_doubts(&mut self, other: &Self) {
        self.doubt(other.doubt.as_ref());
        self.coverage = self.coverage.min(other.coverage);
    }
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
        let cell = self.cells.entry(stratum).or_default();
        cell.count(pass, launches);
        cell.add(plan, launches, reading);
    }

    pub fn add_unread(&mut self, stratum: Option<Stratum>, pass: u32, launches: u64, why: &Reason) {
        let cell = match stratum {
            Some(stratum) => self.cells.entry(stratum).or_default(),
            None => &mut self.unplanned,
        };
        cell.count(pass, launches);
        cell.gap.get_or_insert_with(|| why.clone());
    }

    pub fn launches(&self) -> u64 {
        self.cells
            .values()
            .fold(self.unplanned.launches(), |sum, cell| sum.saturating_add(cell.launches()))
    }

    pub(crate) fn is_same_in_all(&self, runs: usize) -> bool {
        self.cells.values().all(|cell| cell.is_same_in_all(runs))
    }

    /// In nanoseconds, whether or not it was asked for.
    pub fn duration(&self, plans: &[Plan]) -> Option<f64> {
        let mut each =
            self.plans_used().into_iter().map(|plan| self.counter(plans, plan, DURATION, 1).value);
        each.try_fold(0.0, |sum, part| Some(sum + part?)).filter(|_| self.unplanned.gap.is_none())
    }

    /// Each metric of `plans`, once. `runs` is how often the program was run for them.
    pub fn values(&self, plans: &[Plan], runs: usize) -> Vec<Value> {
        if let (Some(gap), []) = (&self.unplanned.gap, plans) {
            let any = Metric { name: "(every metric)".into(), ..Metric::default() };
            return vec![as_value(&any, Estimate::missing(gap.clone()))];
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
            as_value(metric, self.across_plans(plans, parts.collect(), runs))
        };
        metrics_of(plans).into_iter().map(value).collect()
    }

    fn plans_used(&self) -> Vec<usize> {
        let mut used: Vec<usize> = self.cells.keys().map(|stratum| stratum.plan).collect();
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
        let mut whole = Estimate { coverage: 1.0, variance: Some(0.0), ..Estimate::default() };
        let (mut sum, mut weighted, mut weights, mut additive) = (0.0, 0.0, 0.0, true);
        for &(plan, metric) in &parts {
            let Some(metric) = metric else {
                return Estimate::missing(not_on_chip(&plans[plan]));
            };
            let (part, is_additive) = self.metric(plans, plan, metric, runs);
            let Some(value) = part.value.filter(|_| parts.len() > 1) else { return part };
            let weight = self.counter(plans, plan, DURATION, runs).value.unwrap_or(1.0).max(1.0);
            (sum, weighted, weights) = (sum + value, weighted + value * weight, weights + weight);
            additive &= is_additive;
            whole.absorb_doubts(&part);
            whole.variance = whole.variance.zip(part.variance).map(|(a, b)| a + b);
        }
        whole.value = Some(if additive { sum } else { weighted / weights });
        if !additive {
            whole.estimated("a duration-weighted mean over devices with different plans");
        }
        whole
    }

    /// The metric under one plan, and whether it can be added to the same under another.
    fn metric(
        &self,
        plans: &[Plan],
        plan: usize,
        metric: &Metric,
        runs: usize,
    ) -> (Estimate, bool) {
        if let Some(doubt) = metric.doubt.as_ref().filter(|doubt| doubt.quality == Quality::Missing)
        {
            return (Estimate::missing(doubt.reason.clone()), false);
        }
        let Ok(formula) = Formula::parse(&metric.formula) else {
            return (Estimate::missing(DAMAGED), false);
        };
        let names = formula.names().into_iter();
        let inputs: FxHashMap<&str, Estimate> =
            names.map(|name| (name, self.counter(plans, plan, name, runs))).collect();
        let with_shift = |shifted: &str, by: f64| {
            formula.evaluate(&mut |name| {
                Some(inputs[name.as_str()].value? + if name == shifted { by } else { 0.0 })
            })
        };
        let mut estimate =
            Estimate { value: with_shift("", 0.0), coverage: 1.0, ..Estimate::default() };
        estimate.doubt(metric.doubt.as_ref());
        inputs.values().for_each(|input| estimate.absorb_doubts(input));
        if estimate.value.is_none() {
            estimate.doubt(Some(&Doubt::new(Quality::Missing, DIVIDES_BY_ZERO)));
        }
        let effect = |(name, input): (&&str, &Estimate)| {
            Some((with_shift(name, input.variance?.sqrt())? - estimate.value?).powi(2))
        };
        estimate.variance = inputs.iter().map(effect).sum();
        (estimate, plans[plan].is_additive(&formula))
    }

    fn counter(&self, plans: &[Plan], plan: usize, name: &str, runs: usize) -> Estimate {
        let counters = &plans[plan].counters;
        let Some(index) = plans[plan].counter(name) else {
            return Estimate::missing(not_measured(name));
        };
        let cells: Vec<_> = self.cells.iter().filter(|(stratum, _)| stratum.plan == plan).collect();
        combine(&cells, index, counters[index].combine, runs)
    }
}

fn sums_of(cell: &Cell, index: usize) -> Option<&Sums> {
    cell.counters.get(index).filter(|sums| sums.readings > 0)
}

fn why_unread(cell: &Cell, index: usize) -> Reason {
    let own = cell.counters.get(index).and_then(|sums| sums.gap.as_ref());
    own.or(cell.gap.as_ref()).cloned().unwrap_or(OTHER_GROUP.into())
}

fn combine(cells: &[(&Stratum, &Cell)], index: usize, how: Combine, runs: usize) -> Estimate {
    // Per subject, the sum and the threads behind it: these stand in for a shape that was never read.
    let mut per_thread = FxHashMap::<u32, (f64, f64)>::default();
    for (stratum, cell) in cells {
        if let Some(sums) = sums_of(cell, index) {
            let pool = per_thread.entry(stratum.subject).or_default();
            *pool = (pool.0 + sums.total, pool.1 + sums.launches as f64 * stratum.shape.threads());
        }
    }

    let mut estimate = Estimate { variance: Some(0.0), ..Estimate::default() };
    let mut total = (how == Combine::Sum).then_some(0.0);
    let (mut weight, mut readings, mut covered, mut launches) = (0.0, 0, 0.0, 0.0);
    for (stratum, cell) in cells {
        let all = cell.launches();
        let sums = sums_of(cell, index);
        let seen = sums.map_or(0, |sums| sums.launches);
        let Some((pool, threads)) = per_thread.get(&stratum.subject) else {
            return Estimate::missing(why_unread(cell, index));
        };
        if !cell.is_same_in_all(runs) {
            estimate.estimated("the program's runs launched different kernels");
        } else if seen < all {
            estimate.estimated(format!("from some of the launches: {}", why_unread(cell, index)));
        }
        (covered, launches) = (covered + seen.min(all) as f64, launches + all as f64);
        let variance =
            sums.filter(|_| how == Combine::Sum).and_then(|sums| sums.variance_when_scaled(all));
        estimate.variance = estimate.variance.zip(variance).map(|(a, b)| a + b);

        let Some(sums) = sums else {
            if how == Combine::Sum {
                total = total
                    .map(|total| total + pool / threads * stratum.shape.threads() * all as f64);
            }
            continue;
        };
        estimate.doubt(sums.doubt.as_deref());
        let scale = |part: f64| if seen == all { part } else { part / seen as f64 * all as f64 };
        total = Some(match how {
            Combine::Min => total.map_or(sums.total, |total| sums.total.min(total)),
            Combine::Max => total.map_or(sums.total, |total| sums.total.max(total)),
            _ => total.unwrap_or(0.0) + scale(sums.total),
        });
        (weight, readings) = (weight + scale(sums.weight), readings + sums.readings);
    }

    let Some(total) = total else { return Estimate::missing("no kernel ran") };
    if how == Combine::Ratio && readings > 1 {
        estimate.estimated("a duration-weighted mean of a native ratio");
    }
    estimate.value =
        Some(if matches!(how, Combine::Peak | Combine::Ratio) { total / weight } else { total });
    estimate.coverage = if launches > 0.0 { covered / launches } else { 1.0 };
    if how == Combine::Peak {
        estimate.variance = Some(0.0);
    }
    estimate
}

fn as_value(metric: &Metric, estimate: Estimate) -> Value {
    let is_scaled = estimate.value.is_some() && estimate.coverage < 1.0;
    Value {
        metric: metric.name.clone(),
        value: estimate.value,
        unit: metric.unit.clone(),
        quality: estimate.doubt.as_ref().map_or(Quality::Exact, |doubt| doubt.quality),
        reason: estimate.doubt.map(|doubt| doubt.reason),
        coverage: if estimate.value.is_some() { estimate.coverage } else { 0.0 },
        error: estimate.variance.filter(|_| is_scaled).map(f64::sqrt),
    }
}
