//! `nvcd-report diff`: a run beside a baseline, as a gate for CI.

mod table;

use crate::args::{DiffFormat, DiffOptions, check_metric};
use crate::error::{Error, Result};
use crate::formats::markdown;
use crate::model::baseline::Baseline;
use crate::model::compare::{Change, Outcome, compare};
use crate::output::{self, say, write_to};
use nvcd_records::GraphView;
use serde_json::json;
use std::process::ExitCode;
use table::{columns, summary};

pub fn run(options: &DiffOptions) -> Result<ExitCode> {
    let base = Baseline::read(&options.base, options.by.as_deref(), view_for_base(options)?)?;
    let new = Baseline::read(&options.new, Some(&base.header.by), Some(base.header.graphs))?;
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
            options.selection.selects_metric(&it.metric)
        };
        options.selection.selects(&it.region, it.graph.as_deref(), &it.kernel)
            && (is_shown || it.metric.is_empty())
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

/// A run can be seen either way, so with no flag it follows a baseline on the other side.
fn view_for_base(options: &DiffOptions) -> Result<Option<GraphView>> {
    let follows_new = !Baseline::is_saved(&options.base) && Baseline::is_saved(&options.new);
    match options.graphs {
        None if follows_new => Ok(Some(Baseline::read(&options.new, None, None)?.header.graphs)),
        chosen => Ok(chosen),
    }
}
