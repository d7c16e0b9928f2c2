//! What one name means on one chip.

use crate::Answer;
use nvcd_core::catalog::legacy::ABOUT_LETTERS;
use nvcd_core::catalog::{Catalog, Origin, Resolved, domains, old_names};
use nvcd_core::request::Request;
use nvcd_core::request::sets::Set;
use nvcd_core::request::variables::Variables;
use nvcd_core::{Error, Result};
use nvcd_records::names::printable;
use serde_json::json;

pub fn explain(catalog: &Catalog, name: &str) -> Result<Answer> {
    if let Some(name) = domains::domain_named_by(&name.to_lowercase()) {
        return domain(catalog, name);
    }
    match (
        catalog.resolve_name(name, Origin::Event),
        Set::find(name, &Variables::from_environment()),
    ) {
        (Ok(metric), _) => of_metric(catalog, &metric),
        (Err(_), Ok(set)) => of_set(catalog, set),
        (Err(_), Err(error)) if nvcd_core::request::sets::is_path(name) => Err(error),
        (Err(error), Err(_)) => Err(error),
    }
}

fn domain(catalog: &Catalog, name: &str) -> Result<Answer> {
    let (domains, chip, is_old) =
        (catalog.domains(), &catalog.chip.name, catalog.chip.legacy.is_some());
    let Some(domain) = domains.iter().find(|domain| domain.name == name) else {
        let known: Vec<&str> = domains.iter().map(|domain| &*domain.name).collect();
        let why = if is_old {
            ABOUT_LETTERS
        } else {
            "Older GPUs had letters, and today's have hardware units."
        };
        return Err(Error::Request(format!(
            "{chip} has no {name}. {why} Its domains are {}",
            known.join(", ")
        )));
    };
    let (about, count) = (&domain.about, domain.counters.len());
    let rest = match is_old {
        true => format!("events:\n  {}\n{ABOUT_LETTERS}", domain.counters.join("\n  ")),
        false => format!("counters: see `--list ^{}__`.", domains::unit_of(domain.counters[0])),
    };
    Ok(Answer {
        text: format!("{name} is {about}.\nOn {chip} it has {count} {rest}\n"),
        json: json!({"name": name, "kind": "domain", "description": about, "counters": count}),
    })
}

fn of_metric(catalog: &Catalog, metric: &Resolved) -> Result<Answer> {
    let (name, inputs) = (&metric.name, metric.formula.names());
    let counted = catalog.chip.count_passes(&inputs);
    let passes = counted.as_ref().ok();
    let mut text = format!("{name} = {}\n", metric.formula);
    let mut line = |label: &str, value: &str| text += &format!("  {label:9}{value}\n");
    if catalog.chip.legacy.is_none() && old_names::find(name, Origin::Event).is_some() {
        line("origin", "an old name, of nvprof and libnvcd, in its old unit");
    }
    line("unit", if metric.unit.is_empty() { "none" } else { &metric.unit });
    match &counted {
        Ok(passes) => line("passes", &passes.to_string()),
        Err(error) if catalog.chip.legacy.is_some() => line("passes", &error.cause()),
        Err(_) => line("passes", "its counters cannot share a configuration"),
    }
    if let Some(doubt) = &metric.doubt {
        line("quality", &format!("{}: {}", doubt.quality.name(), doubt.reason));
    }
    let suffixes = catalog
        .split(name)
        .map(|(base, _)| catalog.suffixes(base))
        .transpose()?
        .unwrap_or_default();
    if !suffixes.is_empty() {
        let brief: Vec<&str> = suffixes
            .iter()
            .map(String::as_str)
            .filter(|it| {
                !it.starts_with(".avg.") && !it.starts_with(".min.") && !it.starts_with(".max.")
            })
            .collect();
        line("suffixes", &brief.join(" "));
    }

    let mut counters = Vec::new();
    for input in inputs {
        let about = catalog.properties(input)?.description;
        text += &format!("{input}: {about}\n");
        counters.push(json!({"name": input, "description": about}));
    }
    let formula = metric.formula.to_string();
    let json = json!({"name": name, "kind": "metric", "formula": formula, "unit": metric.unit, "passes": passes,
        "doubt": metric.doubt, "suffixes": suffixes, "counters": counters});
    Ok(Answer { text, json })
}

fn of_set(catalog: &Catalog, set: Set) -> Result<Answer> {
    let metrics = catalog.resolve(&Request { sets: vec![set.clone()], ..Request::default() })?;
    let definitions: Vec<_> =
        set.members.iter().cloned().chain(Set::built_in().flat_map(|set| set.members)).collect();
    let mut text = printable(&format!("The set {}: {}", set.name, set.summary)) + "\n";
    let mut members = Vec::new();
    for metric in metrics {
        let about = definitions
            .iter()
            .find(|it| it.name == metric.name && !it.about.is_empty())
            .map_or("", |it| &it.about);
        text += &format!(
            "{}\n    = {}\n",
            printable(&format!("{}: {about}", metric.name)),
            metric.formula
        );
        members.push(json!({"name": metric.name, "description": about, "unit": metric.unit, "formula": metric.formula.to_string()}));
    }
    Ok(Answer {
        text,
        json: json!({"name": set.name, "kind": "set", "description": set.summary, "metrics": members}),
    })
}
