//! `nvcd-report diff`: a run beside a baseline, as a gate for CI.

mod baseline;
mod compare;
mod limit;

pub use baseline::Baseline;
pub use compare::{Change, Outcome, compare};
pub use limit::Limit;

use crate::formats::markdown;
use crate::options::{DiffFormat, DiffOptions};
use crate::output::{self, say, write_to};
use crate::select::check_metric;
use crate::{Error, Result};
use nvcd_records::columns::{Column, ColumnKind};
use nvcd_records::names::printable;
use nvcd_records::table::{Style, marked};
use serde_json::json;
use std::process::ExitCode;

pub fn run(options: &DiffOptions) -> Result<ExitCode> {
    let base = Baseline::read(&options.base, options.by.as_deref())?;
    let new = Baseline::read(&options.new, Some(&base.header.by))?;
    if let Some(obstacle) = base.obstacle_to_comparing(&new) {
        return Err(Error::Request(format!("cannot compare: {obstacle}")));
    }
    let limits = || options.max_increase.iter().chain(&options.max_decrease);
    for (side, path) in [(&base, &options.base), (&new, &options.new)] {
        let known = side.metrics();
        let checked = limits()
            .try_for_each(|limit| check_metric(&limit.metric, &known))
            .and_then(|()| options.selection.check_metrics(&known));
        checked.map_err(|error| {
            Error::Request(format!("cannot compare: in {}, {error}", path.display()))
        })?;
    }
    let mut changes = compare(&base, &new, &options.max_increase, &options.max_decrease);
    let is_gated = |change: &Change| limits().any(|limit| limit.concerns(&change.metric));
    changes.retain(|it| {
        let is_shown = if limits().next().is_some() {
            is_gated(it)
        } else {
            options.selection.takes_metric(&it.metric)
        };
        options.selection.takes(&it.region, &it.kernel) && (is_shown || it.metric.is_empty())
    });
    if changes.iter().all(|change| change.outcome == Outcome::New) {
        return Err(Error::Request(
            "cannot compare: the filters leave nothing of the baseline".into(),
        ));
    }
    // With no limit on it, a missing value is only shown.
    let status_of = |change: &Change| match change.outcome {
        Outcome::Unknown if is_gated(change) => 2,
        Outcome::Regressed | Outcome::Vanished => 1,
        _ => 0,
    };
    let status = changes.iter().map(status_of).max().unwrap_or(0);
    changes.sort_by_key(|change| change.outcome);

    let style = output::style(options.output.as_deref(), options.full_names);
    let text = match options.format {
        DiffFormat::Table => {
            format!("{}{}\n", style.fit(&columns(&changes, &style)), summary(&changes))
        }
        DiffFormat::Markdown => {
            format!("{}\n{}\n", markdown::table(&columns(&changes, &style)), summary(&changes))
        }
        DiffFormat::Json => {
            format!("{:#}\n", json!({"schema": 1, "status": status, "changes": changes}))
        }
    };
    write_to(options.output.as_deref(), |out| Ok(out.write_all(text.as_bytes())?))?;
    if status == 2 {
        say(
            "cannot compare: some values are missing, or have other work mixed in. `nvcd-report DIR` says why",
        );
    }
    Ok(status.into())
}

fn columns(changes: &[Change], style: &Style) -> Vec<Column> {
    let side = |heading, pick: fn(&Change) -> Option<baseline::Figure>| {
        let cell = |change: &Change| {
            pick(change).map_or(String::new(), |it| marked(it.value, &change.unit, it.quality))
        };
        Column::new(heading, ColumnKind::Number, changes, cell)
    };
    let percent = |change: &Change| {
        change.relative.map_or(String::new(), |it| format!("{:+.1}%", 100.0 * it))
    };
    let all = [
        Column::new("region", ColumnKind::Name, changes, |it| printable(&it.region)),
        Column::new("kernel", ColumnKind::Name, changes, |it| style.kernel(&it.kernel)),
        Column::new("metric", ColumnKind::Name, changes, |it| printable(&it.metric)),
        side("base", |it| it.base),
        side("new", |it| it.new),
        Column::new("change", ColumnKind::Number, changes, percent),
        Column::new("outcome", ColumnKind::Text, changes, |it| it.outcome.name().into()),
    ];
    all.into_iter().filter(Column::is_used).collect()
}

fn summary(changes: &[Change]) -> String {
    let counts = changes
        .chunk_by(|a, b| a.outcome == b.outcome)
        .map(|same| format!("{} {}", same.len(), same[0].outcome.name()));
    counts.collect::<Vec<_>>().join(", ")
}
