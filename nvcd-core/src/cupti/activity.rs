//! Kernel timestamps, from the Activity API.

use super::Cupti;
use crate::error::Result;
use nvcd_sys as sys;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::OnceLock;

const BUFFER_BYTES: usize = 1 << 20;
/// Records that nobody claims, such as a graph's nodes, are dropped beyond this many.
const MAX_UNCLAIMED: usize = 1 << 17;

/// Nanoseconds on CUPTI's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
}

/// By the correlation id of the launch.
static FINISHED: Mutex<BTreeMap<u32, Interval>> = Mutex::new(BTreeMap::new());
/// Tracing is one switch for the process, so devices count their use of it.
static USERS: Mutex<usize> = Mutex::new(0);

/// Kernels launched while one of these lives are timed, and run one at a time.
pub struct KernelTiming(&'static Cupti);

impl KernelTiming {
    pub fn start(cupti: &'static Cupti) -> Result<Self> {
        static REGISTERED: OnceLock<Result<()>> = OnceLock::new();
        // SAFETY: both callbacks live as long as the process.
        let register =
            || unsafe { call!(cupti, cuptiActivityRegisterCallbacks(Some(lend), Some(take_back))) };
        REGISTERED.get_or_init(register).clone()?;
        let mut users = USERS.lock();
        if *users == 0 {
            // CONCURRENT_KERNEL would add instructions to the kernels.
            // SAFETY: it takes no pointers.
            unsafe { call!(cupti, cuptiActivityEnable(sys::CUPTI_ACTIVITY_KIND_KERNEL)) }?;
        }
        *users += 1;
        Ok(Self(cupti))
    }
}

impl Drop for KernelTiming {
    fn drop(&mut self) {
        let mut users = USERS.lock();
        *users -= 1;
        if *users == 0 {
            // SAFETY: it takes no pointers.
            let _ = unsafe { call!(self.0, cuptiActivityDisable(sys::CUPTI_ACTIVITY_KIND_KERNEL)) };
        }
    }
}

/// Has CUPTI hand over the records of finished kernels.
pub fn flush(cupti: &Cupti) -> Result<()> {
    // SAFETY: it takes no pointers.
    unsafe { call!(cupti, cuptiActivityFlushAll(0)) }
}

pub fn claim(correlation: u32) -> Option<Interval> {
    FINISHED.lock().remove(&correlation)
}

unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    // SAFETY: CUPTI passes three valid places. It takes a null buffer as a refusal.
    unsafe {
        (*buffer, *size, *max_records) = (libc::malloc(BUFFER_BYTES).cast(), BUFFER_BYTES, 0)
    };
}

unsafe extern "C" fn take_back(_: sys::CUcontext, _: u32, buffer: *mut u8, _: usize, used: usize) {
    if let Ok(cupti) = Cupti::get(None)
        && let Ok(next) = &cupti.raw.cuptiActivityGetNextRecord
        && !crate::os::is_forked_child()
    {
        let mut finished = FINISHED.lock();
        let mut record = std::ptr::null_mut();
        // SAFETY: CUPTI walks its own buffer. Every kernel record from CUDA 12 on begins as version 9 does.
        unsafe {
            while next(buffer, used, &mut record) == sys::CUPTI_SUCCESS {
                let kernel = record.cast::<sys::CUpti_ActivityKernel9>();
                if (*record).kind == sys::CUPTI_ACTIVITY_KIND_KERNEL
                    && (*kernel).start < (*kernel).end
                {
                    let interval = Interval { start: (*kernel).start, end: (*kernel).end };
                    finished.insert((*kernel).correlationId, interval);
                }
            }
        }
        while finished.len() > MAX_UNCLAIMED {
            finished.pop_first();
        }
    }
    // SAFETY: it came from `lend`, and CUPTI is done with it.
    unsafe { libc::free(buffer.cast()) };
}
