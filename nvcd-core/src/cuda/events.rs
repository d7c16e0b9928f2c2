//! What a program does on the GPU, as plain data.

use super::Context;
use super::driver::Stream;
use nvcd_records::Shape;

pub enum Event<'a> {
    Launching(LaunchInfo<'a>),
    Launched {
        succeeded: bool,
    },
    /// A copy or a fill, which the driver may do with a kernel of its own.
    Transferring(Context),
    Transferred,
    CaptureBeginning(Stream),
    /// The stream's capture has ended, or has failed to begin.
    CaptureOver(Stream),
    /// `cudaProfilerStart` or `cudaProfilerStop`.
    Profiling(bool),
    ContextEnding(Context),
    CubinLoaded(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchKind {
    Kernel,
    Graph { handle: usize },
    MultiDevice,
}

/// All that a launch call tells.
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
}
