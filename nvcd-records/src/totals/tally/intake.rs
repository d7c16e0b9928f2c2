//! How each kind of record goes into a tally.

use super::Tally;
use crate::format::{
    Header, HostTimes, Launch, Node, NodeCover, Part, Plan, ROOT_REGION, Reading, Reason, Record,
    Segment, Skip, Skipped,
};
use crate::names;
use crate::read::{Contradiction, GraphView};
use crate::totals::file_ids::FileIds;
use crate::totals::graphs::Role;
use crate::totals::row_sums::RowKey;
use crate::totals::wall_time::Stretch;
use crate::totals::work::{By, Work};
use std::borrow::Cow;

const NODES_SAMPLED: &str = "only some of the graph's replays were measured kernel by kernel";

impl Tally {
    /// Takes in a file's next record, unless it contradicts the ones before it.
    pub fn add(&mut self, file: &mut FileIds, record: &Record) -> Result<(), Contradiction> {
        match record {
            Record::Header(header) => self.begin(file, header),
            Record::Plan(plan) => {
                let sms =
                    file.devices.iter().find(|it| it.uuid == plan.device).and_then(|it| it.sms);
                file.ids.define_plan(plan, || self.plan_index(plan, sms))?;
                if plan.engine == "timeline" && self.passes.first() == Some(&file.pass) {
                    file.sweeps.entry(plan.id).or_default();
                }
            }
            Record::Kernel { id, name, variant } => {
                file.variants.extend(variant.filter(|_| self.by == By::Shape).map(|it| (*id, it)));
                file.ids.define_kernel(*id, self.labels.text_id(names::demangle(name)));
            }
            &Record::Residency { kernel, threads, each } => {
                let variant = file.variants.get(&kernel).copied();
                self.residencies.add(file.ids.graph(kernel)?, variant, threads, each);
            }
            Record::Region { id, parent, name } => {
                let own = self.labels.region_id(file.ids.region(*parent)?, name);
                file.ids.define_region(*id, own);
            }
            Record::Frame { .. } | Record::Site(_) if self.by != By::Site => {}
            Record::Frame { id, parent, place } => {
                self.sites.define_frame(&mut file.sites, *id, *parent, place)
            }
            Record::Site(site) => self.sites.define_site(&mut file.sites, site),
            Record::Launch(launch) => {
                let work = file.work(Some(launch.kernel), launch.shape, launch.site)?;
                let work = Work { role: self.role(work.kernel, launch.nodes), ..work };
                self.add_reading(file, launch.plan, work, &[launch.part()], &launch.reading)?;
                if launch.nodes != Some(NodeCover::Read) {
                    self.add_stretch(
                        file,
                        launch.plan,
                        launch.region,
                        launch.reading.at,
                        false,
                        launch.host,
                    )?;
                }
            }
            Record::Segment(segment) => self.add_segment(file, segment, None)?,
            Record::NodeSegment { graph, segment } => {
                self.add_segment(file, segment, Some(file.ids.graph(*graph)?))?
            }
            Record::Window(window) => *self.cost.get_or_insert_default() += window.cost,
            Record::Empty { region, .. } => self.add_empty(file, file.ids.region(*region)?),
            Record::Skipped(skipped) => self.add_skipped(file, skipped, None)?,
            Record::Node(node) => self.add_node(file, node)?,
            Record::SkippedNodes(it) => {
                // Otherwise they are of replays that were timed whole.
                self.activity.is_spoilt |= file.is_thinned || it.skipped.why != Skip::Sampled;
                self.add_skipped(file, &it.skipped, Some(file.ids.graph(it.graph)?))?;
            }
            Record::Transfer(it) => {
                if self.add_stretch(file, it.plan, it.region, Some(it.at), true, it.host)? {
                    self.activity.add_transfer(it);
                }
            }
            Record::Note(note) if !self.notes.contains(note) => self.notes.push(note.clone()),
            Record::Fault(fault) => {
                self.note_gap(file, "measuring stopped early");
                if !self.faults.contains(fault) {
                    self.faults.push(fault.clone());
                }
            }
            Record::Note(_) | Record::Clock(_) | Record::Sample { .. } => {}
            Record::End { launches, .. } => _ = self.add_unrecorded(file, *launches),
        }
        Ok(())
    }

    /// Stands in for a file's end mark, with the `launches` that its process counted, if it did.
    /// Gives how many of them are lost.
    pub(in crate::totals) fn add_cut(&mut self, file: &FileIds, launches: Option<u64>) -> u64 {
        self.accounts.is_open = true;
        self.note_gap(file, "a file was cut off");
        if launches.is_none() && file.launches == 0 {
            self.whole.add_unread(None, file.pass, 0, &"a file was cut off".into());
        }
        launches.map_or(0, |launches| self.add_unrecorded(file, launches))
    }

    /// Whole processes are lacking, so no sum over processes is exact.
    pub fn add_lack(&mut self, reason: Reason) {
        self.accounts.is_open = true;
        self.whole.add_unread(None, 0, 0, &reason);
        self.lack.get_or_insert(reason);
    }

    /// Counts as lost those of a process's `launches` that its file lacks, and gives their number.
    fn add_unrecorded(&mut self, file: &FileIds, launches: u64) -> u64 {
        let unrecorded = launches.saturating_sub(file.launches);
        if unrecorded > 0 {
            self.accounts.add(unrecorded, Some(&Skip::Lost("they have no record".into())));
            self.note_gap(file, "launches have no record");
            // Their kernels and regions are unknown, so no row can take them.
            self.whole.add_unread(None, file.pass, unrecorded, &"launches have no record".into());
        }
        unrecorded
    }

    fn note_gap(&mut self, file: &FileIds, why: impl Into<Reason>) {
        self.ranks.entry(file.rank).or_default().gap.get_or_insert(why.into());
    }

    /// Ends a file, or as much of it as there is yet. In the node view, its graphs are in no row until then.
    pub fn finish(&mut self, file: &mut FileIds) {
        file.sweeps.drain().for_each(|(_, sweep)| sweep.finish(&mut self.activity));
        for (key, row) in file.graphs.take_shown().flatten() {
            self.sums.entry(key).or_default().merge(row, &self.plans);
        }
    }

    /// Says whether the work is on a timeline that counts. The ids are the file's.
    fn add_stretch(
        &mut self,
        file: &mut FileIds,
        plan: u32,
        region: u32,
        at: Option<[u64; 2]>,
        is_copy: bool,
        host: Option<HostTimes>,
    ) -> Result<bool, Contradiction> {
        let Some(sweep) = file.sweeps.get_mut(&plan) else { return Ok(false) };
        let region = self.labels.shown(file.ids.region(region)?);
        match at {
            Some(at) => sweep.add(Stretch { at, is_copy, region, host }, &mut self.activity),
            None => self.activity.is_spoilt = true,
        }
        Ok(true)
    }

    fn role(&self, kernel: Option<u32>, nodes: Option<NodeCover>) -> Role {
        match (self.view, kernel, nodes) {
            (GraphView::Nodes, Some(graph), Some(_)) => Role::ReplayOf(graph),
            _ => Role::Plain,
        }
    }

    fn begin(&mut self, file: &mut FileIds, header: &Header) {
        file.begin(header);
        self.passes.insert(file.pass);
        self.ranks.entry(file.rank).or_default();
    }

    fn plan_index(&mut self, plan: &Plan, sms: Option<u32>) -> usize {
        let index = plan.index_in(&mut self.plans);
        self.sms.resize(self.plans.len(), sms);
        self.sms[index].take_if(|known| Some(*known) != sms);
        index
    }

    fn add_reading(
        &mut self,
        file: &mut FileIds,
        plan: u32,
        work: Work,
        parts: &[Part],
        reading: &Reading,
    ) -> Result<(), Contradiction> {
        let plan = file.ids.plan_of_reading(plan, reading)?;

        // A row that holds several parts of one reading takes the reading once.
        let mut targets: Vec<(RowKey, Part)> = Vec::new();
        for part in parts {
            let region = file.ids.region(part.region)?;
            for key in self.keys(file, region, work) {
                match targets.iter_mut().find(|target| target.0 == key) {
                    Some((_, sum)) => {
                        sum.launches = sum.launches.saturating_add(part.launches);
                        sum.adopted = sum.adopted.saturating_add(part.adopted);
                    }
                    None => targets.push((key, Part { region, visits: Vec::new(), ..*part })),
                }
            }
        }
        let sums = file.graphs.sums_for(work.role).unwrap_or(&mut self.sums);
        for (key, part) in targets {
            let (row, stratum) = (sums.entry(key).or_default(), work.stratum(plan, part.region));
            row.totals.add(stratum, &self.plans[plan], file.pass, part.launches, reading);
            if self.passes.first() == Some(&file.pass) {
                row.adopted = row.adopted.saturating_add(part.adopted);
            }
        }
        let launches = Part::launches_of(parts);
        if let Some(graph) = work.role.graph() {
            // The total and the accounts have the node's replay.
            file.graphs.note_read_node(graph);
            let all = self.read_nodes.entry(self.rank(file)).or_default();
            all.add(
                work.stratum(plan, ROOT_REGION),
                &self.plans[plan],
                file.pass,
                launches,
                reading,
            );
            return Ok(());
        }
        if let Some(first) = parts.first() {
            let stratum = work.stratum(plan, file.ids.region(first.region)?);
            self.whole.add(stratum, &self.plans[plan], file.pass, launches, reading);
            let measured = reading.measured_of(launches);
            self.account(file, measured, None);
            (measured < launches)
                .then(|| self.account(file, launches - measured, Some(&Skip::Sampled)));
        }
        Ok(())
    }

    /// `graph` is the one that the launches are nodes of.
    fn add_segment(
        &mut self,
        file: &mut FileIds,
        segment: &Segment,
        graph: Option<u32>,
    ) -> Result<(), Contradiction> {
        let work = file.work(segment.kernel, segment.shape, segment.site)?;
        let work = Work {
            role: graph.map_or(self.role(work.kernel, segment.nodes), Role::NodeOf),
            ..work
        };
        let mut reading = Cow::Borrowed(&segment.reading);
        if let Some(doubt) = segment.doubt() {
            reading.to_mut().doubts.push(doubt);
        }
        // The errors leave out that of sharing a kernel's launches among its sites.
        if graph.is_none() && work.site.is_some() {
            reading.to_mut().scaling.iter_mut().for_each(|it| it.errors.clear());
        }
        self.has_nodes |= graph.is_some();
        if graph.is_some() && self.view == GraphView::Whole {
            return file.ids.plan_of_reading(segment.plan, &reading).map(drop);
        }
        self.add_reading(file, segment.plan, work, &segment.parts, &reading)
    }

    /// Both views check a node, so that they agree on whether a run is damaged.
    fn add_node(&mut self, file: &mut FileIds, node: &Node) -> Result<(), Contradiction> {
        let Launch { plan, kernel, region, site, shape, ref reading, .. } = node.launch;
        let role = Role::NodeOf(file.ids.graph(node.graph)?);
        let work = Work { role, ..file.work(Some(kernel), shape, site)? };
        file.ids.region(region)?;
        file.ids.plan_of_reading(plan, reading)?;
        self.has_nodes = true;
        self.add_stretch(file, plan, region, reading.at, false, node.launch.host)?;
        if self.view == GraphView::Whole {
            return Ok(());
        }
        self.add_reading(file, plan, work, &[node.launch.part()], reading)
    }

    /// `graph` is the one that the launches are nodes of.
    fn add_skipped(
        &mut self,
        file: &mut FileIds,
        skipped: &Skipped,
        graph: Option<u32>,
    ) -> Result<(), Contradiction> {
        let region = file.ids.region(skipped.region)?;
        let work = file.work(skipped.kernel, skipped.shape, skipped.site)?;
        let plan = skipped.plan.map(|id| file.ids.plan(id)).transpose()?;
        let role = graph.map_or(self.role(work.kernel, skipped.nodes), Role::NodeOf);
        let work = Work { role, ..work };
        let stratum = plan.map(|plan| work.stratum(plan, region));
        let mut gap = skipped.why.gap();
        match graph {
            Some(_) if self.view == GraphView::Whole => return Ok(()),
            Some(_) if skipped.why == Skip::Sampled => gap = Some(NODES_SAMPLED.into()),
            Some(_) => {}
            None => {
                self.account(file, skipped.launches, Some(&skipped.why));
                if let Some(why) = &gap {
                    self.whole.add_unread(stratum, file.pass, skipped.launches, why);
                }
            }
        }
        if matches!(skipped.why, Skip::NotRun(_)) {
            return Ok(());
        }
        if work.kernel.is_none() && !file.is_per_region {
            self.note_gap(file, "launches of unknown kernels were not measured");
        }
        let keys = self.keys(file, region, work);
        let sums = file.graphs.sums_for(role).unwrap_or(&mut self.sums);
        for key in keys {
            let row = sums.entry(key).or_default();
            match &gap {
                Some(why) => row.totals.add_unread(stratum, file.pass, skipped.launches, why),
                None => row.has_filtered = true,
            }
        }
        Ok(())
    }

    fn add_empty(&mut self, file: &FileIds, region: u32) {
        if self.by == By::Region {
            for key in self.keys(file, region, Work::default()) {
                self.sums.entry(key).or_default();
            }
        }
    }

    fn account(&mut self, file: &mut FileIds, launches: u64, skip: Option<&Skip>) {
        file.launches = file.launches.saturating_add(launches);
        self.accounts.add(launches, skip);
        let rank = self.ranks.entry(file.rank).or_default();
        match skip {
            None => rank.has_measured = true,
            Some(Skip::NotRun(_)) => {}
            Some(_) => rank.has_unmeasured = true,
        }
    }

    fn rank(&self, file: &FileIds) -> Option<u32> {
        (self.by == By::Rank).then_some(file.rank)
    }

    fn keys(&self, file: &FileIds, region: u32, work: Work) -> Vec<RowKey> {
        work.keys(self.by, &self.labels, self.rank(file), region)
    }
}
