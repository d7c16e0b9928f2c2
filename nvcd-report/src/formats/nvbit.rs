//! The line of NVBit's instruction counter, steered by its variables.

use super::doubts::{Doubts, note_unmeasured};
use crate::error::{Error, Result};
use crate::model::report::Report;
use nvcd_records::names::printable;
use nvcd_records::{Per, metrics_of};
use std::io::Write;

fn variable(name: &str, default: u64) -> Result<u64> {
    let given = std::env::var(name).ok().filter(|text| !text.trim().is_empty());
    given.map_or(Ok(default), |text| {
        text.trim()
            .parse()
            .map_err(|_| Error::Request(format!("{name} is `{text}`, and must be a whole number")))
    })
}

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let metric = match (variable("COUNT_WARP_LEVEL", 1)?, variable("EXCLUDE_PRED_OFF", 0)?) {
        (0, 0) => "thread_instructions",
        (0, _) => "predicated_on",
        (_, 0) => "warp_instructions",
        _ => {
            let cause =
                "no counter leaves out the warp instructions whose threads are all predicated off";
            return Err(Error::Request(format!(
                "EXCLUDE_PRED_OFF=1 needs COUNT_WARP_LEVEL=0: {cause}"
            )));
        }
    };
    let has_metric = metrics_of(report.run.tally.plans()).iter().any(|it| it.name == metric);
    if !has_metric || report.run.headers[0].per != Per::Launch {
        return Err(Error::Request("this run has no instruction counts for its launches. Measure with `nvcd-run --set instructions`".into()));
    }
    let is_mangled = variable("MANGLED_NAMES", 1)? != 0;
    let window = variable("START_GRID_NUM", 0)?..variable("END_GRID_NUM", u64::MAX)?;
    note_unmeasured(report);

    let (mut process, mut total, mut doubts) = (0, Some(0.0), Doubts::default());
    report.each_selected(|row| {
        let Some(launch) = row.launch.as_ref().filter(|launch| window.contains(&launch.n)) else { return Ok(()) };
        if std::mem::replace(&mut process, launch.process) != launch.process {
            total = Some(0.0);
        }
        row.value(metric).inspect(|value| doubts.note(value));
        total = total.zip(row.number(metric)).map(|(total, own)| total + own);
        let [blocks, own, total] = [Some(launch.shape.blocks()), row.number(metric), total]
            .map(|number| number.map_or("missing".into(), |it| it.to_string()));
        let (n, name) = (launch.n, printable(if is_mangled { &launch.mangled } else { &row.kernel }));
        Ok(writeln!(out, "kernel {n} - {name} - #thread-blocks {blocks}, kernel instructions {own}, total instructions {total}")?)
    })
}
