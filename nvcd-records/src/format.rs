//! One JSON object a line. docs/records.md describes it; a change here must keep old files readable.

use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

pub const FORMAT_VERSION: u32 = 1;
/// The first key of a baseline, which may lie beside a run's files.
pub const BASELINE_MARK: &str = "nvcd_baseline";
pub const FILE_EXTENSION: &str = "jsonl";
/// The counter that ranks kernels and weights means.
pub const DURATION: &str = "gpu__time_duration.sum";
/// The region of work that is in no other. It has no `Record::Region`.
pub const ROOT_REGION: u32 = 0;

/// Why a value is not exact, as a phrase for the user.
pub type Reason = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Header(Box<Header>),
    Plan(Box<Plan>),
    Kernel {
        id: u32,
        name: String,
    },
    Region {
        id: u32,
        parent: u32,
        name: String,
    },
    Launch(Launch),
    Segment(Segment),
    Empty {
        n: u64,
        region: u32,
    },
    Skipped(Skipped),
    /// The whole device's counts over some time, in a timeline run.
    Sample {
        plan: u32,
        reading: Reading,
    },
    Note(String),
    /// Why measuring stopped, or never began.
    Fault(String),
    End {
        launches: u64,
    },
}

impl Record {
    /// Whether this release reads records whose key is `kind`.
    pub(crate) fn has_kind(kind: &str) -> bool {
        // Asking serde keeps the enum above the only list of kinds.
        !matches!(Self::deserialize(StrDeserializer::new(kind)), Err(KindProbe::Unknown))
    }
}

/// How reading a bare key as a record fails.
#[derive(Debug, thiserror::Error)]
enum KindProbe {
    #[error("no record has that kind")]
    Unknown,
    #[error("the kind is known, and lacks its fields")]
    Known,
}

impl serde::de::Error for KindProbe {
    fn custom<T: std::fmt::Display>(_: T) -> Self {
        Self::Known
    }

    fn unknown_variant(_: &str, _: &'static [&'static str]) -> Self {
        Self::Unknown
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub nvcd: String,
    pub run: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub program: String,
    pub driver: u32,
    pub cupti: u32,
    pub devices: Vec<Device>,
    pub engine: String,
    pub per: Per,
    /// The measuring variables that were set.
    pub request: Vec<(String, String)>,
    /// Which run of the program this was, from 1, under `--passes rerun`.
    pub pass: Option<u32>,
}

impl Header {
    pub fn device(&self, uuid: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.uuid == uuid)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// As the process numbers it, after `CUDA_VISIBLE_DEVICES`.
    pub ordinal: u32,
    pub uuid: String,
    pub name: String,
    pub compute_capability: [u32; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    #[default]
    Launch,
    Region,
    Line,
}

/// What is measured on one device, and how the user's metrics follow from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: u32,
    pub device: String,
    pub chip: String,
    pub engine: String,
    pub counters: Vec<Counter>,
    /// Indexes into `counters`. A reading holds one group's values, in this order.
    pub groups: Vec<Vec<usize>>,
    pub metrics: Vec<Metric>,
    /// Why this engine was chosen, if a faster one was not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl Plan {
    pub fn counter(&self, name: &str) -> Option<usize> {
        self.counters.iter().position(|counter| counter.name == name)
    }

    /// Whether the formula's value for two pieces of work is the sum of its values for each.
    pub fn is_additive(&self, formula: &crate::Formula) -> bool {
        let is_sum =
            |name| self.counter(name).is_none_or(|at| self.counters[at].combine == Combine::Sum);
        formula.is_linear() && formula.names().into_iter().all(is_sum)
    }

    /// How the formula's values for two pieces of work become one. `Ratio` if no way is exact.
    pub(crate) fn combine_of(&self, formula: &crate::Formula) -> Combine {
        if self.is_additive(formula) {
            return Combine::Sum;
        }
        // A positive multiple of an extreme, as when sectors are turned into bytes, is one too.
        let keeps_order = formula.is_linear() && formula.evaluate(&mut |_| Some(1.0)) > Some(0.0);
        let only_counter = match formula.names()[..] {
            [name] if keeps_order => self.counter(name),
            _ => None,
        };
        match only_counter.map(|at| self.counters[at].combine) {
            Some(extreme @ (Combine::Min | Combine::Max)) => extreme,
            _ => Combine::Ratio,
        }
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.groups.iter().flatten().all(|&counter| counter < self.counters.len())
    }

    pub(crate) fn fits(&self, reading: &Reading) -> bool {
        self.groups.get(reading.group).map(Vec::len) == Some(reading.values.len())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub combine: Combine,
}

/// How a counter's values for several launches become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    Sum,
    Min,
    Max,
    /// A limit of the hardware, whose duration-weighted mean is exact.
    Peak,
    /// A native ratio, whose duration-weighted mean is an estimate.
    Ratio,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// As the user wrote it.
    pub name: String,
    pub unit: String,
    /// Over the plan's counters.
    pub formula: String,
    /// Holds for every value of the metric.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// If it was asked for as an event: its formulas for the sum, mean, maximum and minimum over a
    /// unit's instances, as far as those are measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollups: Option<[Option<String>; 4]>,
}

/// In order from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Exact,
    Estimated,
    Shared,
    Missing,
}

impl Quality {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Estimated => "estimated",
            Self::Shared => "shared",
            Self::Missing => "missing",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub quality: Quality,
    pub reason: Reason,
    /// The positions in a reading that it concerns. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<usize>,
}

impl Doubt {
    pub fn new(quality: Quality, reason: impl Into<Reason>) -> Self {
        Self { quality, reason: reason.into(), only: Vec::new() }
    }

    pub fn concerns(&self, position: usize) -> bool {
        self.only.is_empty() || self.only.contains(&position)
    }
}

/// One group's values for one launch or segment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: usize,
    pub values: Vec<Option<f64>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// The start and the end, in nanoseconds on CUPTI's clock. Only the sampler knows them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<[u64; 2]>,
    /// Per line, the values again for each instruction that ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub code: Vec<Code>,
}

impl Reading {
    /// Has `doubt` concern `position`, beside any others that it concerns already.
    pub fn add_doubt(&mut self, position: usize, doubt: Doubt) {
        match self.doubts.iter_mut().find(|it| it.reason == doubt.reason && !it.only.is_empty()) {
            Some(known) => known.only.push(position),
            None => self.doubts.push(Doubt { only: vec![position], ..doubt }),
        }
    }

    /// The value at a position with the worst doubt about it, or why there is none.
    pub(crate) fn value(&self, position: usize) -> Result<(f64, Option<&Doubt>), Reason> {
        let doubts = self.doubts.iter().filter(|doubt| doubt.concerns(position));
        match (self.values.get(position).copied().flatten(), doubts.max_by_key(|it| it.quality)) {
            (_, Some(doubt)) if doubt.quality == Quality::Missing => Err(doubt.reason.clone()),
            (None, _) => {
                Err("CUPTI gave no value, as it does for hardware that this machine lacks".into())
            }
            (Some(value), doubt) => Ok((value, doubt)),
        }
    }
}

/// Instructions of one function that come from one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub function: String,
    /// Absent with no line information.
    pub file: Option<String>,
    pub instructions: Vec<Instruction>,
}

/// Its offset in the function, its line or 0, and its counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instruction(pub u32, pub u32, pub Vec<u64>);

/// Grid, then block. All zeros for a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape(pub [u32; 6]);

impl Shape {
    pub fn grid(&self) -> &[u32] {
        &self.0[..3]
    }

    pub fn block(&self) -> &[u32] {
        &self.0[3..]
    }

    pub fn blocks(&self) -> f64 {
        self.grid().iter().map(|&extent| f64::from(extent)).product()
    }

    pub fn threads(&self) -> f64 {
        self.0.iter().map(|&extent| f64::from(extent.max(1))).product()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// Counts the process's launches from 0, measured or not.
    pub n: u64,
    pub plan: u32,
    pub kernel: u32,
    pub region: u32,
    pub shape: Shape,
    /// CUPTI's ids.
    pub context: u32,
    pub stream: u32,
    /// Launched by a thread with no region, for the thread that had this one open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    pub reading: Reading,
}

/// A stretch of work between two region boundaries. With several parts, its values are shared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// The number of its first launch.
    pub n: u64,
    pub plan: u32,
    /// Per line, a segment has only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<u32>,
    pub parts: Vec<Part>,
    pub reading: Reading,
}

impl Segment {
    /// Holds for each of its parts.
    pub(crate) fn doubt(&self) -> Option<Doubt> {
        (self.parts.len() > 1)
            .then(|| Doubt::new(Quality::Shared, "its work overlapped another region's"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub region: u32,
    pub launches: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: u64,
}

/// Launches that have no reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub plan: Option<u32>,
    /// Absent per region.
    pub kernel: Option<u32>,
    pub region: u32,
    pub shape: Shape,
    pub launches: u64,
    pub why: Skip,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// The user did not ask for it. It is in no total.
    Filtered,
    /// Between two samples. Totals are scaled to cover it.
    Sampled,
    /// It ran nothing: it was captured into a graph, or the driver rejected it.
    NotRun(Reason),
    /// It should have been measured.
    Lost(Reason),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
