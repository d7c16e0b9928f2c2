//! NVML. A device's handle is its number.

use std::ffi::c_char;

exports! {
    fn nvmlInitWithFlags(_flags: u32) {
        Ok(())
    }

    fn nvmlDeviceGetHandleByUUID(_uuid: *const c_char, _device: *mut usize) {
        Ok(())
    }

    fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: &mut usize) {
        crate::settings::GPUS.get(index as usize).map(|_| *device = index as usize).ok_or(2)
    }

    fn nvmlDeviceGetCudaComputeCapability(device: usize, major: &mut i32, minor: &mut i32) {
        [*major, *minor] = crate::settings::GPUS[device].compute_capability;
        Ok(())
    }

    fn nvmlDeviceGetComputeRunningProcesses_v3(_device: usize, count: &mut u32, _processes: usize) {
        *count = 1 + u32::from(std::path::Path::new("neighbour").exists());
        Err(7)
    }
}
