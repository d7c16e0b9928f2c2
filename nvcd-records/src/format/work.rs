//! Launches and segments, with a reading or with the reason for having none.

use super::quality::{Doubt, Quality, Reason};
use super::reading::{Reading, is_default};
use serde::{Deserialize, Serialize};

/// The region of work that is in no other. It has no `Record::Region`.
pub const ROOT_REGION: u32 = 0;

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

impl Launch {
    /// The launch as a segment's only part, so that both are added up alike.
    pub(crate) fn part(&self) -> Part {
        Part { region: self.region, launches: 1, adopted: self.adopted.into() }
    }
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

impl Skip {
    /// Why the launch has no reading, if totals have to cover it.
    pub fn gap(&self) -> Option<Reason> {
        match self {
            Self::Filtered | Self::NotRun(_) => None,
            Self::Sampled => Some("only a sample was measured".into()),
            Self::Lost(reason) => Some(reason.clone()),
        }
    }
}
