//! Sorts the records of any number of processes into rows.

use crate::{
    Accounts, Header, Part, Plan, ROOT_REGION, Reading, Reason, Record, Row, Shape, Skip, Skipped,
    Stratum, Totals, Value, names,
};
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

/// One process's ids, as the tally's own.
#[derive(Default)]
pub struct Source {
    rank: u32,
    pass: u32,
    kernels: FxHashMap<u32, u32>,
    regions: FxHashMap<u32, u32>,
    plans: FxHashMap<u32, usize>,
    launches: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    rank: Option<u32>,
    region: u32,
    kernel: Option<u32>,
}

#[derive(Default)]
struct Entry {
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
    /// Parent and name. The id is the index plus one, since the root has no entry.
    regions: Vec<(u32, u32)>,
    region_ids: FxHashMap<(u32, u32), u32>,
    entries: FxHashMap<Key, Entry>,
    whole: Totals,
    passes: BTreeSet<u32>,
    pub accounts: Accounts,
    pub notes: Vec<String>,
    pub faults: Vec<String>,
}

const UNDEFINED: &str = "it refers to a plan, kernel or region that the file does not define";

impl Tally {
    pub fn new(by: By) -> Self {
        Self { by, ..Self::default() }
    }

    /// One for each distinct way in which devices were measured.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    pub fn passes(&self) -> &BTreeSet<u32> {
        &self.passes
    }

    /// Whether every run of the program, if it had several, made the same launches.
    pub fn runs_agree(&self) -> bool {
        self.entries.values().all(|entry| entry.totals.is_same_in_all(self.passes.len()))
    }

    /// Fails, with the reason, on a record that contradicts the ones before it.
    pub fn add(&mut self, source: &mut Source, record: &Record) -> Result<(), &'static str> {
        match record {
            Record::Header(header) => self.begin(source, header),
            Record::Plan(plan) => self.define_plan(source, plan)?,
            Record::Kernel { id, name } => {
                source.kernels.insert(*id, self.names.id(names::demangle(name)));
            }
            Record::Region { id, parent, name } => {
                let place = (source.region(*parent)?, self.names.id(name.clone()));
                let own = *self.region_ids.entry(place).or_insert_with(|| {
                    self.regions.push(place);
                    self.regions.len() as u32
                });
                source.regions.insert(*id, own);
            }
            Record::Launch(launch) => {
                let kernel = source.kernel(Some(launch.kernel))?;
                let part =
                    Part { region: launch.region, launches: 1, adopted: launch.adopted.into() };
                let work = Work { plan: launch.plan, kernel, shape: launch.shape };
                self.add_reading(source, work, &[part], &launch.reading)?;
            }
            Record::Segment(segment) => {
                let kernel = source.kernel(segment.kernel)?;
                let work = Work { plan: segment.plan, kernel, shape: Shape::default() };
                let mut reading = Cow::Borrowed(&segment.reading);
                if let Some(doubt) = segment.doubt() {
                    reading.to_mut().doubts.push(doubt);
                }
                self.add_reading(source, work, &segment.parts, &reading)?;
            }
            Record::Empty { region, .. } => self.add_empty(source, source.region(*region)?),
            Record::Skipped(skipped) => self.add_skipped(source, skipped)?,
            Record::Note(note) if !self.notes.contains(note) => self.notes.push(note.clone()),
            Record::Fault(fault) if !self.faults.contains(fault) => self.faults.push(fault.clone()),
            Record::Note(_) | Record::Fault(_) | Record::Sample { .. } => {}
            Record::End { launches } => {
                if let Some(unrecorded @ 1..) = launches.checked_sub(source.launches) {
                    self.accounts.add(unrecorded, Some(&Skip::Lost("they have no record".into())));
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, source: &mut Source, header: &Header) {
        source.pass = header.pass.unwrap_or(0);
        self.passes.insert(source.pass);
        source.rank = header.rank.unwrap_or(0);
    }

    fn define_plan(&mut self, source: &mut Source, plan: &Plan) -> Result<(), &'static str> {
        if !plan.is_sound() {
            return Err("its groups name counters that it does not have");
        }
        let alike = Plan { id: 0, device: String::new(), ..plan.clone() };
        let own = self.plans.iter().position(|known| *known == alike).unwrap_or_else(|| {
            self.plans.push(alike);
            self.plans.len() - 1
        });
        source.plans.insert(plan.id, own);
        Ok(())
    }

    fn add_reading(
        &mut self,
        source: &mut Source,
        work: Work,
        parts: &[Part],
        reading: &Reading,
    ) -> Result<(), &'static str> {
        let plan = *source.plans.get(&work.plan).ok_or(UNDEFINED)?;
        if !self.plans[plan].fits(reading) {
            return Err("its values do not match its plan");
        }

        // A row that holds several parts of one reading takes the reading once.
        let mut targets: Vec<(Key, Part)> = Vec::new();
        for part in parts {
            let region = source.region(part.region)?;
            for key in self.keys(source, region, work.kernel) {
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
            let entry = self.entries.entry(key).or_default();
            entry.totals.add(stratum, &self.plans[plan], source.pass, part.launches, reading);
            if self.passes.first() == Some(&source.pass) {
                entry.adopted = entry.adopted.saturating_add(part.adopted);
            }
        }
        if let Some(first) = parts.first() {
            let stratum = Stratum::new(plan, work.kernel, source.region(first.region)?, work.shape);
            let launches = parts.iter().fold(0u64, |sum, part| sum.saturating_add(part.launches));
            self.whole.add(stratum, &self.plans[plan], source.pass, launches, reading);
        }
        parts.iter().for_each(|part| self.account(source, part.launches, None));
        Ok(())
    }

    fn add_skipped(&mut self, source: &mut Source, skipped: &Skipped) -> Result<(), &'static str> {
        let region = source.region(skipped.region)?;
        let kernel = source.kernel(skipped.kernel)?;
        let plan = skipped.plan.map(|id| source.plans.get(&id).ok_or(UNDEFINED)).transpose()?;
        let stratum = plan.map(|&plan| Stratum::new(plan, kernel, region, skipped.shape));
        self.account(source, skipped.launches, Some(&skipped.why));
        if matches!(skipped.why, Skip::NotRun(_)) {
            return Ok(());
        }
        if let Some(why) = skipped.why.gap() {
            self.whole.add_unread(stratum, source.pass, skipped.launches, &why);
        }
        for key in self.keys(source, region, kernel) {
            let entry = self.entries.entry(key).or_default();
            match skipped.why.gap() {
                Some(why) => entry.totals.add_unread(stratum, source.pass, skipped.launches, &why),
                None => entry.has_filtered = true,
            }
        }
        Ok(())
    }

    fn add_empty(&mut self, source: &Source, region: u32) {
        if self.by == By::Region {
            for key in self.keys(source, region, None) {
                self.entries.entry(key).or_default();
            }
        }
    }

    fn account(&mut self, source: &mut Source, launches: u64, skip: Option<&Skip>) {
        source.launches = source.launches.saturating_add(launches);
        self.accounts.add(launches, skip);
    }

    /// The rows that work counts in.
    fn keys(&self, source: &Source, region: u32, kernel: Option<u32>) -> Vec<Key> {
        match self.by {
            By::Kernel => vec![Key { rank: None, region, kernel }],
            By::Rank => vec![Key { rank: Some(source.rank), region, kernel }],
            By::Region => {
                self.lineage(region).map(|region| Key { region, ..Key::default() }).collect()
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

    /// Over all the launches, whatever the rows are.
    pub fn total(&self) -> Vec<Value> {
        self.whole.values(&self.plans, self.passes.len())
    }

    /// In order of first appearance.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let is_shown = |entry: &Entry| !entry.has_filtered || entry.totals.launches() > 0;
        let mut entries: Vec<_> =
            self.entries.iter().filter(|(_, entry)| is_shown(entry)).collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.into_iter().map(|(key, entry)| self.row(key, entry))
    }

    fn row(&self, key: &Key, entry: &Entry) -> Row {
        Row {
            rank: key.rank,
            region: self.path(key.region),
            kernel: key.kernel.map_or("", |kernel| self.text(kernel)).into(),
            launches: entry.totals.launches(),
            adopted: entry.adopted,
            duration: entry.totals.duration(&self.plans),
            values: entry.totals.values(&self.plans, self.passes.len()),
            ..Row::default()
        }
    }
}

#[derive(Clone, Copy)]
struct Work {
    plan: u32,
    kernel: Option<u32>,
    shape: Shape,
}

impl Source {
    fn kernel(&self, id: Option<u32>) -> Result<Option<u32>, &'static str> {
        id.map(|id| self.kernels.get(&id).copied().ok_or(UNDEFINED)).transpose()
    }

    fn region(&self, id: u32) -> Result<u32, &'static str> {
        if id == ROOT_REGION { Ok(id) } else { self.regions.get(&id).copied().ok_or(UNDEFINED) }
    }
}

impl Stratum {
    pub fn new(plan: usize, kernel: Option<u32>, region: u32, shape: Shape) -> Self {
        Self { plan, subject: kernel.unwrap_or(region), shape }
    }
}

impl Skip {
    /// Why the launch has no reading, if totals have to cover it.
    pub fn gap(&self) -> Option<Reason> {
        match self {
            Self::Filtered | Self::NotRun(_) => None,
            Self::Sampled => Some("only a sample was measured".into()),
            Self::Lost(reason) => Some(reason.clone()),
        }
    }
}
