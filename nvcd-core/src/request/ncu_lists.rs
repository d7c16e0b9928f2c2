//! The names of ncu's sets, sections and groups, and what nvcd measures for each.

use crate::error::{Error, Result};
use regex_lite::Regex;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml::from_str(include_str!("ncu_lists.toml")).expect("a test reads the built-in table")
});

type Lists = BTreeMap<String, NcuList>;

#[derive(Deserialize)]
struct Known {
    set: BTreeMap<String, Vec<String>>,
    section: Lists,
    group: Lists,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NcuList {
    pub metrics: String,
    pub sets: Vec<String>,
    pub lacks: Option<String>,
    pub instead: Option<String>,
}

/// The names of the sections in one of ncu's sets.
pub fn set(name: &str) -> Option<&'static [String]> {
    KNOWN.set.get(&name.to_lowercase()).map(Vec::as_slice)
}

/// By name, or by `regex:` and a pattern for the whole name. That may give some that nvcd lacks, which
/// have no metrics, but not those alone.
pub fn sections(name: &str) -> Result<Vec<(&'static str, &'static NcuList)>> {
    let Some(pattern) = name.strip_prefix("regex:") else {
        return Ok(vec![find(&KNOWN.section, "section", name)?]);
    };
    let regex = Regex::new(&format!("^(?:{pattern})$"))
        .map_err(|cause| Error::Request(format!("--section `{name}` is not valid: {cause}")))?;
    let matched = KNOWN.section.iter().filter(|it| regex.is_match(it.0));
    let matched = Vec::from_iter(matched.map(|(name, list)| (&**name, list)));
    if matched.iter().any(|it| it.1.instead.is_none()) {
        return Ok(matched);
    }
    let refusal = matched.first().and_then(|it| find(&KNOWN.section, "section", it.0).err());
    Err(refusal.unwrap_or_else(|| unknown(&KNOWN.section, "section", name)))
}

pub fn group(name: &str) -> Result<&'static NcuList> {
    Ok(find(&KNOWN.group, "group", name)?.1)
}

fn find(lists: &'static Lists, kind: &str, name: &str) -> Result<(&'static str, &'static NcuList)> {
    match lists.iter().find(|it| it.0.eq_ignore_ascii_case(name)) {
        Some((name, NcuList { instead: Some(cure), .. })) => {
            Err(Error::Request(format!("nvcd has no {kind} {name}. {cure}")))
        }
        Some((name, list)) => Ok((name, list)),
        None => Err(unknown(lists, kind, name)),
    }
}

fn unknown(lists: &Lists, kind: &str, name: &str) -> Error {
    let known = Vec::from_iter(lists.iter().filter(|it| it.1.instead.is_none()).map(|it| &**it.0));
    Error::Request(format!("nvcd has no {kind} `{name}`. It has: {}", known.join(", ")))
}
