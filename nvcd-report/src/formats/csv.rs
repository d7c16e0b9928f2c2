//! A line for each row and metric.

use crate::Result;
use crate::options::Rows;
use crate::ranks::spreads;
use crate::report::Report;
use nvcd_records::{Row, Value};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::Write;

const COLUMNS: [&str; 11] = [
    "region", "kernel", "launches", "metric", "value", "unit", "quality", "reason", "coverage",
    "error", "adopted",
];

/// A spreadsheet would run text that begins like a formula.
pub fn text(cell: &str) -> Cow<'_, str> {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}

fn number(value: Option<impl Display>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

/// The cells that follow the common columns, and are the same for all of a row's metrics.
fn details(row: &Row) -> Vec<String> {
    let optional = |cell: &Option<String>| text(cell.as_deref().unwrap_or_default()).into();
    match (&row.launch, &row.source) {
        (Some(it), _) => {
            vec![it.n.to_string(), number(row.rank), it.pid.to_string(), text(&it.device).into()]
        }
        (_, Some(it)) => {
            vec![optional(&it.file), number(it.line), text(&it.function).into(), number(it.offset)]
        }
        _ => Vec::from_iter(row.rank.map(|rank| rank.to_string())),
    }
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let more: &[&str] = match report.by {
        Rows::Launch => &["launch", "rank", "pid", "device"],
        Rows::Rank => &["rank", "min", "mean", "max", "imbalance"],
        Rows::Line | Rows::Instruction => &["file", "line", "function", "offset"],
        Rows::Kernel | Rows::Region => &[],
    };
    let spreads = if report.by == Rows::Rank { spreads(report)? } else { Vec::new() };
    let spreads: FxHashMap<_, _> =
        spreads.iter().map(|it| ((&*it.region, &*it.kernel, &*it.metric), it)).collect();

    let mut csv = csv::WriterBuilder::new().buffer_capacity(1 << 16).from_writer(out);
    csv.write_record(COLUMNS.iter().chain(more))?;
    // One buffer for all lines, of which there can be many millions.
    let mut numbers = [(); 3].map(|()| String::new());
    report.each_row(|row| {
        let (region, kernel, details) = (text(&row.region), text(&row.kernel), details(&row));
        let (launches, adopted) = (row.launches.to_string(), row.adopted.to_string());
        for Value { metric, value, unit, quality, reason, coverage, error } in &row.values {
            for (cell, number) in numbers.iter_mut().zip([*value, Some(*coverage), *error]) {
                cell.clear();
                let _ = match number {
                    Some(whole) if whole == f64::from(whole as i32) => {
                        write!(cell, "{}", whole as i32)
                    }
                    Some(number) => write!(cell, "{number}"),
                    None => Ok(()),
                };
            }
            let [value, coverage, error] = numbers.each_ref().map(String::as_str);
            let spread = spreads.get(&(&*row.region, &*row.kernel, &**metric));
            let spread = spread.map(|it| [it.min, it.mean, it.max, it.imbalance].map(number));
            let (metric, unit, reason) =
                (text(metric), text(unit), text(reason.as_deref().unwrap_or_default()));
            let common = [
                &region,
                &kernel,
                &*launches,
                &metric,
                value,
                &unit,
                quality.name(),
                &reason,
                coverage,
                error,
                &adopted,
            ];
            csv.write_record(
                common
                    .into_iter()
                    .chain(details.iter().chain(spread.iter().flatten()).map(String::as_str)),
            )?;
        }
        Ok(())
    })?;
    Ok(csv.flush()?)
}
