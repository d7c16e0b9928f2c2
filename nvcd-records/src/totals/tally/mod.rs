//! Sorts the records of any number of processes into rows.

mod intake;

use super::accounts::Accounts;
use super::folding::Folding;
use super::formulas::PlanFormulas;
use super::labels::Labels;
use super::rank_record::RankRecord;
use super::residencies::Residencies;
use super::row_maker::RowMaker;
use super::row_sums::{RowKey, RowSums, SumsByRow};
use super::rows::{Row, Value};
use super::sites::Sites;
use super::strata::Totals;
use super::wall_time::{Activity, TransferSums, WallTime};
use super::work::{By, Whence};
use crate::format::{Cost, Plan, Reason, TransferKind};
use crate::read::GraphView;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Tally {
    by: By,
    view: GraphView,
    plans: Vec<Plan>,
    /// For each plan, the SMs of its devices, if they all have as many.
    sms: Vec<Option<u32>>,
    labels: Labels,
    residencies: Residencies,
    /// Empty unless rows are by site.
    pub sites: Sites,
    sums: SumsByRow,
    /// Every node's reading, whatever its region, by the rank that rows have.
    read_nodes: FxHashMap<Option<u32>, Totals>,
    has_nodes: bool,
    whole: Totals,
    activity: Activity,
    passes: BTreeSet<u32>,
    ranks: BTreeMap<u32, RankRecord>,
    /// The processes that the run should have, and lacks.
    lack: Option<Reason>,
    pub accounts: Accounts,
    /// Under a budget, summed over the processes.
    pub cost: Option<Cost>,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

impl Tally {
    pub fn new(by: By, view: GraphView) -> Self {
        Self { by, view, ..Self::default() }
    }

    pub fn with_folding(mut self, folding: Folding) -> Self {
        self.labels.folding = folding;
        self
    }

    pub fn view(&self) -> GraphView {
        self.view
    }

    /// Whether some kernel in a graph has a reading, be it shown in this view or not.
    pub fn has_nodes(&self) -> bool {
        self.has_nodes
    }

    /// A plan for each distinct way in which devices were measured.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    pub fn passes(&self) -> &BTreeSet<u32> {
        &self.passes
    }

    /// Each rank that has a file. A process with no rank counts as rank 0.
    pub fn ranks(&self) -> &BTreeMap<u32, RankRecord> {
        &self.ranks
    }

    /// Why whole processes are lacking, if they are.
    pub fn lack(&self) -> Option<&Reason> {
        self.lack.as_ref()
    }

    /// Whether every run of the program, if it had several, made the same launches.
    pub fn runs_agree(&self) -> bool {
        self.sums.values().all(|row| row.totals.is_same_in_all(self.passes.len()))
    }

    /// Starts the rows and the account afresh. What graphs' kernels have read still stands for later replays.
    pub fn forget_totals(&mut self) {
        (self.sums, self.whole, self.activity, self.accounts, self.cost) = Default::default();
    }

    /// The whole run's, summed over its GPUs, and then each region's with those nested in it. It is
    /// empty unless every launch was timed as it ran in the program: any other would pass for idle time.
    pub fn wall_times(&self) -> Vec<(String, WallTime)> {
        let is_known = self.accounts.has_measured_all()
            && self.faults.is_empty()
            && !self.activity.is_spoilt
            && self.plans.iter().all(|plan| plan.engine == "timeline");
        if is_known { self.activity.nested(&self.labels) } else { Vec::new() }
    }

    /// Whether copies were recorded. If not, their time is part of the idle time.
    pub fn has_transfers(&self) -> bool {
        !self.plans.is_empty() && self.plans.iter().all(|plan| plan.has_transfers)
    }

    pub fn transfers(&self) -> &BTreeMap<TransferKind, TransferSums> {
        &self.activity.transfers
    }

    /// Each metric over all the launches, however they are sorted into rows. Graphs count whole.
    pub fn total(&self) -> Vec<Value> {
        self.whole.values(&self.plans, self.passes.len())
    }

    /// The nanoseconds that rows' times are shares of. Regions nest, and a graph's kernels, each run
    /// alone, do not add up to its replays.
    pub fn total_time(&self) -> Option<f64> {
        let maker = self.row_maker();
        match self.by {
            By::Region => maker.time(&self.whole, None),
            _ => self
                .sums
                .iter()
                .filter_map(|(key, row)| maker.time(&row.totals, Some(key)))
                .reduce(|a, b| a + b),
        }
    }

    /// The rows by rank, and then in the order in which regions and kernels first appeared.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let maker = self.row_maker();
        let shown = self.sums.iter().filter(|(_, row)| row.is_shown());
        shown.map(move |(key, row)| maker.row(key, row))
    }

    /// Adds up the rows under each of the keys that `keys` gives them. The sums have no names.
    pub fn grouped<'a, K: Ord>(
        &'a self,
        mut keys: impl FnMut(Whence<'a>) -> Vec<K>,
    ) -> Vec<(K, Row)> {
        let mut groups = BTreeMap::<K, RowSums>::new();
        for (key, row) in self.sums.iter().filter(|(_, row)| row.is_shown()) {
            let whence = Whence {
                regions: self.labels.steps(key.region),
                graph: key.graph.map(|it| self.labels.text(it)),
                kernel: key.kernel.map_or("", |it| self.labels.text(it)),
                site: key.site.map(|it| self.sites.get(it)),
            };
            for group in keys(whence) {
                groups.entry(group).or_default().merge(row.clone(), &self.plans);
            }
        }
        let maker = self.row_maker();
        groups
            .into_iter()
            .map(|(group, sums)| (group, maker.row(&RowKey::default(), &sums)))
            .collect()
    }

    /// Each row with only its rank and names, and whether it is among `rows`. One that is not had
    /// all its launches filtered out.
    pub fn row_labels(&self) -> impl Iterator<Item = (Row, bool)> {
        self.sums.iter().map(|(key, row)| (self.labels.row(key), row.is_shown()))
    }

    fn row_maker(&self) -> RowMaker<'_> {
        let Self { labels, read_nodes, sms, residencies, lack, .. } = self;
        let (formulas, runs) = (PlanFormulas::new(&self.plans), self.passes.len());
        RowMaker { formulas, runs, labels, read_nodes, sms, residencies, lack: lack.as_ref() }
    }
}
