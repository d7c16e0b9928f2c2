//! Has a call to `cuGraphLaunch` launch another graph, by writing to its arguments in the callback.
//!
//! NVIDIA does not promise that this works, and if it did not, a replay's work would run twice.
//! So it is tried first on graphs of nvcd's own.

use crate::cuda::Driver;
use crate::error::Result;
use nvcd_sys as sys;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

thread_local! {
    /// The graph to put in the place of the one that this thread is launching as a trial.
    static TRIAL: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The argument of a call that is in its entry callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphArgument {
    place: *mut sys::CUgraphExec,
    is_per_thread_call: bool,
}

impl GraphArgument {
    /// # Safety
    /// `place` must be writable for as long as the result is used.
    pub(in crate::cuda) unsafe fn new(
        place: *mut sys::CUgraphExec,
        is_per_thread_call: bool,
    ) -> Self {
        let argument = Self { place, is_per_thread_call };
        TRIAL.take().into_iter().for_each(|graph| argument.write(graph));
        argument
    }

    /// `make_room` is called before the one trial, and must leave no profiler taking launches.
    pub fn can_be_replaced(self, driver: &Driver, make_room: impl FnOnce()) -> bool {
        static PROVEN: [OnceLock<bool>; 2] = [const { OnceLock::new() }; 2];
        *PROVEN[usize::from(self.is_per_thread_call)].get_or_init(|| {
            make_room();
            try_replacing(driver, self.is_per_thread_call).unwrap_or(false)
        })
    }

    pub fn replace(self, graph: EmptyGraph) {
        self.write(graph.0);
    }

    /// The driver then refuses the call, and runs nothing.
    pub fn spoil(self) {
        self.write(0);
    }

    fn write(self, graph: usize) {
        // SAFETY: the promise given to `new`.
        unsafe { self.place.write_volatile(graph as _) };
    }
}

/// An executable graph of no nodes, which any profiler lets pass. It goes with its context.
#[derive(Clone, Copy)]
pub struct EmptyGraph(usize);

impl EmptyGraph {
    pub fn new(driver: &Driver) -> Result<Self> {
        OwnGraph::new(driver)?.instantiate().map(|graph| Self(graph as usize))
    }
}

pub(super) struct OwnGraph<'a> {
    driver: &'a Driver,
    pub handle: sys::CUgraph,
}

impl<'a> OwnGraph<'a> {
    pub fn new(driver: &'a Driver) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it writes one handle.
        unsafe { call!(driver, cuGraphCreate(&mut handle, 0)) }?;
        Ok(Self { driver, handle })
    }

    fn instantiate(&self) -> Result<sys::CUgraphExec> {
        let mut executable = null_mut();
        // SAFETY: it writes one handle.
        unsafe {
            call!(self.driver, cuGraphInstantiateWithFlags(&mut executable, self.handle, 0))
        }?;
        Ok(executable)
    }
}

impl Drop for OwnGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: the graph is not used again.
        let _ = unsafe { call!(self.driver, cuGraphDestroy(self.handle)) };
    }
}

/// Launches a graph that adds 1, puts one that adds 2 in its place, and sees which ran.
fn try_replacing(driver: &Driver, is_per_thread_call: bool) -> Result<bool> {
    static SUMS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
    extern "C" fn add<const AMOUNT: u32>(which: *mut c_void) {
        SUMS[which as usize].fetch_add(AMOUNT, Ordering::SeqCst);
    }
    let which = usize::from(is_per_thread_call);
    let adding = |add: unsafe extern "C" fn(*mut c_void)| {
        let (graph, mut node) = (OwnGraph::new(driver)?, null_mut());
        let params = sys::CUDA_HOST_NODE_PARAMS { fn_: Some(add), userData: which as _ };
        // SAFETY: the driver copies `params`, whose function lives as long as the process.
        unsafe { call!(driver, cuGraphAddHostNode(&mut node, graph.handle, null(), 0, &params)) }?;
        graph.instantiate()
    };
    let (named, replacement, mut stream) = (adding(add::<1>)?, adding(add::<2>)?, null_mut());
    // SAFETY: every handle is made here, and is not used after it is destroyed.
    unsafe {
        call!(driver, cuStreamCreate(&mut stream, sys::CU_STREAM_NON_BLOCKING))?;
        TRIAL.set(Some(replacement as usize));
        let launched = match is_per_thread_call {
            true => call!(driver, cuGraphLaunch_ptsz(named, stream)),
            false => call!(driver, cuGraphLaunch(named, stream)),
        };
        TRIAL.set(None);
        launched?;
        call!(driver, cuStreamSynchronize(stream))?;
        call!(driver, cuStreamDestroy_v2(stream))?;
        call!(driver, cuGraphExecDestroy(named))?;
        call!(driver, cuGraphExecDestroy(replacement))?;
    }
    Ok(SUMS[which].load(Ordering::SeqCst) == 2)
}
