//! Which engine a request gets.

use super::{counters_of, drop_optional_to_fit};
use crate::catalog::{Catalog, Chip, Resolved, sampling};
use crate::cuda::cupti::host::Profiler;
use crate::error::{Error, Result};
use crate::request::{DEFAULT_SET, EngineKind, Request};
use nvcd_records::Formula;
use rustc_hash::FxHashSet;

const NAMES_SHOWN: usize = 4;

pub struct Choice {
    pub engine: EngineKind,
    pub chip: Chip,
    pub metrics: Vec<Resolved>,
    /// Why `auto` did not take the sampler.
    pub note: Option<String>,
}

/// `obstacle` is why the sampler cannot be had here, whatever is asked for.
pub fn choose(chip: &Chip, request: &Request, obstacle: Option<&str>) -> Result<Choice> {
    let under = |engine, profiler| {
        let chip = chip.under(profiler);
        let mut metrics = Catalog::new(chip.clone())?.resolve(request)?;
        share_the_count_of_warps(&mut metrics);
        drop_optional_to_fit(&chip, &mut metrics);
        Ok::<_, Error>(Choice { engine, chip, metrics, note: None })
    };
    match request.engine {
        None | Some(EngineKind::Range) if chip.legacy.is_some() => {
            return under(EngineKind::Legacy, Profiler::Range);
        }
        Some(EngineKind::Range) => return under(EngineKind::Range, Profiler::Range),
        Some(engine) => {
            return chip.require_turing("sampling").and_then(|()| under(engine, Profiler::Sampler));
        }
        None => {}
    }
    let range = under(EngineKind::Range, Profiler::Range);
    if let Some(obstacle) = obstacle {
        return Ok(Choice { note: Some(obstacle.into()), ..range? });
    }
    let may_lack = |metric: &Resolved| {
        metric.optional && request.sets.iter().all(|set| set.name == DEFAULT_SET)
    };
    let sampler = under(EngineKind::Sampler, Profiler::Sampler).ok().filter(|sampler| {
        let names: FxHashSet<&str> = sampler.metrics.iter().map(|own| &*own.name).collect();
        let has = |metric: &Resolved| may_lack(metric) || names.contains(&*metric.name);
        is_exact_in_one_pass(&sampler.chip, &sampler.metrics)
            && range.iter().flat_map(|it| &it.metrics).all(has)
    });
    if let Some(sampler) = sampler {
        return Ok(sampler);
    }
    let range = range?;
    Ok(Choice { note: what_to_drop(&range), ..range })
}

/// The two forms of that counter do not fit one pass, so `occupancy` takes the plain one if it is read anyway.
fn share_the_count_of_warps(metrics: &mut [Resolved]) {
    const PLAIN: &str = "sm__warps_active.";
    if metrics.iter().flat_map(|it| it.formula.names()).any(|it| it.starts_with(PLAIN))
        && let Some(own) = metrics.iter_mut().find(|it| it.name.eq_ignore_ascii_case("occupancy"))
        && let Ok(plain) =
            Formula::parse(&own.formula.to_string().replace("sm__warps_active_realtime.", PLAIN))
    {
        own.formula = plain;
    }
}

fn is_exact_in_one_pass<'a>(chip: &Chip, metrics: impl IntoIterator<Item = &'a Resolved>) -> bool {
    let counters = counters_of(metrics);
    counters.iter().all(|name| sampling::is_exact(name)) && chip.passes(&counters) == Some(1)
}

/// Says what keeps a request from the sampler. For a long one that would be slow to find.
fn what_to_drop(range: &Choice) -> Option<String> {
    let chip = range.chip.under(Profiler::Sampler);
    if range.metrics.len() > 24 {
        return Some("the faster sampler takes only a few counters at once".into());
    }
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for metric in &range.metrics {
        kept.push(metric);
        if !is_exact_in_one_pass(&chip, kept.iter().copied()) {
            kept.pop();
            let why = match counters_of([metric]) {
                own if chip.passes(&own).is_none() => "it cannot be sampled",
                own if !own.iter().all(|name| sampling::is_exact(name)) => {
                    "sampling only estimates it"
                }
                _ => "it needs another pass",
            };
            dropped.push(format!("{} ({why})", metric.name));
        }
    }
    let more = dropped
        .len()
        .checked_sub(NAMES_SHOWN + 1)
        .map_or(String::new(), |more| format!(" and {} more", more + 1));
    dropped.truncate(NAMES_SHOWN);
    match (kept.is_empty(), dropped.is_empty()) {
        (true, _) => Some(format!(
            "the faster sampler can give none of these exactly: {}{more}",
            dropped.join(", ")
        )),
        (_, true) => {
            Some("the faster sampler lacks a counter that a member of the set has for it".into())
        }
        _ => Some(format!("for the faster sampler, drop {}{more}", dropped.join(", "))),
    }
}
