//! The SASS Metrics API, which counts each instruction by patching the code.

use super::Cupti;
use crate::cuda::Context;
use crate::cuda::cubins::Address;
use crate::error::{Error, Result};
use crate::os::ffi::{c_string, text};
use nvcd_sys as sys;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ptr::null_mut;

pub struct SassCounter {
    cupti: &'static Cupti,
    context: Context,
    ordinal: u32,
    ids: Vec<u64>,
    pub is_enabled: bool,
}

impl Cupti {
    /// `None` if the chip does not have it.
    pub fn sass_metric(&self, chip: &str, name: &str) -> Result<Option<u64>> {
        self.start_profiler()?;
        let (chip, name) = (c_string(chip), c_string(name));
        // SAFETY: both names outlive the call.
        let found = unsafe {
            call_with!(
                self,
                cuptiSassMetricsGetProperties,
                CUpti_SassMetrics_GetProperties_Params {
                    pChipName: chip.as_ptr(),
                    pMetricName: name.as_ptr(),
                }
            )
        };
        match found {
            Err(Error::Cupti {
                code: sys::CUPTI_ERROR_INVALID_PARAMETER | sys::CUPTI_ERROR_INVALID_METRIC_NAME,
                ..
            }) => Ok(None),
            other => Ok(Some(other?.metric.metricId)),
        }
    }
}

impl SassCounter {
    pub fn new(
        cupti: &'static Cupti,
        context: Context,
        ordinal: u32,
        ids: Vec<u64>,
    ) -> Result<Self> {
        let whole_gpu = |&id| sys::CUpti_SassMetrics_Config { metricId: id, outputGranularity: 0 };
        let mut configs: Vec<_> = ids.iter().map(whole_gpu).collect();
        // SAFETY: the array outlives the call.
        unsafe {
            call_with!(
                cupti,
                cuptiSassMetricsSetConfig,
                CUpti_SassMetricsSetConfig_Params {
                    numOfMetricConfig: configs.len(),
                    pConfigs: configs.as_mut_ptr(),
                    deviceIndex: ordinal,
                }
            )
        }?;
        Ok(Self { cupti, context, ordinal, ids, is_enabled: false })
    }

    /// Each kernel is patched at its next launch.
    pub fn enable(&mut self) -> Result<()> {
        // SAFETY: CUPTI checks the context's handle.
        unsafe {
            call_with!(
                self.cupti,
                cuptiSassMetricsEnable,
                CUpti_SassMetricsEnable_Params { ctx: self.context.handle, enableLazyPatching: 1 }
            )
        }?;
        self.is_enabled = true;
        Ok(())
    }

    pub fn disable(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_enabled) {
            // SAFETY: CUPTI checks the context's handle.
            unsafe {
                call_with!(
                    self.cupti,
                    cuptiSassMetricsDisable,
                    CUpti_SassMetricsDisable_Params { ctx: self.context.handle }
                )
            }?;
        }
        Ok(())
    }

    /// Each metric's count since the last flush, for the instructions that have any.
    pub fn flush(&mut self) -> Result<FxHashMap<Address, Vec<u64>>> {
        let ctx = self.context.handle;
        // SAFETY: CUPTI checks the context's handle.
        let sizes = unsafe {
            call_with!(
                self.cupti,
                cuptiSassMetricsGetDataProperties,
                CUpti_SassMetricsGetDataProperties_Params { ctx: ctx }
            )
        }?;
        let (count, instances) = (sizes.numOfPatchedInstructionRecords, sizes.numOfInstances);
        let mut counts = FxHashMap::<Address, Vec<u64>>::default();
        if count == 0 || instances == 0 {
            return Ok(counts);
        }
        let mut values = vec![sys::CUpti_SassMetrics_InstanceValue::default(); count * instances];
        let record = |values: &mut [_]| sys::CUpti_SassMetrics_Data {
            structSize: size_of::<sys::CUpti_SassMetrics_Data>(),
            pPriv: null_mut(),
            pInstanceValues: values.as_mut_ptr(),
            ..Default::default()
        };
        let mut records: Vec<_> = values.chunks_mut(instances).map(record).collect();
        // SAFETY: there is room for the records and the instances that CUPTI counted.
        unsafe {
            call_with!(
                self.cupti,
                cuptiSassMetricsFlushData,
                CUpti_SassMetricsFlushData_Params {
                    ctx: ctx,
                    numOfPatchedInstructionRecords: count,
                    numOfInstances: instances,
                    pMetricsData: records.as_mut_ptr(),
                }
            )
        }?;
        for (record, values) in records.iter().zip(values.chunks(instances)) {
            for value in values.iter().filter(|value| value.value > 0) {
                // SAFETY: the name is not freed yet.
                let function = unsafe { text(record.functionName) };
                let address = Address { cubin: record.cubinCrc, function, offset: record.pcOffset };
                if let Some(at) = self.ids.iter().position(|&id| id == value.metricId) {
                    counts.entry(address).or_insert_with(|| vec![0; self.ids.len()])[at] +=
                        value.value;
                }
            }
        }
        free_names(records);
        Ok(counts)
    }
}

/// CUPTI gives each record a copy of the name. It does not promise that, so shared names are left alone.
fn free_names(records: Vec<sys::CUpti_SassMetrics_Data>) {
    let names = || records.iter().map(|it| it.functionName).filter(|it| !it.is_null());
    let distinct = names().collect::<FxHashSet<_>>().len();
    if distinct > 1 && distinct == names().count() {
        // SAFETY: the copies come from `malloc`, and CUPTI never frees them.
        names().for_each(|name| unsafe { libc::free(name.cast_mut().cast()) });
    }
}

impl Drop for SassCounter {
    fn drop(&mut self) {
        let _ = self.disable();
        // SAFETY: the struct holds no pointers.
        let _ = unsafe {
            call_with!(
                self.cupti,
                cuptiSassMetricsUnsetConfig,
                CUpti_SassMetricsUnsetConfig_Params { deviceIndex: self.ordinal }
            )
        };
    }
}
