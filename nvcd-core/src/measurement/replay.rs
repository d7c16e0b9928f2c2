//! Decides whether a graph's replay is measured whole, by node, or not at all.

use super::graphs::{KnownGraph, Selection};
use super::process::{Process, REGIONS};
use super::scope::Measurement;
use super::unfold::{Refusal, Unfolding};
use crate::cuda::events::LaunchInfo;
use crate::cuda::graph::Obstacle;
use crate::device::modes::{Launch, NodeStyle};
use crate::device::{Gpu, TrackerGuard};
use crate::engine::WorkId;
use crate::record::{ChosenNode, SeenLaunch};
use crate::regions::RegionStack;
use crate::request::Graphs;
use crate::select::{Decision, Kernel, NodeKernel, OTHER_GRAPHS, Pick};
use nvcd_records::Skip;
use std::sync::Arc;
use std::time::Instant;

/// What becomes of a replay's kernels.
pub enum NodeFate {
    /// Only the graph is accounted for.
    Hidden,
    /// The graph runs whole, and its kernels are counted so that their totals can be scaled.
    Counted(Vec<ChosenNode>),
    /// The same under a budget, for a replay that is not measured.
    BetweenBursts(Arc<[ChosenNode]>),
    /// The graph runs whole, and the engine tells its kernels apart.
    Traced(Vec<ChosenNode>),
    /// They have been launched and accounted for, and the program's call now launches nothing.
    Unfolded,
    /// The graph runs whole, and they have been admitted as launches, each to this piece of work.
    Booked(Vec<(WorkId, SeenLaunch)>),
}

pub struct Replay<'a> {
    pub process: &'a Process,
    pub measurement: &'a Measurement,
    pub gpu: &'a Gpu,
    pub name: &'static Kernel,
    pub info: &'a LaunchInfo<'a>,
    pub seen: &'a SeenLaunch,
    pub asked: Instant,
}

impl Replay<'_> {
    pub fn decide(
        &self,
        tracker: &mut TrackerGuard,
        graph: &mut KnownGraph,
    ) -> (Decision, NodeFate) {
        let selector = self.measurement.selector();
        let kernels = match &mut graph.contents {
            _ if self.graphs() == Graphs::Whole => {
                return (self.decide_by_name(tracker), NodeFate::Hidden);
            }
            _ if self.name.name.text == OTHER_GRAPHS => {
                Err("a GPU's graphs are told apart only up to 1,000")
            }
            Ok(contents) => Ok(contents.kernels(&mut tracker.kernels)),
            Err(obstacle) => Err(*obstacle),
        };
        let kernels = match kernels {
            Ok(kernels) if !kernels.is_empty() => kernels,
            other => {
                let decision = self.decide_by_name(tracker);
                let is_news = decision.skip.is_none() && !self.is_whole_anyway();
                other.err().filter(|_| is_news).inspect(|obstacle| self.note(obstacle));
                return (decision, NodeFate::Hidden);
            }
        };
        if self.measurement.spending.is_some() {
            return self.decide_under_budget(tracker, graph, kernels);
        }
        let Some(nodes) = self.selected_nodes(&kernels) else {
            return (Decision::skip(Skip::Filtered), NodeFate::Hidden);
        };
        let mut decision = selector.enter_window();
        let mut fate = NodeFate::Hidden;
        if decision.skip.is_none() {
            (decision.skip, fate) = self.choose_way(tracker, graph, &kernels, nodes, None);
        }
        (decision, fate)
    }

    /// `pick` is a budget's choice, which takes the place of the graph's own schedule.
    fn choose_way(
        &self,
        tracker: &mut TrackerGuard,
        graph: &mut KnownGraph,
        kernels: &[NodeKernel],
        mut nodes: Vec<ChosenNode>,
        pick: Option<Pick>,
    ) -> (Option<Skip>, NodeFate) {
        let ready = tracker.make_ready(self.info.context);
        let engine =
            ready.and_then(|()| tracker.try_drive(|it| Ok((it.node_style(), it.engine.group))));
        let (mut style, group) = match engine {
            Ok(engine) => engine,
            Err(reason) => return (Some(Skip::Lost(reason)), NodeFate::Hidden),
        };
        self.add_resources(tracker, kernels, &mut nodes);
        let is_partial = nodes.iter().any(|node| node.skip.is_some());
        if style == NodeStyle::Booked {
            if !is_partial && !self.measurement.selector().thins() {
                return (None, NodeFate::Booked(self.book(tracker, &nodes)));
            }
            // The others have to be kept out, which takes launching them one by one.
            style = NodeStyle::Launches;
        }
        let needs_nodes =
            self.graphs() == Graphs::Nodes || is_partial || tracker.needs_graph_nodes();
        if style == NodeStyle::Launches && !needs_nodes {
            return (self.sample_whole(), NodeFate::Hidden);
        }
        if let Some(obstacle) = self.obstacle(graph, kernels).filter(|_| style != NodeStyle::Traced)
        {
            self.note(obstacle);
            return (self.sample_whole(), NodeFate::Hidden);
        }

        let recorder = &self.measurement.assignment.recorder;
        let schedule = graph.schedule_for(recorder);
        let whole_skip = if needs_nodes { Some(Skip::Sampled) } else { self.sample_whole() };
        let is_due = needs_nodes
            || pick.map_or_else(|| schedule.is_next_due(kernels, group), |it| it == Pick::ByNode);
        if style == NodeStyle::Traced && !needs_nodes {
            if whole_skip.is_some() || !(is_due || schedule.may_trace_all(kernels)) {
                return (whole_skip, NodeFate::Counted(nodes));
            }
            is_due.then(|| schedule.note_read(kernels, group));
            return (None, NodeFate::Traced(nodes));
        }
        if !is_due || !self.sample_nodes(kernels, &mut nodes) {
            let is_counted = style != NodeStyle::Launches;
            return (
                whole_skip,
                if is_counted { NodeFate::Counted(nodes) } else { NodeFate::Hidden },
            );
        }
        if style == NodeStyle::Traced {
            return (None, NodeFate::Traced(nodes));
        }
        let Self { process, measurement, gpu, info, seen, asked, .. } = *self;
        match (Unfolding { process, measurement, gpu, info, seen, asked })
            .run(tracker, graph, style, &nodes)
        {
            Ok(group) => {
                graph.schedule_for(recorder).note_read(kernels, group);
                (None, NodeFate::Unfolded)
            }
            Err(Refusal::ForGood(obstacle)) => {
                graph.refusal = Some(obstacle);
                self.note(obstacle);
                (None, NodeFate::Hidden)
            }
            Err(Refusal::ThisTime(reason)) if style == NodeStyle::Parts => {
                (Some(Skip::Lost(reason)), NodeFate::Counted(nodes))
            }
            Err(Refusal::ThisTime(_)) => (None, NodeFate::Hidden),
        }
    }

    /// The graph's kernels were loaded when it was instantiated, so the driver can be asked at once.
    fn add_resources(
        &self,
        tracker: &mut TrackerGuard,
        kernels: &[NodeKernel],
        nodes: &mut [ChosenNode],
    ) {
        let (driver, recorder) = (self.process.common.driver, self.measurement.recorder());
        for (node, it) in nodes.iter_mut().zip(kernels) {
            let is_new = node.skip.is_none() && tracker.wants_residency(node.kernel, node.shape);
            if is_new || tracker.needs_attributes() {
                node.resources = *it.resources.get_or_init(|| driver.resources(it.launched));
            }
            if let Some(resources) = node.resources.filter(|_| is_new) {
                recorder.describe(self.seen.device, node.kernel, node.shape, resources);
            }
        }
    }

    fn book(&self, tracker: &mut TrackerGuard, nodes: &[ChosenNode]) -> Vec<(WorkId, SeenLaunch)> {
        let (recorder, info, asked) = (self.measurement.recorder(), self.info, self.asked);
        let admit = |node| {
            let seen = recorder.count_as_launch(self.seen, node);
            let launch =
                Launch { seen: &seen, info, asked, communicates: false, wants_nodes: false };
            let admitted =
                tracker.admit(&launch).map_err(|why| recorder.skip(&seen, Skip::Lost(why)));
            Some((admitted.ok()?.id, seen))
        };
        nodes.iter().filter_map(admit).collect()
    }

    fn graphs(&self) -> Graphs {
        self.measurement.settings().graphs
    }

    /// Per region a graph's kernels are not shown, so it is no news that they cannot be.
    fn is_whole_anyway(&self) -> bool {
        self.measurement.cuts_at_regions() && self.graphs() != Graphs::Nodes
    }

    fn decide_by_name(&self, tracker: &mut TrackerGuard) -> Decision {
        let mut decision =
            self.measurement.selector().decide(self.name, self.seen.shape, &self.seen.stack);
        if decision.skip.is_none() && self.pick(tracker, None).is_none() {
            decision.skip = Some(Skip::Sampled);
        }
        decision
    }

    /// With no budget, every replay is picked.
    fn pick(&self, tracker: &mut TrackerGuard, nodes: Option<usize>) -> Option<Pick> {
        let Some(spending) = &self.measurement.spending else { return Some(Pick::Whole) };
        spending.pick(self.gpu, tracker, self.seen, nodes, self.info, self.asked)
    }

    fn decide_under_budget(
        &self,
        tracker: &mut TrackerGuard,
        graph: &mut KnownGraph,
        kernels: Arc<[NodeKernel]>,
    ) -> (Decision, NodeFate) {
        let (selector, region) = (self.measurement.selector(), self.seen.stack.region.id);
        let kept = graph
            .selection
            .as_ref()
            .filter(|it| it.region == region && Arc::ptr_eq(&it.kernels, &kernels));
        let kept =
            kept.map(|it| it.nodes.clone()).filter(|_| selector.selects_stack(&self.seen.stack));
        let Some(nodes) = kept.or_else(|| self.selected_nodes(&kernels).map(Arc::from)) else {
            return (Decision::skip(Skip::Filtered), NodeFate::Hidden);
        };
        graph.selection =
            Some(Selection { kernels: kernels.clone(), region, nodes: nodes.clone() });
        let mut decision = selector.enter_window();
        if decision.skip.is_some() {
            return (decision, NodeFate::Hidden);
        }
        let pick = self.pick(tracker, Some(nodes.len()).filter(|_| graph.refusal.is_none()));
        // The kept nodes are in the visits of an earlier replay.
        let fate;
        (decision.skip, fate) = match pick.and_then(|it| Some((it, self.selected_nodes(&kernels)?)))
        {
            Some((pick, nodes)) => self.choose_way(tracker, graph, &kernels, nodes, Some(pick)),
            None => (Some(Skip::Sampled), NodeFate::BetweenBursts(nodes)),
        };
        (decision, fate)
    }

    fn sample_whole(&self) -> Option<Skip> {
        let is_sampled =
            self.measurement.selector().is_sampled(self.name, self.seen.shape, &self.seen.stack);
        (!is_sampled).then_some(Skip::Sampled)
    }

    /// Every kernel, with those that the filters leave out marked so. `None` if they leave out all.
    fn selected_nodes(&self, kernels: &[NodeKernel]) -> Option<Vec<ChosenNode>> {
        let (selector, replay) = (self.measurement.selector(), &self.seen.stack);
        // Otherwise leaving out the region that a graph was captured in would change its row.
        let filters_by_capture = self.graphs() == Graphs::Nodes;
        let is_named = |it: &NodeKernel| selector.selects_node(self.name, it.kernel);
        if !(filters_by_capture || selector.selects_stack(replay)) || !kernels.iter().any(is_named)
        {
            return None;
        }
        let mut last: Option<(&Arc<RegionStack>, Arc<RegionStack>)> = None;
        let mut nodes = Vec::with_capacity(kernels.len());
        for (index, it) in (0..).zip(kernels) {
            let stack = match (it.captured.as_ref().filter(|_| !self.is_whole_anyway()), &last) {
                (None, _) => replay.clone(),
                (Some(captured), Some((known, stack)))
                    if known.is_same_as(captured) && known.site_id() == captured.site_id() =>
                {
                    stack.clone()
                }
                (Some(captured), _) => {
                    last.insert((captured, REGIONS.nest(replay, captured).into())).1.clone()
                }
            };
            let is_selected =
                is_named(it) && (!filters_by_capture || selector.selects_stack(&stack));
            let skip = (!is_selected).then_some(Skip::Filtered);
            let (kernel, shape) = (it.variant, it.launched.shape);
            nodes.push(ChosenNode { index, kernel, shape, resources: None, stack, skip });
        }
        nodes.iter().any(|node| node.skip.is_none()).then_some(nodes)
    }

    /// Says whether any node is left to measure.
    fn sample_nodes(&self, kernels: &[NodeKernel], nodes: &mut [ChosenNode]) -> bool {
        let selector = self.measurement.selector();
        for (node, it) in nodes.iter_mut().zip(kernels).filter(|it| it.0.skip.is_none()) {
            node.skip = (!selector.is_sampled(it.kernel, node.shape, &self.seen.stack))
                .then_some(Skip::Sampled);
        }
        nodes.iter().any(|node| node.skip.is_none())
    }

    fn obstacle(&self, graph: &KnownGraph, kernels: &[NodeKernel]) -> Option<Obstacle> {
        let own = graph.refusal.or_else(|| graph.contents.as_ref().ok()?.obstacle());
        let communicates = || kernels.iter().any(|it| it.kernel.communicates);
        own.or_else(|| {
            communicates().then_some("it has kernels that communicate, which may hang if run alone")
        })
        .or_else(|| {
            self.process
                .graphs
                .has_one_for_device()
                .then_some("the program launches graphs from the device")
        })
    }

    fn note(&self, obstacle: Obstacle) {
        let name = &self.name.name.text;
        let subject = if name == OTHER_GRAPHS { "each further graph" } else { name };
        self.measurement.recorder().note(format!("{subject} is measured whole, since {obstacle}"));
    }
}
