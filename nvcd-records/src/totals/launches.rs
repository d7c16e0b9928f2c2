//! A row for each launch, in order and in bounded memory. A program's reruns are joined.

use super::evaluator::ReadingEvaluator;
use super::rows::{Grids, LaunchDetails, Row, Value};
use super::run::Run;
use super::strata::Totals;
use crate::format::{Per, Reading};
use crate::read::{Item, NamedWork, ReadError, Walk};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// Each device stores its own batches, so a file is in order only to within this many records.
const DISORDER: usize = 1 << 15;

/// One file's work, sorted by launch number. An empty visit comes before the launch that follows it.
struct Sorted {
    walk: Walk,
    has_empties: bool,
    window: usize,
    waiting: VecDeque<NamedWork>,
}

fn order(work: &NamedWork) -> (u64, bool, Option<u32>) {
    (work.n, work.launches > 0, work.node.as_ref().map(|&(_, index)| index))
}

impl Sorted {
    fn peek(&mut self) -> Result<Option<&NamedWork>, ReadError> {
        while self.waiting.len() < self.window {
            let work = match self.walk.next_item()? {
                None => {
                    self.window = 0;
                    break;
                }
                Some(Item::Work(work)) => work,
                Some(Item::Empty { n, region }) if self.has_empties => {
                    NamedWork { n, region, ..NamedWork::default() }
                }
                Some(_) => continue,
            };
            match self.waiting.back() {
                Some(last) if order(last) > order(&work) => {
                    let place = self.waiting.partition_point(|other| order(other) <= order(&work));
                    self.waiting.insert(place, work);
                }
                _ => self.waiting.push_back(work),
            }
        }
        Ok(self.waiting.front())
    }
}

/// Gives `take` each launch's row: all of one process's, and then the next one's.
pub fn each_launch<E: From<ReadError>>(
    run: &Run,
    mut take: impl FnMut(Row) -> Result<(), E>,
) -> Result<(), E> {
    let nothing = Totals::default().values(run.tally.plans(), 1);
    for passes in processes(run) {
        let open = |&at: &usize| {
            let has_empties = at == passes[0] && run.headers[at].per == Per::Region;
            let (window, waiting) = (DISORDER.div_ceil(passes.len()), VecDeque::new());
            let walk = Walk::open(&run.files[at], run.tally.view(), run.period)?;
            Ok(Sorted { walk, has_empties, window, waiting })
        };
        let mut files: Vec<Sorted> = passes.iter().map(open).collect::<Result<_, ReadError>>()?;
        let mut evaluators = FxHashMap::default();
        while let Some((work, readings)) = next_joined(&mut files)? {
            let mut row = row(run, passes[0], &work, &readings);
            if work.launches == 0 {
                row.values = Vec::<Value>::clone(&nothing);
            } else {
                // The plan is kept, so that its address stays its own.
                let (evaluator, device, _) =
                    evaluators.entry(Rc::as_ptr(&work.plan)).or_insert_with(|| {
                        let device = Rc::<str>::from(&*work.plan.device);
                        (
                            ReadingEvaluator::new(&work.plan, run.tally.plans()),
                            device,
                            work.plan.clone(),
                        )
                    });
                (row.values, row.duration) =
                    (evaluator.values(&readings), evaluator.duration(&readings));
                row.launch.iter_mut().for_each(|launch| launch.device = device.clone());
            }
            take(row)?;
        }
    }
    Ok(())
}

/// For each process of the program, its header's index in each run of the program.
fn processes(run: &Run) -> Vec<Vec<usize>> {
    let mut siblings = FxHashMap::default();
    let mut processes = BTreeMap::<_, Vec<usize>>::new();
    for (at, header) in run.headers.iter().enumerate() {
        let earlier: &mut usize = siblings.entry((header.pass, header.rank)).or_default();
        processes.entry((header.rank, *earlier)).or_default().push(at);
        *earlier += 1;
    }
    processes.into_values().collect()
}

/// A launch's row, still without its values.
fn row(run: &Run, process: usize, work: &NamedWork, readings: &[Reading]) -> Row {
    let (header, &NamedWork { n, context, stream, shape, .. }) = (&run.headers[process], work);
    let (pid, at, mangled) = (header.pid, readings[0].at, work.mangled.clone());
    let (device, sms) = (Rc::default(), header.device(&work.plan.device).and_then(|it| it.sms));
    Row {
        rank: header.rank,
        launch: Some(LaunchDetails {
            n,
            node: work.node.as_ref().map(|&(_, index)| index),
            pid,
            device,
            context,
            stream,
            shape,
            at,
            process,
            mangled,
            visits: work.visits.clone(),
        }),
        region: work.region.to_string(),
        graph: work.node.as_ref().map(|(graph, _)| graph.to_string()),
        kernel: work.kernel.to_string(),
        launches: work.launches,
        adopted: work.adopted,
        grids: (shape.blocks() > 0.0).then_some(Grids {
            main: shape,
            sms,
            residency: work.residency,
            count: 1,
            spread: 1.0,
        }),
        ..Row::default()
    }
}

/// The earliest work, with its reading from each run that had the same work there.
fn next_joined(files: &mut [Sorted]) -> Result<Option<(NamedWork, Vec<Reading>)>, ReadError> {
    let mut earliest = None;
    for (at, file) in files.iter_mut().enumerate() {
        let own = file.peek()?.map(|work| (order(work), at));
        earliest = earliest.into_iter().chain(own).min();
    }
    let Some((_, at)) = earliest else { return Ok(None) };
    let Some(mut work) = files[at].waiting.pop_front() else { return Ok(None) };
    let mut readings = vec![std::mem::take(&mut work.reading)];
    let is_same = |it: &NamedWork| {
        (it.n, &it.mangled, &it.region, it.shape, it.launches, &it.plan.groups)
            == (work.n, &work.mangled, &work.region, work.shape, work.launches, &work.plan.groups)
            && it.node == work.node
    };
    for file in files[at + 1..].iter_mut().filter(|file| file.waiting.front().is_some_and(is_same))
    {
        readings.extend(file.waiting.pop_front().map(|it| it.reading));
    }
    Ok(Some((work, readings)))
}
