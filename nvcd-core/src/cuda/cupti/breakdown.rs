//! The counters that a throughput metric is the busiest of. Only CUPTI's helper library tells.

use crate::error::{Error, Result};
use crate::os::ffi::{c_string, text};
use libloading::os::unix::{Library, RTLD_LAZY};
use nvcd_sys::nvperf::{self, Call};

/// `throughput` has no suffix, nor have the counters. CUPTI must be loaded.
pub fn counters_of(chip: &str, throughput: &str) -> Result<Vec<String>> {
    // SAFETY: it is only looked up, and not loaded.
    let library = unsafe { Library::open(Some(nvperf::LIBRARY), RTLD_LAZY | libc::RTLD_NOLOAD) };
    let library = &library.map_err(|_| fault(nvperf::LIBRARY))?;
    let (chip, name) = (c_string(chip), c_string(throughput));
    let (chip, name) = (chip.as_ptr() as usize, name.as_ptr() as usize);
    // SAFETY: the strings and the scratch space outlive the evaluator.
    unsafe {
        call(library, nvperf::InitializeHost::default())?;
        let scratch_size =
            call(library, nvperf::ScratchSize { chip, ..Default::default() })?.scratch_size;
        let mut space = vec![0u64; scratch_size.div_ceil(size_of::<u64>())];
        let scratch = space.as_mut_ptr() as usize;
        let new = nvperf::NewEvaluator { scratch, scratch_size, chip, ..Default::default() };
        let evaluator = call(library, new)?.evaluator;
        let counters = leaves(library, evaluator, name);
        call(library, nvperf::DestroyEvaluator { evaluator, ..Default::default() }).and(counters)
    }
}

/// # Safety
/// `evaluator` is alive, and `name` is a C string.
unsafe fn leaves(library: &Library, evaluator: usize, name: usize) -> Result<Vec<String>> {
    // SAFETY: the caller's promise. Each array comes with its length, and lasts as the evaluator does.
    unsafe {
        let array = |start, count| (0..count).map(move |at| *(start as *const usize).add(at));
        let found = call(library, nvperf::FindMetric { evaluator, name, ..Default::default() })?;
        let names_of = |kind| {
            let all = call(library, nvperf::MetricNames { evaluator, kind, ..Default::default() })?;
            let starts = Vec::from_iter(array(all.starts, all.count));
            Ok::<_, Error>(move |at: usize| text((all.text + starts[at]) as _))
        };
        let (counter, throughput) = (names_of(nvperf::COUNTER)?, names_of(nvperf::THROUGHPUT)?);
        let mut waiting = Vec::from_iter((found.kind == nvperf::THROUGHPUT).then_some(found.index));
        let mut names = Vec::new();
        while let Some(index) = waiting.pop() {
            let parts =
                call(library, nvperf::ThroughputParts { evaluator, index, ..Default::default() })?;
            waiting.extend(array(parts.throughputs, parts.throughput_count));
            names.extend(array(parts.counters, parts.counter_count).map(&counter));
            // A throughput whose parts NVIDIA keeps to itself stands for them.
            if parts.throughput_count + parts.counter_count == 0 {
                names.push(throughput(index));
            }
        }
        Ok(names)
    }
}

/// # Safety
/// The addresses in `params` are valid for its call.
unsafe fn call<P: Call>(library: &Library, mut params: P) -> Result<P> {
    // SAFETY: the caller's promise, and each of these functions takes only its struct.
    let status = unsafe {
        library.get::<unsafe extern "C" fn(&mut P) -> u32>(P::SYMBOL).map(|it| it(&mut params))
    };
    if status.is_ok_and(|it| it == 0) { Ok(params) } else { Err(fault(P::SYMBOL)) }
}

fn fault(what: &str) -> Error {
    Error::Request(format!(
        "this CUPTI cannot break a throughput down, since {what} failed. Name the counters themselves"
    ))
}
