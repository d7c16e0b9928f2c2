//! Streams and events. Work runs as it is issued, so a stream holds only the flags that it awaits.

use crate::callbacks::traced;
use crate::graph::{Action, capture};
use crate::machine::{Context, is_set, is_up};
use crate::{Status, pm};
use nvcd_sys::{self as sys, CUcontext, cbid};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The handles up to this are the default streams.
const PER_THREAD: usize = 2;

struct Stream {
    context: &'static Context,
    waiting: Vec<usize>,
}

static STREAMS: Mutex<BTreeMap<usize, Stream>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct Event {
    waiting: Vec<usize>,
    recorded_at: Option<u64>,
    /// Where it stands in a capture.
    captured: Option<capture::Place>,
}

pub fn hold(stream: usize, flags: &[usize]) {
    if let Some(stream) = STREAMS.lock().get_mut(&stream) {
        stream.waiting.extend(flags);
    }
}

fn waiting(stream: usize) -> Vec<usize> {
    let mut streams = STREAMS.lock();
    let Some(stream) = streams.get_mut(&stream) else { return Vec::new() };
    stream.waiting.retain(|&flag| !is_set(flag));
    stream.waiting.clone()
}

impl Event {
    pub fn record(&mut self, stream: usize) {
        *self = Self { waiting: waiting(stream), recorded_at: Some(pm::now()), captured: None };
    }

    pub fn hold(&self, stream: usize) {
        hold(stream, &self.waiting);
    }
}

/// Captures the work or does it.
pub unsafe fn issue(stream: usize, action: Action) -> Status {
    let context = Context::current()?;
    if capture::is_on(stream) {
        return capture::add(stream, action);
    }
    action.run(context, stream);
    Ok(())
}

exports! {
    fn cuStreamCreate(stream: &mut usize, _flags: u32) {
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        let context = Context::current()?;
        *stream = NEXT.fetch_add(16, Ordering::Relaxed);
        STREAMS.lock().insert(*stream, Stream { context, waiting: Vec::new() });
        Ok(())
    }

    fn cuStreamDestroy_v2(stream: usize) {
        is_up()?;
        STREAMS.lock().remove(&stream).map(drop).ok_or(sys::CUDA_ERROR_INVALID_HANDLE)
    }

    fn cuStreamGetCtx(stream: usize, context: &mut CUcontext) {
        *context = match stream {
            ..=PER_THREAD => Context::current()?.handle(),
            _ => STREAMS.lock().get(&stream).ok_or(sys::CUDA_ERROR_INVALID_HANDLE)?.context.handle(),
        };
        Ok(())
    }

    fn cuStreamSynchronize(stream: usize) {
        is_up()?;
        if capture::is_on(stream) {
            capture::spoil(stream);
            return Err(sys::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
        while !waiting(stream).is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    }

    fn cuStreamWaitEvent(stream: usize, event: &Event, _flags: u32) {
        is_up()?;
        event.hold(stream);
        event.captured.as_ref().map_or(Ok(()), |place| capture::join(stream, place))
    }

    fn cuLaunchHostFunc(stream: usize, fn_: sys::CUhostFn, userData: *mut c_void) {
        traced(cbid::cuLaunchHostFunc, &[stream, fn_.map_or(0, |it| it as usize), userData as usize], || {
            issue(stream, Action::Host(sys::CUDA_HOST_NODE_PARAMS { fn_, userData }))
        })
    }

    fn cuEventCreate(event: &mut *mut Event, _flags: u32) {
        Context::current().map(|_| *event = Box::into_raw(Box::default()))
    }

    fn cuEventDestroy_v2(event: *mut Event) {
        is_up().map(|()| drop(Box::from_raw(event)))
    }

    fn cuEventRecord(event: &mut Event, stream: usize) {
        is_up()?;
        match capture::place(stream) {
            None => event.record(stream),
            place => event.captured = place,
        }
        Ok(())
    }

    fn cuCtxRecordEvent(context: CUcontext, event: &mut Event) {
        capture::spoil_all();
        Context::from(context).map(|context| event.waiting = context.waiting())
    }

    fn cuEventQuery(event: &Event) {
        is_up()?;
        capture::spoil_all();
        if event.waiting.iter().all(|&flag| is_set(flag)) { Ok(()) } else { Err(sys::CUDA_ERROR_NOT_READY) }
    }

    fn cuEventElapsedTime_v2(milliseconds: &mut f32, start: &Event, end: &Event) {
        let (start, end) = start.recorded_at.zip(end.recorded_at).ok_or(sys::CUDA_ERROR_INVALID_HANDLE)?;
        *milliseconds = end.wrapping_sub(start) as i64 as f32 / 1e6;
        Ok(())
    }
}
