//! A V100's metrics. The real CUPTI tells their events only with a driver, so those are made up.

use super::groups::{LAST_READ, arrange};
use super::tables::{event_named, of_v100, real, status, text, v100};
use super::{give, given};
use nvcd_sys::{self as sys, CUcontext};
use std::ffi::c_void;

fn name_of(metric: u32) -> Result<String, u32> {
    let real = real()?;
    Ok(text(|size, name| unsafe {
        real.cuptiMetricGetAttribute(metric, sys::CUPTI_METRIC_ATTR_NAME, size, name)
    }))
}

/// Its events, in bundles that must each be counted in one pass.
fn bundles(metric: u32) -> Result<Vec<Vec<u32>>, u32> {
    let together = |names: &[&str]| names.iter().map(|name| event_named(name)).collect();
    Ok(match &*name_of(metric)? {
        "dram_read_bytes" | "dram_read_throughput" => {
            vec![together(&["fb_subp0_read_sectors", "fb_subp1_read_sectors"])]
        }
        "dram_write_bytes" => vec![together(&["fb_subp0_write_sectors", "fb_subp1_write_sectors"])],
        "ipc" => vec![together(&["inst_executed", "active_cycles"])],
        "achieved_occupancy" => vec![together(&["active_warps", "active_cycles"])],
        "shared_load_transactions" => vec![together(&["shared_ld_transactions"])],
        "gld_efficiency" => vec![vec![metric], together(&["global_load"])],
        _ => vec![vec![metric]],
    })
}

exports! {
    fn cuptiDeviceEnumMetrics(device: i32, size: &mut usize, ids: *mut u32) {
        v100(device)?;
        let real = real()?;
        give(&of_v100(|size, ids| real.cuptiEnumMetrics(size, ids)), size, ids)
    }

    fn cuptiMetricGetAttribute(metric: u32, what: u32, size: *mut usize, value: *mut c_void) {
        status(real()?.cuptiMetricGetAttribute(metric, what, size, value))
    }

    fn cuptiMetricEnumEvents(metric: u32, size: &mut usize, ids: *mut u32) {
        give(&bundles(metric)?.concat(), size, ids)
    }

    fn cuptiMetricCreateEventGroupSets(context: CUcontext, size: usize, metrics: *const u32, sets: &mut *mut sys::CUpti_EventGroupSets) {
        let all = given(metrics, size).iter().map(|&metric| bundles(metric)).collect::<Result<Vec<_>, u32>>()?;
        arrange(context, all.concat()).map(|made| *sets = made)
    }

    fn cuptiMetricGetValue(device: i32, metric: u32, id_size: usize, ids: *const u32, size: usize, totals: *const u64, time: u64, value: &mut sys::CUpti_MetricValue) {
        v100(device)?;
        let (ids, totals, bundles) = (given(ids, id_size), given(totals, size), bundles(metric)?);
        if totals.iter().any(|&total| total >= u64::MAX - 1) {
            return Err(sys::CUPTI_ERROR_INVALID_EVENT_VALUE);
        }
        let total_of = |event| ids.iter().position(|&id| id == event).map(|at| totals[at] as f64);
        let inputs: Option<Vec<f64>> = bundles.concat().into_iter().map(total_of).collect();
        let inputs = inputs.ok_or(sys::CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT)?;
        let read = LAST_READ.lock();
        let is_split = bundles.iter().any(|bundle| bundle.iter().any(|event| read.get(event) != read.get(&bundle[0])));
        let number = match &*name_of(metric)? {
            _ if is_split => 12_345.0,
            "dram_read_bytes" | "dram_write_bytes" => 32.0 * (inputs[0] + inputs[1]),
            "dram_read_throughput" => 32e9 * (inputs[0] + inputs[1]) / time as f64,
            "ipc" | "achieved_occupancy" | "gld_efficiency" => inputs[0] / inputs[1],
            _ => inputs[0],
        };
        let mut kind = 0u32;
        status(real()?.cuptiMetricGetAttribute(metric, sys::CUPTI_METRIC_ATTR_VALUE_KIND, &mut 4, (&raw mut kind).cast()))?;
        // What the member leaves of the union is garbage.
        value.metricValueUint64 = u64::MAX;
        match kind {
            sys::CUPTI_METRIC_VALUE_KIND_DOUBLE | sys::CUPTI_METRIC_VALUE_KIND_PERCENT => value.metricValueDouble = number,
            sys::CUPTI_METRIC_VALUE_KIND_UTILIZATION_LEVEL => value.metricValueUtilizationLevel = (number as u32).min(10),
            _ => value.metricValueUint64 = number as u64,
        }
        Ok(())
    }
}
