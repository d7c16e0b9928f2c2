//! A line of a record file: one JSON object, whose only key names its kind.

use super::header::Header;
use super::plan::Plan;
use super::reading::Reading;
use super::residency::Residency;
use super::site::{Place, Site};
use super::transfer::Transfer;
use super::window::Window;
use super::work::{Launch, Node, Segment, Skipped, SkippedNodes, Variant};
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};

pub const FORMAT_VERSION: u32 = 1;
/// The first key of a baseline, which may lie beside a run's files.
pub const BASELINE_MARK: &str = "nvcd_baseline";
pub const FILE_EXTENSION: &str = "jsonl";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Header(Box<Header>),
    Plan(Box<Plan>),
    Kernel {
        id: u32,
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        variant: Option<Variant>,
    },
    /// Holds for the kernel's launches with this many threads in a block.
    Residency {
        kernel: u32,
        threads: u32,
        #[serde(flatten)]
        each: Residency,
    },
    Region {
        id: u32,
        parent: u32,
        name: String,
    },
    Frame {
        id: u32,
        /// The frame that called it.
        parent: Option<u32>,
        #[serde(flatten)]
        place: Place,
    },
    Site(Site),
    Launch(Launch),
    Segment(Segment),
    Empty {
        n: u64,
        region: u32,
    },
    Skipped(Skipped),
    Node(Node),
    SkippedNodes(SkippedNodes),
    /// Under a budget, a kernel over a window's replays of a graph. They have a record that covers it.
    NodeSegment {
        graph: u32,
        segment: Segment,
    },
    Window(Window),
    /// The whole device's counts over some time, in a timeline run.
    Sample {
        plan: u32,
        reading: Reading,
    },
    Transfer(Transfer),
    /// The records that follow were stored in this second of Unix time.
    Clock(u64),
    Note(String),
    /// Why measuring stopped, or never began.
    Fault(String),
    End {
        launches: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<u32>,
    },
}

impl Record {
    /// `graph` is the one that the launches are nodes of.
    pub fn of_segment(graph: Option<u32>, segment: Segment) -> Self {
        match graph {
            Some(graph) => Self::NodeSegment { graph, segment },
            None => Self::Segment(segment),
        }
    }

    pub fn of_skipped(graph: Option<u32>, skipped: Skipped) -> Self {
        match graph {
            Some(graph) => Self::SkippedNodes(SkippedNodes { graph, skipped }),
            None => Self::Skipped(skipped),
        }
    }

    /// Whether later records rest on it.
    pub fn is_definition(&self) -> bool {
        matches!(
            self,
            Self::Plan(_)
                | Self::Kernel { .. }
                | Self::Residency { .. }
                | Self::Region { .. }
                | Self::Frame { .. }
                | Self::Site(_)
        )
    }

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
