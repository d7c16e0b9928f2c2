//! What follows a table of kernels: how to read it, and the few kernels that are most worth work.

use super::verdict::Verdict;
use crate::names::{distinct_short_names, function_name, printable, short_name, shorten};
use crate::totals::{Row, Tally};
use std::collections::BTreeSet;

const KEPT: usize = 3;
/// A smaller share of the run's time is not worth advice.
const LEAST_GAIN: f64 = 0.01;
/// Launches whose times are this many times apart say little about each other.
const WIDE_SPREAD: f64 = 4.0;
const NAME_WIDTH: usize = 72;

const CLOSER: &str = "   Look closer:";
const ALONE: &str =
    "Times are of each kernel run alone. --timeline gives them as they are in the program.";
const IN_PROGRAM: &str =
    "Times are as in the program, where kernels overlap. Without --timeline each runs alone.";

pub struct Findings {
    pub total_time: Option<f64>,
    is_timeline: bool,
    is_timed: bool,
    unweighed: BTreeSet<&'static str>,
    /// The longest row that hides very different launches, and how many do.
    uneven: (Option<Row>, usize),
    /// Each with the most that it could win, as a share of the run's time. The best comes first.
    best: Vec<(f64, Row, Verdict)>,
}

impl Findings {
    pub fn new(tally: &Tally) -> Self {
        Self {
            total_time: tally.total_time(),
            is_timeline: tally.plans().iter().any(|plan| plan.engine == "timeline"),
            is_timed: false,
            unweighed: BTreeSet::new(),
            uneven: (None, 0),
            best: Vec::new(),
        }
    }

    pub fn weigh(&mut self, row: &Row) {
        let verdict = Verdict::of(row);
        self.unweighed.extend(verdict.iter().flat_map(|it| &it.unweighed));
        let is_of_kernel = !row.kernel.is_empty() && row.launch.is_none();
        let Some((time, total)) = row.duration.zip(self.total_time).filter(|_| is_of_kernel) else {
            return;
        };
        self.is_timed |= row.value("time").is_some();
        if time >= LEAST_GAIN * total && row.grids.is_some_and(|it| it.spread >= WIDE_SPREAD) {
            let (longest, count) = &mut self.uneven;
            *longest = longest
                .take()
                .filter(|it| it.duration >= row.duration)
                .or_else(|| Some(row.clone()));
            *count += 1;
        }
        // Someone who chose a few counters did not ask for advice.
        let Some(verdict) = verdict.filter(|_| row.value("issue_share").is_some()) else { return };
        let gain = verdict.headroom * time / total;
        let place = self.best.partition_point(|it| it.0 >= gain);
        if gain >= LEAST_GAIN && place < KEPT {
            self.best.insert(place, (gain, row.clone(), verdict));
            self.best.truncate(KEPT);
        }
    }

    /// Commands are not broken, so that they can be pasted.
    pub fn text(&self, width: usize) -> String {
        let mut lines = Vec::<String>::new();
        if !self.unweighed.is_empty() {
            let units = Vec::from_iter(self.unweighed.iter().copied()).join(" or ");
            lines.push(format!(
                "?: {units} may be the limit instead. --set limits weighs every unit."
            ));
        }
        lines.extend(
            self.is_timed.then(|| if self.is_timeline { IN_PROGRAM } else { ALONE }.into()),
        );
        if let (Some(row @ Row { grids: Some(grids), .. }), count) = &self.uneven {
            let name = shorten(&short_name(&row.kernel), NAME_WIDTH);
            let others = if *count > 1 {
                format!(", as do those of {} more rows", count - 1)
            } else {
                String::new()
            };
            lines.push(format!(
                "The launches of {name} differ {:.0} times in length by shape{others}. nvcd-report --by shape splits them.",
                grids.spread
            ));
        }
        lines.extend(
            (!self.best.is_empty())
                .then(|| ["".into(), "Most worth working on:".into()])
                .into_iter()
                .flatten(),
        );
        let names = distinct_short_names(self.best.iter().map(|it| &*it.1.kernel));
        for (number, (gain, row, verdict)) in (1..).zip(&self.best) {
            let name = shorten(&names[&*row.kernel], NAME_WIDTH);
            let within = if row.region.is_empty() {
                String::new()
            } else {
                format!(" in {}", shorten(&row.region, NAME_WIDTH))
            };
            lines.push(format!(
                "{number}. {name}{within}: {verdict}, at most {:.0}% of the GPU's time",
                100.0 * gain
            ));
            lines.push(format!("   {}", verdict.bound.advice(row.graph.is_some())));
            let kernel = shell_words::quote(function_name(&row.kernel));
            lines.extend(verdict.closer.iter().map(|flags| {
                format!("{CLOSER} nvcd-run {flags} -k {kernel} --first 1 -- PROGRAM")
            }));
        }
        let fitted = |line: String| match line.starts_with(CLOSER) {
            true => line,
            false => textwrap::fill(&line, textwrap::Options::new(width).subsequent_indent("   ")),
        };
        lines.iter().map(|it| fitted(printable(it)) + "\n").collect()
    }
}
