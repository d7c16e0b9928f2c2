//! The result model that every printer takes.

use crate::format::{Quality, Reason, Residency, SAMPLE, Shape, Variant};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    /// The rank, for rows by rank, and for rows by launch in a job with ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub launch: Option<LaunchDetails>,
    #[serde(flatten)]
    pub source: Option<SourcePlace>,
    #[serde(flatten)]
    pub origin: Option<Box<Origin>>,
    pub region: String,
    /// The graph that the kernel is a node of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    pub kernel: String,
    /// For rows by shape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<Shape>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Variant>,
    pub launches: u64,
    /// How many of the measured launches came from a thread with no region of its own.
    pub adopted: u64,
    #[serde(skip)]
    pub duration: Option<f64>,
    #[serde(skip)]
    pub grids: Option<Grids>,
    pub values: Vec<Value>,
    /// The values that the user chose not to see. Verdicts and rankings still rest on them.
    #[serde(skip)]
    pub hidden: Vec<Value>,
}

impl Row {
    pub fn show_only(&mut self, is_shown: impl Fn(&str) -> bool) {
        self.hidden.extend(self.values.extract_if(.., |value| !is_shown(&value.metric)));
    }

    /// A metric's value, found by its name in upper or lower case, with or without `.sum`.
    pub fn value(&self, metric: &str) -> Option<&Value> {
        self.values.iter().chain(&self.hidden).find(|value| is_same_metric(&value.metric, metric))
    }

    /// What rows are ranked by: their time, or their samples where that is all there is.
    pub fn size(&self) -> Option<f64> {
        self.duration.or_else(|| self.values.iter().find(|it| it.unit == SAMPLE)?.value)
    }

    pub fn number(&self, metric: &str) -> Option<f64> {
        self.value(metric)?.value
    }
}

fn bare(name: &str) -> &[u8] {
    let (stem, end) = name.as_bytes().split_at(name.len().saturating_sub(4));
    if end.eq_ignore_ascii_case(b".sum") { stem } else { name.as_bytes() }
}

pub fn is_same_metric(a: &str, b: &str) -> bool {
    bare(a).eq_ignore_ascii_case(bare(b))
}

/// Equal for two names exactly when they are the same metric, for looking up many.
pub fn metric_key(name: &str) -> Vec<u8> {
    bare(name).to_ascii_lowercase()
}

/// The shapes that a row's launches of one kernel have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grids {
    /// The one that takes the most time, and the SMs that it had.
    pub main: Shape,
    pub sms: Option<u32>,
    /// The main shape's, if all the kernel's functions that had its block size agree.
    pub residency: Option<Residency>,
    pub count: usize,
    /// How many times longer a launch takes in the slowest shape than in the quickest.
    pub spread: f64,
}

/// What is known of a row that is one launch, or one stretch of a region.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct LaunchDetails {
    /// The launch's number in its process.
    #[serde(rename = "launch")]
    pub n: u64,
    /// For a kernel in a graph, its place among the graph's. `n` is then the replay's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<u32>,
    pub pid: u32,
    /// The device's UUID.
    pub device: Rc<str>,
    pub context: u32,
    pub stream: u32,
    pub shape: Shape,
    /// The start and the end in nanoseconds, if the engine knows them.
    pub at: Option<[u64; 2]>,
    /// The process that made the launch, as an index into the run's headers.
    #[serde(skip)]
    pub process: usize,
    #[serde(skip)]
    pub mangled: Rc<str>,
    /// The visit to each region around it. Sorted rows have none.
    #[serde(skip)]
    pub visits: Vec<u64>,
}

/// What a row by operator, module or caller is of. Just one of those is set, and is empty for
/// launches that have none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// How many modules are around this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// The caller's whole path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    pub backward: bool,
}

impl Origin {
    pub fn name(&self) -> &str {
        [&self.op, &self.module, &self.caller].into_iter().flatten().next().map_or("", |it| it)
    }
}

/// Where in the program a row is, if it is a source line or one instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SourcePlace {
    /// The file and the line are both absent for code that was built with no line information.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The kernel, or a function that it calls.
    pub function: String,
    /// The instruction's offset in its function, which is absent for a whole line.
    pub offset: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Value {
    pub metric: String,
    /// The number, which is absent exactly when the quality is `missing`.
    pub value: Option<f64>,
    pub unit: String,
    pub quality: Quality,
    pub reason: Option<Reason>,
    /// The share of the row's launches that the value was read from.
    pub coverage: f64,
    /// The standard error of a scaled value, in its unit.
    pub error: Option<f64>,
}

impl Value {
    /// Adds the error of a random count, if it is one of samples.
    pub(super) fn with_error_of_samples(mut self) -> Self {
        if let Some(count) = self.value.filter(|_| self.unit == SAMPLE && self.coverage > 0.0) {
            self.error = Some((count / self.coverage + self.error.unwrap_or(0.0).powi(2)).sqrt());
        }
        self
    }
}
