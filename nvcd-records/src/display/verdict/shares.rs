//! How near each unit of the GPU is to its peak, from whichever metrics a row has.

use super::bound::Bound;
use crate::format::{Quality, TOO_SHORT};
use crate::totals::{Row, Value};

/// The arithmetic that the roofline set counts: `<kind>_flop` beside `<kind>_peak`.
pub const ARITHMETIC: [(&str, &str); 7] = [
    ("fp32", "FP32"),
    ("fp64", "FP64"),
    ("tensor_bf16", "tensor BF16"),
    ("tensor_fp16", "tensor FP16"),
    ("tensor_tf32", "tensor TF32"),
    ("tensor_fp8", "tensor FP8"),
    ("tensor_fp4", "tensor FP4"),
];
pub const ISSUE: &str = "issue";
pub const SPECIAL: &str = "special functions";
const OF_PEAK: &str = ".avg.pct_of_peak_sustained_elapsed";

/// Each unit's bound and label, its member of a set, and ncu's metric for it.
const UNITS: [(Bound, &str, &str, &str); 9] = [
    (Bound::Memory, "DRAM", "dram_share", "dram__throughput"),
    (Bound::L2, "L2", "l2_share", "lts__throughput"),
    (Bound::L1, "L1", "l1_share", "l1tex__throughput"),
    (Bound::Tensor, "cores", "tensor_share", "sm__pipe_tensor_cycles_active"),
    (Bound::Compute, "FP64", "fp64_share", "sm__pipe_fp64_cycles_active"),
    (Bound::Compute, SPECIAL, "special_share", "sm__inst_executed_pipe_xu"),
    (Bound::Compute, "FMA", "fma_share", "sm__pipe_fma_cycles_active"),
    (Bound::Compute, "ALU", "alu_share", "sm__pipe_alu_cycles_active"),
    (Bound::Compute, ISSUE, "issue_share", "sm__inst_executed"),
];

/// A share of the whole GPU's peak over the kernel's time.
pub struct Share {
    pub bound: Bound,
    pub label: &'static str,
    pub percent: f64,
    pub quality: Quality,
    /// It is of one part of the unit, and another part may be busier.
    pub is_partial: bool,
}

impl Share {
    pub fn text(&self) -> String {
        format!("{} {:.0}%", self.label, self.percent)
    }
}

pub type Figure = (f64, Quality);

pub fn figure(row: &Row, name: &str) -> Option<Figure> {
    let value = row.value(name)?;
    Some((value.value?, value.quality))
}

/// On a timeline, such a kernel's counts are mostly those of its neighbours.
pub fn is_too_short(row: &Row) -> bool {
    let says_so = |it: &Value| it.reason.as_deref() == Some(TOO_SHORT);
    row.values.iter().chain(&row.hidden).any(says_so)
}

/// The sum of `amounts` in a second, as a share of `peak`.
fn of_peak(row: &Row, amounts: &[&str], peak: &str) -> Option<Figure> {
    let ((time, timed), (peak, _)) = (figure(row, "time")?, figure(row, peak)?);
    let (amount, quality) = amounts.iter().try_fold((0.0, timed), |(sum, worst), name| {
        figure(row, name).map(|(amount, quality)| (sum + amount, quality.max(worst)))
    })?;
    Some((100.0 * amount / (time / 1e9) / peak, quality)).filter(|it| it.0.is_finite())
}

/// `tensor_active` is of the SMs that were busy, and a small grid leaves the others idle.
fn tensor_of_whole_gpu(row: &Row) -> Option<Figure> {
    let (active, quality) = figure(row, "tensor_active")?;
    let used = row.grids.and_then(|it| Some((it.main.blocks() / f64::from(it.sms?)).min(1.0)));
    Some((active * used.unwrap_or(1.0), quality))
}

/// The highest comes first.
pub fn shares(row: &Row) -> Vec<Share> {
    let unit = |(bound, label, member, metric): (_, _, &str, &str)| {
        let derived = || match bound {
            Bound::Memory => of_peak(row, &["dram_read", "dram_write"], "dram_peak"),
            Bound::L2 => {
                let parts = ["l2_traffic", "l2_input"].into_iter().filter_map(|it| figure(row, it));
                parts.max_by(|a, b| a.0.total_cmp(&b.0))
            }
            Bound::L1 => figure(row, "l1_traffic"),
            Bound::Tensor => tensor_of_whole_gpu(row),
            _ => None,
        };
        let named = figure(row, member).or_else(|| figure(row, &format!("{metric}{OF_PEAK}")));
        let is_partial = named.is_none() && matches!(bound, Bound::L2 | Bound::L1);
        (bound, label, named.or_else(derived), is_partial)
    };
    let arithmetic = ARITHMETIC.map(|(kind, label)| {
        let bound = if kind.starts_with("tensor") { Bound::Tensor } else { Bound::Compute };
        (bound, label, of_peak(row, &[&format!("{kind}_flop")], &format!("{kind}_peak")), false)
    });
    let share = |(bound, label, found, is_partial): (_, _, Option<_>, _)| {
        found.map(|(percent, quality)| Share { bound, label, percent, quality, is_partial })
    };
    let mut all: Vec<Share> =
        UNITS.map(unit).into_iter().chain(arithmetic).filter_map(share).collect();
    all.sort_by(|a, b| b.percent.total_cmp(&a.percent));
    all
}
