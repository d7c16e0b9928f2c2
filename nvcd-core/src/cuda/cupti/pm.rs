//! The PM Sampling API: the whole device's counters, at a fixed interval.

use super::Cupti;
use super::activity::Interval;
use super::buffers::Image;
use super::host::Config;
use super::sample_image::SampleImage;
use crate::error::{Error, Result};
use nvcd_sys::{self as sys, CUpti_PmSampling_SetConfig_Params as SetConfig, Params};
use parking_lot::Mutex;
use std::mem::offset_of;

const IMAGE_FULL: u32 = sys::CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;

/// One thread may decode while another evaluates, each into an image of its own.
pub struct PmSampler {
    cupti: &'static Cupti,
    object: *mut sys::CUpti_PmSampling_Object,
    config: Mutex<Config>,
    is_running: Mutex<bool>,
}

// SAFETY: CUPTI ties the object to no thread. Starting, stopping and decoding take `is_running`'s lock.
unsafe impl Send for PmSampler {}
// SAFETY: as above.
unsafe impl Sync for PmSampler {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoded {
    All,
    /// The image is full, and the other samples wait for the next.
    Some,
    /// The hardware's buffer was full, after which this sampler is of no more use.
    Overflowed,
}

/// Calls a function whose parameters begin with this sampler's object.
macro_rules! on_object {
    ($sampler:expr, $name:ident, $params:ident { $($fields:tt)* }) => {
        call_with!($sampler.cupti, $name, $params { pPmSamplingObject: $sampler.object, $($fields)* })
    };
}

impl Cupti {
    /// Moving a slot between images rests on what CUPTI does, not on what it promises, and a failure
    /// would not show. Raise the limit once `scripts/test-gpu` passes with a newer one.
    pub fn require_known_samples(&self) -> Result<()> {
        const FIRST_UNTRIED: u32 = 130_600;
        match self.version() {
            ..FIRST_UNTRIED => Ok(()),
            _ => Err(Error::UnknownSamples(self.path.clone())),
        }
    }
}

impl PmSampler {
    pub fn new(cupti: &'static Cupti, ordinal: u32, config: Config) -> Result<Self> {
        cupti.start_profiler()?;
        // SAFETY: the struct holds no pointers yet.
        let enabled = unsafe {
            call_with!(
                cupti,
                cuptiPmSamplingEnable,
                CUpti_PmSampling_Enable_Params { deviceIndex: ordinal as usize }
            )
        }?;
        Ok(Self {
            cupti,
            object: enabled.pPmSamplingObject,
            config: config.into(),
            is_running: false.into(),
        })
    }

    /// A chip with no timer takes `interval` as cycles of its system clock, which are about as long.
    pub fn configure(&self, interval: u64, has_timer: bool, buffer_bytes: usize) -> Result<()> {
        let trigger = match has_timer {
            true => sys::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL,
            false => sys::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL,
        };
        let config = self.config.lock();
        // SAFETY: the image is on the heap, and is freed only after `drop` disables the sampler.
        let set = |size| unsafe {
            on_object!(
                self,
                cuptiPmSamplingSetConfig,
                CUpti_PmSampling_SetConfig_Params {
                    structSize: size,
                    configSize: config.image.len,
                    pConfig: config.image.as_ptr(),
                    hardwareBufferSize: buffer_bytes,
                    samplingInterval: interval,
                    triggerMode: trigger,
                }
            )
        };
        match set(SetConfig::STRUCT_SIZE) {
            // CUPTI 12.6 does not have the last field.
            Err(error) if error.cupti_code() == Some(sys::CUPTI_ERROR_INVALID_PARAMETER) => {
                set(offset_of!(SetConfig, hwBufferAppendMode))
            }
            other => other,
        }
        .map(drop)
    }

    pub fn start(&self) -> Result<()> {
        let mut is_running = self.is_running.lock();
        // SAFETY: the object is alive.
        unsafe { on_object!(self, cuptiPmSamplingStart, CUpti_PmSampling_Start_Params {}) }?;
        *is_running = true;
        Ok(())
    }

    pub fn stop(&self) -> Result<()> {
        let mut is_running = self.is_running.lock();
        if std::mem::take(&mut *is_running) {
            // SAFETY: the object is alive.
            unsafe { on_object!(self, cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params {}) }?;
        }
        Ok(())
    }

    fn image_size(&self, samples: usize) -> Result<usize> {
        let config = self.config.lock();
        // SAFETY: the names outlive the call.
        let sized = unsafe {
            on_object!(
                self,
                cuptiPmSamplingGetCounterDataSize,
                CUpti_PmSampling_GetCounterDataSize_Params {
                    pMetricNames: config.names.as_ptr(),
                    numMetrics: config.names.len(),
                    maxSamples: samples as u32,
                }
            )
        }?;
        Ok(sized.counterDataSize)
    }

    /// Ask before making any image.
    pub fn bytes_a_sample(&self) -> Result<usize> {
        Ok(self.image_size(100)? / 100)
    }

    /// Clone it for more: CUPTI lays an image out for the size that it was last asked about.
    pub fn new_image(&self, capacity: usize) -> Result<SampleImage> {
        let (larger, bytes) = (self.image_size(capacity + 1)?, self.image_size(capacity)?);
        let mut data = Image::zeroed(bytes);
        // SAFETY: the image has the size given.
        unsafe {
            on_object!(
                self,
                cuptiPmSamplingCounterDataImageInitialize,
                CUpti_PmSampling_CounterDataImage_Initialize_Params {
                    counterDataSize: data.len,
                    pCounterData: data.as_mut_ptr(),
                }
            )
        }?;
        SampleImage::new(data, capacity, larger.saturating_sub(bytes))
            .ok_or_else(|| Error::UnknownSamples(self.cupti.path.clone()))
    }

    /// Adds what the hardware has to the image.
    pub fn decode(&self, image: &mut SampleImage) -> Result<Decoded> {
        // CUPTI crashes if two threads decode at once, so every GPU's sampler takes turns.
        static DECODING: Mutex<()> = Mutex::new(());
        let _turns = (self.is_running.lock(), DECODING.lock());
        // SAFETY: the image has the size given.
        unsafe {
            let decoded = on_object!(
                self,
                cuptiPmSamplingDecodeData,
                CUpti_PmSampling_DecodeData_Params {
                    pCounterDataImage: image.data.as_mut_ptr(),
                    counterDataImageSize: image.data.len,
                }
            );
            let decoded = match decoded {
                Err(error) if error.cupti_code() == Some(sys::CUPTI_ERROR_OUT_OF_MEMORY) => {
                    Decoded::Overflowed
                }
                Err(error) => return Err(error),
                Ok(params) if params.overflow != 0 => Decoded::Overflowed,
                Ok(params) if params.decodeStopReason == IMAGE_FULL => Decoded::Some,
                Ok(_) => Decoded::All,
            };
            let info = call_with!(
                self.cupti,
                cuptiPmSamplingGetCounterDataInfo,
                CUpti_PmSampling_GetCounterDataInfo_Params {
                    pCounterDataImage: image.data.as_ptr(),
                    counterDataImageSize: image.data.len,
                }
            )?;
            // A sample with no timestamp is not counted as completed.
            image.len = match decoded {
                Decoded::Some => info.numTotalSamples,
                _ => info.numCompletedSamples,
            };
            Ok(decoded)
        }
    }

    pub fn evaluate(&self, image: &SampleImage, index: usize) -> Result<Vec<Option<f64>>> {
        self.config.lock().evaluate(&image.data, index)
    }

    /// The start of the first sample after [`Self::start`] is garbage.
    pub fn time_of(&self, image: &SampleImage, index: usize) -> Result<Interval> {
        // SAFETY: the image has the size given.
        let info = unsafe {
            on_object!(
                self,
                cuptiPmSamplingCounterDataGetSampleInfo,
                CUpti_PmSampling_CounterData_GetSampleInfo_Params {
                    pCounterDataImage: image.data.as_ptr(),
                    counterDataImageSize: image.data.len,
                    sampleIndex: index,
                }
            )
        }?;
        Ok(Interval { start: info.startTimestamp, end: info.endTimestamp })
    }
}

impl Drop for PmSampler {
    fn drop(&mut self) {
        let _ = self.stop();
        // SAFETY: the object is alive, and is not used again.
        let _ =
            unsafe { on_object!(self, cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params {}) };
    }
}
