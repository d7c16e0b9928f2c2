//! An event's sum, mean and extremes over a unit's instances, which libnvcd's lines show.

use crate::catalog::{Chip, Origin, ROLLUPS, Resolved};
use nvcd_records::Formula;
use rustc_hash::FxHashSet;

/// The counter's name without its rollup.
pub fn stem(name: &str) -> Option<&str> {
    ROLLUPS.iter().find_map(|rollup| name.strip_suffix(rollup))
}

/// An event's formula over each of [`ROLLUPS`]. The extremes of a sum of counters are not known.
fn over_rollups(metric: &Resolved) -> Option<[Option<Formula>; 4]> {
    let formula = Some(&metric.formula).filter(|_| metric.origin == Origin::Event)?;
    Some(ROLLUPS.map(|rollup| {
        let is_known = formula.names().len() == 1 || matches!(rollup, ".sum" | ".avg");
        let rolled =
            |name: &str| stem(name).map(|stem| Formula::Name(format!("{stem}{rollup}"))).ok_or(());
        formula.substitute(&mut { rolled }).ok().filter(|_| is_known && formula.is_linear())
    }))
}

/// Adds events' other rollups, which come from the same hardware and so cost no pass.
pub fn add_to(groups: &mut [Vec<String>], metrics: &[Resolved], chip: &Chip) {
    let formulas: Vec<Formula> =
        metrics.iter().filter_map(over_rollups).flatten().flatten().collect();
    let exists =
        |name: &&str| chip.legacy.as_ref().is_none_or(|it| it.find(name, Origin::Event).is_some());
    let wanted: FxHashSet<&str> = formulas.iter().flat_map(Formula::names).filter(exists).collect();
    for group in groups {
        let mut present: FxHashSet<String> = group.iter().cloned().collect();
        let siblings = group
            .iter()
            .filter_map(|name| stem(name))
            .flat_map(|stem| ROLLUPS.map(|it| format!("{stem}{it}")));
        let more: Vec<String> = siblings
            .filter(|name| wanted.contains(&**name) && present.insert(name.clone()))
            .collect();
        group.extend(more);
    }
}

/// An event's rollups, as a plan stores them. An event with no sum, such as a ratio, has its own value in that place.
pub fn formulas(
    metric: &Resolved,
    is_measured: impl Fn(&str) -> bool,
) -> Option<[Option<String>; 4]> {
    let mut formulas =
        over_rollups(metric)?.map(|it| it.filter(|it| it.names().into_iter().all(&is_measured)));
    formulas[0].get_or_insert(metric.formula.clone());
    Some(formulas.map(|formula| formula.map(|it| it.to_string())))
}
