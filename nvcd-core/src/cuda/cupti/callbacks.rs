//! The Callback API: the process's one subscription.

use super::Cupti;
use super::driver_calls::{self, FOLLOWED};
use super::graph_calls;
use crate::cuda::driver::Stream;
use crate::cuda::events::{Event, LaunchInfo};
use crate::cuda::{Context, Driver, cubins};
use crate::error::{Error, Result};
use crate::os::ffi::{c_bytes, text};
use nvcd_sys as sys;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

/// Calls with higher ids may be newer than this CUPTI or this driver.
const LAST_CALL_OF_CUDA_10: u32 = sys::cbid::cuGraphLaunch_ptsz;

static GRAPH_CALLS: OnceLock<Vec<u32>> = OnceLock::new();
static SYNCHRONISATIONS: OnceLock<Vec<u32>> = OnceLock::new();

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
            let graph_calls =
                GRAPH_CALLS.get_or_init(|| self.calls_named(graph_calls::is_named).collect());
            let subscription = Subscription { cupti: self, handle: handle as usize };
            for id in FOLLOWED
                .iter()
                .map(|call| call.0)
                .chain(self.calls_named(is_transfer))
                .chain(graph_calls.iter().copied())
            {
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
            subscription.follow_nodes();
            Ok(subscription)
        }
    }

    /// The number that NVIDIA's tools give the launch's stream, or 0.
    pub fn stream_id(&self, launch: &LaunchInfo) -> u32 {
        let (mut id, is_per_thread) = (0, launch.stream == Stream::PER_THREAD);
        let stream = if is_per_thread || launch.stream.is_legacy() { 0 } else { launch.stream.0 };
        // SAFETY: the program is passing these very handles to the driver.
        let _ = unsafe {
            call!(
                self,
                cuptiGetStreamIdEx(
                    launch.context.handle,
                    stream as _,
                    is_per_thread.into(),
                    &mut id
                )
            )
        };
        id
    }

    /// Whether this CUPTI has a callback for each of the driver's calls that can change a graph.
    pub fn sees_all_graph_changes(&self, driver: &Driver) -> bool {
        /// No release from 12.6 up to this one has added such a call.
        const LAST_CHECKED_DRIVER: u32 = 13_050;
        let as_a_driver = self.version() / 10_000 * 1000 + self.version() / 100 % 100 * 10;
        self.has_range_profiler() && driver.version <= LAST_CHECKED_DRIVER.max(as_a_driver)
    }

    fn calls_named(&self, is_meant: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = u32> {
        (1..2048).filter(move |&id| {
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
            is_meant(name)
        })
    }
}

/// Copies and fills are found by name, since each release adds some.
fn is_transfer(name: &[u8]) -> bool {
    [&b"cuMemcpy"[..], b"cuMemset", b"cuMemPrefetch"].iter().any(|start| name.starts_with(start))
}

/// Unsubscribes when it is dropped.
pub struct Subscription {
    cupti: &'static Cupti,
    handle: usize,
}

impl Subscription {
    pub fn follow_cubins(&self) -> Result<()> {
        self.follow(&[
            sys::CUPTI_CBID_RESOURCE_MODULE_LOADED,
            sys::CUPTI_CBID_RESOURCE_MODULE_PROFILED,
        ])
    }

    pub fn follow_unloads(&self) -> Result<()> {
        self.follow(&[sys::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING])
    }

    /// A call that CUPTI refuses only leaves its waits unexplained.
    pub fn follow_synchronisations(&self) {
        let starts = [&b"cuCtxSynchronize"[..], b"cuStreamSynchronize", b"cuEventSynchronize"];
        let is_one = |name: &[u8]| starts.iter().any(|start| name.starts_with(start));
        let domain = sys::CUPTI_CB_DOMAIN_DRIVER_API;
        for &id in SYNCHRONISATIONS.get_or_init(|| self.cupti.calls_named(is_one).collect()) {
            // SAFETY: the handle came from `subscribe`.
            let _ =
                unsafe { call!(self.cupti, cuptiEnableCallback(1, self.handle as _, domain, id)) };
        }
    }

    /// A CUPTI that is too old for this only leaves nodes without the regions of their capture.
    fn follow_nodes(&self) {
        let _ = self.follow(&[
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
        ]);
    }

    fn follow(&self, resource_events: &[u32]) -> Result<()> {
        let domain = sys::CUPTI_CB_DOMAIN_RESOURCE;
        // SAFETY: the handle came from `subscribe`.
        let enable = |&id| unsafe {
            call!(self.cupti, cuptiEnableCallback(1, self.handle as _, domain, id))
        };
        resource_events.iter().try_for_each(enable)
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
            sys::CUPTI_CB_DOMAIN_DRIVER_API
                if GRAPH_CALLS.get().is_some_and(|ids| ids.contains(&id)) =>
            {
                graph_calls::event(id, &*data.cast(), driver_calls::context(&*data.cast()))
            }
            sys::CUPTI_CB_DOMAIN_DRIVER_API
                if SYNCHRONISATIONS.get().is_some_and(|ids| ids.contains(&id)) =>
            {
                let is_entry =
                    (*data.cast::<sys::CUpti_CallbackData>()).callbackSite == sys::CUPTI_API_ENTER;
                Some(if is_entry { Event::Synchronising } else { Event::Synchronised })
            }
            sys::CUPTI_CB_DOMAIN_DRIVER_API => driver_calls::event(id, &*data.cast()),
            sys::CUPTI_CB_DOMAIN_RESOURCE => resource_event(id, &*data.cast()),
            _ => None,
        };
        if let Some(event) = event {
            std::mem::transmute::<*mut c_void, Listener>(listener)(event);
        }
    }
}

/// # Safety
/// `data` is what CUPTI passed with `id`.
unsafe fn resource_event(id: u32, data: &sys::CUpti_ResourceData) -> Option<Event<'_>> {
    // SAFETY: the descriptor is null, or is the struct that goes with `id`.
    unsafe {
        let graph = || data.resourceDescriptor.cast::<sys::CUpti_GraphData>().as_ref();
        Some(match id {
            sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                Event::ContextEnding(Context { handle: data.context, id: 0 })
            }
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => {
                Event::NodeMade { node: graph()?.node as usize, original: None }
            }
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => Event::NodeMade {
                node: graph()?.node as usize,
                original: Some(graph()?.originalNode as usize),
            },
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING => {
                Event::NodeDestroyed(graph()?.node as usize)
            }
            sys::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING => Event::CubinUnloading,
            _ => {
                let module = data.resourceDescriptor.cast::<sys::CUpti_ModuleResourceData>();
                let module = module.as_ref().filter(|module| !module.pCubin.is_null())?;
                let cubin = std::slice::from_raw_parts(module.pCubin.cast(), module.cubinSize);
                let is_repeated = id == sys::CUPTI_CBID_RESOURCE_MODULE_PROFILED
                    && cubins::was_profiled_before(module.moduleId, cubin);
                return (!is_repeated).then_some(Event::CubinLoaded(cubin));
            }
        })
    }
}
