//! A chip's domains, and the files of groups that each take one pass.

use crate::target::Target;
use crate::{Answer, print};
use nvcd_core::catalog::domains::{describe, domain_name, unit_of};
use nvcd_core::catalog::{Catalog, Chip};
use nvcd_core::cupti::host::Profiler;
use nvcd_core::plan::pack::{self, Packing};
use nvcd_core::plan::{Progress, group_file};
use nvcd_core::{Error, Result};
use nvcd_records::columns::{Column, Kind, draw};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

/// How many counters each hardware unit has.
pub fn units(catalog: &Catalog) -> BTreeMap<&str, usize> {
    let mut units = BTreeMap::new();
    catalog.counters().for_each(|counter| *units.entry(unit_of(&counter.name)).or_default() += 1);
    units
}

pub fn overview(targets: &[Target]) -> Result<Answer> {
    let (mut text, mut all) = (String::new(), Vec::new());
    for target in targets {
        let catalog = target.catalog()?;
        let units = units(&catalog);
        let listed = Vec::from_iter(&units);
        let columns = [
            Column::new("domain", Kind::Text, &listed, |it| domain_name(it.0)),
            Column::new("counters", Kind::Number, &listed, |it| it.1.to_string()),
            Column::new("what it is", Kind::Text, &listed, |it| describe(it.0).into()),
        ];
        text += &(target.heading() + &draw(columns.iter(), usize::MAX));
        let domain = |(unit, count): (&&str, _)| json!({"name": domain_name(unit), "counters": count, "description": describe(unit)});
        all.push(json!({"chip": target.chip.name, "device": target.device, "domains": Vec::from_iter(units.iter().map(domain))}));
    }
    Ok(Answer { text, json: all.into() })
}

pub fn write_all(targets: &[Target], size: usize, output: &Path) -> Result<()> {
    let mut by_chip = BTreeMap::new();
    for target in targets {
        let folder = output.join(target.folder_name());
        std::fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        print(&target.heading())?;
        let catalog = target.catalog()?;
        let names: Vec<&str> = catalog.counters().map(|counter| &*counter.name).collect();
        let packing =
            by_chip.entry(&target.chip.name).or_insert_with(|| packed(&target.chip, &names, size));
        write(&folder, &catalog, &names, packing, size)?;
    }
    Ok(())
}

fn packed(chip: &Chip, names: &[&str], size: usize) -> Packing {
    let progress = Progress::on_stderr("nvcd-info");
    let fits = |items: &[usize]| {
        chip.passes(items.iter().map(|&item| format!("{}.sum", names[item]))) == Some(1)
    };
    pack::within_domains(names, size, &fits, &|more| progress.advance(more, names.len()))
}

fn write(
    folder: &Path,
    catalog: &Catalog,
    names: &[&str],
    packing: &Packing,
    size: usize,
) -> Result<()> {
    let named = |items: &[usize]| -> Vec<&str> { items.iter().map(|&item| names[item]).collect() };
    let mut table = String::new();
    for (unit, count) in units(catalog) {
        let domain = domain_name(unit);
        let mut groups: Vec<_> =
            packing.groups.iter().map(|it| named(it)).filter(|it| unit_of(it[0]) == unit).collect();
        groups.sort();
        if !groups.is_empty() {
            group_file::write(&folder.join(format!("{domain}.csv")), &groups)?;
        }
        print(&format!(
            "|INFO|Processing domain: {domain}\n|INFO|\tNumber of events available in this domain: {count}\n\
             |INFO|\tIt counts {}\n",
            describe(unit)
        ))?;
        table += &format!("| {domain} | {count} | {} | {} |\n", groups.len(), describe(unit));
    }
    let alone: Vec<_> = packing.multipass.iter().map(|&item| named(&[item])).collect();
    group_file::write(&folder.join("multipass.csv"), &alone)?;

    let (chip, lines, multipass) = (&catalog.chip.name, packing.groups.len(), alone.len());
    let engine = if catalog.chip.profiler == Profiler::Sampler { " --engine sampler" } else { "" };
    let readme = format!(
        "# Counter groups for {chip}\n\n\
         Written by `nvcd-info --chip {chip} -n {size}{engine}`. A domain is a hardware unit. Each line of a domain's file\n\
         takes one pass, and can go in `BENCH_EVENTS` as it is. A name with no rollup means its `.sum`.\n\
         The {multipass} counters in `multipass.csv` need several passes even alone.\n\n\
         | Domain | Counters | Lines | What it is |\n|---|---|---|---|\n{table}"
    );
    let path = folder.join("README.md");
    std::fs::write(&path, readme).map_err(Error::file("write", &path))?;
    print(&format!(
        "Wrote {lines} groups, and {multipass} counters that need several passes, to {}\n",
        folder.display()
    ))
}
