//! Kernels under the device's own roofs: of arithmetic if that was counted, or else of instructions.

use nvcd_records::Row;
use nvcd_records::names::short_name;
use nvcd_records::verdict::ARITHMETIC;
use serde::Serialize;

#[derive(Serialize)]
pub struct Roofline {
    /// What is counted: `flop` or `instruction`.
    unit: &'static str,
    /// The peak of DRAM traffic, in bytes a second.
    memory: f64,
    /// Each kind's name, with its peak a second.
    roofs: Vec<(&'static str, f64)>,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    name: String,
    region: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    graph: Option<String>,
    kind: &'static str,
    /// Work for each byte of DRAM traffic: absent with no traffic, and 0 for a kernel that only
    /// copies.
    intensity: Option<f64>,
    rate: f64,
    /// The kernel's DRAM traffic, in bytes a second.
    bandwidth: f64,
    time: f64,
}

fn seconds(row: &Row) -> Option<f64> {
    row.duration.map(|time| time / 1e9).filter(|&time| time > 0.0)
}

fn bytes(row: &Row) -> Option<f64> {
    Some(row.number("dram_read")? + row.number("dram_write")?)
}

/// The peak that a share was taken of.
fn peak_behind(row: &Row, amount: Option<f64>, share: &str) -> Option<f64> {
    Some(amount? / seconds(row)? / (row.number(share)? / 100.0))
        .filter(|it| it.is_finite() && *it > 0.0)
}

pub fn of(rows: &[Row]) -> Option<Roofline> {
    // Clocks vary, and short kernels time them badly, so a roof is a mean weighted by time.
    let roof = |peak: &dyn Fn(&Row) -> Option<f64>| {
        let weighted = rows.iter().filter_map(|row| peak(row).zip(seconds(row)));
        let (sum, time) =
            weighted.fold((0.0, 0.0), |sums, (peak, time)| (sums.0 + peak * time, sums.1 + time));
        (time > 0.0).then_some(sum / time)
    };
    let memory = roof(&|row| {
        row.number("dram_peak").or_else(|| peak_behind(row, bytes(row), "dram_share"))
    })?;
    let of_arithmetic = ARITHMETIC.into_iter().filter_map(|(kind, label)| {
        Some((label, format!("{kind}_flop"), roof(&|row| row.number(&format!("{kind}_peak")))?))
    });
    let (mut unit, mut kinds) = ("flop", Vec::from_iter(of_arithmetic));
    if kinds.is_empty() {
        let issue = roof(&|row| peak_behind(row, row.number("instructions"), "issue_share"))?;
        (unit, kinds) = ("instruction", vec![("warp instructions", "instructions".into(), issue)]);
    }

    let point = |row: &Row| {
        let (time, bytes) = (seconds(row)?, bytes(row)?);
        let amounts = kinds
            .iter()
            .rev()
            .filter_map(|(label, metric, peak)| Some((*label, row.number(metric)?, peak)));
        let (kind, amount, _) = amounts.max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)))?;
        let (name, region, intensity) =
            (short_name(&row.kernel), row.region.clone(), (bytes > 0.0).then_some(amount / bytes));
        Some(Point {
            name,
            region,
            graph: row.graph.clone(),
            kind,
            intensity,
            rate: amount / time,
            bandwidth: bytes / time,
            time,
        })
    };
    let points: Vec<Point> = rows.iter().filter_map(point).collect();
    let is_drawn = |at: usize, label| at == 0 || points.iter().any(|point| point.kind == label);
    let roofs = kinds
        .iter()
        .enumerate()
        .filter(|(at, kind)| is_drawn(*at, kind.0))
        .map(|(_, kind)| (kind.0, kind.2))
        .collect();
    Some(Roofline { unit, memory, roofs, points })
}
