//! `--section`, and the names of ncu's sets after `--set`.

use nvcd_core::request::ncu_lists;
use nvcd_core::request::sets::Set;
use nvcd_core::request::variables::{METRICS, SET, Variables};
use nvcd_core::{Result, os};
use std::collections::BTreeSet;
use std::ffi::OsString;

/// Adds the sections' metrics to the request. A set of the user's own hides ncu's of that name.
pub fn add(sections: &[String], variables: &mut Variables) -> Result<()> {
    let asked = variables.text(SET).unwrap_or_default();
    let (mut names, mut sets) = (Vec::from(sections), Vec::new());
    for name in asked.split(',').map(str::trim) {
        match ncu_lists::set(name).filter(|_| !Set::is_users_own(name, variables)) {
            Some(sections) => names.extend_from_slice(sections),
            None => sets.push(name),
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    let (mut lists, mut lacking) = (Vec::<OsString>::new(), BTreeSet::new());
    for name in &names {
        for (name, section) in ncu_lists::sections(name)? {
            lists.extend(section.metrics.split_whitespace().map(OsString::from));
            sets.extend(section.sets.iter().map(String::as_str));
            lacking.extend(section.lacks.as_ref().map(|it| format!("{name} lacks {it}")));
            lacking.extend(section.instead.as_ref().map(|_| format!("{name} is left out")));
        }
    }
    if !lacking.is_empty() {
        os::say(format_args!("in nvcd, {}", Vec::from_iter(lacking).join("; ")));
    }
    lists.extend(variables.raw(METRICS).map(OsString::from));
    if !lists.is_empty() {
        variables.set(METRICS, lists.join("\n".as_ref() as &std::ffi::OsStr));
    }
    variables.set(SET, sets.join(","));
    Ok(())
}
