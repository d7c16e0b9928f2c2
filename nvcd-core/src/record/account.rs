//! Writes what has become of launches, under each device's plan.

use super::ids::{KernelName, RecordWriter};
use super::pending::{ChosenNode, Pending, SeenLaunch};
use super::readings::{self, RecordedPlan};
use super::skips::{Role, SkipCounts, Unread};
use crate::catalog::attributes::Facts;
use crate::cuda::resources::Resources;
use crate::engine::Outcome;
use crate::os;
use nvcd_records::{NodeCover, Per, Plan, Reading, Record, Shape, Skip};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Account {
    pub per: Per,
    pub writer: RecordWriter,
    /// Each device's plan and skips, by its ordinal.
    devices: BTreeMap<u32, DeviceAccount>,
    plans_recorded: u32,
    /// By the address of their list of nodes.
    unread_replays: FxHashMap<usize, UnreadReplays>,
}

struct UnreadReplays {
    device: u32,
    graph: &'static KernelName,
    nodes: Arc<[ChosenNode]>,
    count: u64,
}

#[derive(Default)]
struct DeviceAccount {
    plan: Option<RecordedPlan>,
    skips: SkipCounts,
}

impl Account {
    pub fn new(per: Per) -> Self {
        Self { per, ..Self::default() }
    }

    pub fn plan(&self, device: u32) -> Option<&Plan> {
        Some(&self.devices.get(&device)?.plan.as_ref()?.plan)
    }

    pub fn set_plan(&mut self, device: u32, mut recorded: RecordedPlan) {
        recorded.plan.id = self.plans_recorded;
        self.plans_recorded += 1;
        let device = self.devices.entry(device).or_default();
        // What was skipped before any plan goes under the first, so that totals can cover it.
        if device.plan.is_some() {
            device.skips.write(&mut self.writer, device.plan.as_ref());
        }
        self.writer.write(&Record::Plan(recorded.plan.clone().into()));
        device.plan = Some(recorded);
    }

    pub fn describe(
        &mut self,
        device: u32,
        kernel: &KernelName,
        shape: Shape,
        resources: Resources,
    ) {
        let Some(plan) = self.devices.get(&device).and_then(|it| it.plan.as_ref()) else { return };
        let facts = Facts { shape: Some(shape), resources: Some(resources), device: &plan.device };
        if let Some(each) = facts.residency() {
            let kernel = self.writer.kernel(kernel);
            self.writer.write(&Record::Residency { kernel, threads: shape.block_size(), each });
        }
    }

    pub fn resolve(&mut self, mut pending: Pending, outcome: Outcome) {
        pending.shares.retain(|share| share.launches > 0);
        let plan = self.devices.get(&pending.device).and_then(|device| device.plan.as_ref());
        match (outcome, plan) {
            _ if pending.shares.is_empty() => {}
            (Ok(reading), Some(plan)) => {
                readings::record(&mut self.writer, plan, &pending, reading)
            }
            (Ok(_), None) => {
                self.skip_pending(&pending, &Skip::Lost("their device had no plan".into()))
            }
            (Err(reason), _) => self.skip_pending(&pending, &Skip::Lost(reason)),
        }
    }

    pub fn skip_pending(&mut self, pending: &Pending, why: &Skip) {
        let (kernel, shape) = (pending.subject.kernel(), pending.subject.shape());
        for share in &pending.shares {
            let (stack, launches, role) =
                (&*share.stack, share.launches, Role::Launches(pending.nodes));
            self.skip(
                pending.device,
                Unread { kernel, shape, stack, launches, why: why.clone(), role },
            );
        }
    }

    pub fn write_node(&mut self, replay: &Pending, node: &ChosenNode, reading: Reading) {
        if let Some(plan) = self.devices.get(&replay.device).and_then(|it| it.plan.as_ref()) {
            readings::record_node(&mut self.writer, plan, replay, node, reading);
        }
    }

    pub fn write_sample(&mut self, device: u32, mut reading: Reading) {
        if let Some(plan) = self.devices.get(&device).and_then(|it| it.plan.as_ref()) {
            plan.add_attributes(&mut reading, None, None);
            self.writer.write(&Record::Sample { plan: plan.plan.id, reading });
        }
    }

    /// `why` holds for each node that has no reason of its own.
    pub fn skip_nodes(
        &mut self,
        device: u32,
        graph: &'static KernelName,
        nodes: &[ChosenNode],
        why: &Skip,
    ) {
        self.skip_nodes_of_replays(device, graph, nodes, why, 1);
    }

    /// Counts a replay between bursts. Its kernels are counted later, for all such replays at once.
    pub fn skip_replay(&mut self, replay: &SeenLaunch, nodes: &Arc<[ChosenNode]>) {
        let (device, graph) = (replay.device, replay.kernel);
        let first = || UnreadReplays { device, graph, nodes: nodes.clone(), count: 0 };
        self.unread_replays.entry(nodes.as_ptr() as usize).or_insert_with(first).count += 1;
        self.skip(device, Unread::one(replay, Skip::Sampled, Some(NodeCover::Counted)));
    }

    fn skip_nodes_of_replays(
        &mut self,
        device: u32,
        graph: &'static KernelName,
        nodes: &[ChosenNode],
        why: &Skip,
        launches: u64,
    ) {
        for ChosenNode { kernel, shape, stack, skip, .. } in nodes {
            let (why, role) = (skip.as_ref().unwrap_or(why).clone(), Role::NodesOf(graph));
            self.skip(
                device,
                Unread { kernel: Some(kernel), shape: *shape, stack, launches, why, role },
            );
        }
    }

    pub fn skip(&mut self, device: u32, unread: Unread) {
        let DeviceAccount { plan, skips } = self.devices.entry(device).or_default();
        skips.add(self.per, plan.as_ref(), unread);
        if skips.is_full() {
            skips.write(&mut self.writer, plan.as_ref());
        }
    }

    pub fn write_what_has_gathered(&mut self) {
        for it in std::mem::take(&mut self.unread_replays).into_values() {
            self.skip_nodes_of_replays(it.device, it.graph, &it.nodes, &Skip::Sampled, it.count);
        }
        for DeviceAccount { plan, skips } in self.devices.values_mut() {
            skips.write(&mut self.writer, plan.as_ref());
        }
        os::take_warnings().into_iter().for_each(|text| self.writer.write(&Record::Note(text)));
    }
}
