//! A row for each launch, in order and in bounded memory. A program's reruns are joined.

use crate::{
    Evaluator, Item, LaunchDetails, Per, ReadError, Reading, Row, Run, Totals, Value, Walk, Work,
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// Each device stores its own batches, so a file is in order only to within this many records.
const DISORDER: usize = 1 << 15;

/// One file's work by launch number. An empty visit has no launches, and comes first.
struct Sorted {
    walk: Walk,
    has_empties: bool,
    window: usize,
    waiting: VecDeque<Work>,
}

fn order(work: &Work) -> (u64, bool) {
    (work.n, work.launches > 0)
}

impl Sorted {
    fn peek(&mut self) -> Result<Option<&Work>, ReadError> {
        while self.waiting.len() < self.window {
            let work = match self.walk.next_item()? {
                None => {
                    self.window = 0;
                    break;
                }
                Some(Item::Work(work)) => work,
                Some(Item::Empty { n, region }) if self.has_empties => {
                    Work { n, region, ..Work::default() }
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

impl Run {
    /// Process by process.
    pub fn each_launch<E: From<ReadError>>(
        &self,
        mut take: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let nothing = Totals::default().values(self.tally.plans(), 1);
        for passes in self.processes() {
            let open = |&at: &usize| {
                let has_empties = at == passes[0] && self.headers[at].per == Per::Region;
                let (window, waiting) = (DISORDER.div_ceil(passes.len()), VecDeque::new());
                Ok(Sorted { walk: Walk::open(&self.files[at])?, has_empties, window, waiting })
            };
            let mut files: Vec<Sorted> =
                passes.iter().map(open).collect::<Result<_, ReadError>>()?;
            let mut evaluators = FxHashMap::default();
            while let Some((work, readings)) = next_joined(&mut files)? {
                let mut row = self.row(passes[0], &work, &readings);
                if work.launches == 0 {
                    row.values = Vec::<Value>::clone(&nothing);
                } else {
                    // The plan is kept, so that its address stays its own.
                    let (evaluator, device, _) =
                        evaluators.entry(Rc::as_ptr(&work.plan)).or_insert_with(|| {
                            let device = Rc::<str>::from(&*work.plan.device);
                            (
                                Evaluator::new(&work.plan, self.tally.plans()),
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
    fn processes(&self) -> Vec<Vec<usize>> {
        let mut siblings = FxHashMap::default();
        let mut processes = BTreeMap::<_, Vec<usize>>::new();
        for (at, header) in self.headers.iter().enumerate() {
            let earlier: &mut usize = siblings.entry((header.pass, header.rank)).or_default();
            processes.entry((header.rank, *earlier)).or_default().push(at);
            *earlier += 1;
        }
        processes.into_values().collect()
    }

    fn row(&self, process: usize, work: &Work, readings: &[Reading]) -> Row {
        let (header, &Work { n, context, stream, shape, .. }) = (&self.headers[process], work);
        let (pid, at, mangled) = (header.pid, readings[0].at, work.mangled.clone());
        let device = Rc::default();
        Row {
            rank: header.rank,
            launch: Some(LaunchDetails {
                n,
                pid,
                device,
                context,
                stream,
                shape,
                at,
                process,
                mangled,
            }),
            region: work.region.to_string(),
            kernel: work.kernel.to_string(),
            launches: work.launches,
            adopted: work.adopted,
            ..Row::default()
        }
    }
}

/// The earliest work, with its reading from each run that had the same work there.
fn next_joined(files: &mut [Sorted]) -> Result<Option<(Work, Vec<Reading>)>, ReadError> {
    let mut earliest = None;
    for (at, file) in files.iter_mut().enumerate() {
        let own = file.peek()?.map(|work| (order(work), at));
        earliest = earliest.into_iter().chain(own).min();
    }
    let Some((_, at)) = earliest else { return Ok(None) };
    let Some(mut work) = files[at].waiting.pop_front() else { return Ok(None) };
    let mut readings = vec![std::mem::take(&mut work.reading)];
    let is_same = |it: &Work| {
        (it.n, &it.mangled, &it.region, it.shape, it.launches, &it.plan.groups)
            == (work.n, &work.mangled, &work.region, work.shape, work.launches, &work.plan.groups)
    };
    for file in files[at + 1..].iter_mut().filter(|file| file.waiting.front().is_some_and(is_same))
    {
        readings.extend(file.waiting.pop_front().map(|it| it.reading));
    }
    Ok(Some((work, readings)))
}
