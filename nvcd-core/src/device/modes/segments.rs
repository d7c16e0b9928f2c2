//! Many launches to a reading. Nested ranges would cost passes, so regions are cut into flat segments.
//!
//! A segment opens at a region's first launch and is cut at its next boundary. Launches from other
//! regions that come in between cannot be told from its own, and make it shared.

use super::contract::{Admitted, Completion, Launch, Mode, NodeStyle};
use crate::cuda::cupti::activity::name_digest;
use crate::cuda::parents;
use crate::device::running::{Patience, RunningEngine};
use crate::engine::{Origin, Poll, UnmeasuredKind, UnmeasuredWork, Work, WorkId};
use crate::record::{Pending, SeenLaunch, Subject};
use crate::regions::RegionStack;
use nvcd_records::Reason;

pub struct Segments {
    /// Counts per line add up by function, so only one kernel's callees can be told apart.
    has_one_kernel_each: bool,
    open: Option<WorkId>,
    /// The open segment's boundary has passed, but the GPU was still busy then.
    is_overdue: bool,
}

impl Segments {
    pub fn of_regions() -> Self {
        Self { has_one_kernel_each: false, open: None, is_overdue: false }
    }

    pub fn of_one_kernel_each() -> Self {
        Self { has_one_kernel_each: true, ..Self::of_regions() }
    }

    /// False if no segment is open.
    fn open_one(&self, engine: &RunningEngine, test: impl FnOnce(&Pending) -> bool) -> bool {
        self.open.and_then(|id| engine.recorder.with_pending(id, |it| test(it))).unwrap_or(false)
    }

    /// Whether a region that the segment measures is still open.
    fn is_in_use(&self, segment: &Pending) -> bool {
        !self.is_overdue && !self.has_one_kernel_each && segment.holds(|it| !it.visits.is_empty())
    }

    fn must_end_before(&self, segment: &Pending, launch: &SeenLaunch) -> bool {
        let is_of_other_kernel =
            segment.subject.kernel().is_some_and(|it| it.id != launch.kernel.id);
        let is_unrelated = !segment.holds(|stack| stack.is_same_as(&launch.stack));
        self.is_overdue || is_of_other_kernel || (is_unrelated && !self.is_in_use(segment))
    }

    fn begin(&mut self, engine: &mut RunningEngine, first: &SeenLaunch) -> Result<WorkId, Reason> {
        engine.make_way()?;
        let subject = Subject::Segment { kernel: self.has_one_kernel_each.then_some(first.kernel) };
        let id = engine.begin(
            Work::Span,
            Origin::now(Default::default()),
            Pending::new(first.n, first.device, subject),
        )?;
        (self.open, self.is_overdue) = (Some(id), false);
        Ok(id)
    }

    fn join(&self, segment: &mut Pending, launch: &SeenLaunch) {
        let stack = &launch.stack;
        // While it cannot be cut, later visits to a region add to one share, so that memory stays flat.
        let may_merge = self.is_overdue && stack.visits.iter().all(|it| it.results.is_none());
        segment.add_launch(launch.kernel, stack, |other| {
            other.is_same_as(stack) || (may_merge && other.region.id == stack.region.id)
        });
        if segment.shares.len() > 1 {
            segment.mark_shared("its work overlapped another region's");
        }
    }

    fn mark_shared(&self, engine: &RunningEngine, reason: &'static str) {
        self.open.map(|id| engine.recorder.with_pending(id, |it| it.mark_shared(reason)));
    }

    /// Ends the open segment, if the GPU becomes idle in time.
    fn cut(&mut self, engine: &mut RunningEngine, patience: Patience) -> Result<(), Reason> {
        let Some(id) = self.open else { return Ok(()) };
        if let Err(reason) = engine.wait_until_idle(patience) {
            self.is_overdue = true;
            self.mark_shared(
                engine,
                "its work outlasted the wait at its end, so later work may be mixed in; see --wait",
            );
            return Err(reason);
        }
        self.open = None;
        engine.end(id, true)
    }
}

impl Mode for Segments {
    fn admits_freely(&self) -> bool {
        false
    }

    fn node_style(&self) -> NodeStyle {
        NodeStyle::Launches
    }

    fn admit(&mut self, engine: &mut RunningEngine, launch: &Launch) -> Result<Admitted, Reason> {
        let seen = launch.seen;
        if self.has_one_kernel_each && (seen.kernel.is_graph || launch.communicates) {
            return Err("whole graphs and kernels that communicate are not counted per line".into());
        }
        // Patching such a kernel makes it fault.
        if self.has_one_kernel_each && parents::is_parent(name_digest(launch.info.name)) {
            return Err("kernels that launch kernels are not counted per line".into());
        }
        let try_to_join = |segment: &mut Pending| {
            (!self.must_end_before(segment, seen)).then(|| self.join(segment, seen))
        };
        if let Some(id) = self.open
            && engine.recorder.with_pending(id, try_to_join).flatten().is_some()
        {
            return Ok(Admitted { id, completion: Completion::Unneeded });
        }
        // A segment of regions that cannot be cut takes the launch all the same, as a shared one.
        self.cut(engine, Patience::Launch)
            .or_else(|why| if self.has_one_kernel_each { Err(why) } else { Ok(()) })?;
        let id = self.open.map_or_else(|| self.begin(engine, seen), Ok)?;
        let joined = engine.recorder.with_pending(id, |segment| self.join(segment, seen));
        joined.ok_or_else(|| {
            engine.failure.clone().unwrap_or("measuring stopped meanwhile".into())
        })?;
        Ok(Admitted { id, completion: Completion::Unneeded })
    }

    fn complete(&mut self, _: &mut RunningEngine, _: WorkId, _: bool) {}

    fn before_unmeasured(
        &mut self,
        engine: &mut RunningEngine,
        work: UnmeasuredWork,
        stack: &RegionStack,
    ) {
        let is_own = self.open_one(engine, |segment| segment.holds(|it| it.is_same_as(stack)));
        let why_shared = match work.kind {
            // A region's own copies are a part of it.
            UnmeasuredKind::Transfer | UnmeasuredKind::TinyFill if is_own => return,
            UnmeasuredKind::Transfer | UnmeasuredKind::TinyFill => {
                Some("another region's copies ran during it")
            }
            UnmeasuredKind::Launch => Some("launches that were not selected ran during it"),
            // A patched kernel's launch waits for the work before it.
            UnmeasuredKind::Wait if self.has_one_kernel_each => None,
            UnmeasuredKind::Wait
            | UnmeasuredKind::Load
            | UnmeasuredKind::PastLoad
            | UnmeasuredKind::Timestamp => return,
        };
        if is_own || !self.open_one(engine, |segment| self.is_in_use(segment)) {
            let _ = self.cut(engine, Patience::Launch);
        }
        match self.open {
            None => engine.before_unmeasured(work),
            Some(_) => why_shared.into_iter().for_each(|reason| self.mark_shared(engine, reason)),
        }
    }

    fn region_boundary(
        &mut self,
        engine: &mut RunningEngine,
        concerns: &dyn Fn(&RegionStack) -> bool,
    ) {
        if self.open_one(engine, |segment| segment.holds(concerns)) {
            let _ = self.cut(engine, Patience::Full);
        }
    }

    fn flush(&mut self, engine: &mut RunningEngine) -> Result<(), Reason> {
        self.cut(engine, Patience::Full)?;
        engine.wait_until_idle(Patience::Full)?;
        engine.poll(Poll::Drain)
    }

    fn may_flush_unasked(&self, engine: &RunningEngine) -> bool {
        !self.open_one(engine, |segment| self.is_in_use(segment))
    }
}
