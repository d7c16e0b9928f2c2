//! One counter's total under one plan, scaled over the launches that have no reading.

use super::estimate::Estimate;
use super::metrics::{NO_KERNEL, OTHER_GROUP};
use super::stratum::{CounterSums, Stratum, StratumSums};
use crate::format::{Combine, Plan, Reason};
use rustc_hash::FxHashMap;

const FROM_OTHER_REGIONS: &str =
    "from the graph's replays in other regions, since this kernel was not read in this one";

fn sums_of(of_stratum: &StratumSums, index: usize) -> Option<&CounterSums> {
    of_stratum.counters.get(index).filter(|sums| sums.readings > 0)
}

fn why_unread(of_stratum: &StratumSums, index: usize) -> Reason {
    let own = of_stratum.counters.get(index).and_then(|sums| sums.gap.as_ref());
    own.or(of_stratum.gap.as_ref()).cloned().unwrap_or(OTHER_GROUP.into())
}

/// The total of the plan's counter at `index`. `runs` is how often the program was run.
pub fn scaled_total(
    strata: &[(&Stratum, &StratumSums)],
    plan: &Plan,
    index: usize,
    runs: usize,
) -> Estimate {
    let how = plan.counters[index].combine;
    let groups = plan.groups.iter().filter(|group| group.contains(&index));
    let runs_that_read = groups.count().min(runs).max(1) as u64;
    // Per subject, the sum and the threads behind it: these stand in for a shape that was never read.
    let mut per_thread = FxHashMap::<_, (f64, f64)>::default();
    for (stratum, of_stratum) in strata {
        if let Some(sums) = sums_of(of_stratum, index) {
            let pool = per_thread.entry((stratum.graph, stratum.subject)).or_default();
            *pool = (pool.0 + sums.total, pool.1 + sums.launches as f64 * stratum.shape.threads());
        }
    }

    let mut estimate = Estimate { variance: Some(0.0), ..Estimate::default() };
    let mut total = (how == Combine::Sum).then_some(0.0);
    let (mut weight, mut readings, mut covered, mut launches) = (0.0, 0, 0.0, 0.0);
    for (stratum, of_stratum) in strata {
        let all = of_stratum.launches();
        let sums = sums_of(of_stratum, index);
        let seen = sums.map_or(0, |sums| sums.launches);
        let is_borrowed = sums.is_some_and(|sums| sums.is_borrowed);
        // Each run of the program reads the duration, so `seen` alone can hide unread launches.
        let has_unread =
            (runs_that_read > 1 || stratum.graph.is_some()) && of_stratum.gap.is_some();
        let Some((pool, threads)) = per_thread.get(&(stratum.graph, stratum.subject)) else {
            return Estimate::missing(why_unread(of_stratum, index));
        };
        if !of_stratum.is_same_in_all(runs) {
            estimate.estimated("the program's runs launched different kernels");
        } else if is_borrowed {
            estimate.estimated(FROM_OTHER_REGIONS);
        } else if let Some(why) = sums.and_then(CounterSums::ignored_stand_in) {
            estimate
                .estimated(format!("from some of the launches, without rougher values ({why})"));
        } else if seen < all || has_unread {
            estimate
                .estimated(format!("from some of the launches: {}", why_unread(of_stratum, index)));
        }
        let distinct = if has_unread { seen.div_ceil(runs_that_read) } else { seen };
        let read_here = if is_borrowed { 0 } else { distinct.min(all) };
        (covered, launches) = (covered + read_here as f64, launches + all as f64);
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
