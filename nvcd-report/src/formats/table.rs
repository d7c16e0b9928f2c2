//! For a terminal.

use crate::options::{Options, Rows};
use crate::ranks::{Spread, spreads};
use nvcd_records::names::printable;
use nvcd_records::table::{self, Style};
use nvcd_records::units::human;
use nvcd_records::{Row, Run};
use std::io::{self, Write};

pub fn write(run: &Run, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let terminal =
        terminal_size::terminal_size_of(io::stdout()).filter(|_| options.output.is_none());
    let style = Style {
        full_names: options.full_names,
        ..Style::for_width(terminal.map(|(width, _)| width.0.into()))
    };
    let mut rows: Vec<Row> = run.tally.rows().collect();
    table::rank_by_time(&mut rows);
    let text = if options.by == Rows::Rank {
        across_ranks(&rows, &style)
    } else {
        table::render(&rows, &style)
    };
    writeln!(out, "{text}{}", table::account(&run.tally))
}

fn across_ranks(rows: &[Row], style: &Style) -> String {
    let line = |spread: Spread| {
        let figure = |value: Option<f64>| table::marked(value, &spread.unit, spread.quality);
        vec![
            style.region(&spread.region),
            style.kernel(&spread.kernel),
            printable(&spread.metric),
            spread.ranks.to_string(),
            figure(spread.min),
            figure(spread.mean),
            figure(spread.max),
            spread.imbalance.map_or(String::new(), |share| human(share * 100.0, "percent")),
        ]
    };
    let heading =
        ["region", "kernel", "metric", "ranks", "minimum", "mean", "maximum", "imbalance"];
    table::layout(heading.map(String::from).into(), spreads(rows).into_iter().map(line), |at| {
        at >= 3
    }) + &table::legend(rows)
}
