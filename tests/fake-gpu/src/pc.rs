//! PC sampling. Each warp is sampled once as it issues, on line 10 of kernel.cu. A kernel with
//! `slow` in its name waits 8 samples for memory on line 11, and one with `barrier` 3 for its block
//! on line 12. One with `caller` spends 2 in a function `callee`.

use crate::Status;
use crate::machine::Context;
use crate::settings::has_quirk;
use nvcd_sys as sys;
use std::collections::BTreeMap;
use std::ffi::CStr;

/// An index is 100 more than its place here.
const REASONS: [&CStr; 6] = [
    c"smsp__pcsamp_sample_count",
    c"smsp__pcsamp_warps_issue_stalled_selected",
    c"smsp__pcsamp_warps_issue_stalled_long_scoreboard",
    c"smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued",
    c"smsp__pcsamp_warps_issue_stalled_barrier",
    c"smsp__pcsamp_warps_issue_stalled_newer_than_nvcd",
];
const FIRST_INDEX: u32 = 100;
/// Few, so that a reader has to ask again.
const RECORDS_A_CALL: usize = 2;
const SHORTEST_SAFE_PERIOD: u32 = 14;

#[derive(Default)]
pub struct Sampling {
    period: u32,
    has_buffer: bool,
    has_control: bool,
    is_running: bool,
    /// The next kernel takes the place of an unloaded one, and with it the samples that are unread.
    is_place_free: bool,
    /// By function and offset, each reason's samples.
    waiting: BTreeMap<(&'static CStr, u64), [u32; REASONS.len()]>,
}

pub fn sample(context: &Context, kernel: &'static CStr, warps: u64) {
    let mut state = context.state();
    let Some(sampling) = state.pc_sampling.as_mut().filter(|it| it.is_running) else { return };
    if std::mem::take(&mut sampling.is_place_free) {
        let unread = std::mem::take(&mut sampling.waiting).into_iter();
        sampling.waiting = unread.map(|((_, offset), counts)| ((kernel, offset), counts)).collect();
    }
    let is = |word: &str| kernel.to_string_lossy().contains(word);
    let found: [(_, _, _, &[usize], u32); 5] = [
        (true, kernel, 0, &[1], 1),
        (is("slow"), kernel, 16, &[2, 3], 8),
        (is("barrier"), kernel, 32, &[4], 3),
        (is("caller"), c"callee", 0, &[2], 2),
        (is("novel"), kernel, 0, &[5], 5),
    ];
    for (_, function, offset, reasons, each) in found.into_iter().filter(|it| it.0) {
        let counts = sampling.waiting.entry((function, offset)).or_default();
        reasons.iter().chain(&[0]).for_each(|&at| counts[at] += each * warps as u32);
    }
    drop(state);
    let profiled = sys::CUPTI_CBID_RESOURCE_MODULE_PROFILED;
    crate::callbacks::module_event(profiled, context, crate::sass::cubin());
}

pub fn module_unloaded(context: &Context) {
    context.state().pc_sampling.iter_mut().for_each(|it| it.is_place_free = true);
}

unsafe fn with(context: sys::CUcontext, act: impl FnOnce(&mut Sampling) -> Status) -> Status {
    Context::from(context)?
        .state()
        .pc_sampling
        .as_mut()
        .map_or(Err(sys::CUPTI_ERROR_INVALID_OPERATION), act)
}

unsafe fn set_running(context: sys::CUcontext, is_running: bool) -> Status {
    with(context, |sampling| {
        require!(sampling.has_buffer && sampling.has_control, "PC sampling was not configured");
        require!(sampling.is_running != is_running, "PC sampling was started or stopped twice");
        sampling.is_running = is_running;
        Ok(())
    })
}

unsafe fn deliver(sampling: &mut Sampling, data: &mut sys::CUpti_PCSamplingData) -> Status {
    if sampling.period < SHORTEST_SAFE_PERIOD || has_quirk("overflow") {
        data.hardwareBufferFull = 1;
        return Err(sys::CUPTI_ERROR_OUT_OF_MEMORY);
    }
    // The latest samples come only after a stop.
    let ready = sampling.waiting.len().saturating_sub(sampling.is_running.into());
    data.totalNumPcs = ready.min(RECORDS_A_CALL).min(data.collectNumPcs);
    data.remainingNumPcs = ready - data.totalNumPcs;
    for record in std::slice::from_raw_parts_mut(data.pPcData, data.totalNumPcs) {
        let ((function, offset), counts) = sampling.waiting.pop_first().unwrap();
        (record.cubinCrc, record.pcOffset) = (crate::sass::CHECKSUM, offset);
        (record.functionName, record.stallReasonCount) = (function.as_ptr().cast_mut(), 0);
        for (index, samples) in (FIRST_INDEX..).zip(counts).filter(|it| it.1 > 0) {
            let reason =
                sys::CUpti_PCSamplingStallReason { pcSamplingStallReasonIndex: index, samples };
            record.stallReason.add(record.stallReasonCount).write(reason);
            record.stallReasonCount += 1;
        }
        data.droppedSamples += if has_quirk("dropped_samples") { counts[0].into() } else { 0 };
    }
    Ok(())
}

exports! {
    fn cuptiPCSamplingEnable(params: &sys::CUpti_PCSamplingEnableParams) {
        let fresh = Sampling { period: 11, ..Sampling::default() };
        require!(Context::from(params.ctx)?.state().pc_sampling.replace(fresh).is_none(), "Enable came twice");
        Ok(())
    }

    fn cuptiPCSamplingDisable(params: &sys::CUpti_PCSamplingDisableParams) {
        Context::from(params.ctx)?.state().pc_sampling.take().map(drop).ok_or(sys::CUPTI_ERROR_INVALID_OPERATION)
    }

    fn cuptiPCSamplingGetNumStallReasons(params: &sys::CUpti_PCSamplingGetNumStallReasonsParams) {
        *params.numStallReasons = REASONS.len();
        Ok(())
    }

    fn cuptiPCSamplingGetStallReasons(params: &sys::CUpti_PCSamplingGetStallReasonsParams) {
        for (at, name) in REASONS.iter().enumerate().take(params.numStallReasons) {
            *params.stallReasonIndex.add(at) = FIRST_INDEX + at as u32;
            libc::strcpy(*params.stallReasons.add(at), name.as_ptr());
        }
        Ok(())
    }

    fn cuptiPCSamplingSetConfigurationAttribute(params: &sys::CUpti_PCSamplingConfigurationInfoParams) {
        with(params.ctx, |sampling| {
            for it in crate::slice(params.pPCSamplingConfigurationInfo, params.numAttributes) {
                let data = it.attributeData;
                match it.attributeType {
                    sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD => sampling.period = data.samplingPeriodData.samplingPeriod,
                    sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER => sampling.has_buffer = true,
                    sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL => sampling.has_control = true,
                    _ => {}
                }
            }
            if (5..=31).contains(&sampling.period) { Ok(()) } else { Err(sys::CUPTI_ERROR_INVALID_PARAMETER) }
        })
    }

    fn cuptiPCSamplingStart(params: &sys::CUpti_PCSamplingStartParams) {
        set_running(params.ctx, true)
    }

    fn cuptiPCSamplingStop(params: &sys::CUpti_PCSamplingStopParams) {
        set_running(params.ctx, false)
    }

    fn cuptiPCSamplingGetData(params: &sys::CUpti_PCSamplingGetDataParams) {
        with(params.ctx, |sampling| deliver(sampling, &mut *params.pcSamplingData.cast()))
    }
}
