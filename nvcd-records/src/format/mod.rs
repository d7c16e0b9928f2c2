//! What is stored. docs/records.md describes it; a change here must keep old files readable.

pub mod campaign;
mod digest;
mod formula;
mod header;
mod plan;
mod quality;
mod ranks;
mod reading;
mod record;
mod residency;
mod site;
mod stalls;
mod transfer;
mod window;
mod work;

pub use digest::Digest;
pub use formula::{Formula, FormulaError};
pub use header::{Device, Header, Per};
pub use header::{FilterFlags, Job, MAX_RANKS};
pub use plan::{Combine, Counter, DURATION, Metric, Plan, TRACE_ENGINE};
pub use quality::{Doubt, Quality, Reason, TOO_SHORT};
pub use ranks::RankSet;
pub use reading::{Code, Instruction, Reading, Scaling};
pub use record::{BASELINE_MARK, FILE_EXTENSION, FORMAT_VERSION, Record};
pub use residency::{OccupancyLimit, Residency};
pub use site::{Place, Site};
pub use stalls::{SAMPLE, STALL_REASONS};
pub use transfer::{Direction, Transfer, TransferKind};
pub use window::{Cost, Window};
pub use work::{
    HostTimes, Launch, Node, NodeCover, Part, ROOT_REGION, Segment, Shape, Skip, Skipped,
    SkippedNodes, Variant,
};
