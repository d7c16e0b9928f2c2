//! Which of a device's launches to measure.

use super::regions::{Place, as_text};
use super::{Tracker, libnvcd};
use crate::cuda::events::{LaunchInfo, LaunchKind};
use nvcd_records::{Per, Shape, Skip};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;

/// Programs that build a graph for each step would otherwise get a row for each step.
const MAX_NUMBERED_GRAPHS: usize = 1000;

/// It lives as long as the process.
pub struct Kernel {
    pub id: u32,
    pub name: String,
    pub is_graph: bool,
    /// It waits for kernels elsewhere, so running it alone or twice may hang.
    pub communicates: bool,
    is_selected: bool,
}

#[derive(Default)]
pub struct Selector {
    kernels: FxHashMap<Box<[u8]>, &'static Kernel>,
    graphs: FxHashMap<usize, &'static Kernel>,
    calls: FxHashMap<u32, u64>,
    calls_by_shape: FxHashMap<(u32, Shape), u64>,
}

pub struct Verdict {
    pub skip: Option<Skip>,
    /// It is the last launch of the window that the user asked for.
    pub closes_window: bool,
}

impl Selector {
    pub fn kernel(&mut self, tracker: &Tracker, call: &LaunchInfo) -> &'static Kernel {
        let LaunchKind::Graph { handle } = call.kind else {
            if let Some(known) = self.kernels.get(call.name) {
                return known;
            }
            return self.kernels.entry(call.name.into()).or_insert(define(
                tracker,
                as_text(call.name),
                false,
            ));
        };
        let number = self.graphs.len() + 1;
        let is_numbered = number <= MAX_NUMBERED_GRAPHS || self.graphs.contains_key(&handle);
        let name = || if is_numbered { format!("graph {number}") } else { "other graphs".into() };
        self.graphs
            .entry(if is_numbered { handle } else { 0 })
            .or_insert_with(|| define(tracker, name(), true))
    }

    /// Has sampling start again from each kernel's next launch.
    pub fn forget_calls(&mut self) {
        self.calls.clear();
        self.calls_by_shape.clear();
    }

    pub fn judge(
        &mut self,
        tracker: &Tracker,
        kernel: &Kernel,
        shape: Shape,
        place: &Place,
    ) -> Verdict {
        if tracker.is_in_excerpt() {
            return Verdict { skip: None, closes_window: false };
        }
        let filters = &tracker.settings.filters;
        let filtered = Verdict { skip: Some(Skip::Filtered), closes_window: false };
        if !kernel.is_selected
            || !tracker.is_profiling.load(Ordering::Relaxed)
            || !tracker.selects_place(place)
        {
            return filtered;
        }
        let mut closes_window = false;
        if filters.window != (0..u64::MAX) {
            let index = tracker.candidates.fetch_add(1, Ordering::Relaxed);
            if !filters.window.contains(&index) {
                return filtered;
            }
            closes_window = index + 1 == filters.window.end;
        }

        let count = |calls: &mut u64| std::mem::replace(calls, *calls + 1);
        let is_sampled = match (tracker.request().per, place.visits.last()) {
            (Per::Launch | Per::Line, _) => {
                (filters.sample == 1
                    || count(self.calls.entry(kernel.id).or_default()) % filters.sample == 0)
                    && filters.first.is_none_or(|first| {
                        count(self.calls_by_shape.entry((kernel.id, shape)).or_default()) < first
                    })
            }
            (Per::Region, None) => true,
            (Per::Region, Some(visit)) => *visit.is_sampled.get_or_init(|| {
                let earlier = place.region.visits.fetch_add(1, Ordering::Relaxed);
                earlier.is_multiple_of(filters.sample)
                    && filters.first.is_none_or(|first| earlier / filters.sample < first)
            }),
        };
        Verdict { skip: (!is_sampled).then_some(Skip::Sampled), closes_window }
    }
}

impl Tracker {
    pub(super) fn selects_place(&self, place: &Place) -> bool {
        let (filters, region) = (&self.settings.filters, place.region);
        (!filters.picks_regions()
            || *region.is_selected.get_or_init(|| filters.selects_region(&region.path())))
            && (!libnvcd::prints_lines(self) || place.libnvcd_visit().is_some())
    }
}

fn define(tracker: &Tracker, name: String, is_graph: bool) -> &'static Kernel {
    let id = tracker.kernels.fetch_add(1, Ordering::Relaxed);
    let communicates =
        ["ncclKernel", "ncclDevKernel", "ncclSymDevKernel", "ncclSymkDevKernel", "nvshmem"]
            .iter()
            .any(|mark| name.contains(mark));
    let is_selected = tracker.settings.filters.selects_kernel(&name);
    Box::leak(Box::new(Kernel { id, name, is_graph, communicates, is_selected }))
}
