//! A printer for each format, all over the same rows.

mod csv;
mod dashing;
mod doubts;
mod html;
mod json;
mod libnvcd;
pub mod markdown;
mod ncu;
mod nvbit;
mod rates;
mod table;
mod trace;

use crate::args::{Format, Options, Rows, name_of};
use crate::error::{Error, Result};
use crate::model::baseline::Baseline;
use crate::model::report::Report;
use crate::output::write_to;

pub fn write(options: &Options) -> Result<()> {
    let (format, output) = (options.format, options.output.as_deref());
    let allowed: &[Rows] = match format {
        Format::Table | Format::Csv | Format::Json | Format::Markdown => &[],
        Format::Html => &[Rows::Kernel],
        Format::Trace | Format::NcuCsv | Format::Libnvcd | Format::Nvbit => &[Rows::Launch],
        Format::Dashing | Format::Baseline => &[Rows::Kernel, Rows::Region],
    };
    let by = options.by.or(allowed.first().copied()).unwrap_or(Rows::Kernel);
    if !allowed.is_empty() && !allowed.contains(&by) {
        let (format, by) = (name_of(format), name_of(by));
        return Err(Error::Request(format!(
            "--format {format} has no form by {by}. Leave --by out"
        )));
    }
    let (path, base) = match (format, &options.runs[..]) {
        (Format::Dashing, _) => return dashing::write(options),
        (_, [path]) => (path, None),
        (Format::Html, [base, path]) => (path, Some(base.as_path())),
        _ => return Err(Error::Request("give one run. --format html takes two to compare, dashing any number, and `nvcd-report diff` two".into())),
    };
    let report = Report::read(path, by, options)?;
    write_to(output, |out| match format {
        Format::Table | Format::Markdown => table::write(&report.ranked()?, out),
        Format::Csv => csv::write(&report, out),
        Format::Json => json::write(&report, out),
        Format::Html => html::write(&report.ranked()?, base, out),
        Format::Trace => trace::write(&report, out),
        Format::NcuCsv => ncu::write(&report, out),
        Format::Libnvcd => libnvcd::write(&report, out),
        Format::Nvbit => nvbit::write(&report, out),
        Format::Baseline | Format::Dashing => {
            Baseline::of(&report.run, by, report.rows()?, path)?.write(out)
        }
    })
}
