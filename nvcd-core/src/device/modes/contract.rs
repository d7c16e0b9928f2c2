//! What every mode does.

use crate::cuda::events::{LaunchInfo, LaunchKind};
use crate::device::running::RunningEngine;
use crate::engine::{UnmeasuredWork, Work, WorkId};
use crate::record::{Pending, SeenLaunch, Subject};
use crate::regions::RegionStack;
use nvcd_records::Reason;

/// A selected launch, on its way into the driver.
pub struct Launch<'a> {
    pub seen: &'a SeenLaunch,
    pub info: &'a LaunchInfo<'a>,
    pub communicates: bool,
}

impl Launch<'_> {
    pub fn work(&self) -> Work {
        match (self.info.kind, self.info.correlation) {
            (LaunchKind::Graph { .. }, correlation) => Work::Graph { correlation },
            (_, correlation) => Work::Kernel { correlation },
        }
    }

    /// Begins a piece of work that is this launch and no other.
    pub(super) fn begin_alone(&self, engine: &mut RunningEngine) -> Result<WorkId, Reason> {
        let SeenLaunch { n, device, kernel, shape, ref stack } = *self.seen;
        let (context, stream) = (self.info.context.id, engine.context.stream_id(self.info));
        let mut pending =
            Pending::new(n, device, Subject::Launch { kernel, shape, context, stream });
        pending.add_launch(kernel, stack, |_| false);
        engine.begin(self.work(), pending)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Admitted {
    /// The piece of work that the launch is, or is a part of.
    pub id: WorkId,
    pub completion: Completion,
}

/// How the mode is to be told that the driver has returned from a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// The tracker stays locked until then, which keeps all other work off the GPU.
    UnderSameLock,
    UnderNewLock,
    Unneeded,
}

/// Drives one engine, under its tracker's lock.
pub trait Mode: Send {
    /// Whether it can take a launch from any context, and while a graph is being captured.
    fn admits_freely(&self) -> bool;

    /// Makes the launch a part of some pending work, or says why it cannot be measured.
    fn admit(&mut self, engine: &mut RunningEngine, launch: &Launch) -> Result<Admitted, Reason>;

    fn complete(&mut self, engine: &mut RunningEngine, id: WorkId, ran: bool);

    /// Work that is not measured comes next, from within `stack`.
    fn before_unmeasured(
        &mut self,
        engine: &mut RunningEngine,
        work: UnmeasuredWork,
        stack: &RegionStack,
    );

    /// Work in the stacks that `concerns` picks must not run on past this point.
    fn region_boundary(
        &mut self,
        engine: &mut RunningEngine,
        concerns: &dyn Fn(&RegionStack) -> bool,
    );

    /// Resolves all pending work, if the GPU becomes idle in time.
    fn flush(&mut self, engine: &mut RunningEngine) -> Result<(), Reason>;

    /// Whether a flush that nobody asked for would leave the results as they are.
    fn may_flush_unasked(&self, engine: &RunningEngine) -> bool;
}
