//! A chip's domains, and the files of groups that each take one pass.

use crate::target::Target;
use crate::{Answer, print};
use nvcd_core::catalog::{Chip, Domain};
use nvcd_core::cuda::cupti::host::Profiler;
use nvcd_core::plan::pack::{self, Packing};
use nvcd_core::plan::{Progress, group_file};
use nvcd_core::{Error, Result};
use nvcd_records::columns::{Column, ColumnKind, draw};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;

pub fn overview(targets: &[Target]) -> Result<Answer> {
    let (mut text, mut all) = (String::new(), Vec::new());
    for target in targets {
        let catalog = target.catalog()?;
        let domains = catalog.domains();
        let columns = [
            Column::new("domain", ColumnKind::Text, &domains, |it| it.name.clone()),
            Column::new("counters", ColumnKind::Number, &domains, |it| {
                it.counters.len().to_string()
            }),
            Column::new("what it is", ColumnKind::Text, &domains, |it| it.about.clone()),
        ];
        text += &(target.heading() + &draw(columns.iter(), usize::MAX) + &target.footnote());
        let domain = |it: &Domain| json!({"name": it.name, "counters": it.counters.len(), "description": it.about});
        all.push(json!({"chip": target.chip.name, "device": target.device, "domains": Vec::from_iter(domains.iter().map(domain))}));
    }
    Ok(Answer { text, json: all.into() })
}

pub fn write_all(targets: &[Target], size: usize, output: &Path) -> Result<()> {
    let mut by_chip = BTreeMap::new();
    for target in targets {
        let catalog = target.catalog()?;
        let names: Vec<&str> = catalog.counters().map(|counter| &*counter.name).collect();
        // A chip that cannot be asked must not be taken for one on which nothing fits.
        target.chip.count_passes(names.first().map(|name| format!("{name}.sum")))?;
        let folder = output.join(target.folder_name());
        std::fs::create_dir_all(&folder).map_err(Error::file("create", &folder))?;
        print(&target.heading())?;
        let packing =
            by_chip.entry(&target.chip.name).or_insert_with(|| packed(&target.chip, &names, size));
        write(&folder, target, &catalog.domains(), &names, packing, size)?;
    }
    Ok(())
}

fn packed(chip: &Chip, names: &[&str], size: usize) -> Packing {
    let progress = Progress::on_stderr("nvcd-info");
    let fits = |items: &[usize]| {
        chip.passes(items.iter().map(|&item| format!("{}.sum", names[item]))) == Some(1)
    };
    let placed: Vec<String> = names.iter().map(|name| chip.with_domain(name)).collect();
    let placed: Vec<&str> = placed.iter().map(String::as_str).collect();
    pack::within_domains(&placed, size, &fits, &|more| progress.advance(more, names.len()))
}

fn write(
    folder: &Path,
    target: &Target,
    domains: &[Domain],
    names: &[&str],
    packing: &Packing,
    size: usize,
) -> Result<()> {
    let named = |items: &[usize]| -> Vec<&str> { items.iter().map(|&item| names[item]).collect() };
    let mut table = String::new();
    for Domain { name: domain, about, counters } in domains {
        let mut groups: Vec<_> = packing
            .groups
            .iter()
            .map(|it| named(it))
            .filter(|it| counters.contains(&it[0]))
            .collect();
        groups.sort();
        if !groups.is_empty() {
            group_file::write(&folder.join(format!("{domain}.csv")), &groups)?;
        }
        let count = counters.len();
        print(&format!(
            "|INFO|Processing domain: {domain}\n|INFO|\tNumber of events available in this domain: {count}\n\
             |INFO|\tIt counts {about}\n"
        ))?;
        table += &format!("| {domain} | {count} | {} | {about} |\n", groups.len());
    }
    if target.chip.legacy.is_some() {
        table += &format!("\n{}", target.footnote());
        print(&target.footnote())?;
    }
    let alone: Vec<_> = packing.multipass.iter().map(|&item| named(&[item])).collect();
    group_file::write(&folder.join("multipass.csv"), &alone)?;

    let (chip, lines, multipass) = (&target.chip.name, packing.groups.len(), alone.len());
    let engine = if target.chip.profiler == Profiler::Sampler { " --engine sampler" } else { "" };
    let which = target.device.as_ref().filter(|_| target.chip.legacy.is_some());
    let which = which.map_or(format!("--chip {chip}"), |device| format!("-d {}", device.ordinal));
    let readme = format!(
        "# Counter groups for {chip}\n\n\
         Written by `nvcd-info {which} -n {size}{engine}`. A domain is a hardware unit. Each line of a domain's file\n\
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
