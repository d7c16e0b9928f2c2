//! PM sampling, in real time. Its object is the device's number plus 1.

use crate::clock::{self, now};
use crate::counters::Work;
use crate::host::{self, Entry, Image};
use crate::settings::has_quirk;
use crate::{Status, checked, timeline};
use nvcd_sys as sys;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

const RAW_SAMPLE_BYTES: u64 = 8 << 10;
const NO_TIME: u64 = 7;
const FOREIGN_WARPS: u64 = 7;

#[derive(Default)]
struct Sampler {
    device: usize,
    interval: u64,
    buffer_samples: u64,
    /// The start of the next sample to decode.
    cursor: u64,
    stopped_at: Option<u64>,
    is_first: bool,
    has_overflowed: bool,
    /// Samples that are over, and in no image yet.
    backlog: VecDeque<Entry>,
}

static SAMPLERS: [Mutex<Option<Sampler>>; 8] = [const { Mutex::new(None) }; 8];

pub fn is_enabled(device: usize) -> bool {
    SAMPLERS[device].lock().is_some()
}

impl Sampler {
    fn next_sample(&mut self) -> Entry {
        let (start, end) = (self.cursor, self.cursor + self.interval);
        let mut work = timeline::take(self.device, (start, end));
        if has_quirk("foreign_work") {
            let foreign = Work::of_kernel(FOREIGN_WARPS, true);
            work.warps += foreign.warps;
            work.active = (work.active + foreign.active).min(self.interval);
            work.in_kernels = (work.in_kernels + foreign.in_kernels).min(self.interval);
        }
        self.cursor = end;
        let is_first = std::mem::take(&mut self.is_first);
        let start = if is_first { u64::MAX / 3 } else { clock::of_samples(start) };
        Entry { work, start, end: clock::of_samples(end) }
    }
}

/// Moves the counts that the SMs report as they go.
fn move_counts(from: &mut Entry, to: &mut Entry) {
    to.work.warps += std::mem::take(&mut from.work.warps);
    to.work.in_kernels += std::mem::take(&mut from.work.in_kernels);
}

fn with<T>(object: *mut sys::CUpti_PmSampling_Object, act: impl FnOnce(&mut Sampler) -> T) -> T {
    require!(crate::machine::is_up().is_ok(), "the sampler was used after CUDA ended");
    act(SAMPLERS[object as usize - 1]
        .lock()
        .as_mut()
        .unwrap_or_else(|| crate::violation("the sampler is not enabled")))
}

fn decode(sampler: &mut Sampler, params: &mut sys::CUpti_PmSampling_DecodeData_Params) -> Status {
    let waiting =
        sampler.stopped_at.unwrap_or_else(now).saturating_sub(sampler.cursor) / sampler.interval;
    static OVERFLOWED: AtomicBool = AtomicBool::new(false);
    sampler.has_overflowed |= waiting + sampler.backlog.len() as u64 > sampler.buffer_samples
        || (has_quirk("overflow") && !OVERFLOWED.swap(true, Ordering::Relaxed));
    if sampler.has_overflowed {
        params.overflow = 1;
        return Err(sys::CUPTI_ERROR_OUT_OF_MEMORY);
    }
    for _ in 0..waiting {
        let sample = sampler.next_sample();
        sampler.backlog.push_back(sample);
    }
    let (at, unfinished) = (params.pCounterDataImage, usize::from(sampler.stopped_at.is_none()));
    let image = unsafe { Image::at(at) };
    let slot = |index| unsafe { Image::slot(at, index) };
    while sampler.backlog.len() > unfinished && image.len < image.capacity {
        let mut sample = sampler.backlog.pop_front().unwrap();
        move_counts(slot(image.len), &mut sample);
        *slot(image.len) = sample;
        image.len += 1;
    }
    match sampler.backlog.front_mut() {
        None => {}
        Some(_) if image.len == image.capacity => {
            params.decodeStopReason = sys::CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
            sampler.backlog.iter_mut().for_each(|it| (it.start, it.end) = (NO_TIME, NO_TIME));
        }
        // The counts of a sample that is still running go into this image alone.
        Some(last) => move_counts(last, slot(image.len)),
    }
    Ok(())
}

exports! {
    fn cuptiPmSamplingEnable(params: *mut sys::CUpti_PmSampling_Enable_Params) {
        let params = checked(params);
        let device = params.deviceIndex;
        if is_enabled(device) || crate::range::is_enabled(device) {
            return Err(sys::CUPTI_ERROR_HARDWARE_BUSY);
        }
        *SAMPLERS[device].lock() = Some(Sampler { device, stopped_at: Some(0), ..Sampler::default() });
        params.pPmSamplingObject = (device + 1) as _;
        Ok(())
    }

    fn cuptiPmSamplingDisable(params: *mut sys::CUpti_PmSampling_Disable_Params) {
        let device = checked(params).pPmSamplingObject as usize - 1;
        *SAMPLERS[device].lock() = None;
        timeline::set_sampled(device, false);
        Ok(())
    }

    fn cuptiPmSamplingSetConfig(params: *mut sys::CUpti_PmSampling_SetConfig_Params) {
        let params = checked(params);
        require!(host::passes(params.pConfig, params.configSize) == 1, "the sampler was given several passes");
        let has_timer = crate::driver::gpu(params.pPmSamplingObject as i32 - 1)?.chip.as_c_str() != c"GA100";
        require!(has_timer || params.triggerMode == sys::CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL, "GA100 has no timer");
        if has_quirk("say_intervals") {
            eprintln!("fake GPU: a sample every {} us", params.samplingInterval / 1000);
        }
        with(params.pPmSamplingObject, |sampler| {
            require!(sampler.interval == 0, "a second SetConfig would be ignored");
            (sampler.interval, sampler.buffer_samples) = (params.samplingInterval, params.hardwareBufferSize as u64 / RAW_SAMPLE_BYTES);
            Ok(())
        })
    }

    fn cuptiPmSamplingStart(params: *mut sys::CUpti_PmSampling_Start_Params) {
        crate::graph::capture::spoil_all();
        with(checked(params).pPmSamplingObject, |sampler| {
            require!(sampler.interval > 0 && sampler.stopped_at.take().is_some(), "Start came before SetConfig, or twice");
            timeline::set_sampled(sampler.device, true);
            clock::note_sampling();
            (sampler.cursor, sampler.is_first) = (now(), true);
            Ok(())
        })
    }

    fn cuptiPmSamplingStop(params: *mut sys::CUpti_PmSampling_Stop_Params) {
        with(checked(params).pPmSamplingObject, |sampler| {
            require!(sampler.stopped_at.replace(now()).is_none(), "Stop came with no Start");
            timeline::set_sampled(sampler.device, false);
            Ok(())
        })
    }

    fn cuptiPmSamplingGetCounterDataSize(params: *mut sys::CUpti_PmSampling_GetCounterDataSize_Params) {
        let params = checked(params);
        with(params.pPmSamplingObject, |_| params.counterDataSize = Image::size_for(params.maxSamples as usize));
        Ok(())
    }

    fn cuptiPmSamplingCounterDataImageInitialize(params: *mut sys::CUpti_PmSampling_CounterDataImage_Initialize_Params) {
        let params = checked(params);
        with(params.pPmSamplingObject, |_| Image::initialize(params.pCounterData, params.counterDataSize));
        Ok(())
    }

    fn cuptiPmSamplingDecodeData(params: *mut sys::CUpti_PmSampling_DecodeData_Params) {
        let params = checked(params);
        static DECODING: Mutex<()> = Mutex::new(());
        let alone = DECODING.try_lock();
        require!(alone.is_some(), "two threads decoded at once");
        if has_quirk("slow_decode") {
            std::thread::sleep(std::time::Duration::from_millis(40));
        }
        if has_quirk("slow_last_decode") && with(params.pPmSamplingObject, |it| it.stopped_at.is_some()) {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
        with(params.pPmSamplingObject, |sampler| decode(sampler, params))
    }

    fn cuptiPmSamplingGetCounterDataInfo(params: *mut sys::CUpti_PmSampling_GetCounterDataInfo_Params) {
        let params = checked(params);
        let at = params.pCounterDataImage;
        let last_stamped = (0..Image::at(at).len).rfind(|&index| Image::entry(at, index).end != NO_TIME);
        params.numCompletedSamples = last_stamped.map_or(0, |index| index + 1);
        (params.numPopulatedSamples, params.numTotalSamples) = (params.numCompletedSamples, Image::at(at).capacity);
        Ok(())
    }

    fn cuptiPmSamplingCounterDataGetSampleInfo(params: *mut sys::CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
        let params = checked(params);
        let entry = Image::entry(params.pCounterDataImage, params.sampleIndex);
        (params.startTimestamp, params.endTimestamp) = (entry.start, entry.end);
        Ok(())
    }
}
