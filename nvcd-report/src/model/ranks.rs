//! How a value is spread over the ranks of a job.

use super::report::Report;
use crate::error::Result;
use nvcd_records::{Quality, Row};
use serde::Serialize;
use std::collections::{HashMap, HashSet};

#[derive(Debug, Serialize)]
pub struct Spread {
    pub region: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    pub kernel: String,
    pub metric: String,
    pub unit: String,
    /// How many ranks have a value. The figures are over those ranks.
    pub ranks: usize,
    pub min: Option<f64>,
    pub mean: Option<f64>,
    pub max: Option<f64>,
    /// How far the maximum is above the mean, as a share of the mean.
    pub imbalance: Option<f64>,
    /// The worst quality among the ranks that have a value.
    pub quality: Quality,
}

/// What the rows of one spread have in common.
fn subject(row: &Row) -> (&str, &Option<String>, &str) {
    (&row.region, &row.graph, &row.kernel)
}

/// A spread for each region, kernel and metric, in the order of the report's rows.
pub fn spreads(report: &Report) -> Result<Vec<Spread>> {
    let shown = report.rows()?;
    let wanted: HashSet<_> = shown.iter().map(subject).collect();
    // --top may have left out some ranks' rows, which still count.
    let mut rows: Vec<Row> =
        report.run.tally.rows().filter(|row| wanted.contains(&subject(row))).collect();
    rows.iter_mut().for_each(|row| row.show_only(|it| report.options.selection.selects_metric(it)));
    Ok(spreads_of(&shown, &rows))
}

/// The spreads of `rows`, arranged as in `order`, which must have the same regions and kernels.
fn spreads_of(order: &[Row], rows: &[Row]) -> Vec<Spread> {
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in order {
        let place = *places.entry(subject(row)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
    }
    rows.iter().for_each(|row| groups[places[&subject(row)]].push(row));
    groups
        .iter()
        .flat_map(|group| (0..group[0].values.len()).map(|metric| spread(group, metric)))
        .collect()
}

fn spread(rows: &[&Row], metric: usize) -> Spread {
    let present = || rows.iter().map(|row| &row.values[metric]).filter(|it| it.value.is_some());
    let numbers = || present().filter_map(|it| it.value);
    let ranks = numbers().count();
    let (mean, max) =
        ((ranks > 0).then(|| numbers().sum::<f64>() / ranks as f64), numbers().reduce(f64::max));
    let first = &rows[0].values[metric];
    Spread {
        region: rows[0].region.clone(),
        graph: rows[0].graph.clone(),
        kernel: rows[0].kernel.clone(),
        metric: first.metric.clone(),
        unit: first.unit.clone(),
        ranks,
        min: numbers().reduce(f64::min),
        mean,
        max,
        imbalance: mean
            .zip(max)
            .map(|(mean, max)| if max == mean { 0.0 } else { (max - mean) / mean.abs() })
            .filter(|it| it.is_finite()),
        quality: present().map(|it| it.quality).max().unwrap_or(Quality::Missing),
    }
}
