//! One file's readings, with their ids turned into names.

use super::ids::{Contradiction, IdTable};
use super::view::GraphView;
use crate::format::{
    Launch, NodeCover, Part, Plan, ROOT_REGION, Reading, Record, Residency, Shape, Transfer,
};
use crate::names;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::rc::Rc;

pub enum Item {
    Work(NamedWork),
    /// A visit to a region that launched nothing, before launch `n`.
    Empty {
        n: u64,
        region: Rc<str>,
    },
    Sample(Rc<Plan>, Reading),
    Transfer(Rc<Plan>, Transfer),
}

/// A launch, or a segment's launches from one region.
#[derive(Clone, Default)]
pub struct NamedWork {
    pub n: u64,
    pub plan: Rc<Plan>,
    /// The region's path, joined with `/`.
    pub region: Rc<str>,
    pub named_region: Rc<NamedRegion>,
    /// The visit to each of those regions, if the records have them.
    pub visits: Vec<u64>,
    /// The kernel's demangled and mangled names are both empty in a run measured per region.
    pub kernel: Rc<str>,
    pub mangled: Rc<str>,
    /// For a kernel in a graph, the graph's name and the kernel's place in it.
    pub node: Option<(Rc<str>, u32)>,
    pub launches: u64,
    pub adopted: u64,
    pub shape: Shape,
    pub residency: Option<Residency>,
    pub context: u32,
    pub stream: u32,
    pub reading: Reading,
}

/// A region. A name may hold a `/`, so the joined path cannot be split into names again.
#[derive(Default, PartialEq)]
pub struct NamedRegion {
    pub path: Rc<str>,
    /// From the outermost region in.
    pub names: Vec<Rc<str>>,
}

/// A kernel's name as it is shown, and as it was recorded.
type KernelNames = (Rc<str>, Rc<str>);

/// Turns one file's records into items. Damaged ones are passed over in silence, since reading the
/// run has named them.
#[derive(Default)]
pub struct Namer {
    ids: IdTable<Rc<Plan>, KernelNames, Rc<NamedRegion>>,
    /// By the kernel's id and the threads in a block.
    residencies: FxHashMap<(u32, u32), Residency>,
    ready: VecDeque<Item>,
    view: GraphView,
    /// For each graph, the latest replay that has given a node.
    split_until: FxHashMap<u32, u64>,
}

impl Namer {
    pub fn new(view: GraphView) -> Self {
        Self { view, ..Self::default() }
    }

    pub fn add(&mut self, record: Record) {
        _ = self.take(record);
    }

    pub fn next_item(&mut self) -> Option<Item> {
        self.ready.pop_front()
    }

    /// A kernel's or a graph's demangled name.
    pub fn kernel(&self, id: u32) -> Option<Rc<str>> {
        Some(self.ids.graph(id).ok()?.0)
    }

    pub fn region(&self, id: u32) -> Option<Rc<NamedRegion>> {
        self.ids.region(id).ok()
    }

    fn take(&mut self, record: Record) -> Result<(), Contradiction> {
        match record {
            Record::Plan(plan) => self.ids.define_plan(&plan, || plan.clone().into())?,
            Record::Kernel { id, name, .. } => {
                self.ids.define_kernel(id, (names::demangle(&name).into(), name.into()));
            }
            Record::Residency { kernel, threads, each } => {
                self.residencies.insert((kernel, threads), each);
            }
            Record::Region { id, parent, name } => {
                let around = self.ids.region(parent)?;
                let names = around.names.iter().cloned().chain([name.as_str().into()]).collect();
                let path =
                    if parent == ROOT_REGION { name } else { format!("{}/{name}", around.path) };
                self.ids.define_region(id, NamedRegion { path: path.into(), names }.into());
            }
            Record::Launch(it) if !self.was_given_as_nodes(&it) => {
                self.ready.push_back(Item::Work(self.launch(it)?));
            }
            Record::Node(it) if self.view == GraphView::Nodes => {
                let node = Some((self.ids.graph(it.graph)?.0, it.index));
                let work = NamedWork { node, ..self.launch(it.launch)? };
                let until = self.split_until.entry(it.graph).or_default();
                *until = work.n.max(*until);
                self.ready.push_back(Item::Work(work));
            }
            Record::Segment(mut it) => {
                it.reading.doubts.extend(it.doubt());
                let work = |part| self.work(it.n, it.plan, it.kernel, part, it.reading.clone());
                let all: Vec<NamedWork> = it.parts.iter().map(work).collect::<Result<_, _>>()?;
                self.ready.extend(all.into_iter().map(Item::Work));
            }
            Record::Empty { n, region } => {
                self.ready
                    .push_back(Item::Empty { n, region: self.ids.region(region)?.path.clone() });
            }
            Record::Sample { plan, reading } => {
                let plan = self.ids.plan_of_reading(plan, &reading)?;
                self.ready.push_back(Item::Sample(plan, reading));
            }
            Record::Transfer(it) => {
                self.ready.push_back(Item::Transfer(self.ids.plan(it.plan)?, it))
            }
            _ => {}
        }
        Ok(())
    }

    /// A replay's nodes are stored before it. One that had none stands for itself.
    fn was_given_as_nodes(&self, replay: &Launch) -> bool {
        replay.nodes == Some(NodeCover::Read)
            && self.split_until.get(&replay.kernel).is_some_and(|&until| until >= replay.n)
    }

    fn launch(&self, it: Launch) -> Result<NamedWork, Contradiction> {
        let work = self.work(it.n, it.plan, Some(it.kernel), &it.part(), it.reading)?;
        Ok(NamedWork {
            shape: it.shape,
            residency: self.residencies.get(&(it.kernel, it.shape.block_size())).copied(),
            context: it.context,
            stream: it.stream,
            visits: it.visits,
            ..work
        })
    }

    fn work(
        &self,
        n: u64,
        plan: u32,
        kernel: Option<u32>,
        part: &Part,
        reading: Reading,
    ) -> Result<NamedWork, Contradiction> {
        let (kernel, mangled) = self.ids.kernel(kernel)?.unwrap_or_default();
        let named_region = self.ids.region(part.region)?;
        Ok(NamedWork {
            n,
            plan: self.ids.plan_of_reading(plan, &reading)?,
            region: named_region.path.clone(),
            named_region,
            visits: part.visits.clone(),
            kernel,
            mangled,
            node: None,
            launches: part.launches,
            adopted: part.adopted,
            shape: Shape::default(),
            residency: None,
            context: 0,
            stream: 0,
            reading,
        })
    }
}
