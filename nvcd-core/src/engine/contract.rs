//! What every engine does, and the words that it is driven with.

use crate::cuda::cupti::transfers::TransferRun;
use crate::cuda::driver::{Queue, Stream};
use crate::error::Result;
use nvcd_records::{Reading, Reason, Shape};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// Names a piece of work from its begin to its outcome. No two in a process are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkId(u64);

impl WorkId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// What one reading is taken of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Kernel {
        correlation: u32,
    },
    /// An engine that can tell its kernels apart as it runs does so if it `wants_nodes`.
    Graph {
        correlation: u32,
        wants_nodes: bool,
    },
    /// A copy or a fill among a graph's nodes.
    Transfer,
    /// Any number of launches, between two region boundaries.
    Span,
    /// Every launch of the kernel with this mangled name, until the next drain.
    Function {
        name: &'static str,
    },
}

/// Where a piece of work goes, and when the program asked for it.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub stream: Stream,
    pub asked: Instant,
}

impl Origin {
    pub fn now(stream: Stream) -> Self {
        Self { stream, asked: Instant::now() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnmeasuredKind {
    Launch,
    Transfer,
    /// A fill of no more than a few words.
    TinyFill,
    /// A kernel's or a module's loading, for which the driver may run kernels of its own.
    Load,
    /// Loading that may have just ended, in any of the many calls that load a kernel on the way.
    PastLoad,
    /// A wait that may be for the host. Until it is over, a profiler could not be stopped.
    Wait,
    /// The record of an event with timing, which keeps the GPU busy for about 2 us.
    Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub struct UnmeasuredWork {
    pub kind: UnmeasuredKind,
    /// Absent if it may go to any stream.
    pub queue: Option<Queue>,
}

impl UnmeasuredKind {
    pub fn on(self, queue: Queue) -> UnmeasuredWork {
        UnmeasuredWork { kind: self, queue: Some(queue) }
    }

    pub fn anywhere(self) -> UnmeasuredWork {
        UnmeasuredWork { kind: self, queue: None }
    }
}

/// How pieces of work are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separation {
    /// The caller begins each on an idle GPU.
    IdleGpu,
    /// The engine puts a fence into each one's stream, and the caller need not wait.
    Fences,
    /// They may overlap.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// Copies and other processes are counted too.
    pub counts_whole_device: bool,
    pub separation: Separation,
    /// More than 1 if kernels are replayed, which a graph must never be.
    pub runs_per_launch: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    /// Hand over what is finished already. This follows every other call, so it must be cheap.
    Finished,
    /// Comes several times a second, whatever the GPU is doing.
    Housekeeping,
    /// Finish all work that has ended. The GPU is idle.
    Drain,
    /// A kernel has faulted. Finish what was over before that, and wait for nothing.
    AfterFault,
}

/// Each piece of work that ran gets one `Reading` or one `Lost`, in any order.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Reading(WorkId, Reading),
    Lost(WorkId, Reason),
    /// The kernels of a graph that ran whole, by their start. This comes before the graph's reading.
    Nodes(WorkId, Vec<NodeReading>),
    /// The whole device's counts over some time.
    Sample(Reading),
    Transfer(TransferRun),
    /// The counts held work that is not this process's.
    SawOtherProcess,
    /// This work was running when the GPU faulted.
    Faulted(WorkId),
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeReading {
    /// A digest of the kernel's name.
    pub name: u64,
    pub shape: Shape,
    pub outcome: Outcome,
}

impl Output {
    pub fn of(id: WorkId, outcome: Outcome) -> Self {
        match outcome {
            Ok(reading) => Self::Reading(id, reading),
            Err(reason) => Self::Lost(id, reason),
        }
    }
}

pub type Outcome = std::result::Result<Reading, Reason>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    Idle,
    /// Why the GPU is not known to be idle.
    GaveUp(&'static str),
}

pub trait WaitIdle {
    /// Waits for a bounded time, since the GPU's work may itself be waiting for this thread.
    fn wait_until_idle(&mut self) -> Result<Waited>;
}

/// Measures one context's work. Every call has that context current.
///
/// No method has a default, so that a wrapper cannot forget to pass one on.
pub trait Engine: Send {
    fn capabilities(&self) -> Capabilities;

    /// The group that all work is read with until this is called again. It comes before each piece
    /// of work, or before all the `pieces` of a graph's replay, which can then be added up.
    fn choose_group(&mut self, pieces: usize, gpu: &mut dyn WaitIdle) -> Result<usize>;

    /// The work is given to the driver next.
    fn begin(&mut self, id: WorkId, work: Work, origin: Origin) -> Result<()>;

    /// The driver has taken the work, or has rejected it, in which case it has no outcome.
    fn end(&mut self, id: WorkId, ran: bool) -> Result<()>;

    /// Keeps the work that comes next out of every reading. After a launch, an engine without
    /// fences is told of nothing more until the next `begin`.
    fn before_unmeasured(&mut self, work: UnmeasuredWork, gpu: &mut dyn WaitIdle) -> Result<()>;

    /// The driver has taken an unmeasured launch. Only an engine that lets work overlap is told.
    fn after_unmeasured(&mut self, work: Work);

    fn poll(&mut self, how: Poll, out: &mut Vec<Output>) -> Result<()>;
}
