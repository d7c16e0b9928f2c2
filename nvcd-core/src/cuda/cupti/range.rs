//! The Range Profiler API.

use super::Cupti;
use super::buffers::Image;
use super::host::Config;
use crate::cuda::Context;
use crate::error::Result;
use crate::os::ffi::c_string;
use nvcd_sys as sys;

/// A batch's image stays under this, unless one range alone is larger.
const MAX_IMAGE_BYTES: usize = 48 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A range for each kernel, in one pass.
    Auto,
    /// A range for each kernel, which CUPTI runs once a pass with memory restored.
    Replay,
    /// Ranges that are pushed and popped, in one pass.
    User,
}

/// One configuration on one context. CUPTI silently ignores a second, so a change takes a new one.
pub struct RangeProfiler {
    cupti: &'static Cupti,
    object: *mut sys::CUpti_RangeProfiler_Object,
    config: Config,
    data: Image,
    pub capacity: usize,
    is_running: bool,
    is_data_fresh: bool,
    ranges_pushed: u64,
}

// SAFETY: CUPTI lets any thread that has the context current drive the object.
unsafe impl Send for RangeProfiler {}

/// Calls a function whose parameters begin with this profiler's object.
macro_rules! on_object {
    ($profiler:expr, $name:ident, $params:ident { $($fields:tt)* }) => {
        call_with!($profiler.cupti, $name, $params { pRangeProfilerObject: $profiler.object, $($fields)* })
    };
}

impl RangeProfiler {
    pub fn new(
        cupti: &'static Cupti,
        context: Context,
        config: Config,
        mode: Mode,
        ranges: usize,
    ) -> Result<Self> {
        cupti.start_profiler()?;
        // SAFETY: CUPTI checks the context's handle.
        let enabled = unsafe {
            call_with!(
                cupti,
                cuptiRangeProfilerEnable,
                CUpti_RangeProfiler_Enable_Params { ctx: context.handle }
            )
        }?;
        let mut profiler = Self {
            cupti,
            object: enabled.pRangeProfilerObject,
            config,
            data: Image::zeroed(0),
            capacity: 0,
            is_running: false,
            is_data_fresh: false,
            ranges_pushed: 0,
        };
        let bytes_a_range = profiler.image_size(2)?.saturating_sub(profiler.image_size(1)?).max(1);
        profiler.capacity = (MAX_IMAGE_BYTES / bytes_a_range).min(ranges).max(1);
        profiler.data = Image::zeroed(profiler.image_size(profiler.capacity)?);
        profiler.clear()?;
        profiler.configure(mode)?;
        Ok(profiler)
    }

    fn image_size(&self, ranges: usize) -> Result<usize> {
        // SAFETY: the names outlive the call.
        let sized = unsafe {
            on_object!(
                self,
                cuptiRangeProfilerGetCounterDataSize,
                CUpti_RangeProfiler_GetCounterDataSize_Params {
                    pMetricNames: self.config.names.as_ptr(),
                    numMetrics: self.config.names.len(),
                    maxNumOfRanges: ranges,
                    maxNumRangeTreeNodes: ranges as u32,
                }
            )
        }?;
        Ok(sized.counterDataSize)
    }

    fn clear(&mut self) -> Result<()> {
        // SAFETY: the image has the size given.
        unsafe {
            on_object!(
                self,
                cuptiRangeProfilerCounterDataImageInitialize,
                CUpti_RangeProfiler_CounterDataImage_Initialize_Params {
                    counterDataSize: self.data.len,
                    pCounterData: self.data.as_mut_ptr(),
                }
            )
        }?;
        self.is_data_fresh = true;
        Ok(())
    }

    fn configure(&mut self, mode: Mode) -> Result<()> {
        // SAFETY: CUPTI keeps both pointers. The images are on the heap, and are freed only after `drop` disables it.
        unsafe {
            on_object!(
                self,
                cuptiRangeProfilerSetConfig,
                CUpti_RangeProfiler_SetConfig_Params {
                    configSize: self.config.image.len,
                    pConfig: self.config.image.as_ptr(),
                    counterDataImageSize: self.data.len,
                    pCounterDataImage: self.data.as_mut_ptr(),
                    range: if mode == Mode::User {
                        sys::CUPTI_UserRange
                    } else {
                        sys::CUPTI_AutoRange
                    },
                    replayMode: if mode == Mode::Replay {
                        sys::CUPTI_KernelReplay
                    } else {
                        sys::CUPTI_UserReplay
                    },
                    maxRangesPerPass: self.capacity,
                    numNestingLevels: 1,
                    minNestingLevel: 1,
                    targetNestingLevel: 1,
                }
            )
        }
        .map(drop)
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    pub fn start(&mut self) -> Result<()> {
        if !self.is_data_fresh {
            self.clear()?;
        }
        // SAFETY: the object is alive.
        unsafe { on_object!(self, cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params {}) }?;
        (self.is_running, self.is_data_fresh) = (true, false);
        Ok(())
    }

    pub fn push(&mut self) -> Result<()> {
        // Ranges of one name may merge.
        self.ranges_pushed += 1;
        let name = c_string(&self.ranges_pushed.to_string());
        // SAFETY: the name outlives the call.
        unsafe {
            on_object!(
                self,
                cuptiRangeProfilerPushRange,
                CUpti_RangeProfiler_PushRange_Params { pRangeName: name.as_ptr() }
            )
        }
        .map(drop)
    }

    /// Blocks until the context's work is done.
    pub fn pop(&mut self) -> Result<()> {
        // SAFETY: the object is alive.
        unsafe {
            on_object!(self, cuptiRangeProfilerPopRange, CUpti_RangeProfiler_PopRange_Params {})
        }
        .map(drop)
    }

    /// Ends the batch. Gives each range's values, or `None` if CUPTI dropped some ranges.
    pub fn stop(&mut self) -> Result<Option<Vec<Vec<Option<f64>>>>> {
        self.is_running = false;
        // SAFETY: the object is alive, and the image has the size given.
        let (decoded, info) = unsafe {
            on_object!(self, cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params {})?;
            let decoded = on_object!(
                self,
                cuptiRangeProfilerDecodeData,
                CUpti_RangeProfiler_DecodeData_Params {}
            )?;
            let info = call_with!(
                self.cupti,
                cuptiRangeProfilerGetCounterDataInfo,
                CUpti_RangeProfiler_GetCounterDataInfo_Params {
                    pCounterDataImage: self.data.as_ptr(),
                    counterDataImageSize: self.data.len,
                }
            )?;
            (decoded, info)
        };
        if decoded.numOfRangeDropped > 0 {
            return Ok(None);
        }
        assert!(
            info.numTotalRanges <= self.data.len,
            "CUPTI counts more ranges than the image has bytes"
        );
        (0..info.numTotalRanges)
            .map(|range| self.config.evaluate(&self.data, range).map(Some))
            .collect()
    }
}

impl Drop for RangeProfiler {
    fn drop(&mut self) {
        // SAFETY: the object is alive, and is not used again.
        unsafe {
            if self.is_running {
                let _ =
                    on_object!(self, cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params {});
            }
            let _ =
                on_object!(self, cuptiRangeProfilerDisable, CUpti_RangeProfiler_Disable_Params {});
        }
    }
}
