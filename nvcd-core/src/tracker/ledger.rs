//! A device's books: every launch goes in, and comes out as a reading or as skipped.

use super::regions::{Place, Region, Results, Visit};
use super::select::Kernel;
use super::{Planned, Tracker, libnvcd};
use crate::catalog::is_patched_in;
use crate::engine::Outcome;
use nvcd_records::{
    Doubt, Launch, Part, Per, Quality, Reading, Record, Segment, Shape, Skip, Skipped, Stratum,
};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;

const MAX_SKIP_KINDS: usize = 4096;

/// The kernel, its shape, the region and the reason.
type SkipKind = (Option<u32>, Shape, u32, Skip);
/// The same kernel and region, and the launches.
type Skips = (Option<&'static Kernel>, &'static Region, u64);

/// One launch, or a segment's launches from one place.
#[derive(Clone)]
pub struct Share {
    pub place: Arc<Place>,
    pub launches: u64,
    pub adopted: u64,
}

/// What one reading is for.
pub struct Entry {
    /// The number of its first launch.
    pub n: u64,
    /// Absent per region.
    pub kernel: Option<(&'static Kernel, Shape)>,
    /// A launch's context and stream.
    pub queue: [u32; 2],
    pub shares: Vec<Share>,
    pub has_graph: bool,
    pub doubt: Option<Doubt>,
}

#[derive(Default)]
pub struct Ledger {
    pub planned: Option<Planned>,
    pending: VecDeque<Entry>,
    skips: FxHashMap<SkipKind, Skips>,
}

impl Ledger {
    /// The engine owes it an outcome.
    pub fn expect(&mut self, entry: Entry) {
        self.pending.push_back(entry);
    }

    pub fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn is_waiting_for(&self, visit: &Visit) -> bool {
        self.pending.iter().any(|entry| entry.is_within(visit))
    }

    /// Books the outcome of the oldest entry.
    pub fn settle(&mut self, tracker: &Tracker, outcome: Outcome) {
        let Some(mut entry) = self.pending.pop_front() else { return };
        entry.shares.retain(|share| share.launches > 0);
        match (outcome, &self.planned) {
            (Ok(reading), Some(planned)) if !entry.shares.is_empty() => {
                record(tracker, planned, entry, reading)
            }
            (Ok(_), _) => {}
            (Err(reason), _) => {
                for share in &entry.shares {
                    self.skip(
                        tracker,
                        entry.kernel,
                        &share.place,
                        share.launches,
                        Skip::Lost(reason.clone()),
                    );
                }
            }
        }
    }

    pub fn skip(
        &mut self,
        tracker: &Tracker,
        kernel: Option<(&'static Kernel, Shape)>,
        place: &Place,
        launches: u64,
        why: Skip,
    ) {
        let named = match tracker.request().per {
            Per::Launch => kernel,
            Per::Line => kernel.map(|(kernel, _)| (kernel, Shape::default())),
            Per::Region => None,
        };
        let (kernel, shape) = ids(named);
        let stratum =
            self.planned.as_ref().map(|it| Stratum::new(it.index, kernel, place.region.id, shape));
        for results in place.visits.iter().filter_map(|visit| visit.results.as_ref()) {
            match why.gap() {
                Some(gap) => results.lock().totals.add_unread(stratum, 0, launches, &gap),
                None => results.lock().has_filtered |= why == Skip::Filtered,
            }
        }
        // Only launches that totals are scaled over need their shape.
        let shape = if why.gap().is_some() { shape } else { Shape::default() };
        self.skips
            .entry((kernel, shape, place.region.id, why))
            .or_insert((named.map(|it| it.0), place.region, 0))
            .2 += launches;
        if self.skips.len() >= MAX_SKIP_KINDS {
            self.write_skips(tracker);
        }
    }

    pub fn write_samples(&self, tracker: &Tracker, samples: Vec<Reading>) {
        if let Some(planned) = &self.planned {
            samples.into_iter().for_each(|reading| {
                tracker.output().write(&Record::Sample { plan: planned.id, reading })
            });
        }
    }

    pub fn write_skips(&mut self, tracker: &Tracker) {
        let plan = self.planned.as_ref().map(|planned| planned.id);
        let mut output = tracker.output();
        for ((_, shape, _, why), (kernel, region, launches)) in self.skips.drain() {
            let (kernel, region) = (kernel.map(|it| output.kernel(it)), output.region(region));
            output.write(&Record::Skipped(Skipped { plan, kernel, region, shape, launches, why }));
        }
    }
}

impl Entry {
    pub fn is_within(&self, visit: &Visit) -> bool {
        self.shares.iter().any(|share| share.place.is_within(visit))
    }
}

fn ids(kernel: Option<(&Kernel, Shape)>) -> (Option<u32>, Shape) {
    (kernel.map(|it| it.0.id), kernel.map(|it| it.1).unwrap_or_default())
}

fn record(tracker: &Tracker, planned: &Planned, entry: Entry, mut reading: Reading) {
    reading.doubts.extend(entry.doubt.clone());
    if entry.has_graph {
        let names = planned.schedule.group(reading.group);
        let only: Vec<usize> = (0..names.len()).filter(|&at| is_patched_in(names[at])).collect();
        if !only.is_empty() {
            only.iter().for_each(|&at| reading.values[at] = None);
            let reason = "CUPTI cannot count `sass` counters in a graph";
            reading.doubts.push(Doubt { only, ..Doubt::new(Quality::Missing, reason) });
        }
    }
    let position = reading.values.len();
    if position < planned.schedule.plan.groups[reading.group].len() {
        let grid =
            entry.kernel.filter(|(kernel, _)| !kernel.is_graph).map(|(_, shape)| shape.blocks());
        if grid.is_none() {
            let reason = "only a single kernel's launch has a grid";
            reading.add_doubt(position, Doubt::new(Quality::Missing, reason));
        }
        reading.values.push(grid);
    }
    add_to_visits(planned, &entry, &reading);
    if libnvcd::prints_lines(tracker) {
        entry
            .shares
            .iter()
            .for_each(|share| libnvcd::print_reading(planned, &share.place, &reading));
    }

    let mut output = tracker.output();
    let kernel = entry.kernel.map(|(kernel, _)| output.kernel(kernel));
    let mut part = |share: &Share| Part {
        region: output.region(share.place.region),
        launches: share.launches,
        adopted: share.adopted,
    };
    let (n, plan) = (entry.n, planned.id);
    let record = match entry.kernel {
        Some((kernel, shape)) if tracker.request().per == Per::Launch => {
            let Part { region, adopted, .. } = part(&entry.shares[0]);
            Record::Launch(Launch {
                n,
                plan,
                kernel: kernel.id,
                region,
                shape,
                context: entry.queue[0],
                stream: entry.queue[1],
                adopted: adopted > 0,
                reading,
            })
        }
        _ => Record::Segment(Segment {
            n,
            plan,
            kernel,
            parts: entry.shares.iter().map(part).collect(),
            reading,
        }),
    };
    output.write(&record);
}

/// A visit that holds several shares of the reading takes it once.
fn add_to_visits(planned: &Planned, entry: &Entry, reading: &Reading) {
    let (kernel, shape) = ids(entry.kernel);
    for (at, share) in entry.shares.iter().enumerate() {
        for visit in &share.place.visits {
            let holds = |other: &&Share| other.place.is_within(visit);
            let Some(results) =
                visit.results.as_ref().filter(|_| !entry.shares[..at].iter().any(|it| holds(&it)))
            else {
                continue;
            };
            let Results { totals, .. } = &mut *results.lock();
            let launches = entry.shares.iter().filter(holds).map(|share| share.launches).sum();
            let stratum = Stratum::new(planned.index, kernel, share.place.region.id, shape);
            totals.add(stratum, &planned.schedule.plan, 0, launches, reading);
        }
    }
}
