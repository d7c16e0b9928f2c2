//! The Callback API, turned into plain events.

use super::driver::Stream;
use super::{Context, Cupti, c_bytes, text};
use crate::error::{Error, Result};
use nvcd_records::Shape;
use nvcd_sys as sys;
use std::ffi::c_void;
use std::ptr::null_mut;

pub enum Event<'a> {
    Launching(LaunchCall<'a>),
    Launched {
        succeeded: bool,
    },
    /// A copy or a fill, which the driver may do with a kernel of its own.
    Transferring(Context),
    Transferred,
    CaptureBeginning(Stream),
    /// It ended, or failed to begin.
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

pub struct LaunchCall<'a> {
    pub kind: LaunchKind,
    /// Mangled. Empty for a graph.
    pub name: &'a [u8],
    pub shape: Shape,
    pub stream: Stream,
    pub context: Context,
    pub correlation: u32,
}

#[derive(Clone, Copy)]
enum Call {
    Kernel,
    KernelEx,
    Cooperative,
    MultiDevice,
    Graph,
    /// `cuLaunch` and its kin, whose block size is set by an earlier call.
    Ancient,
    AncientGrid,
    AncientGridAsync,
    BeginCapture,
    EndCapture,
    ProfilerStart,
    ProfilerStop,
}

/// The call with this id, and whether its default stream is the per-thread one.
fn call_of(id: u32) -> Option<(Call, bool)> {
    let call = match id {
        307 | 442 => Call::Kernel,
        652 | 653 => Call::KernelEx,
        477 | 478 => Call::Cooperative,
        480 => Call::MultiDevice,
        514 | 515 => Call::Graph,
        115 => Call::Ancient,
        116 => Call::AncientGrid,
        117 => Call::AncientGridAsync,
        495 | 496 | 539 | 540 | 720 | 721 | 846 | 847 => Call::BeginCapture,
        497 | 498 => Call::EndCapture,
        308 => Call::ProfilerStart,
        309 => Call::ProfilerStop,
        _ => return None,
    };
    Some((call, matches!(id, 442 | 653 | 478 | 515 | 496 | 540 | 721 | 847 | 498)))
}

const LAST_CALL_OF_CUDA_10: u32 = 515;
const HIGHEST_CALL_ID: u32 = 847;

pub type Listener = fn(Event);

impl Cupti {
    /// Makes `listener` the process's one subscriber.
    pub fn subscribe(&'static self, listener: Listener) -> Result<Subscription> {
        let mut handle = null_mut();
        let mut holder = [0; 256];
        let mut params = sys::CUpti_SubscriberParams {
            subscriberName: c"nvcd".as_ptr(),
            oldSubscriberName: holder.as_mut_ptr(),
            oldSubscriberSize: holder.len() - 1,
            ..sys::Params::sized()
        };
        let listener = listener as *mut c_void;
        // SAFETY: `dispatch` lives as long as the process, and `holder` keeps its last NUL.
        unsafe {
            let subscribed = match self.raw.cuptiSubscribe_v2 {
                Ok(_) => call!(
                    self,
                    cuptiSubscribe_v2(&mut handle, Some(dispatch), listener, &mut params)
                ),
                Err(_) => call!(self, cuptiSubscribe(&mut handle, Some(dispatch), listener)),
            };
            if let Err(error) = subscribed {
                let holder = Some(text(holder.as_ptr()))
                    .filter(|name| !name.is_empty() && !name.contains("<not provided>"));
                return Err(match error.cupti_code() {
                    Some(sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) => Error::CuptiTaken(
                        holder.map_or("another tool".into(), |name| format!("`{name}`")),
                    ),
                    _ => error,
                });
            }
            let subscription = Subscription { cupti: self, handle: handle as usize };
            let launches = (0..=HIGHEST_CALL_ID).filter(|&id| call_of(id).is_some());
            for id in launches.chain(self.transfer_calls()) {
                match call!(
                    self,
                    cuptiEnableCallback(1, handle, sys::CUPTI_CB_DOMAIN_DRIVER_API, id)
                ) {
                    // CUPTI refuses a call that came after it, or after the driver.
                    Err(Error::Cupti { code: sys::CUPTI_ERROR_INVALID_PARAMETER, .. })
                        if id > LAST_CALL_OF_CUDA_10 => {}
                    other => other?,
                }
            }
            let ending = sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;
            call!(self, cuptiEnableCallback(1, handle, sys::CUPTI_CB_DOMAIN_RESOURCE, ending))?;
            Ok(subscription)
        }
    }
}

impl Cupti {
    /// The number that NVIDIA's tools give the launch's stream, or 0.
    pub fn stream_id(&self, call: &LaunchCall) -> u32 {
        let (mut id, is_per_thread) = (0, call.stream == Stream::PER_THREAD);
        let stream = if is_per_thread || call.stream.is_legacy() { 0 } else { call.stream.0 };
        // SAFETY: the program is passing these very handles to the driver.
        let _ = unsafe {
            call!(
                self,
                cuptiGetStreamIdEx(call.context.handle, stream as _, is_per_thread.into(), &mut id)
            )
        };
        id
    }

    /// Found by name, since each release adds some.
    fn transfer_calls(&self) -> impl Iterator<Item = u32> {
        (1..2048).filter(|&id| {
            let mut name = std::ptr::null();
            // SAFETY: it leaves `name` null or points it at a static string.
            let name = unsafe {
                let _ = self
                    .raw
                    .cuptiGetCallbackName
                    .as_ref()
                    .map(|get| get(sys::CUPTI_CB_DOMAIN_DRIVER_API, id, &mut name));
                c_bytes(name)
            };
            [&b"cuMemcpy"[..], b"cuMemset", b"cuMemPrefetch"]
                .iter()
                .any(|start| name.starts_with(start))
        })
    }
}

pub struct Subscription {
    cupti: &'static Cupti,
    handle: usize,
}

impl Subscription {
    pub fn follow_cubins(&self) -> Result<()> {
        [sys::CUPTI_CBID_RESOURCE_MODULE_LOADED, sys::CUPTI_CBID_RESOURCE_MODULE_PROFILED]
            .into_iter()
            .try_for_each(|id| {
                // SAFETY: the handle came from `subscribe`.
                unsafe {
                    call!(
                        self.cupti,
                        cuptiEnableCallback(1, self.handle as _, sys::CUPTI_CB_DOMAIN_RESOURCE, id)
                    )
                }
            })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        super::activity::IS_REGISTERED.store(false, std::sync::atomic::Ordering::Relaxed);
        // SAFETY: the handle came from `subscribe`, and is not used again.
        let _ = unsafe { call!(self.cupti, cuptiUnsubscribe(self.handle as _)) };
    }
}

unsafe extern "C" fn dispatch(listener: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: `subscribe` passed a `Listener`, and CUPTI passes the struct that goes with the domain.
    unsafe {
        let event = match domain {
            sys::CUPTI_CB_DOMAIN_DRIVER_API => driver_event(id, &*data.cast()),
            sys::CUPTI_CB_DOMAIN_RESOURCE
                if id == sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING =>
            {
                let handle = (*data.cast::<sys::CUpti_ResourceData>()).context;
                Some(Event::ContextEnding(Context { handle, id: 0 }))
            }
            sys::CUPTI_CB_DOMAIN_RESOURCE => {
                let module = (*data.cast::<sys::CUpti_ResourceData>())
                    .resourceDescriptor
                    .cast::<sys::CUpti_ModuleResourceData>();
                let module = module.as_ref().filter(|module| !module.pCubin.is_null());
                module.map(|it| {
                    Event::CubinLoaded(std::slice::from_raw_parts(it.pCubin.cast(), it.cubinSize))
                })
            }
            _ => None,
        };
        if let Some(event) = event {
            std::mem::transmute::<*mut c_void, Listener>(listener)(event);
        }
    }
}

/// # Safety
/// `data` is what CUPTI passed with `id`.
unsafe fn driver_event(id: u32, data: &sys::CUpti_CallbackData) -> Option<Event<'_>> {
    let is_entry = data.callbackSite == sys::CUPTI_API_ENTER;
    let context = Context { handle: data.context, id: data.contextUid };
    let Some((call, is_per_thread)) = call_of(id) else {
        return Some(if is_entry { Event::Transferring(context) } else { Event::Transferred });
    };
    let stream = |handle: sys::CUstream| match handle.is_null() && is_per_thread {
        true => Stream::PER_THREAD,
        false => Stream(handle as usize),
    };
    // SAFETY: every capture call's first parameter is the stream, and at exit the status is there to read.
    unsafe {
        let succeeded = || *data.functionReturnValue.cast::<u32>() == sys::CUDA_SUCCESS;
        let captured = || stream(*data.functionParams.cast());
        match (call, is_entry) {
            (Call::BeginCapture, true) => Some(Event::CaptureBeginning(captured())),
            (Call::BeginCapture, false) => (!succeeded()).then(|| Event::CaptureOver(captured())),
            (Call::EndCapture, _) => (!is_entry).then(|| Event::CaptureOver(captured())),
            (Call::ProfilerStart, _) => is_entry.then_some(Event::Profiling(true)),
            (Call::ProfilerStop, _) => is_entry.then_some(Event::Profiling(false)),
            (_, false) => Some(Event::Launched { succeeded: succeeded() }),
            (_, true) => {
                let (shape, handle) = shape_and_stream(call, data.functionParams);
                let (kind, name) = match call {
                    Call::Graph => {
                        let handle = (*data.functionParams.cast::<sys::cuGraphLaunch_params>())
                            .hGraph as usize;
                        (LaunchKind::Graph { handle }, &[][..])
                    }
                    Call::MultiDevice => (LaunchKind::MultiDevice, c_bytes(data.symbolName)),
                    _ => (LaunchKind::Kernel, c_bytes(data.symbolName)),
                };
                let (stream, correlation) = (stream(handle), data.correlationId);
                Some(Event::Launching(LaunchCall {
                    kind,
                    name,
                    shape: Shape(shape),
                    stream,
                    context,
                    correlation,
                }))
            }
        }
    }
}

/// # Safety
/// `params` is the parameter struct of `call`.
unsafe fn shape_and_stream(call: Call, params: *const c_void) -> ([u32; 6], sys::CUstream) {
    macro_rules! of {
        ($it:expr) => {
            (
                [
                    $it.gridDimX,
                    $it.gridDimY,
                    $it.gridDimZ,
                    $it.blockDimX,
                    $it.blockDimY,
                    $it.blockDimZ,
                ],
                $it.hStream,
            )
        };
    }
    let unknown = ([0; 6], null_mut());
    // SAFETY: the caller's promise. Only the program's own `config` pointer can be null.
    unsafe {
        match call {
            Call::Kernel => of!(*params.cast::<sys::cuLaunchKernel_params>()),
            Call::Cooperative => of!(*params.cast::<sys::cuLaunchCooperativeKernel_params>()),
            Call::KernelEx => (*params.cast::<sys::cuLaunchKernelEx_params>())
                .config
                .as_ref()
                .map_or(unknown, |it| of!(it)),
            Call::Graph => ([0; 6], (*params.cast::<sys::cuGraphLaunch_params>()).hStream),
            Call::AncientGrid | Call::AncientGridAsync => {
                // The asynchronous call's parameters are these, and then the stream.
                let grid = &*params.cast::<sys::cuLaunchGrid_params>();
                let stream = match call {
                    Call::AncientGridAsync => {
                        (*params.cast::<sys::cuLaunchGridAsync_params>()).hStream
                    }
                    _ => null_mut(),
                };
                ([grid.grid_width as u32, grid.grid_height as u32, 1, 0, 0, 0], stream)
            }
            _ => unknown,
        }
    }
}

impl Context {
    pub fn is_null(self) -> bool {
        self.handle.is_null()
    }

    /// For a context that is ending, which CUPTI names by its address alone.
    pub fn has_address_of(self, other: Self) -> bool {
        self.handle == other.handle
    }
}
