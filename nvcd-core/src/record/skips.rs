//! Launches that have no reading, counted by kind until they are written.

use super::ids::{KernelName, RecordWriter};
use super::readings::RecordedPlan;
use crate::regions::{Region, RegionStack};
use nvcd_records::{Per, Record, Shape, Skip, Skipped, Stratum};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MAX_KINDS: usize = 4096;

/// What the records keep of a launch, whether or not it is measured.
#[derive(Clone)]
pub struct SeenLaunch {
    /// Its number in the measurement.
    pub n: u64,
    pub device: u32,
    pub kernel: &'static KernelName,
    pub shape: Shape,
    pub stack: Arc<RegionStack>,
}

/// Launches that are alike, and why they have no reading.
pub struct Unread<'a> {
    pub kernel: Option<&'static KernelName>,
    pub shape: Shape,
    pub stack: &'a RegionStack,
    pub launches: u64,
    pub why: Skip,
}

struct SkipCount {
    kernel: Option<&'static KernelName>,
    region: &'static Region,
    launches: u64,
}

/// One device's counts, by the kernel's id, the shape, the region's id and the reason.
#[derive(Default)]
pub struct SkipCounts(FxHashMap<(Option<u32>, Shape, u32, Skip), SkipCount>);

impl SkipCounts {
    pub fn add(&mut self, per: Per, plan: Option<&RecordedPlan>, unread: Unread) {
        let Unread { stack, launches, why, .. } = unread;
        let (kernel, shape) = match per {
            Per::Launch => (unread.kernel, unread.shape),
            Per::Line => (unread.kernel, Shape::default()),
            Per::Region => (None, Shape::default()),
        };
        let (id, region, gap) = (kernel.map(|kernel| kernel.id), stack.region, why.gap());
        let stratum = plan.map(|plan| Stratum::new(plan.index, id, region.id, shape));
        for results in stack.visits.iter().filter_map(|visit| visit.results.as_ref()) {
            match &gap {
                Some(gap) => results.lock().totals.add_unread(stratum, 0, launches, gap),
                None => results.lock().has_filtered |= why == Skip::Filtered,
            }
        }
        // Only launches that totals are scaled over need their shape.
        let key = (id, if gap.is_some() { shape } else { Shape::default() }, region.id, why);
        self.0.entry(key).or_insert(SkipCount { kernel, region, launches: 0 }).launches += launches;
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_KINDS
    }

    pub fn write(&mut self, writer: &mut RecordWriter, plan: Option<&RecordedPlan>) {
        let plan = plan.map(|it| it.plan.id);
        for ((_, shape, _, why), SkipCount { kernel, region, launches }) in self.0.drain() {
            let (kernel, region) = (kernel.map(|it| writer.kernel(it)), writer.region(region));
            writer.write(&Record::Skipped(Skipped {
                plan,
                kernel,
                region,
                shape,
                launches,
                why,
                nodes: None,
            }));
        }
    }
}
