//! Sorts the records of any number of processes into rows.

use super::accounts::Accounts;
use super::rows::{Row, Value};
use super::strata::Totals;
use super::stratum::Stratum;
use crate::format::{Header, Part, Plan, ROOT_REGION, Reading, Record, Shape, Skip, Skipped};
use crate::names;
use crate::read::{Contradiction, IdTable};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum By {
    #[default]
    Kernel,
    Region,
    Rank,
}

/// What a tally keeps for the file that it is reading, chiefly that file's ids as the tally's own.
#[derive(Default)]
pub struct FileIds {
    rank: u32,
    pass: u32,
    ids: IdTable<usize, u32, u32>,
    launches: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct RowKey {
    rank: Option<u32>,
    region: u32,
    kernel: Option<u32>,
}

#[derive(Default)]
struct RowSums {
    totals: Totals,
    adopted: u64,
    has_filtered: bool,
}

#[derive(Default)]
struct Interner {
    ids: FxHashMap<String, u32>,
    texts: Vec<String>,
}

impl Interner {
    fn id(&mut self, text: String) -> u32 {
        *self.ids.entry(text).or_insert_with_key(|text| {
            self.texts.push(text.clone());
            self.texts.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub struct Tally {
    by: By,
    plans: Vec<Plan>,
    names: Interner,
    /// Each region's parent and name. Its id is the index plus one, since the root has no entry.
    regions: Vec<(u32, u32)>,
    region_ids: FxHashMap<(u32, u32), u32>,
    sums: FxHashMap<RowKey, RowSums>,
    whole: Totals,
    passes: BTreeSet<u32>,
    pub accounts: Accounts,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

impl Tally {
    pub fn new(by: By) -> Self {
        Self { by, ..Self::default() }
    }

    /// A plan for each distinct way in which devices were measured.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    pub fn passes(&self) -> &BTreeSet<u32> {
        &self.passes
    }

    /// Whether every run of the program, if it had several, made the same launches.
    pub fn runs_agree(&self) -> bool {
        self.sums.values().all(|row| row.totals.is_same_in_all(self.passes.len()))
    }

    /// Takes in a file's next record, unless it contradicts the ones before it.
    pub fn add(&mut self, file: &mut FileIds, record: &Record) -> Result<(), Contradiction> {
        match record {
            Record::Header(header) => self.begin(file, header),
            Record::Plan(plan) => file.ids.define_plan(plan, || self.plan_index(plan))?,
            Record::Kernel { id, name } => {
                file.ids.define_kernel(*id, self.names.id(names::demangle(name)));
            }
            Record::Region { id, parent, name } => {
                let place = (file.ids.region(*parent)?, self.names.id(name.clone()));
                let own = *self.region_ids.entry(place).or_insert_with(|| {
                    self.regions.push(place);
                    self.regions.len() as u32
                });
                file.ids.define_region(*id, own);
            }
            Record::Launch(launch) => {
                let kernel = file.ids.kernel(Some(launch.kernel))?;
                let work = MeasuredWork { plan: launch.plan, kernel, shape: launch.shape };
                self.add_reading(file, work, &[launch.part()], &launch.reading)?;
            }
            Record::Segment(segment) => {
                let kernel = file.ids.kernel(segment.kernel)?;
                let work = MeasuredWork { plan: segment.plan, kernel, shape: Shape::default() };
                let mut reading = Cow::Borrowed(&segment.reading);
                if let Some(doubt) = segment.doubt() {
                    reading.to_mut().doubts.push(doubt);
                }
                self.add_reading(file, work, &segment.parts, &reading)?;
            }
            Record::Empty { region, .. } => self.add_empty(file, file.ids.region(*region)?),
            Record::Skipped(skipped) => self.add_skipped(file, skipped)?,
            Record::Note(note) if !self.notes.contains(note) => self.notes.push(note.clone()),
            Record::Fault(fault) if !self.faults.contains(fault) => self.faults.push(fault.clone()),
            Record::Note(_) | Record::Fault(_) | Record::Sample { .. } => {}
            Record::Node(_) | Record::SkippedNodes(_) => {}
            Record::End { launches } => {
                if let Some(unrecorded @ 1..) = launches.checked_sub(file.launches) {
                    self.accounts.add(unrecorded, Some(&Skip::Lost("they have no record".into())));
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, file: &mut FileIds, header: &Header) {
        file.pass = header.pass.unwrap_or(0);
        self.passes.insert(file.pass);
        file.rank = header.rank.unwrap_or(0);
    }

    /// The index of a plan among the tally's. Devices that were measured alike share one.
    fn plan_index(&mut self, plan: &Plan) -> usize {
        let alike = Plan { id: 0, device: String::new(), ..plan.clone() };
        self.plans.iter().position(|known| *known == alike).unwrap_or_else(|| {
            self.plans.push(alike);
            self.plans.len() - 1
        })
    }

    fn add_reading(
        &mut self,
        file: &mut FileIds,
        work: MeasuredWork,
        parts: &[Part],
        reading: &Reading,
    ) -> Result<(), Contradiction> {
        let plan = file.ids.plan_of_reading(work.plan, reading)?;

        // A row that holds several parts of one reading takes the reading once.
        let mut targets: Vec<(RowKey, Part)> = Vec::new();
        for part in parts {
            let region = file.ids.region(part.region)?;
            for key in self.keys(file, region, work.kernel) {
                match targets.iter_mut().find(|target| target.0 == key) {
                    Some((_, sum)) => {
                        sum.launches = sum.launches.saturating_add(part.launches);
                        sum.adopted = sum.adopted.saturating_add(part.adopted);
                    }
                    None => targets.push((key, Part { region, ..*part })),
                }
            }
        }
        for (key, part) in targets {
            let stratum = Stratum::new(plan, work.kernel, part.region, work.shape);
            let row = self.sums.entry(key).or_default();
            row.totals.add(stratum, &self.plans[plan], file.pass, part.launches, reading);
            if self.passes.first() == Some(&file.pass) {
                row.adopted = row.adopted.saturating_add(part.adopted);
            }
        }
        if let Some(first) = parts.first() {
            let stratum =
                Stratum::new(plan, work.kernel, file.ids.region(first.region)?, work.shape);
            let launches = parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.launches));
            self.whole.add(stratum, &self.plans[plan], file.pass, launches, reading);
        }
        parts.iter().for_each(|part| self.account(file, part.launches, None));
        Ok(())
    }

    fn add_skipped(&mut self, file: &mut FileIds, skipped: &Skipped) -> Result<(), Contradiction> {
        let region = file.ids.region(skipped.region)?;
        let kernel = file.ids.kernel(skipped.kernel)?;
        let plan = skipped.plan.map(|id| file.ids.plan(id)).transpose()?;
        let stratum = plan.map(|plan| Stratum::new(plan, kernel, region, skipped.shape));
        self.account(file, skipped.launches, Some(&skipped.why));
        if matches!(skipped.why, Skip::NotRun(_)) {
            return Ok(());
        }
        if let Some(why) = skipped.why.gap() {
            self.whole.add_unread(stratum, file.pass, skipped.launches, &why);
        }
        for key in self.keys(file, region, kernel) {
            let row = self.sums.entry(key).or_default();
            match skipped.why.gap() {
                Some(why) => row.totals.add_unread(stratum, file.pass, skipped.launches, &why),
                None => row.has_filtered = true,
            }
        }
        Ok(())
    }

    fn add_empty(&mut self, file: &FileIds, region: u32) {
        if self.by == By::Region {
            for key in self.keys(file, region, None) {
                self.sums.entry(key).or_default();
            }
        }
    }

    fn account(&mut self, file: &mut FileIds, launches: u64, skip: Option<&Skip>) {
        file.launches = file.launches.saturating_add(launches);
        self.accounts.add(launches, skip);
    }

    /// The rows that work counts in.
    fn keys(&self, file: &FileIds, region: u32, kernel: Option<u32>) -> Vec<RowKey> {
        match self.by {
            By::Kernel => vec![RowKey { rank: None, region, kernel }],
            By::Rank => vec![RowKey { rank: Some(file.rank), region, kernel }],
            By::Region => {
                self.lineage(region).map(|region| RowKey { region, ..RowKey::default() }).collect()
            }
        }
    }

    /// The region, then those around it. The root is around none.
    fn lineage(&self, region: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(region), |&region| {
            let (parent, _) = *self.regions.get(region.checked_sub(1)? as usize)?;
            (parent != ROOT_REGION).then_some(parent)
        })
    }

    fn path(&self, region: u32) -> String {
        let named = self.lineage(region).filter(|&region| region != ROOT_REGION);
        let mut steps: Vec<&str> =
            named.map(|id| self.text(self.regions[id as usize - 1].1)).collect();
        steps.reverse();
        steps.join("/")
    }

    fn text(&self, id: u32) -> &str {
        &self.names.texts[id as usize]
    }

    /// Each metric over all the launches, however they are sorted into rows.
    pub fn total(&self) -> Vec<Value> {
        self.whole.values(&self.plans, self.passes.len())
    }

    /// The rows by rank, and then in the order in which regions and kernels first appeared.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let is_shown = |row: &RowSums| !row.has_filtered || row.totals.launches() > 0;
        let mut shown: Vec<_> = self.sums.iter().filter(|(_, row)| is_shown(row)).collect();
        shown.sort_unstable_by_key(|(key, _)| *key);
        shown.into_iter().map(|(key, row)| self.row(key, row))
    }

    fn row(&self, key: &RowKey, row: &RowSums) -> Row {
        Row {
            rank: key.rank,
            region: self.path(key.region),
            kernel: key.kernel.map_or("", |kernel| self.text(kernel)).into(),
            launches: row.totals.launches(),
            adopted: row.adopted,
            duration: row.totals.duration(&self.plans),
            values: row.totals.values(&self.plans, self.passes.len()),
            ..Row::default()
        }
    }
}

#[derive(Clone, Copy)]
struct MeasuredWork {
    plan: u32,
    kernel: Option<u32>,
    shape: Shape,
}
