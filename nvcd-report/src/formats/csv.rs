//! A line for each row and metric.

use crate::options::Rows;
use crate::ranks::{Spread, spreads};
use nvcd_records::{Row, Run};
use std::collections::HashMap;
use std::io::{self, Write};

const COLUMNS: [&str; 11] = [
    "region", "kernel", "launches", "metric", "value", "unit", "quality", "reason", "coverage",
    "error", "adopted",
];

/// A spreadsheet would run text that begins like a formula.
pub fn text(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell.into() }
}

fn number(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

/// Keeps the kind of an I/O error, so that a closed pipe is still known for one.
pub fn as_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

pub fn write(run: &Run, by: Rows, out: &mut dyn Write) -> io::Result<()> {
    let more: &[&str] = match by {
        Rows::Launch => &["launch", "rank", "pid", "device"],
        Rows::Rank => &["rank", "min", "mean", "max", "imbalance"],
        _ => &[],
    };
    let spreads = if by == Rows::Rank {
        spreads(&run.tally.rows().collect::<Vec<Row>>())
    } else {
        Vec::new()
    };
    let spreads: HashMap<_, &Spread> =
        spreads.iter().map(|it| ((&*it.region, &*it.kernel, &*it.metric), it)).collect();

    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS.iter().chain(more)).map_err(as_io)?;
    for row in run.tally.rows() {
        for value in &row.values {
            let mut cells = vec![
                text(&row.region),
                text(&row.kernel),
                row.launches.to_string(),
                text(&value.metric),
                number(value.value),
                text(&value.unit),
                value.quality.name().into(),
                text(value.reason.as_deref().unwrap_or_default()),
                value.coverage.to_string(),
                number(value.error),
                row.adopted.to_string(),
            ];
            if by == Rows::Launch {
                cells.extend([
                    number(row.launch),
                    number(row.rank),
                    number(row.pid),
                    text(row.device.as_deref().unwrap_or_default()),
                ]);
            } else if by == Rows::Rank {
                let spread = spreads.get(&(&*row.region, &*row.kernel, &*value.metric));
                cells.push(number(row.rank));
                cells.extend(
                    spread
                        .map_or([None; 4], |it| [it.min, it.mean, it.max, it.imbalance])
                        .map(number),
                );
            }
            csv.write_record(cells).map_err(as_io)?;
        }
    }
    csv.flush()
}
