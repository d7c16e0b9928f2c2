//! A comparison as columns and a closing line, for people.

use crate::model::baseline::Figure;
use crate::model::compare::Change;
use nvcd_records::columns::{Column, ColumnKind};
use nvcd_records::names::printable;
use nvcd_records::table::{Style, graph_column, marked};

pub fn columns(changes: &[Change], style: &Style) -> Vec<Column> {
    let side = |heading, pick: fn(&Change) -> Option<Figure>| {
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
        graph_column(changes, |it| &it.graph),
        Column::new("kernel", ColumnKind::Name, changes, |it| style.kernel(&it.kernel)),
        Column::new("metric", ColumnKind::Name, changes, |it| printable(&it.metric)),
        side("base", |it| it.base),
        side("new", |it| it.new),
        Column::new("change", ColumnKind::Number, changes, percent),
        Column::new("outcome", ColumnKind::Text, changes, |it| it.outcome.name().into()),
    ];
    all.into_iter().filter(Column::is_used).collect()
}

/// How many changes have each outcome. They must be sorted by it.
pub fn summary(changes: &[Change]) -> String {
    let counts = changes
        .chunk_by(|a, b| a.outcome == b.outcome)
        .map(|same| format!("{} {}", same.len(), same[0].outcome.name()));
    counts.collect::<Vec<_>>().join(", ")
}
