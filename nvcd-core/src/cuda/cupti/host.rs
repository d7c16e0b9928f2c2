//! The Profiler Host API: a chip's metrics, their schedule, and their values. It needs no GPU.

use super::Cupti;
use super::buffers::{Image, Names};
use crate::error::Result;
use crate::os::ffi::{c_string, text};
use nvcd_sys as sys;
use std::ffi::c_char;
use std::sync::OnceLock;

/// Each profiler has its own names, and its own idea of what fits a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profiler {
    Range,
    Sampler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricKind {
    Counter = sys::CUPTI_METRIC_TYPE_COUNTER as isize,
    Ratio = sys::CUPTI_METRIC_TYPE_RATIO as isize,
    Throughput = sys::CUPTI_METRIC_TYPE_THROUGHPUT as isize,
    /// A metric of the Metric API, on chips before Turing.
    Metric,
}

pub struct Properties {
    pub description: String,
    pub unit: String,
}

pub struct Host {
    cupti: &'static Cupti,
    object: *mut sys::CUpti_Profiler_Host_Object,
}

// SAFETY: the object is plain host memory with no tie to a thread. `Host` is not `Sync`.
unsafe impl Send for Host {}

/// A set of metrics, scheduled into passes.
pub struct Config {
    host: Host,
    pub(super) names: Names,
    pub(super) image: Image,
    pub passes: usize,
}

/// # Safety
/// `array` leads to `count` C strings.
unsafe fn texts(array: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller's promise.
    (0..count).map(|at| unsafe { text(*array.add(at)) }).collect()
}

impl Cupti {
    /// Asked once: making a host object can fail while another thread is in this call.
    pub fn chips(&self) -> Result<Vec<String>> {
        static CHIPS: OnceLock<Result<Vec<String>>> = OnceLock::new();
        CHIPS.get_or_init(|| self.list_chips()).clone()
    }

    fn list_chips(&self) -> Result<Vec<String>> {
        // SAFETY: CUPTI returns an array of static strings with its length.
        unsafe {
            let chips = call_with!(
                self,
                cuptiProfilerHostGetSupportedChips,
                CUpti_Profiler_Host_GetSupportedChips_Params {}
            )?;
            Ok(texts(chips.ppChipNames, chips.numChips))
        }
    }
}

impl Host {
    pub fn new(cupti: &'static Cupti, chip: &str, profiler: Profiler) -> Result<Self> {
        let chip = c_string(chip);
        let profiler = match profiler {
            Profiler::Range => sys::CUPTI_PROFILER_TYPE_RANGE_PROFILER,
            Profiler::Sampler => sys::CUPTI_PROFILER_TYPE_PM_SAMPLING,
        };
        // The availability image is left null: it costs 0.6 s, and absent hardware reads NaN without it.
        // SAFETY: the chip's name outlives the call.
        let made = unsafe {
            call_with!(
                cupti,
                cuptiProfilerHostInitialize,
                CUpti_Profiler_Host_Initialize_Params {
                    profilerType: profiler,
                    pChipName: chip.as_ptr(),
                }
            )
        }?;
        Ok(Self { cupti, object: made.pHostObject })
    }

    pub fn base_metrics(&self, kind: MetricKind) -> Result<Vec<String>> {
        // SAFETY: the array belongs to the object, and is copied at once.
        unsafe {
            let found = call_with!(
                self.cupti,
                cuptiProfilerHostGetBaseMetrics,
                CUpti_Profiler_Host_GetBaseMetrics_Params {
                    pHostObject: self.object,
                    metricType: kind as u32,
                }
            )?;
            Ok(texts(found.ppMetricNames, found.numMetrics))
        }
    }

    /// Such as `.sum` and `.avg.per_second`.
    pub fn suffixes(&self, base: &str, kind: MetricKind) -> Result<Vec<String>> {
        let base = c_string(base);
        // SAFETY: the name outlives the call. The array belongs to the object, and is copied at once.
        unsafe {
            let found = call_with!(
                self.cupti,
                cuptiProfilerHostGetSubMetrics,
                CUpti_Profiler_Host_GetSubMetrics_Params {
                    pHostObject: self.object,
                    metricType: kind as u32,
                    pMetricName: base.as_ptr(),
                }
            )?;
            Ok(texts(found.ppSubMetrics, found.numOfSubmetrics))
        }
    }

    pub fn properties(&self, metric: &str) -> Result<Properties> {
        let metric = c_string(metric);
        // SAFETY: the name outlives the call. The strings belong to the object, and are copied at once.
        unsafe {
            let found = call_with!(
                self.cupti,
                cuptiProfilerHostGetMetricProperties,
                CUpti_Profiler_Host_GetMetricProperties_Params {
                    pHostObject: self.object,
                    pMetricName: metric.as_ptr(),
                }
            )?;
            Ok(Properties { description: text(found.pDescription), unit: text(found.pDimUnit) })
        }
    }

    /// Takes the object, since a second call would open new passes and a failed one spoils it.
    pub fn configure(self, names: Names) -> Result<Config> {
        let cupti = self.cupti;
        // SAFETY: the names and the image outlive the calls, and the image has the size that CUPTI asked for.
        unsafe {
            call_with!(
                cupti,
                cuptiProfilerHostConfigAddMetrics,
                CUpti_Profiler_Host_ConfigAddMetrics_Params {
                    pHostObject: self.object,
                    ppMetricNames: names.as_ptr(),
                    numMetrics: names.len(),
                }
            )?;
            let sized = call_with!(
                cupti,
                cuptiProfilerHostGetConfigImageSize,
                CUpti_Profiler_Host_GetConfigImageSize_Params { pHostObject: self.object }
            )?;
            let mut image = Image::zeroed(sized.configImageSize);
            call_with!(
                cupti,
                cuptiProfilerHostGetConfigImage,
                CUpti_Profiler_Host_GetConfigImage_Params {
                    pHostObject: self.object,
                    configImageSize: image.len,
                    pConfigImage: image.as_mut_ptr(),
                }
            )?;
            let counted = call_with!(
                cupti,
                cuptiProfilerHostGetNumOfPasses,
                CUpti_Profiler_Host_GetNumOfPasses_Params {
                    configImageSize: image.len,
                    pConfigImage: image.as_mut_ptr(),
                }
            )?;
            Ok(Config { host: self, names, image, passes: counted.numOfPasses })
        }
    }
}

impl Config {
    /// Each metric's value in one range or sample. NaN becomes `None`.
    pub(super) fn evaluate(&self, data: &Image, index: usize) -> Result<Vec<Option<f64>>> {
        let mut values = vec![f64::NAN; self.names.len()];
        // SAFETY: there is one value for each name, and every buffer outlives the call.
        unsafe {
            call_with!(
                self.host.cupti,
                cuptiProfilerHostEvaluateToGpuValues,
                CUpti_Profiler_Host_EvaluateToGpuValues_Params {
                    pHostObject: self.host.object,
                    pCounterDataImage: data.as_ptr(),
                    counterDataImageSize: data.len,
                    rangeIndex: index,
                    ppMetricNames: self.names.as_ptr(),
                    numMetrics: self.names.len(),
                    pMetricValues: values.as_mut_ptr(),
                }
            )
        }?;
        Ok(values.into_iter().map(|value| value.is_finite().then_some(value)).collect())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the object is alive, and is not used again.
        let _ = unsafe {
            call_with!(
                self.cupti,
                cuptiProfilerHostDeinitialize,
                CUpti_Profiler_Host_Deinitialize_Params { pHostObject: self.object }
            )
        };
    }
}
