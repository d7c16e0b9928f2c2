//! Launches and segments, with a reading or with the reason for having none.

use super::quality::{Doubt, Quality, Reason};
use super::reading::{Reading, is_default};
use serde::{Deserialize, Serialize};

/// The region of work that is in no other. It has no `Record::Region`.
pub const ROOT_REGION: u32 = 0;

/// A launch's grid and then its block, each as x, y and z. A graph's shape is all zeros.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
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

    pub fn block_threads(&self) -> f64 {
        self.block().iter().map(|&extent| f64::from(extent)).product()
    }

    /// As [`Self::block_threads`], for use in a key.
    pub fn block_size(&self) -> u32 {
        self.block_threads() as u32
    }

    pub fn warps(&self) -> f64 {
        self.blocks() * (self.block_threads() / 32.0).ceil()
    }

    pub fn threads(&self) -> f64 {
        self.0.iter().map(|&extent| f64::from(extent.max(1))).product()
    }
}

/// What tells launches of one name and shape apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Variant {
    /// Which of a device's functions of that name it is, from 1, by first launch.
    pub function: u32,
    /// The bytes of dynamic shared memory.
    pub shared: u32,
}

/// What the host thread did before some work, in nanoseconds on CUPTI's clock. Only a timeline has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostTimes {
    /// When it made its call.
    pub called: u64,
    /// The start and the end of its last synchronisation or copy, if one came since its last launch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited: [u64; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The launch's number in its process, from 0. Launches that were not measured count too.
    pub n: u64,
    pub plan: u32,
    pub kernel: u32,
    pub region: u32,
    /// The visit to each region around it, from the outermost in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub visits: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<u32>,
    pub shape: Shape,
    /// The context's and the stream's ids, as CUPTI numbers them.
    pub context: u32,
    pub stream: u32,
    /// Whether a thread with no region of its own launched it, so that it took another thread's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: bool,
    /// Set for a graph whose kernels have records of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeCover>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostTimes>,
    pub reading: Reading,
}

impl Launch {
    /// The launch as a segment's only part, so that both are added up alike.
    pub(crate) fn part(&self) -> Part {
        Part { region: self.region, visits: Vec::new(), launches: 1, adopted: self.adopted.into() }
    }
}

/// What the finer records say of the kernels in a graph's replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeCover {
    /// The replay was measured by node: each kernel is a [`Node`], or is among [`SkippedNodes`].
    Read,
    /// The replay ran whole, and its kernels are all among [`SkippedNodes`].
    Counted,
}

/// One kernel of one replay of a graph. The replay has a record of its own, which covers this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// The graph's id among the kernels.
    pub graph: u32,
    /// The kernel's place among the graph's, from 0, in the order in which they ran.
    pub index: u32,
    /// Its `n` is the replay's, and its `region` includes the regions that it was captured in.
    pub launch: Launch,
}

/// Kernels of a graph's replays that have no reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SkippedNodes {
    pub graph: u32,
    pub skipped: Skipped,
}

/// Launches with one reading: those between two region boundaries, or under a budget the like ones
/// of a window. With several parts, its values are shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// The number of the segment's first launch.
    pub n: u64,
    pub plan: u32,
    /// The segment's only kernel, in a run measured per line or under a budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<u32>,
    /// This and the next two are as a launch's, and only a run under a budget has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shape: Shape,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeCover>,
    pub parts: Vec<Part>,
    pub reading: Reading,
}

impl Segment {
    /// The doubt about every part's values, if several parts share the reading.
    pub(crate) fn doubt(&self) -> Option<Doubt> {
        (self.parts.len() > 1)
            .then(|| Doubt::new(Quality::Shared, "its work overlapped another region's"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub region: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub visits: Vec<u64>,
    pub launches: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopted: u64,
}

impl Part {
    pub(crate) fn launches_of(parts: &[Self]) -> u64 {
        parts.iter().fold(0, |sum, part| sum.saturating_add(part.launches))
    }
}

/// Launches that have no reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub plan: Option<u32>,
    /// The kernel, which is absent in a run measured per region.
    pub kernel: Option<u32>,
    pub region: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<u32>,
    pub shape: Shape,
    pub launches: u64,
    pub why: Skip,
    /// Set for a graph whose kernels have records of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeCover>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    /// The user did not ask for the launch, so it is in no total.
    Filtered,
    /// The launch fell between two samples. Totals are scaled to cover it.
    Sampled,
    /// The launch ran nothing: it was captured into a graph, or the driver rejected it.
    NotRun(Reason),
    /// The launch should have been measured and was not, which makes the run incomplete.
    Lost(Reason),
}

impl Skip {
    pub(crate) fn is_loss(&self) -> bool {
        matches!(self, Self::Lost(_))
    }

    /// Why the launch has no reading, if totals have to cover it.
    pub fn gap(&self) -> Option<Reason> {
        match self {
            Self::Filtered | Self::NotRun(_) => None,
            Self::Sampled => Some("only a sample was measured".into()),
            Self::Lost(reason) => Some(reason.clone()),
        }
    }
}
