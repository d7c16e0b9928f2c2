//! Starts and stops a GPU's one engine, for whichever measurement the GPU is serving.

use super::assignment::Assignment;
use super::capture_gate::CAPTURING;
use super::modes::{Admitted, DrivenEngine, Launch};
use super::running::Patience;
use super::starter::EngineStarter;
use super::status::GpuStatus;
use crate::cuda::Context;
use crate::engine::UnmeasuredKind;
use crate::os::{self, GpuLock};
use crate::record::KernelName;
use crate::select::{EngineState, Kernels};
use nvcd_records::{Reason, Shape};
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::time::Duration;

/// A program that keeps compiling kernels would otherwise fill the memory.
const MAX_LOADED: usize = 1 << 16;

pub struct DeviceTracker {
    pub kernels: Kernels,
    status: &'static GpuStatus,
    /// The kernels that are known to be loaded, by the id of their context and their handle.
    loaded: FxHashSet<(u32, usize)>,
    duty: Duty,
    driven: Option<(Context, DrivenEngine)>,
    /// Set while the engine is parked: it is no longer wanted, but its GPU is too busy to stop it.
    why_parked: Option<Reason>,
    lock: Option<GpuLock>,
    /// Under a budget, the turn that the engine is for.
    turn: u64,
}

enum Duty {
    Off,
    Measuring(EngineStarter),
    /// The measurement goes on, but nothing more of it is measured here.
    Failed(Arc<Assignment>, Reason),
}

impl DeviceTracker {
    pub(super) fn new(status: &'static GpuStatus) -> Self {
        Self {
            kernels: Kernels::default(),
            status,
            loaded: FxHashSet::default(),
            duty: Duty::Off,
            driven: None,
            why_parked: None,
            lock: None,
            turn: 0,
        }
    }

    /// Works for `wanted` from now on, or for nobody. An engine that served another is stopped,
    /// or else parked until a later call finds the GPU idle.
    pub fn serve(&mut self, wanted: Option<&Arc<Assignment>>, patience: Patience) {
        let served = match &self.duty {
            Duty::Off => None,
            Duty::Measuring(starter) => Some(&starter.assignment),
            Duty::Failed(assignment, _) => Some(assignment),
        };
        if served.map(Arc::as_ptr) != wanted.map(Arc::as_ptr) {
            let starter = wanted.map(|wanted| EngineStarter::new(wanted.clone(), self.status));
            self.duty = starter.map_or(Duty::Off, Duty::Measuring);
            self.stop_engine_patiently(patience);
        } else if self.why_parked.is_some() {
            self.stop_engine(patience);
        }
        if wanted.is_none() && self.driven.is_none() {
            self.lock = None;
        }
    }

    /// `None` if nothing can be measured here any more.
    pub fn engine_state(&self) -> Option<EngineState> {
        let Duty::Measuring(starter) = &self.duty else { return None };
        let (start, rotates) = (starter.last_start.as_secs_f64(), starter.has_several_groups());
        Some(EngineState { is_up: self.driven.is_some(), start, rotates })
    }

    pub fn has_plan(&self) -> bool {
        matches!(&self.duty, Duty::Measuring(starter) if starter.has_plan())
    }

    /// Gives up the engine of an earlier turn, and leaves the GPU's counters to others.
    pub fn begin_turn(&mut self, turn: u64) {
        if std::mem::replace(&mut self.turn, turn) != turn {
            self.stop_engine(Patience::Launch);
        }
        if self.driven.is_none() {
            self.lock = None;
        }
    }

    pub fn admit(&mut self, launch: &Launch) -> Result<Admitted, Reason> {
        // Without nvcd, too, the launch would have come this much later.
        let launch = &Launch { asked: launch.asked + self.load_kernel(launch), ..*launch };
        self.make_ready(launch.info.context)?;
        self.try_drive(|driven| driven.admit(launch))
    }

    /// Starts an engine for work in `context`, unless one is ready for that.
    pub fn make_ready(&mut self, context: Context) -> Result<(), Reason> {
        let is_ready = |(_, driven): &(_, DrivenEngine)| driven.admits_freely();
        if self.why_parked.is_none() && self.driven.as_ref().is_some_and(is_ready) {
            return Ok(());
        }
        self.prepare(context)
    }

    /// Whether the plan has counters that a graph gives only when it is unfolded.
    pub fn needs_graph_nodes(&self) -> bool {
        matches!(&self.duty, Duty::Measuring(starter) if starter.needs_graph_nodes)
    }

    /// Whether the plan has attributes, for which the driver must be asked about each kernel.
    pub fn needs_attributes(&self) -> bool {
        matches!(&self.duty, Duty::Measuring(starter) if starter.needs_attributes)
    }

    /// Whether the driver is now to be asked what the kernel takes of an SM.
    pub fn wants_residency(&mut self, kernel: &KernelName, shape: Shape) -> bool {
        let Duty::Measuring(starter) = &mut self.duty else { return false };
        starter.wants_residency(kernel, shape)
    }

    /// As [`Self::drive`], for work that is lost if there is no engine.
    pub fn try_drive<T>(
        &mut self,
        act: impl FnOnce(&mut DrivenEngine) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        self.drive(act).unwrap_or_else(|| match &self.duty {
            Duty::Failed(_, reason) => Err(reason.clone()),
            _ => Err("their context ended".into()),
        })
    }

    /// Runs `act` on the engine, even a parked one, since that too must keep clear of the program's
    /// work. `None` if there is no engine.
    pub fn drive<T>(&mut self, act: impl FnOnce(&mut DrivenEngine) -> T) -> Option<T> {
        let (_, driven) = self.driven.as_mut()?;
        let result = act(driven);
        if let (Some(reason), None) = (driven.engine.failure.clone(), &self.why_parked) {
            self.note_failure(reason);
            self.stop_engine(Patience::Brief);
        }
        Some(result)
    }

    /// The engine cannot outlive its context, so it is stopped however long that takes.
    pub fn end_context(&mut self, ending: Context) {
        if self.driven.as_ref().is_some_and(|(own, _)| own.has_address_of(ending)) {
            self.stop_engine_patiently(Patience::Full);
            self.drop_engine();
        }
    }

    /// Has an engine ready for `context`, or says why not.
    fn prepare(&mut self, context: Context) -> Result<(), Reason> {
        let starter = match (&mut self.duty, &self.why_parked) {
            (Duty::Failed(_, reason), _) => return Err(reason.clone()),
            (_, Some(reason)) => return Err(reason.clone()),
            (Duty::Off, _) => return Err("nothing was being measured".into()),
            (Duty::Measuring(starter), _) => starter,
        };
        if starter.assignment.captures.is_any_announced() {
            return Err(CAPTURING.into());
        }
        let Some((own, driven)) = &mut self.driven else {
            return match starter.start(context, &mut self.lock) {
                Ok(driven) => {
                    *self.status.engine.lock() = Some((context, driven.engine.capabilities));
                    self.driven = Some((context, driven));
                    Ok(())
                }
                Err(error) if error.is_busy() && starter.assignment.settings.budget.is_some() => {
                    os::warn(&format!("{error}. nvcd tries again later"));
                    Err(error.cause().into())
                }
                Err(error) => {
                    starter.assignment.recorder.fault(&error);
                    self.note_failure(error.cause().into());
                    Err(error.cause().into())
                }
            };
        };
        let (is_elsewhere, is_outdated) =
            (own.id != context.id, starter.must_leave_sampler(&driven.engine));
        if is_elsewhere && !starter.may_change_context() {
            return Err(
                "they were in a second context, and the program changes context too often".into()
            );
        }
        if !is_elsewhere && !is_outdated {
            return Ok(());
        }
        if let Err(reason) = driven.flush() {
            // On a busy GPU the sampler can serve for a while longer.
            return if is_elsewhere { Err(reason) } else { Ok(()) };
        }
        if is_elsewhere {
            starter.note_context_change();
        }
        self.stop_engine(Patience::Full);
        self.prepare(context)
    }

    /// The driver loads a kernel inside its first launch, and the work of that is not the kernel's.
    /// Gives the time that it took, which is the program's own.
    fn load_kernel(&mut self, launch: &Launch) -> Duration {
        let (Duty::Measuring(starter), info) = (&self.duty, launch.info) else {
            return Duration::ZERO;
        };
        let Assignment { driver, captures, .. } = &*starter.assignment;
        if info.function == 0 || captures.is_any_announced() {
            return Duration::ZERO;
        }
        if self.loaded.len() >= MAX_LOADED {
            self.loaded.clear();
        }
        if !self.loaded.insert((info.context.id, info.function)) {
            return Duration::ZERO;
        }
        let driver = *driver;
        // Asking is excused too, in case the driver loads the kernel's module to answer.
        let (is_loaded, asking) = os::excusing(|| driver.is_loaded(info.function));
        let kind = if is_loaded { UnmeasuredKind::PastLoad } else { UnmeasuredKind::Load };
        self.drive(|driven| driven.before_unmeasured(kind.on(info.queue()), &launch.seen.stack));
        if is_loaded {
            return asking;
        }
        asking + os::excusing(|| driver.load(info.function)).1
    }

    fn note_failure(&mut self, reason: Reason) {
        if let Duty::Measuring(starter) = &self.duty {
            self.duty = Duty::Failed(starter.assignment.clone(), reason);
        }
    }

    fn stop_engine_patiently(&mut self, patience: Patience) {
        self.driven.iter_mut().for_each(|(_, driven)| driven.engine.context.renew_patience());
        self.stop_engine(patience);
    }

    /// Every engine is stopped here. Only one that is parked at exit is never dropped.
    fn stop_engine(&mut self, patience: Patience) {
        let Some((_, driven)) = &mut self.driven else { return };
        // Set first, so that it holds after a panic too.
        self.why_parked = Some("an earlier engine was being stopped".into());
        match driven.wind_down(patience) {
            Ok(()) => self.drop_engine(),
            Err(reason) => self.why_parked = Some(reason),
        }
    }

    fn drop_engine(&mut self) {
        (self.driven, self.why_parked) = (None, None);
        *self.status.engine.lock() = None;
    }
}
