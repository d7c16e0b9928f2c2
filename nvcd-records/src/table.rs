//! Rows as a table for a terminal.

use crate::names::{function_name, printable, shorten};
use crate::units::{grouped, human};
use crate::{Quality, Row, Tally, Value};
use comfy_table::{CellAlignment, Table, presets};
use std::collections::BTreeSet;

const NAME_WIDTH: usize = 48;

pub struct Style {
    /// Metrics go side by side if they fit, and otherwise one under another.
    pub width: usize,
    pub full_names: bool,
}

impl Style {
    /// `width` is the terminal's, if the table goes to one.
    pub fn for_width(width: Option<usize>) -> Self {
        Self { width: width.unwrap_or(160), full_names: false }
    }
}

/// Longest first. Launches stay in their order.
pub fn rank_by_time(rows: &mut [Row]) {
    if rows.iter().all(|row| row.launch.is_none()) {
        rows.sort_by(|a, b| b.duration.unwrap_or(0.0).total_cmp(&a.duration.unwrap_or(0.0)));
    }
}

/// The `top` longest rows: what is shown when a program ends.
pub fn render_top(tally: &Tally, top: usize, style: &Style) -> String {
    let mut rows: Vec<Row> = tally.rows().collect();
    rank_by_time(&mut rows);
    let hidden = rows.len().saturating_sub(top);
    rows.truncate(top);
    let mut text = render(&rows, style);
    if hidden > 0 {
        text += &format!("{hidden} shorter rows are not shown.\n");
    }
    text
}

/// One line: the launches, and what measured them.
pub fn account(tally: &Tally) -> String {
    if tally.accounts.seen == 0 && !tally.faults.is_empty() {
        return "nothing was measured, and launches could not be counted".into();
    }
    let ways: BTreeSet<String> = tally
        .plans()
        .iter()
        .map(|plan| {
            let note = plan.note.as_ref().map_or(String::new(), |note| format!(" ({note})"));
            format!("; {} engine on {}{note}", plan.engine, plan.chip)
        })
        .collect();
    let runs = match tally.passes().len() {
        0 | 1 => String::new(),
        runs => format!("in {runs} runs, "),
    };
    printable(&format!("{runs}{}{}", tally.accounts, ways.into_iter().collect::<String>()))
}

pub fn render(rows: &[Row], style: &Style) -> String {
    let Some(first) = rows.first() else { return String::new() };
    let labels = Labels::of(rows, style);
    let mut heading = labels.heading();
    let label_count = heading.len() - 1;

    let beside = |row: &Row| [labels.cells(row), row.values.iter().map(cell).collect()].concat();
    let metrics = first.values.iter().map(|value| printable(&value.metric));
    let wide =
        layout(heading.iter().cloned().chain(metrics).collect(), rows.iter().map(beside), |at| {
            at >= label_count
        });
    if wide.lines().all(|line| line.chars().count() <= style.width) {
        return wide + &legend(rows);
    }

    let stacked = rows.iter().flat_map(|row| {
        let mut cells = labels.cells(row);
        row.values.iter().map(move |value| {
            let blank = vec![String::new(); cells.len()];
            [std::mem::replace(&mut cells, blank), vec![printable(&value.metric), cell(value)]]
                .concat()
        })
    });
    heading.extend(["metric".into(), "value".into()]);
    layout(heading, stacked, |at| at == label_count || at == label_count + 2) + &legend(rows)
}

/// Aligned columns, with no rules.
pub fn layout(
    heading: Vec<String>,
    lines: impl Iterator<Item = Vec<String>>,
    is_number: impl Fn(usize) -> bool,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(heading).add_rows(lines);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if is_number(at) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

type Label = (&'static str, fn(&Row, &Style) -> String);

/// The columns that say whose values a line holds. One that is empty throughout is left out.
struct Labels<'a> {
    columns: Vec<Label>,
    style: &'a Style,
}

impl<'a> Labels<'a> {
    fn of(rows: &[Row], style: &'a Style) -> Self {
        let all: [Label; 4] = [
            ("rank", |row, _| row.rank.map_or(String::new(), |rank| rank.to_string())),
            ("launch", |row, _| row.launch.map_or(String::new(), |launch| launch.to_string())),
            ("region", |row, style| style.region(&row.region)),
            ("kernel", |row, style| style.kernel(&row.kernel)),
        ];
        let is_used = |(_, cell): &Label| rows.iter().any(|row| !cell(row, style).is_empty());
        Self { columns: all.into_iter().filter(is_used).collect(), style }
    }

    fn heading(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.0).chain(["launches"]).map(String::from).collect()
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let names = self.columns.iter().map(|(_, cell)| cell(row, self.style));
        names.chain([grouped(row.launches as f64)]).collect()
    }
}

impl Style {
    pub fn region(&self, path: &str) -> String {
        if self.full_names { printable(path) } else { shorten(&printable(path), NAME_WIDTH) }
    }

    pub fn kernel(&self, name: &str) -> String {
        self.region(if self.full_names { name } else { function_name(name) })
    }
}

fn mark(quality: Quality) -> &'static str {
    match quality {
        Quality::Exact => "",
        Quality::Estimated => "~",
        Quality::Shared => "*",
        Quality::Missing => "missing",
    }
}

pub fn marked(value: Option<f64>, unit: &str, quality: Quality) -> String {
    format!(
        "{}{}",
        mark(quality),
        value.map_or(String::new(), |number| printable(&human(number, unit)))
    )
}

fn cell(value: &Value) -> String {
    marked(value.value, &value.unit, value.quality)
}

/// What each mark in these rows means.
pub fn legend(rows: &[Row]) -> String {
    let values = rows.iter().flat_map(|row| &row.values);
    let doubts: BTreeSet<_> =
        values.filter_map(|it| Some((it.quality, it.reason.as_deref()?))).collect();
    let line = |(quality, reason): (Quality, &str)| match quality {
        Quality::Missing => format!("missing: {}\n", printable(reason)),
        _ => format!("{} {}: {}\n", mark(quality), quality.name(), printable(reason)),
    };
    doubts.into_iter().map(line).collect()
}
