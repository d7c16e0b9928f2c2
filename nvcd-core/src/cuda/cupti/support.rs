//! Which chip a device is, and whether its counters can be read at all.

use super::Cupti;
use crate::cuda::Driver;
use crate::error::{Error, Result};
use crate::os::ffi::text;
use nvcd_records::Device;
use nvcd_sys as sys;

const TURING: [u32; 2] = [7, 5];

pub fn is_before_turing(device: &Device) -> bool {
    device.compute_capability < TURING
}

/// Whether the machine has such a GPU. It can be asked before CUDA has started.
pub(super) fn has_gpu_before_turing() -> bool {
    crate::cuda::nvml::compute_capabilities().iter().any(|&capability| capability < TURING)
}

impl Cupti {
    pub fn chip_of(&self, device: &Device) -> Result<String> {
        if !self.has_range_profiler() {
            return Err(self.lacks("Range Profiler, which this GPU needs"));
        }
        self.start_profiler()?;
        // SAFETY: CUPTI points `pChipName` at a static string.
        unsafe {
            let index = device.ordinal as usize;
            let named = call_with!(
                self,
                cuptiDeviceGetChipName,
                CUpti_Device_GetChipName_Params { deviceIndex: index }
            )?;
            Ok(text(named.pChipName))
        }
    }

    pub fn can_sample(&self, device: &Device) -> bool {
        !is_before_turing(device)
            && self.raw.cuptiPmSamplingEnable.is_ok()
            && self.check_api(device, sys::CUPTI_PROFILER_PM_SAMPLING).is_ok()
    }

    pub fn check_support(&self, driver: &Driver, device: &Device) -> Result<()> {
        if driver
            .attribute(device.ordinal, sys::CU_DEVICE_ATTRIBUTE_MPS_ENABLED)
            .is_ok_and(|on| on != 0)
        {
            let cure = "Stop the daemon (`echo quit | nvidia-cuda-mps-control`) for this run";
            return Err(Error::Unsupported(format!("it is shared through MPS. {cure}")));
        }
        match (is_before_turing(device), self.has_range_profiler()) {
            (false, true) => self.check_api(device, sys::CUPTI_PROFILER_RANGE_PROFILING),
            // Finding the chip tells whether CUPTI serves it.
            _ => Ok(()),
        }
    }

    fn check_api(&self, device: &Device, api: u32) -> Result<()> {
        self.start_profiler()?;
        // SAFETY: the struct holds no pointers.
        let support = unsafe {
            call_with!(
                self,
                cuptiProfilerDeviceSupported,
                CUpti_Profiler_DeviceSupported_Params { cuDevice: device.ordinal as i32, api: api }
            )
        }?;
        if support.isSupported == sys::CUPTI_PROFILER_CONFIGURATION_SUPPORTED {
            return Ok(());
        }
        let obstacles = [
            (support.architecture, sys::CUPTI_ERROR_INVALID_CHIP_NAME),
            (support.wsl, sys::CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED),
            (support.vGpu, sys::CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED),
            (support.confidentialCompute, sys::CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED),
            (support.cmp, sys::CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED),
            (support.sli, sys::CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED),
        ];
        let blocks = [
            sys::CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED,
            sys::CUPTI_PROFILER_CONFIGURATION_DISABLED,
        ];
        let obstacle = obstacles.into_iter().find(|(level, _)| blocks.contains(level));
        self.check(
            "cuptiProfilerDeviceSupported",
            obstacle.map_or(sys::CUPTI_ERROR_NOT_SUPPORTED, |it| it.1),
        )
    }
}
