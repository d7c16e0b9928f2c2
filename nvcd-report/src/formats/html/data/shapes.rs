//! The grids, blocks and streams of each kernel's measured launches.

use super::figures::Figure;
use nvcd_records::units::human;
use nvcd_records::{DURATION, NamedWork, Quality, Residency, Row, Shape};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeSet;
use std::rc::Rc;

/// A kernel's shapes beyond these are counted together.
const MAX_TOLD_APART: usize = 256;
const MAX_SHOWN: usize = 8;

#[derive(Default)]
pub struct Shapes(FxHashMap<(Option<Rc<str>>, Rc<str>), KernelShapes>);

#[derive(Default)]
struct KernelShapes {
    each: FxHashMap<Shape, ShapeSums>,
    launches: u64,
    streams: BTreeSet<u32>,
}

#[derive(Default)]
struct ShapeSums {
    launches: u64,
    timed: u64,
    time: f64,
    doubt: Option<Quality>,
    /// Absent unless all the launches agree.
    residency: Option<Residency>,
}

#[derive(Serialize)]
pub struct Launched {
    /// The grid, the block, the launches, their mean time, and what they take of an SM. The longest in
    /// all comes first.
    shapes: Vec<(String, String, Figure, Figure, Option<String>)>,
    /// How many launches had other shapes.
    others: u64,
    streams: Vec<u32>,
}

impl Shapes {
    pub fn add(&mut self, work: &NamedWork) {
        if work.shape == Shape::default() {
            return;
        }
        let graph = work.node.as_ref().map(|(graph, _)| graph.clone());
        let kernel = self.0.entry((graph, work.kernel.clone())).or_default();
        kernel.launches += 1;
        kernel.streams.insert(work.stream);
        if kernel.each.len() == MAX_TOLD_APART && !kernel.each.contains_key(&work.shape) {
            return;
        }
        let (sums, reading) = (kernel.each.entry(work.shape).or_default(), &work.reading);
        sums.residency =
            work.residency.filter(|&it| sums.launches == 0 || sums.residency == Some(it));
        sums.launches += 1;
        let group = &work.plan.groups[reading.group];
        if let Some(at) = group.iter().position(|&it| work.plan.counters[it].name == DURATION) {
            let doubt =
                reading.doubts.iter().filter(|it| it.concerns(at)).map(|it| it.quality).max();
            if let Some(time) = reading.values[at].filter(|_| doubt != Some(Quality::Missing)) {
                (sums.timed, sums.time, sums.doubt) =
                    (sums.timed + 1, sums.time + time, sums.doubt.max(doubt));
            }
        }
    }

    pub fn of(&self, row: &Row) -> Option<Launched> {
        let kernel =
            self.0.get(&(row.graph.as_deref().map(Rc::from), row.kernel.as_str().into()))?;
        let mut each = Vec::from_iter(&kernel.each);
        each.sort_by(|a, b| b.1.time.total_cmp(&a.1.time).then(a.0.0.cmp(&b.0.0)));
        each.truncate(MAX_SHOWN);
        let shown = |&(shape, sums): &(&Shape, &ShapeSums)| {
            let mean = (sums.timed > 0).then(|| sums.time / sums.timed as f64);
            let mean = Figure::time(mean, sums.doubt.unwrap_or(Quality::Exact));
            let (grid, block) = (extents(shape.grid()), extents(shape.block()));
            (grid, block, Figure::count(sums.launches), mean, sums.residency.map(in_words))
        };
        Some(Launched {
            shapes: each.iter().map(shown).collect(),
            others: kernel.launches - each.iter().map(|it| it.1.launches).sum::<u64>(),
            streams: kernel.streams.iter().copied().collect(),
        })
    }
}

fn in_words(Residency { registers, shared, occupancy, limit }: Residency) -> String {
    let cause = limit
        .filter(|_| occupancy < 100.0)
        .map_or(String::new(), |it| format!(", by {}", it.name()));
    let (shared, occupancy) = (human(shared.into(), "byte"), human(occupancy, "percent"));
    format!("{registers} registers, {shared} shared; occupancy up to {occupancy}{cause}")
}

/// Such as `64×2`, with no trailing ones.
fn extents(all: &[u32]) -> String {
    let used = all.iter().rposition(|&it| it != 1).unwrap_or(0);
    Vec::from_iter(all[..=used].iter().map(u32::to_string)).join("×")
}
