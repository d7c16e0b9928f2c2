//! Kernel records.

use crate::counters::Work;
use crate::machine::Context;
use nvcd_sys::{self as sys, CUpti_ActivityKernel9 as Kernel};
use parking_lot::Mutex;

struct Tracing {
    buffers:
        Option<(sys::CUpti_BuffersCallbackRequestFunc, sys::CUpti_BuffersCallbackCompleteFunc)>,
    is_enabled: bool,
    /// The correlation id, the start and the end.
    records: Vec<(u32, u64, u64)>,
}

static TRACING: Mutex<Tracing> =
    Mutex::new(Tracing { buffers: None, is_enabled: false, records: Vec::new() });

pub fn record(_context: &Context, correlation: u32, work: Work) {
    let mut tracing = TRACING.lock();
    if tracing.is_enabled {
        tracing.records.push((correlation, 1, 1 + work.nanoseconds));
    }
}

exports! {
    fn cuptiActivityRegisterCallbacks(lend: sys::CUpti_BuffersCallbackRequestFunc, take_back: sys::CUpti_BuffersCallbackCompleteFunc) {
        TRACING.lock().buffers = Some((lend, take_back));
        Ok(())
    }

    fn cuptiActivityEnable(kind: u32) {
        require!(kind == sys::CUPTI_ACTIVITY_KIND_KERNEL, "concurrent tracing adds instructions to kernels");
        TRACING.lock().is_enabled = true;
        Ok(())
    }

    fn cuptiActivityDisable(_kind: u32) {
        TRACING.lock().is_enabled = false;
        Ok(())
    }

    fn cuptiActivityFlushAll(_flags: u32) {
        let mut tracing = TRACING.lock();
        let Some((Some(lend), Some(take_back))) = tracing.buffers else { return Err(sys::CUPTI_ERROR_INVALID_OPERATION) };
        while !tracing.records.is_empty() {
            let (mut buffer, mut size, mut most) = (std::ptr::null_mut(), 0, 0);
            lend(&mut buffer, &mut size, &mut most);
            let count = tracing.records.len().min(size / size_of::<Kernel>());
            for (at, (correlationId, start, end)) in tracing.records.drain(..count).enumerate() {
                let kind = sys::CUPTI_ACTIVITY_KIND_KERNEL;
                buffer.cast::<Kernel>().add(at).write(Kernel { kind, correlationId, start, end, ..Default::default() });
            }
            take_back(std::ptr::null_mut(), 0, buffer, size, count * size_of::<Kernel>());
        }
        Ok(())
    }

    fn cuptiActivityGetNextRecord(buffer: *mut Kernel, used: usize, record: &mut *mut Kernel) {
        *record = if record.is_null() { buffer } else { record.add(1) };
        if *record < buffer.byte_add(used) { Ok(()) } else { Err(sys::CUPTI_ERROR_MAX_LIMIT_REACHED) }
    }
}
