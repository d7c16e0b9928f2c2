//! SASS metrics. Every kernel has three instructions, on lines 10 to 12 of kernel.cu: a global
//! load, a branch and a shared store. A kernel's name says which of them wastes work.

use crate::checked;
use crate::machine::Context;
use crate::settings::has_quirk;
use nvcd_sys as sys;
use parking_lot::Mutex;
use std::ffi::CStr;
use std::sync::LazyLock;

pub const CHECKSUM: u64 = 0x1_0000_0007;
const INSTRUCTIONS: usize = 3;

/// An id is an index.
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
static CONFIGS: [Mutex<Option<Vec<u64>>>; 8] = [const { Mutex::new(None) }; 8];

pub fn cubin() -> &'static [u8] {
    static GIVEN: LazyLock<Option<Vec<u8>>> =
        LazyLock::new(|| std::env::var_os("FAKE_CUBIN").map(|path| std::fs::read(path).unwrap()));
    let usual: &[u8] = if has_quirk("no_lines") { b"cubin" } else { b"cubin with .debug_line" };
    GIVEN.as_deref().unwrap_or(usual)
}

pub fn count(context: &Context, name: &'static CStr, warps: u64) {
    if let Some(patched) = &mut context.state().patched {
        match patched.iter_mut().find(|kernel| kernel.0 == name) {
            Some(kernel) => kernel.1 += warps,
            None => patched.push((name, warps)),
        }
    }
}

fn per_warp(kernel: &CStr, instruction: usize, metric: &str) -> u64 {
    let is = |fault: &str| kernel.to_string_lossy().contains(fault);
    match (instruction, metric.trim_start_matches("smsp__sass_")) {
        (_, "inst_executed")
        | (0, "inst_executed_op_global" | "inst_executed_op_global_ld")
        | (1, "inst_executed_op_branch")
        | (2, "inst_executed_op_shared") => 1,
        (_, "thread_inst_executed" | "thread_inst_executed_pred_on") => 32,
        (0, "sectors_mem_global") if is("strided") => 32,
        (0, "sectors_mem_global" | "sectors_mem_global_ideal") => 4,
        (1, "branch_targets_threads_divergent") => is("divergent").into(),
        (1, "branch_targets_threads_uniform") => (!is("divergent")).into(),
        (2, "l1tex_pipe_lsu_wavefronts_mem_shared") if is("conflict") => 32,
        (
            2,
            "l1tex_pipe_lsu_wavefronts_mem_shared" | "l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
        ) => 1,
        _ => 0,
    }
}

fn config(context: &Context) -> Vec<u64> {
    CONFIGS[context.device]
        .lock()
        .clone()
        .unwrap_or_else(|| crate::violation("SASS metrics were used before SetConfig"))
}

exports! {
    fn cuptiSassMetricsGetProperties(params: *mut sys::CUpti_SassMetrics_GetProperties_Params) {
        let (params, mut names) = (checked(params), NAMES.lock());
        params.metric.metricId = names.len() as u64;
        names.push(CStr::from_ptr(params.pMetricName).to_string_lossy().into());
        Ok(())
    }

    fn cuptiSassMetricsSetConfig(params: *mut sys::CUpti_SassMetricsSetConfig_Params) {
        let params = checked(params);
        let ids = std::slice::from_raw_parts(params.pConfigs, params.numOfMetricConfig).iter().map(|it| it.metricId).collect();
        require!(CONFIGS[params.deviceIndex as usize].lock().replace(ids).is_none(), "SetConfig came twice");
        Ok(())
    }

    fn cuptiSassMetricsUnsetConfig(params: *mut sys::CUpti_SassMetricsUnsetConfig_Params) {
        CONFIGS[checked(params).deviceIndex as usize].lock().take().map(drop).ok_or(sys::CUPTI_ERROR_INVALID_OPERATION)
    }

    fn cuptiSassMetricsEnable(params: *mut sys::CUpti_SassMetricsEnable_Params) {
        let context = Context::from(checked(params).ctx)?;
        config(context);
        require!(context.state().patched.replace(Vec::new()).is_none(), "Enable came twice");
        Ok(())
    }

    fn cuptiSassMetricsDisable(params: *mut sys::CUpti_SassMetricsDisable_Params) {
        Context::from(checked(params).ctx)?.state().patched.take().map(drop).ok_or(sys::CUPTI_ERROR_INVALID_OPERATION)
    }

    fn cuptiSassMetricsGetDataProperties(params: *mut sys::CUpti_SassMetricsGetDataProperties_Params) {
        let params = checked(params);
        let context = Context::from(params.ctx)?;
        context.synchronize().map_err(|_| sys::CUPTI_ERROR_UNKNOWN)?;
        let kernels = context.state().patched.as_ref().ok_or(sys::CUPTI_ERROR_INVALID_OPERATION)?.len();
        (params.numOfPatchedInstructionRecords, params.numOfInstances) = (kernels * INSTRUCTIONS * config(context).len(), 1);
        Ok(())
    }

    fn cuptiSassMetricsFlushData(params: *mut sys::CUpti_SassMetricsFlushData_Params) {
        let params = checked(params);
        let context = Context::from(params.ctx)?;
        let mut records = std::slice::from_raw_parts_mut(params.pMetricsData, params.numOfPatchedInstructionRecords).iter_mut();
        for (kernel, warps) in context.state().patched.replace(Vec::new()).unwrap_or_default() {
            // It starts within its allocation, so freeing it aborts.
            let shared_name = has_quirk("shared_names").then(|| [b" ", kernel.to_bytes_with_nul()].concat().leak()[1..].as_ptr().cast());
            for (instruction, metricId) in (0..INSTRUCTIONS).flat_map(|it| config(context).into_iter().map(move |id| (it, id))) {
                let record = records.next().unwrap_or_else(|| crate::violation("there is no room for the records"));
                let name = shared_name.unwrap_or_else(|| libc::strdup(kernel.as_ptr()));
                (record.cubinCrc, record.functionName, record.pcOffset) = (CHECKSUM as u32, name, 16 * instruction as u32);
                let value = warps * per_warp(kernel, instruction, &NAMES.lock()[metricId as usize]);
                *record.pInstanceValues = sys::CUpti_SassMetrics_InstanceValue { metricId, value };
            }
        }
        Ok(())
    }

    fn cuptiGetCubinCrc(params: &mut sys::CUpti_GetCubinCrcParams) {
        params.cubinCrc = CHECKSUM;
        Ok(())
    }

    fn cuptiGetSassToSourceCorrelation(params: &mut sys::CUpti_GetSassToSourceCorrelationParams) {
        require!(std::slice::from_raw_parts(params.cubin.cast::<u8>(), params.cubinSize) == cubin(), "that is not the cubin");
        (params.dirName, params.fileName) = (libc::strdup(c".".as_ptr()), libc::strdup(c"kernel.cu".as_ptr()));
        params.lineNumber = 10 + params.pcOffset as u32 / 16;
        Ok(())
    }
}
