//! What a program does on the GPU, as plain data.

use super::Context;
use super::driver::{Queue, Stream};
use super::graph::{GraphArgument, NodeParams};
use nvcd_records::Shape;

pub enum Event<'a> {
    Launching(LaunchInfo<'a>),
    Launched {
        succeeded: bool,
    },
    /// A copy or a fill, which the driver may do with a kernel of its own. Its stream may be unknown.
    Transferring {
        context: Context,
        stream: Option<Stream>,
        filled_bytes: Option<usize>,
        correlation: u32,
    },
    Transferred,
    /// The host waits for a stream, an event or a context. Only a timeline follows this.
    Synchronising,
    Synchronised,
    /// A stream is to wait for something that only the host may be able to bring about.
    Waiting(Queue),
    /// What the program does with the CUDA event that has this handle.
    Timer(usize, TimerUse<'a>),
    CaptureBeginning(Stream),
    /// The stream's capture has ended, or has failed to begin.
    CaptureOver(Stream),
    /// `cudaProfilerStart` or `cudaProfilerStop`.
    Profiling(bool),
    ContextEnding(Context),
    LoadingModule(Context),
    CubinLoaded(&'a [u8]),
    CubinUnloading,
    /// What has happened to the executable graph with this handle.
    Graph(usize, GraphChange),
    /// A node has been added to some graph, by a capture or a call, or as a copy of `original`.
    NodeMade {
        node: usize,
        original: Option<usize>,
    },
    NodeDestroyed(usize),
}

pub enum TimerUse<'a> {
    Created {
        has_timing: bool,
    },
    Recording(Queue),
    /// The time since the event `start`, which the program is about to be given.
    Read {
        start: usize,
        milliseconds: &'a mut f32,
    },
    Destroying,
}

/// Graphs and nodes are named by their handles.
pub enum GraphChange {
    Instantiated {
        source: usize,
        context: Context,
        is_for_device: bool,
    },
    Updated {
        source: usize,
    },
    NodeSet {
        node: usize,
        params: Box<NodeParams>,
    },
    NodeEnabled {
        node: usize,
        is_enabled: bool,
    },
    /// It may have changed, and nvcd cannot tell how.
    Unknown,
    Destroying,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchKind {
    Kernel,
    Graph { handle: usize },
    MultiDevice,
}

/// All that a launch call tells.
#[derive(Clone, Copy)]
pub struct LaunchInfo<'a> {
    pub kind: LaunchKind,
    /// The kernel's mangled name. Empty for a graph.
    pub name: &'a [u8],
    /// The driver's handle of the kernel. 0 for a graph, or a launch on several devices.
    pub function: usize,
    pub shape: Shape,
    pub dynamic_shared_bytes: u32,
    pub context: Context,
    pub stream: Stream,
    /// CUPTI's id of the call, which the launch's activity records carry too.
    pub correlation: u32,
    /// A graph's launch can be redirected through this.
    pub graph_argument: Option<GraphArgument>,
}

impl LaunchInfo<'_> {
    pub fn queue(&self) -> Queue {
        Queue { context: self.context, stream: self.stream }
    }
}
