//! One object: the run, its account of launches, and its rows. docs/reports.md describes it.

use crate::options::Rows;
use crate::ranks::{Spread, spreads};
use nvcd_records::{Accounts, Header, Row, Run, Tally};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    complete: bool,
    problems: Vec<&'a String>,
    notes: &'a [String],
    processes: &'a [Header],
    launches: &'a Accounts,
    #[serde(serialize_with = "each_row")]
    rows: &'a Tally,
    #[serde(skip_serializing_if = "Option::is_none")]
    across_ranks: Option<Vec<Spread>>,
}

fn each_row<S: Serializer>(tally: &&Tally, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(tally.rows())
}

pub fn write(run: &Run, by: Rows, out: &mut dyn Write) -> io::Result<()> {
    let report = Report {
        schema: SCHEMA_VERSION,
        complete: run.is_complete(),
        problems: run.tally.faults.iter().chain(&run.problems).collect(),
        notes: &run.tally.notes,
        processes: &run.headers,
        launches: &run.tally.accounts,
        rows: &run.tally,
        across_ranks: (by == Rows::Rank).then(|| spreads(&run.tally.rows().collect::<Vec<Row>>())),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
