//! Plans for a device and starts its engine, falling back from the sampler where `auto` may.

use super::assignment::Assignment;
use super::idle::IdleWaiter;
use super::modes::{self, DrivenEngine};
use super::planner::DevicePlan;
use super::running::{OTHER_PROCESS, RunningEngine};
use super::status::GpuStatus;
use crate::catalog::attributes;
use crate::cuda::{Context, Driver, is_before_turing};
use crate::engine::{self, Setup, Workload};
use crate::error::{Error, Result};
use crate::os::{self, GpuLock};
use crate::record::KernelName;
use crate::record::RecordedPlan;
use crate::request::Graphs;
use nvcd_records::{Plan, Shape};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A change of context costs as much as hundreds of launches.
const MAX_CONTEXT_CHANGES: usize = 8;

/// What one measurement has learnt about one device.
pub struct EngineStarter {
    pub assignment: Arc<Assignment>,
    status: &'static GpuStatus,
    plan: Option<DevicePlan>,
    pub needs_graph_nodes: bool,
    pub needs_attributes: bool,
    /// The kernels, each with a block size, whose residency has been asked for.
    described: FxHashSet<(u32, u32)>,
    /// What starting an engine last took, and how many have been started.
    pub last_start: Duration,
    starts: usize,
    context_changes: usize,
    has_seen_other_process: bool,
}

impl EngineStarter {
    pub fn new(assignment: Arc<Assignment>, status: &'static GpuStatus) -> Self {
        if status.has_other_process() {
            // That was seen by an earlier measurement, and may no longer hold.
            status.look_for_other_process();
        }
        Self {
            assignment,
            status,
            plan: None,
            needs_graph_nodes: false,
            needs_attributes: false,
            described: FxHashSet::default(),
            last_start: Duration::ZERO,
            starts: 0,
            context_changes: 0,
            has_seen_other_process: false,
        }
    }

    /// True once for each function and block size, where readings are of single launches.
    pub fn wants_residency(&mut self, kernel: &KernelName, shape: Shape) -> bool {
        modes::reads_each_launch(self.assignment.settings.request.per)
            && kernel.variant.is_some()
            && self.described.insert((kernel.stored_id, shape.block_size()))
    }

    pub fn has_plan(&self) -> bool {
        self.plan.is_some()
    }

    pub fn has_several_groups(&self) -> bool {
        self.plan.as_ref().is_some_and(|it| it.schedule.plan.groups.len() > 1)
    }

    pub fn may_change_context(&self) -> bool {
        self.context_changes < MAX_CONTEXT_CHANGES
    }

    pub fn note_context_change(&mut self) {
        self.context_changes += 1;
    }

    /// Whether `auto` took the sampler, and would no longer.
    pub fn must_leave_sampler(&mut self, engine: &RunningEngine) -> bool {
        self.has_seen_other_process |=
            engine.has_seen_other_process || engine.context.has_other_process();
        self.has_outdated_plan()
    }

    /// `lock` is filled unless another nvcd process has the GPU.
    pub fn start(&mut self, context: Context, lock: &mut Option<GpuLock>) -> Result<DrivenEngine> {
        if let Some(plan) = self.plan.clone().filter(|_| !self.has_outdated_plan()) {
            return self.start_under(&plan, context, lock);
        }
        let (assignment, info) = (self.assignment.clone(), &self.status.info);
        let Assignment { planner, recorder, .. } = &*assignment;
        let plan_with = |no_sampler| planner.plan(info, Some(context), no_sampler);
        if is_before_turing(info) {
            // Planning for such a GPU already uses its counters.
            self.claim(lock)?;
        }
        let mut plan = plan_with(self.has_seen_other_process.then_some(OTHER_PROCESS))?;
        if plan.schedule.is_sampler_by_choice && self.status.look_for_other_process() {
            plan = plan_with(Some(OTHER_PROCESS))?;
        }
        let mut started = self.start_under(&plan, context, lock);
        // A counter that only the sampler has leaves the first failure standing.
        if matches!(
            started,
            Err(Error::Cupti { .. }
                | Error::UnknownSamples(_)
                | Error::Driver { .. }
                | Error::TooOld { .. })
        ) && plan.schedule.is_sampler_by_choice
            && let Ok(other) =
                plan_with(Some("the sampler failed to start, and --engine sampler says why"))
        {
            started = self.start_under(&other, context, lock);
            plan = other;
        }
        let stored = Plan { device: info.uuid.clone(), ..plan.schedule.plan.clone() };
        self.needs_attributes = plan.schedule.needs_attributes();
        let device = Driver::get()?.attributes(info.ordinal, attributes::device_questions());
        recorder.set_plan(info.ordinal, RecordedPlan { index: plan.index, plan: stored, device });
        self.needs_graph_nodes = plan.schedule.needs_graph_nodes();
        self.plan = Some(plan);
        // CUPTI's catalogs are large.
        os::release_free_memory();
        started
    }

    fn has_outdated_plan(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.schedule.is_sampler_by_choice)
            && (self.has_seen_other_process || self.assignment.planner.libnvcd_obstacle().is_some())
    }

    fn claim(&self, lock: &mut Option<GpuLock>) -> Result<()> {
        if lock.is_none() {
            let info = &self.status.info;
            self.assignment.cupti.check_support(self.assignment.driver, info)?;
            *lock =
                Some(GpuLock::take(&info.uuid).ok_or_else(|| Error::GpuLocked(info.uuid.clone()))?);
        }
        Ok(())
    }

    fn start_under(
        &mut self,
        plan: &DevicePlan,
        context: Context,
        lock: &mut Option<GpuLock>,
    ) -> Result<DrivenEngine> {
        let Assignment { driver, cupti, settings, recorder, .. } = &*self.assignment;
        let (ordinal, schedule, per) =
            (self.status.info.ordinal, plan.schedule.clone(), settings.request.per);
        self.claim(lock)?;
        // A chip with fewer passes than another in the machine repeats its own.
        let turn =
            settings.pass.map(|pass| pass as usize - 1).or(settings.budget.map(|_| self.starts));
        let (group, began) = (turn.map(|it| it % schedule.plan.groups.len()), Instant::now());
        let setup = Setup {
            driver,
            cupti,
            context,
            ordinal,
            schedule,
            interval: settings.interval,
            reads_each_launch: modes::reads_each_launch(per),
            hold: settings.hold,
            fence_log: self.status.fence_log.clone(),
            workload: match (settings.budget, settings.graphs) {
                (Some(_), _) => Workload::Bursts,
                (None, Graphs::Nodes) => Workload::Short,
                (None, _) => Workload::Usual,
            },
        };
        let _entered = driver.enter(context)?;
        let waiter = Box::new(IdleWaiter::new(&self.assignment, self.status, context)?);
        let engine = engine::start(setup, group)?;
        (self.last_start, self.starts) = (began.elapsed(), self.starts + 1);
        let mode = modes::choose(per, engine.capabilities(), settings.filters.names_kernels());
        Ok(DrivenEngine::new(mode, RunningEngine::new(engine, waiter, recorder.clone(), ordinal)))
    }
}
