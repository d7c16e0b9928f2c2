//! One file's readings, one at a time, with their ids turned into names.

use super::error::ReadError;
use super::records::Records;
use crate::format::{Part, Plan, ROOT_REGION, Reading, Record, Shape};
use crate::names;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::path::Path;
use std::rc::Rc;

pub enum Item {
    Work(NamedWork),
    /// A visit to a region that launched nothing, before launch `n`.
    Empty {
        n: u64,
        region: Rc<str>,
    },
    Sample(Rc<Plan>, Reading),
}

/// A launch, or a segment's launches from one region.
#[derive(Clone, Default)]
pub struct NamedWork {
    pub n: u64,
    pub plan: Rc<Plan>,
    /// The path.
    pub region: Rc<str>,
    /// Both are empty per region.
    pub kernel: Rc<str>,
    pub mangled: Rc<str>,
    pub launches: u64,
    pub adopted: u64,
    pub shape: Shape,
    pub context: u32,
    pub stream: u32,
    pub reading: Reading,
}

/// Passes over damaged records in silence, since reading the run has named them.
pub struct Walk {
    records: Records,
    plans: FxHashMap<u32, Rc<Plan>>,
    /// Demangled, and as recorded.
    kernels: FxHashMap<u32, (Rc<str>, Rc<str>)>,
    regions: FxHashMap<u32, Rc<str>>,
    ready: VecDeque<Item>,
}

impl Walk {
    pub fn open(file: &Path) -> Result<Self, ReadError> {
        let (plans, kernels, ready) = Default::default();
        let regions = [(ROOT_REGION, "".into())].into_iter().collect();
        Ok(Self { records: Records::open(file)?.0, plans, kernels, regions, ready })
    }

    pub fn next_item(&mut self) -> Result<Option<Item>, ReadError> {
        while self.ready.is_empty()
            && let Some(record) = self.records.next_record()?
        {
            self.take(record);
        }
        Ok(self.ready.pop_front())
    }

    fn take(&mut self, record: Record) -> Option<()> {
        match record {
            Record::Plan(plan) if plan.is_sound() => _ = self.plans.insert(plan.id, plan.into()),
            Record::Kernel { id, name } => {
                self.kernels.insert(id, (names::demangle(&name).into(), name.into()));
            }
            Record::Region { id, parent, name } if id != ROOT_REGION => {
                let around = self.regions.get(&parent)?;
                let path = if parent == ROOT_REGION { name } else { format!("{around}/{name}") };
                self.regions.insert(id, path.into());
            }
            Record::Launch(it) => {
                let part = Part { region: it.region, launches: 1, adopted: it.adopted.into() };
                let work = self.work(it.n, it.plan, Some(it.kernel), &part, it.reading)?;
                let (shape, context, stream) = (it.shape, it.context, it.stream);
                self.ready.push_back(Item::Work(NamedWork { shape, context, stream, ..work }));
            }
            Record::Segment(mut it) => {
                it.reading.doubts.extend(it.doubt());
                let work = |part| self.work(it.n, it.plan, it.kernel, part, it.reading.clone());
                let all: Vec<NamedWork> = it.parts.iter().map(work).collect::<Option<_>>()?;
                self.ready.extend(all.into_iter().map(Item::Work));
            }
            Record::Empty { n, region } => {
                self.ready.push_back(Item::Empty { n, region: self.regions.get(&region)?.clone() })
            }
            Record::Sample { plan, reading } => {
                self.ready.push_back(Item::Sample(self.plan_for(plan, &reading)?, reading))
            }
            _ => {}
        }
        Some(())
    }

    fn plan_for(&self, id: u32, reading: &Reading) -> Option<Rc<Plan>> {
        self.plans.get(&id).filter(|plan| plan.fits(reading)).cloned()
    }

    fn work(
        &self,
        n: u64,
        plan: u32,
        kernel: Option<u32>,
        part: &Part,
        reading: Reading,
    ) -> Option<NamedWork> {
        let (kernel, mangled) = match kernel {
            Some(id) => self.kernels.get(&id)?.clone(),
            None => Default::default(),
        };
        Some(NamedWork {
            n,
            plan: self.plan_for(plan, &reading)?,
            region: self.regions.get(&part.region)?.clone(),
            kernel,
            mangled,
            launches: part.launches,
            adopted: part.adopted,
            shape: Shape::default(),
            context: 0,
            stream: 0,
            reading,
        })
    }
}
