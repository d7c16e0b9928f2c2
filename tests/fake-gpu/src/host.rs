//! The Profiler Host API, which is the real one but for evaluating, and the images that it reads.

use crate::counters::Work;
use crate::settings::has_quirk;
use crate::{checked, driver};
use nvcd_sys::{self as sys, Params};
use std::ffi::{CStr, CString, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

pub static IS_PROFILER_STARTED: AtomicBool = AtomicBool::new(false);

pub unsafe fn real<P>(name: &str, params: *mut P) -> crate::Status {
    static LIBRARY: LazyLock<usize> = LazyLock::new(|| {
        let path =
            std::path::PathBuf::from(std::env::var("FAKE_REAL_CUPTI").expect("FAKE_REAL_CUPTI"));
        let open = |path: &std::path::Path| unsafe {
            libc::dlopen(
                CString::new(path.to_str().unwrap()).unwrap().as_ptr(),
                libc::RTLD_LAZY | libc::RTLD_DEEPBIND,
            ) as usize
        };
        open(&path.with_file_name("libnvperf_host.so"));
        open(&path)
    });
    require!(*LIBRARY != 0, "FAKE_REAL_CUPTI cannot be loaded");
    let function = libc::dlsym(*LIBRARY as _, CString::new(name).unwrap().as_ptr());
    match std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut P) -> u32>(function)(params)
    {
        0 => Ok(()),
        status => Err(status),
    }
}

pub unsafe fn passes(config: *const u8, configImageSize: usize) -> usize {
    let mut params = sys::CUpti_Profiler_Host_GetNumOfPasses_Params {
        configImageSize,
        pConfigImage: config.cast_mut(),
        ..Params::sized()
    };
    require!(
        real("cuptiProfilerHostGetNumOfPasses", &mut params).is_ok(),
        "the config image is not one"
    );
    params.numOfPasses
}

/// One range or sample.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub work: Work,
    pub start: u64,
    pub end: u64,
}

/// The start of a counter data image. Its entries follow.
#[repr(C)]
pub struct Image {
    mark: u64,
    pub capacity: usize,
    pub len: usize,
}

impl Image {
    const MARK: u64 = 0x1A6E;

    pub fn size_for(entries: usize) -> usize {
        size_of::<Self>() + entries * size_of::<Entry>()
    }

    pub unsafe fn initialize(at: *mut u8, size: usize) {
        require!(at.cast::<u64>().is_aligned(), "an image is not 8-aligned");
        at.cast::<Self>().write(Self {
            mark: Self::MARK,
            capacity: (size - size_of::<Self>()) / size_of::<Entry>(),
            len: 0,
        });
        at.add(size_of::<Self>()).write_bytes(0, size - size_of::<Self>());
        if has_quirk("odd_image") {
            *at.add(size - 1) = 1;
        }
    }

    pub unsafe fn at<'a>(at: *const u8) -> &'a mut Self {
        let image = &mut *at.cast::<Self>().cast_mut();
        require!(image.mark == Self::MARK, "an image is not initialised, or has moved");
        image
    }

    pub unsafe fn entry<'a>(at: *const u8, index: usize) -> &'a mut Entry {
        require!(index < Self::at(at).len, "there is no range or sample {index}");
        Self::slot(at, index)
    }

    pub unsafe fn slot<'a>(at: *const u8, index: usize) -> &'a mut Entry {
        &mut *at.add(Self::size_for(index)).cast::<Entry>().cast_mut()
    }

    /// False if it is full.
    pub unsafe fn push(at: *const u8, entry: Entry) -> bool {
        let index = Self::at(at).len;
        if index < Self::at(at).capacity {
            Self::at(at).len += 1;
            *Self::entry(at, index) = entry;
        }
        index < Self::at(at).capacity
    }
}

macro_rules! forwarded {
    ($($name:ident($params:ident);)*) => {
        exports! { $(fn $name(params: *mut sys::$params) { real(stringify!($name), checked(params)) })* }
    };
}

forwarded! {
    cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params);
    cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params);
    cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params);
    cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params);
    cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params);
    cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params);
    cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params);
    cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params);
    cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params);
    cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params);
}

exports! {
    fn cuptiProfilerHostEvaluateToGpuValues(params: *mut sys::CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
        let params = checked(params);
        let work = Image::entry(params.pCounterDataImage, params.rangeIndex).work;
        for at in 0..params.numMetrics {
            *params.pMetricValues.add(at) = work.read(CStr::from_ptr(*params.ppMetricNames.add(at)).to_str().unwrap());
        }
        Ok(())
    }

    fn cuptiProfilerInitialize(params: *mut sys::CUpti_Profiler_Initialize_Params) {
        checked(params);
        crate::machine::is_up().map_err(|_| sys::CUPTI_ERROR_NOT_INITIALIZED)?;
        IS_PROFILER_STARTED.store(true, Ordering::SeqCst);
        Ok(())
    }

    fn cuptiDeviceGetChipName(params: *mut sys::CUpti_Device_GetChipName_Params) {
        let params = checked(params);
        require!(IS_PROFILER_STARTED.load(Ordering::SeqCst), "a chip's name was asked for before cuptiProfilerInitialize");
        driver::gpu(params.deviceIndex as i32).map(|gpu| params.pChipName = gpu.chip.as_ptr())
    }

    fn cuptiProfilerDeviceSupported(params: *mut sys::CUpti_Profiler_DeviceSupported_Params) {
        let params = checked(params);
        let level = if has_quirk("wsl") { sys::CUPTI_PROFILER_CONFIGURATION_DISABLED } else { sys::CUPTI_PROFILER_CONFIGURATION_SUPPORTED };
        (params.isSupported, params.wsl) = (level, level);
        Ok(())
    }
}
