//! Adds up readings, scales them over launches that have none, and judges the result.

use crate::cell::{Cell, Sums};
use crate::{
    Combine, DURATION, Doubt, Formula, Metric, Plan, Quality, Reading, Reason, Shape, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

const NO_KERNEL: &str = "no kernel ran";
const DAMAGED: &str = "its stored formula is damaged";
pub(crate) const DIVIDES_BY_ZERO: &str = "its formula divides by zero";
pub(crate) const OTHER_GROUP: &str = "its group was not the one being measured";

pub(crate) fn not_on_chip(plan: &Plan) -> String {
    format!("it is not measured on {}", plan.chip)
}

pub(crate) fn not_measured(counter: &str) -> String {
    format!("{counter} was not measured")
}

/// A metric's formula, or why the metric has no value at all.
pub(crate) fn formula_of(metric: &Metric) -> Result<Formula, Reason> {
    match &metric.doubt {
        Some(doubt) if doubt.quality == Quality::Missing => Err(doubt.reason.clone()),
        _ => Formula::parse(&metric.formula).or(Err(DAMAGED.into())),
    }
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

    /// A formula's value from its counters', with their worst doubt and their errors carried through.
    fn of_formula(
        formula: &Formula,
        doubt: Option<&Doubt>,
        counter: impl Fn(&str) -> Self,
    ) -> Self {
        let inputs: FxHashMap<&str, Self> =
            formula.names().into_iter().map(|name| (name, counter(name))).collect();
        let with_shift = |shifted: &str, by: f64| {
            formula.evaluate(&mut |name| {
                Some(inputs[name.as_str()].value? + if name == shifted { by } else { 0.0 })
            })
        };
        let mut estimate = Self { value: with_shift("", 0.0), coverage: 1.0, ..Self::default() };
        estimate.doubt(doubt);
        inputs.values().for_each(|input| estimate.absorb_doubts(input));
        if estimate.value.is_none() {
            estimate.doubt(Some(&Doubt::new(Quality::Missing, DIVIDES_BY_ZERO)));
        }
        let effect = |(name, input): (&&str, &Self)| {
            Some((with_shift(name, input.variance?.sqrt())? - estimate.value?).powi(2))
        };
        estimate.variance = inputs.iter().map(effect).sum();
        estimate
    }

    /// One value from those of devices with different plans. `weights` are their durations.
    fn over_devices(parts: impl Iterator<Item = Self>, weights: &[f64], how: Combine) -> Self {
        let mut whole = Self { coverage: 1.0, variance: Some(0.0), ..Self::default() };
        let mut values = Vec::new();
        for part in parts {
            let Some(value) = part.value else { return part };
            values.push(value);
            whole.absorb_doubts(&part);
            whole.variance = whole.variance.zip(part.variance).map(|(a, b)| a + b);
        }
        let values = values.into_iter();
        whole.value = match how {
            Combine::Sum => Some(values.sum()),
            Combine::Min => values.reduce(f64::min),
            Combine::Max => values.reduce(f64::max),
            Combine::Peak | Combine::Ratio => {
                whole.estimated("a duration-weighted mean over devices with different plans");
                let weighted: f64 = values.zip(weights).map(|(value, weight)| value * weight).sum();
                Some(weighted / weights.iter().sum::<f64>())
            }
        };
        whole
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

        // A formula such as `x.max - x.min` needs each extreme over all devices before it is worked out.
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

    let Some(total) = total else { return Estimate::missing(NO_KERNEL) };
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
