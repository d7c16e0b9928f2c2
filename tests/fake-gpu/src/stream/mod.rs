//! Streams, and the calls that put work on them.

mod event;
mod op;
pub mod queue;
mod words;

pub use event::Event;
pub use op::{Mark, Op};

use crate::Status;
use crate::callbacks::traced;
use crate::graph::{Action, capture};
use crate::machine::{Context, is_up};
use nvcd_sys::{self as sys, CUcontext, cbid};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const LEGACY: usize = 1;
const PER_THREAD: usize = 2;

#[derive(Clone, Copy)]
pub struct Stream {
    pub context: &'static Context,
    id: usize,
    is_blocking: bool,
}

static STREAMS: Mutex<BTreeMap<usize, Stream>> = Mutex::new(BTreeMap::new());

/// Unlike a handle, it tells one thread's default stream from another's.
pub fn id(handle: usize) -> usize {
    // Odd, so that it is no created stream's handle.
    static NEXT: AtomicUsize = AtomicUsize::new(3);
    thread_local!(static OWN: usize = NEXT.fetch_add(2, Ordering::Relaxed));
    match handle {
        0 => LEGACY,
        PER_THREAD => OWN.with(|own| *own),
        _ => handle,
    }
}

/// What a handle means to a `_ptsz` call.
pub fn per_thread(handle: usize) -> usize {
    if handle == 0 { PER_THREAD } else { handle }
}

impl Stream {
    pub fn from(handle: usize) -> Result<Self, u32> {
        is_up()?;
        match handle {
            ..=PER_THREAD => {
                Ok(Self { context: Context::current()?, id: id(handle), is_blocking: true })
            }
            _ => STREAMS.lock().get(&handle).copied().ok_or(sys::CUDA_ERROR_INVALID_HANDLE),
        }
    }

    pub fn submit(self, ops: Vec<Op>) -> Status {
        queue::submit(self, ops).map(drop)
    }

    /// Returns when the work is over.
    pub fn finish(self, ops: Vec<Op>) -> Status {
        queue::wait(self.context, &[queue::submit(self, ops)?])
    }

    pub fn launch(self, ops: Vec<Op>) -> Status {
        if crate::settings::do_launches_block() { self.finish(ops) } else { self.submit(ops) }
    }
}

pub fn forget_all_of(context: &Context) {
    STREAMS.lock().retain(|_, stream| !std::ptr::eq(stream.context, context));
}

/// Captures the work or submits it.
pub unsafe fn issue(handle: usize, action: Action) -> Status {
    let stream = Stream::from(handle)?;
    if capture::is_on(handle) {
        return capture::add(handle, action);
    }
    stream.submit(action.ops(stream.context))
}

/// What a stream has yet to do. Asking spoils its capture.
fn ahead_in(handle: usize) -> Result<(&'static Context, Vec<Mark>), u32> {
    let stream = Stream::from(handle)?;
    if capture::is_on(handle) {
        capture::spoil(handle);
        return Err(sys::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    Ok((stream.context, queue::ahead_in(stream)))
}

exports! {
    fn cuStreamCreate(handle: &mut usize, flags: u32) {
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        let context = Context::current()?;
        *handle = NEXT.fetch_add(16, Ordering::Relaxed);
        STREAMS.lock().insert(*handle, Stream { context, id: *handle, is_blocking: flags & sys::CU_STREAM_NON_BLOCKING == 0 });
        Ok(())
    }

    fn cuStreamDestroy_v2(stream: usize) {
        crate::sanitizer::stream_ending(stream);
        traced(cbid::cuStreamDestroy_v2, &stream, || STREAMS.lock().remove(&stream).map(drop).ok_or(sys::CUDA_ERROR_INVALID_HANDLE))
    }

    fn cuStreamGetCtx(stream: usize, context: &mut CUcontext) {
        Stream::from(stream).map(|it| *context = it.context.handle())
    }

    fn cuStreamGetFlags(stream: usize, flags: &mut u32) {
        Stream::from(stream).map(|it| *flags = if it.is_blocking { 0 } else { sys::CU_STREAM_NON_BLOCKING })
    }

    fn cuStreamSynchronize(stream: usize) {
        ahead_in(stream).and_then(|(context, marks)| queue::wait(context, &marks))
    }

    fn cuStreamQuery(stream: usize) {
        capture::spoil_all();
        ahead_in(stream).and_then(|(context, marks)| queue::query(context, &marks))
    }

    fn cuLaunchHostFunc(stream: usize, fn_: sys::CUhostFn, userData: *mut c_void) {
        traced(cbid::cuLaunchHostFunc, &[stream, fn_.map_or(0, |it| it as usize), userData as usize], || {
            issue(stream, Action::Host(sys::CUDA_HOST_NODE_PARAMS { fn_, userData }))
        })
    }

    fn cuStreamAddCallback(stream: usize, callback: unsafe extern "C" fn(usize, u32, usize), data: usize, flags: u32) {
        traced(cbid::cuStreamAddCallback, &[stream, callback as usize, data, flags as usize], || {
            if capture::is_on(stream) {
                capture::spoil(stream);
                return Err(sys::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
            }
            Stream::from(stream)?.submit(vec![Op::on_host(move || callback(stream, sys::CUDA_SUCCESS, data))])
        })
    }
}
