//! The Callback API: the process's one subscription.

use super::Cupti;
use super::driver_calls::{self, FOLLOWED};
use crate::cuda::Context;
use crate::cuda::driver::Stream;
use crate::cuda::events::{Event, LaunchInfo};
use crate::error::{Error, Result};
use crate::os::ffi::{c_bytes, text};
use nvcd_sys as sys;
use std::ffi::c_void;
use std::ptr::null_mut;

/// Calls with higher ids may be newer than this CUPTI or this driver.
const LAST_CALL_OF_CUDA_10: u32 = sys::cbid::cuGraphLaunch_ptsz;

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
            for id in FOLLOWED.iter().map(|call| call.0).chain(self.transfer_calls()) {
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

    /// The driver's copies and fills. They are found by name, since each release adds some.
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

/// Unsubscribes when it is dropped.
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
            sys::CUPTI_CB_DOMAIN_DRIVER_API => driver_calls::event(id, &*data.cast()),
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
