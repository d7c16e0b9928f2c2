//! The event and metric names of nvprof and libnvcd.

use super::Origin;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Debug, Deserialize)]
pub struct OldName {
    pub kind: Origin,
    pub name: String,
    pub formula: Option<String>,
    pub unit: Option<String>,
    pub parts: Option<u32>,
}

pub static ALL: LazyLock<Vec<OldName>> = LazyLock::new(|| {
    let table = &include_bytes!("../../data/old_names.csv")[..];
    let mut reader = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(table);
    reader.deserialize().collect::<Result<_, _>>().expect("a test reads the built-in table")
});

/// `inst_executed` is both an event and a metric, so the list that it came from decides.
pub fn find(name: &str, origin: Origin) -> Option<&'static OldName> {
    ALL.iter()
        .filter(|old| old.name.eq_ignore_ascii_case(name))
        .min_by_key(|old| old.kind != origin)
}
