//! A printer for each format, all over the same rows.

mod csv;
mod json;
mod table;

use crate::options::{Format, Options};
use nvcd_records::Run;
use std::io::{self, Write};

pub fn write(run: &Run, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    match options.format {
        Format::Table => table::write(run, options, out),
        Format::Csv => csv::write(run, options.by, out),
        Format::Json => json::write(run, options.by, out),
    }
}
