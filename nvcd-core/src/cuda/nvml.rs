//! What only NVML knows. It is optional: without it there are no answers.

use crate::os::ffi::c_string;
use libloading::Library;
use std::ffi::{c_char, c_uint, c_void};
use std::sync::LazyLock;

const INSUFFICIENT_SIZE: u32 = 7;

static NVML: LazyLock<Option<Library>> = LazyLock::new(|| {
    // SAFETY: it is the driver's own library, and that is the function's type.
    unsafe {
        let library = Library::new("libnvidia-ml.so.1").ok()?;
        let start =
            library.get::<unsafe extern "C" fn(c_uint) -> u32>(b"nvmlInitWithFlags").ok()?;
        (start(0) == 0).then_some(library)
    }
});

/// How many processes have a context on the GPU. Their ids would mean nothing inside a container.
pub fn compute_processes(uuid: &str) -> Option<u32> {
    type Find = unsafe extern "C" fn(*const c_char, *mut *mut c_void) -> u32;
    type List = unsafe extern "C" fn(*mut c_void, *mut c_uint, *mut c_void) -> u32;
    let nvml = NVML.as_ref()?;
    let (mut device, mut count) = (std::ptr::null_mut(), 0);
    // SAFETY: those are the functions' types. Given room for no entries, NVML only counts them.
    unsafe {
        let find = nvml.get::<Find>(b"nvmlDeviceGetHandleByUUID").ok()?;
        let list = nvml.get::<List>(b"nvmlDeviceGetComputeRunningProcesses_v3").ok()?;
        (find(c_string(uuid).as_ptr(), &mut device) == 0).then_some(())?;
        matches!(list(device, &mut count, std::ptr::null_mut()), 0 | INSUFFICIENT_SIZE)
            .then_some(count)
    }
}

/// Lists every GPU in the machine, visible to CUDA or not.
pub fn compute_capabilities() -> Vec<[u32; 2]> {
    type Find = unsafe extern "C" fn(c_uint, *mut *mut c_void) -> u32;
    type Ask = unsafe extern "C" fn(*mut c_void, *mut c_uint, *mut c_uint) -> u32;
    let of = |index| {
        let (nvml, mut device, [mut major, mut minor]) =
            (NVML.as_ref()?, std::ptr::null_mut(), [0; 2]);
        // SAFETY: those are the functions' types, and each writes only what it is given.
        unsafe {
            let (find, ask) = (
                nvml.get::<Find>(b"nvmlDeviceGetHandleByIndex_v2").ok()?,
                nvml.get::<Ask>(b"nvmlDeviceGetCudaComputeCapability").ok()?,
            );
            (find(index, &mut device) == 0 && ask(device, &mut major, &mut minor) == 0)
                .then_some([major, minor])
        }
    };
    (0..).map_while(of).collect()
}
