//! What is wrong with a line, and how much that costs.

use nvcd_records::units::human;
use nvcd_records::{Quality, Row};
use serde::Serialize;

pub const NO_LINES: &str = "some kernels have no line information, so their instructions are shown by offset. Build with `nvcc -lineinfo`";

/// A kind of waste: a line used `actual` of something where `ideal` would do.
pub struct Waste {
    pub name: &'static str,
    pub title: &'static str,
    /// The name of what is wasted, for a column's heading.
    pub unit: &'static str,
    judge: fn(&Row) -> Option<(f64, f64, String)>,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: &'static str,
    /// The amount beyond the ideal, by which lines are ranked.
    pub waste: f64,
    /// Actual over ideal, or for branches the share that diverge.
    pub ratio: f64,
    pub text: String,
}

pub const WASTES: [Waste; 3] = [
    Waste { name: "sectors", title: "Uncoalesced global memory", unit: "sectors", judge: sectors },
    Waste { name: "divergence", title: "Divergent branches", unit: "branches", judge: divergence },
    Waste {
        name: "conflicts",
        title: "Shared memory bank conflicts",
        unit: "wavefronts",
        judge: conflicts,
    },
];

impl Waste {
    pub fn find(&self, row: &Row) -> Option<Finding> {
        let (waste, ratio, text) = (self.judge)(row).filter(|found| found.0 > 0.0)?;
        Some(Finding { kind: self.name, waste, ratio, text })
    }
}

/// By how much a metric exceeds its ideal, as a difference and as a ratio.
fn beyond(row: &Row, actual: &str, ideal: &str) -> Option<(f64, f64)> {
    let (actual, ideal) = (row.number(actual)?, row.number(ideal).filter(|&ideal| ideal > 0.0)?);
    Some((actual - ideal, actual / ideal))
}

fn sectors(row: &Row) -> Option<(f64, f64, String)> {
    let (waste, ratio) = beyond(row, "global_sectors", "ideal_sectors")?;
    let verb = match (
        row.number("mix_global"),
        row.number("mix_global_load"),
        row.number("mix_global_store"),
    ) {
        (Some(1.0..), loads, _) if loads == row.number("mix_global") => "reads",
        (Some(1.0..), _, stores) if stores == row.number("mix_global") => "writes",
        _ => "touches",
    };
    Some((waste, ratio, format!("{verb} {} times the sectors it needs", human(ratio, ""))))
}

fn divergence(row: &Row) -> Option<(f64, f64, String)> {
    let (divergent, uniform) = (row.number("divergent_branches")?, row.number("uniform_branches")?);
    let share = divergent / (divergent + uniform);
    Some((divergent, share, format!("splits the warp in {:.0}% of its branches", 100.0 * share)))
}

fn conflicts(row: &Row) -> Option<(f64, f64, String)> {
    let (waste, ratio) = beyond(row, "shared_wavefronts", "ideal_wavefronts")?;
    Some((
        waste,
        ratio,
        format!("takes {} times the shared memory wavefronts it needs", human(ratio, "")),
    ))
}

/// Each class's share of a kernel's warp instructions, in percent.
pub fn instruction_mix(kernel: &Row) -> Vec<(&'static str, Option<f64>)> {
    let classes = [
        ("global", "mix_global"),
        ("shared", "mix_shared"),
        ("local", "mix_local"),
        ("texture", "mix_texture"),
        ("branch", "mix_branch"),
    ];
    let share = |metric| {
        Some(100.0 * kernel.number(metric)? / kernel.number("executions")?)
            .filter(|it| it.is_finite())
    };
    let mut mix: Vec<_> =
        classes.into_iter().map(|(class, metric)| (class, share(metric))).collect();
    let rest = share("executions").map(|all| all - mix.iter().filter_map(|it| it.1).sum::<f64>());
    mix.push(("arithmetic and other", rest.map(|rest| rest.max(0.0))));
    mix
}

/// The quality of the counts that the mix is made of. A class with no count is missing by itself.
pub fn mix_quality(kernel: &Row) -> Quality {
    kernel.value("executions").map_or(Quality::Missing, |it| it.quality)
}
