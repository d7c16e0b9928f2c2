//! What limits a kernel, where its metrics allow a judgement. docs/reports.md has the rules.

mod bound;
mod shares;
#[cfg(test)]
mod tests;

pub use bound::Bound;
pub use shares::ARITHMETIC;

use super::units::{human, mark};
use crate::format::{DURATION, Quality};
use crate::totals::Row;
use serde::Serialize;
use shares::{ISSUE, SPECIAL, Share, figure, is_too_short, shares};
use std::fmt;

/// A kernel of this many nanoseconds takes about as long as launching it does.
const LAUNCH_TIME: f64 = 10_000.0;
/// A unit at this share of its peak leaves little to win, whatever the others are at.
const SATURATED: f64 = 80.0;
/// By so many points L2 can be busier than DRAM for a kernel that only streams, as on an H200.
const L2_LEAD: f64 = 15.0;
/// An SM has four schedulers, and with fewer warps some have none.
const SCHEDULERS: f64 = 4.0;
/// The most warps that any chip's SM can hold.
const MOST_WARPS: f64 = 64.0;
/// In percent. At 16 warps or fewer, a wait for memory leaves a scheduler with nothing to issue.
const LOW_OCCUPANCY: f64 = 25.0;
/// The flags that weigh every unit.
const WEIGH_ALL: &str = "--set limits";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub bound: Bound,
    /// The figures behind the verdict. Percentages are of the device's peak.
    pub because: String,
    /// The worst quality among the figures behind the verdict.
    pub quality: Quality,
    /// A sentence on what to try.
    pub advice: String,
    /// The most of the kernel's own time that following the advice could save, from 0 to 1.
    pub headroom: f64,
    /// The flags of nvcd-run that look closer.
    pub closer: Option<String>,
    /// The units that were not fully measured, and could be the limit in place of `bound`.
    pub unweighed: Vec<&'static str>,
}

/// A bound, why, and how good the figures are.
type Finding = (Bound, String, Quality);

impl Verdict {
    /// A kernel's verdict. A region has none, since its time holds many kernels and their gaps.
    pub fn of(row: &Row) -> Option<Self> {
        if row.kernel.is_empty() || row.source.is_some() || is_too_short(row) {
            return None;
        }
        let shares = shares(row);
        let busiest = shares.iter().find(|it| is_limit(it, &shares));
        let (bound, because, quality) = (busiest.map(|it| (it.bound, it.text(), it.quality)))
            .or_else(|| too_brief(row))
            .or_else(|| idle_units(row, &shares))?;

        let is_certain = match bound {
            Bound::Launch => true,
            // The SMs that have no block cap L1 and the pipes at a half.
            Bound::Grid => {
                row.grids.is_some_and(|it| Some(2.0 * it.main.blocks()) <= it.sms.map(f64::from))
            }
            _ => busiest.is_some_and(|it| it.percent >= SATURATED),
        };
        let unweighed = if is_certain { Vec::new() } else { unweighed(bound, &shares) };
        let advice = bound.advice(row.graph.is_some());
        let (advice, closer) = match unweighed.is_empty() {
            true => (advice.into(), bound.closer()),
            false => {
                let doubt = format!(
                    "{} may be the limit instead, and was not fully measured.",
                    unweighed.join(" or ")
                );
                (format!("{advice} {doubt}"), Some(WEIGH_ALL))
            }
        };
        // Once this limit is gone, the busiest other unit is the next. A product's work is fixed, so
        // the tensor cores stay a limit.
        let next = shares.iter().find(|it| it.bound != bound || bound == Bound::Tensor);
        let next = next.map_or(0.0, |it| it.percent);
        let headroom = 1.0 - next.clamp(0.0, 100.0) / 100.0;
        Some(Self {
            bound,
            because,
            quality,
            advice,
            headroom,
            closer: closer.map(String::from),
            unweighed,
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let doubt = if self.unweighed.is_empty() { "" } else { "?" };
        write!(out, "{}{}{doubt} ({})", mark(self.quality), self.bound.name(), self.because)
    }
}

fn is_limit(share: &Share, all: &[Share]) -> bool {
    // What DRAM moves passes through L2, and crosses between its halves too.
    let explains_it = |dram: &Share| {
        dram.bound == Bound::Memory && dram.percent >= threshold(dram).max(share.percent - L2_LEAD)
    };
    share.percent >= threshold(share) && !(share.bound == Bound::L2 && all.iter().any(explains_it))
}

/// The share of its peak, in percent, from which a unit counts as the limit.
fn threshold(share: &Share) -> f64 {
    match share.bound {
        // Most arithmetic pipes take an instruction only every other cycle.
        Bound::Compute => 40.0,
        // The caches pass on what the others move, so they are often half busy for no fault of their own.
        Bound::L1 | Bound::L2 => 60.0,
        _ => 50.0,
    }
}

fn unweighed(bound: Bound, shares: &[Share]) -> Vec<&'static str> {
    // Each unit's name, and the share that vouches for it. The slowest pipe shows least in instruction issue.
    let units = [
        (Bound::Memory, "DRAM", "DRAM"),
        (Bound::L2, "L2", "L2"),
        (Bound::L1, "L1", "L1"),
        (Bound::Compute, "a pipe", SPECIAL),
    ];
    let is_whole = |label| shares.iter().any(|it| it.label == label && !it.is_partial);
    units.into_iter().filter(|it| it.0 != bound && !is_whole(it.2)).map(|it| it.1).collect()
}

fn too_brief(row: &Row) -> Option<Finding> {
    let each = Some(row.duration? / row.launches.max(1) as f64).filter(|&it| it < LAUNCH_TIME)?;
    let quality = figure(row, "time").or(figure(row, DURATION)).map_or(Quality::Exact, |it| it.1);
    Some((Bound::Launch, format!("{} each", human(each, "nanosecond")), quality))
}

/// Why no unit is busy. `None` unless the main ones were measured.
fn idle_units(row: &Row, shares: &[Share]) -> Option<Finding> {
    shares.iter().find(|it| it.bound == Bound::Tensor)?;
    let labelled = |label| shares.iter().find(|it| it.label == label);
    let (memory, issue) = (labelled("DRAM")?, labelled(ISSUE)?);
    let quality = memory.quality.max(issue.quality);
    let latency = (Bound::Latency, format!("{}, {}", memory.text(), issue.text()), quality);
    let Some((shape, sms)) = row.grids.and_then(|it| Some((it.main, f64::from(it.sms?)))) else {
        return Some(latency);
    };
    let (blocks, warps) = (shape.blocks(), shape.warps());
    let on_sms = |count: f64, noun| {
        format!("{count} {noun}{} on {sms} SMs", if count == 1.0 { "" } else { "s" })
    };
    Some(match figure(row, "occupancy") {
        _ if blocks < sms => (Bound::Grid, on_sms(blocks, "block"), quality),
        _ if warps < SCHEDULERS * sms => (Bound::Grid, on_sms(warps, "warp"), quality),
        // The grid has twice the warps that were resident, so something kept the others out.
        Some((percent, own))
            if percent <= LOW_OCCUPANCY && warps / sms >= 2.0 * MOST_WARPS * percent / 100.0 =>
        {
            let cause = occupancy_cause(row).map_or(String::new(), |it| format!(", by {it}"));
            (Bound::Occupancy, format!("{percent:.0}% of warps{cause}"), quality.max(own))
        }
        _ => latency,
    })
}

/// What keeps more blocks off an SM, if that is known and leaves room for few warps.
fn occupancy_cause(row: &Row) -> Option<&'static str> {
    let residency = row.grids?.residency.filter(|it| it.occupancy <= 2.0 * LOW_OCCUPANCY)?;
    Some(residency.limit?.name())
}
