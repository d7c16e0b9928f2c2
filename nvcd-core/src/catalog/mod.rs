//! What a chip offers: its own metrics, their domains, old names and named sets.

pub mod domains;
pub mod old_names;
mod resolve;
pub mod sampling;
pub mod sets;

pub use resolve::{Origin, Resolved};

use crate::cupti::host::{Config, Host, Kind, Profiler, Properties};
use crate::cupti::{Cupti, Names};
use crate::error::{Error, Result};
use nvcd_records::{Combine, DURATION};
use rustc_hash::FxHashMap;

/// Taken from the launch, not from the hardware. It is ncu's name for it.
pub const GRID_SIZE: &str = "launch__grid_size";
pub const ROLLUPS: [&str; 4] = [".sum", ".avg", ".max", ".min"];

/// One chip, as one profiler sees it.
#[derive(Clone)]
pub struct Chip {
    cupti: &'static Cupti,
    pub name: String,
    pub profiler: Profiler,
}

impl Chip {
    pub fn new(cupti: &'static Cupti, name: &str, profiler: Profiler) -> Result<Self> {
        let known = cupti.chips()?;
        match known.iter().find(|chip| chip.eq_ignore_ascii_case(name.trim())) {
            Some(name) => Ok(Self { cupti, name: name.clone(), profiler }),
            None => Err(Error::UnknownChip { asked: name.into(), known: known.join(" ") }),
        }
    }

    pub fn of(cupti: &'static Cupti, device: &nvcd_records::Device) -> Result<Self> {
        Self::new(cupti, &cupti.chip_of(device)?, Profiler::Range)
    }

    pub fn under(&self, profiler: Profiler) -> Self {
        Self { profiler, ..self.clone() }
    }

    pub fn configure<S: AsRef<str>>(&self, metrics: impl IntoIterator<Item = S>) -> Result<Config> {
        let host = Host::new(self.cupti, &self.name, self.profiler)?;
        // The sampler takes the duration from timestamps.
        let is_counted = |name: &str| {
            name != GRID_SIZE && (self.profiler == Profiler::Range || name != DURATION)
        };
        let counted: Vec<S> =
            metrics.into_iter().filter(|name| is_counted(name.as_ref())).collect();
        host.configure(if counted.is_empty() {
            Names::new([sampling::WITNESS])
        } else {
            Names::new(counted)
        })
    }

    /// By CUPTI's own scheduler. `None` if the metrics cannot share a configuration.
    pub fn passes<S: AsRef<str>>(&self, metrics: impl IntoIterator<Item = S>) -> Option<usize> {
        self.configure(metrics).ok().map(|config| config.passes)
    }
}

/// A metric without its suffix.
#[derive(Clone, Debug)]
pub struct Base {
    pub name: String,
    pub kind: Kind,
}

impl Base {
    /// What the name means on its own.
    pub fn with_default_suffix(&self) -> String {
        self.name.clone()
            + match self.kind {
                Kind::Counter => ".sum",
                Kind::Ratio => ".ratio",
                Kind::Throughput => ".avg.pct_of_peak_sustained_elapsed",
            }
    }

    /// Dotted names are other metrics again, arranged for NVIDIA's own tools.
    pub fn is_listed(&self) -> bool {
        !self.name.contains('.')
    }
}

pub struct Catalog {
    pub chip: Chip,
    host: Host,
    bases: Vec<Base>,
    by_lower_case: FxHashMap<String, usize>,
}

impl Catalog {
    pub fn new(chip: Chip) -> Result<Self> {
        let host = Host::new(chip.cupti, &chip.name, chip.profiler)?;
        let mut bases = Vec::new();
        for kind in [Kind::Counter, Kind::Ratio, Kind::Throughput] {
            bases.extend(host.base_metrics(kind)?.into_iter().map(|name| Base { name, kind }));
        }
        bases.sort_by(|a, b| a.name.cmp(&b.name));
        bases.dedup_by(|a, b| a.name == b.name);
        let by_lower_case =
            bases.iter().enumerate().map(|(at, base)| (base.name.to_lowercase(), at)).collect();
        Ok(Self { chip, host, bases, by_lower_case })
    }

    /// Sorted by name.
    pub fn listed(&self) -> impl Iterator<Item = &Base> {
        self.bases.iter().filter(|base| base.is_listed())
    }

    pub fn counters(&self) -> impl Iterator<Item = &Base> {
        self.listed().filter(|base| base.kind == Kind::Counter)
    }

    /// The metric that `name` begins with, in any case, and the rest of `name` in lower case.
    pub fn split(&self, name: &str) -> Option<(&Base, String)> {
        let name = name.to_lowercase();
        let mut ends = name.match_indices('.').map(|(at, _)| at).chain([name.len()]);
        ends.find_map(|end| {
            Some((&self.bases[*self.by_lower_case.get(&name[..end])?], name[end..].into()))
        })
    }

    pub fn suffixes(&self, base: &Base) -> Result<Vec<String>> {
        let mut suffixes = self.host.suffixes(&base.name, base.kind)?;
        suffixes.sort();
        suffixes.dedup();
        Ok(suffixes)
    }

    pub fn properties(&self, metric: &str) -> Result<Properties> {
        if metric == GRID_SIZE {
            return Ok(Properties {
                description: "thread blocks, from the launch's shape".into(),
                unit: "block".into(),
            });
        }
        self.host.properties(metric)
    }
}

/// How the values of a metric, named in full, are put together over launches.
pub fn combine_of(metric: &str) -> Combine {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| metric.ends_with(ending));
    let counted = metric
        .trim_end_matches(".peak_sustained_active")
        .trim_end_matches(".peak_sustained_elapsed");
    if metric.starts_with("gpu__time_start") {
        Combine::Min
    } else if metric.starts_with("gpu__time_end") {
        Combine::Max
    } else if counted.ends_with(".sum") || counted.ends_with(".avg") || !counted.contains('.') {
        Combine::Sum
    } else if counted.ends_with(".min") {
        Combine::Min
    } else if counted.ends_with(".max") {
        Combine::Max
    } else if ends_with(&[".peak_sustained", ".peak_sustained_elapsed.per_second", ".max_rate"]) {
        Combine::Peak
    } else {
        Combine::Ratio
    }
}

/// Whether a metric grows with the time that it is counted for, even on an idle GPU.
pub fn depends_on_time(metric: &str) -> bool {
    let timed = [
        "elapsed",
        "per_second",
        "cycles_in_",
        "cycles_idle",
        "gpu__time",
        "gpu__cycles",
        "sys__cycles",
    ];
    combine_of(metric) != Combine::Peak && timed.iter().any(|part| metric.contains(part))
}

/// Such a counter is kept by code that CUPTI patches into the kernel, not by the hardware.
pub fn is_patched_in(metric: &str) -> bool {
    metric.contains("sass")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_counts_are_added_up() {
        let cases = [
            (".sum", Combine::Sum),
            (".avg.peak_sustained_active", Combine::Sum),
            (".max", Combine::Max),
            (".min", Combine::Min),
            (".sum.peak_sustained", Combine::Peak),
            (".sum.per_second", Combine::Ratio),
            (".avg.pct_of_peak_sustained_active", Combine::Ratio),
            (".pct", Combine::Ratio),
        ];
        for (suffix, combine) in cases {
            assert_eq!(combine_of(&format!("dram__bytes{suffix}")), combine, "{suffix}");
        }
    }
}
