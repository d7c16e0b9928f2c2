//! The CSV of `ncu --csv --print-units base`, for scripts that were written for it.

use super::csv::text;
use super::doubts::{Doubts, note_unmeasured};
use crate::error::Result;
use crate::model::report::Report;
use nvcd_records::units::grouped;
use rustc_hash::FxHashMap;
use std::io::Write;

const COLUMNS: &str = "ID,Process ID,Process Name,Host Name,Kernel Name,Context,Stream,Block Size,Grid Size,Device,CC,\
    Section Name,Metric Name,Metric Unit,Metric Value";
const SECTION: &str = "Command line profiler metrics";

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    note_unmeasured(report);
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(out);
    csv.write_record(COLUMNS.split(','))?;
    // ncu spells a counter out in full, however it was asked for.
    let metrics = nvcd_records::metrics_of(report.run.tally.plans()).into_iter();
    let counters = metrics.filter(|it| {
        it.formula.to_lowercase().starts_with(&format!("{}.", it.name.to_lowercase()))
            || it.formula.eq_ignore_ascii_case(&it.name)
    });
    let full_names: FxHashMap<&str, &str> = counters
        .filter(|it| !it.formula.contains(' '))
        .map(|it| (&*it.name, &*it.formula))
        .collect();

    let (mut id, mut doubts) = (0u64, Doubts::default());
    report.each_row(|row| {
        let Some(launch) = row.launch.as_ref().filter(|_| row.launches > 0) else { return Ok(()) };
        let header = &report.run.headers[launch.process];
        let device = header.device(&launch.device).cloned().unwrap_or_default();
        let extents = |it: &[u32]| format!("({}, {}, {})", it[0], it[1], it[2]);
        let [major, minor] = device.compute_capability;
        let start = [
            id.to_string(),
            header.pid.to_string(),
            text(&header.program).into(),
            text(&header.host).into(),
            text(&if row.kernel.is_empty() {
                row.region.clone()
            } else {
                as_ncu_spells(&row.kernel)
            })
            .into(),
            launch.context.to_string(),
            launch.stream.to_string(),
            extents(launch.shape.block()),
            extents(launch.shape.grid()),
            device.ordinal.to_string(),
            format!("{major}.{minor}"),
        ];
        id += 1;
        for value in &row.values {
            doubts.note(value);
            let name = text(full_names.get(&*value.metric).unwrap_or(&&*value.metric));
            let (unit, figure) = (unit(&value.unit), value.value.map_or("n/a".into(), figure));
            csv.write_record(start.iter().map(String::as_str).chain([
                SECTION,
                &name,
                &text(&unit),
                &figure,
            ]))?;
        }
        Ok(())
    })?;
    Ok(csv.flush()?)
}

fn unit(unit: &str) -> String {
    let short = |part| match part {
        "nanosecond" => "ns",
        "second" => "s",
        "instruction" => "inst",
        "percent" => "%",
        other => other,
    };
    unit.split('/').map(short).collect::<Vec<_>>().join("/")
}

fn figure(value: f64) -> String {
    let rounded = format!("{:.2}", value.abs());
    match rounded.split_once('.') {
        Some((whole, hundredths)) if value.fract() != 0.0 => {
            format!(
                "{}{}.{hundredths}",
                if value < 0.0 { "-" } else { "" },
                grouped(whole.parse().unwrap_or(0.0))
            )
        }
        _ => grouped(value),
    }
}

/// `f(const T *)` for `f(T const*)`, for the plain types that kernels mostly take.
fn as_ncu_spells(name: &str) -> String {
    let Some((function, parameters)) = name.strip_suffix(')').and_then(|it| it.rsplit_once('('))
    else {
        return name.into();
    };
    let spelled = |parameter: &str| {
        let plain = parameter.trim_end_matches('*');
        let stars = &parameter[plain.len()..];
        let plain = match plain.strip_suffix(" const").filter(|it| !it.contains(['<', '>', '*'])) {
            Some(kind) => format!("const {kind}"),
            None => plain.into(),
        };
        if stars.is_empty() { plain } else { format!("{plain} {stars}") }
    };
    format!("{function}({})", parameters.split(", ").map(spelled).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_as_ncu_does() {
        assert_eq!(
            as_ncu_spells("copy16(float4 const*, float4*, int)"),
            "copy16(const float4 *, float4 *, int)"
        );
        assert_eq!([1234567.0, 1999.999, -0.5].map(figure), ["1,234,567", "2,000.00", "-0.50"]);
    }
}
