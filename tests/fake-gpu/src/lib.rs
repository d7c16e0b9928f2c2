//! A fake libcuda, libcupti and Sanitizer API in one library, which aborts on any call that breaks their rules.
//!
//! Catalog and planning calls go on to the real CUPTI. It is steered by these variables:
//!
//! - `FAKE_REAL_CUPTI`: the real library.
//! - `FAKE_REAL_CUPTI12`: a real one with the Event and Metric API. Without it, that API is gone.
//! - `FAKE_GPUS`: the chips, such as `GH100,GA100`. `CUDA_VISIBLE_DEVICES` applies.
//! - `FAKE_DRIVER`: the driver's version, such as 12040.
//! - `FAKE_SEED`: goes into the UUIDs, so that tests do not contend for a GPU's lock.
//! - `FAKE_CUBIN`: a file to give as each module's compiled code.
//! - `FAKE_KERNELS`: tests/programs/kernels.cpp as a library, whose kernels can be patched.
//! - `FAKE_FAIL`: `call:status` or `call:status:n`, to fail a call from its nth time on.
//! - `FAKE_QUIRKS`: any of `mps`, `wsl`, `nan`, `drop_first_batch`, `absurd_count`, `no_auto_ranges`,
//!   `overflow` (once), `slow_decode`, `say_intervals`, `odd_image`, `future_cupti`, `no_lines`,
//!   `slow_last_decode` (the one after a stop takes 2 s), `shared_names` (SASS records get no copies),
//!   `shutdown` (no context can be pushed once the working directory has a file of that name),
//!   `lines_when_profiled` (only the cubin that PC sampling hands over has lines),
//!   `busy_loader` (loading a module runs a hidden kernel of 5 warps),
//!   `dropped_samples`, `foreign_work`, `const_arguments` (a callback cannot change which graph is launched),
//!   `clock_ahead` (the samples' clock is 8 us ahead of `cuptiGetTimestamp`), `clock_step` (it jumps
//!   15 us ahead, 0.3 s after sampling first starts) and `lazy_module` (a function is loaded by
//!   `cuFuncLoad` or its first launch, which runs a hidden kernel of 5 warps, and with `slow_loading` takes 1 s);
//!   for a V100, `not_tesla`, `event_overflow`, `event_invalid`, `event_huge` and `cupti10`.
//! - `CUDA_LAUNCH_BLOCKING=1` acts as it does on a GPU. `CUDA_MODULE_LOADING=EAGER` undoes
//!   `lazy_module`.
//!
//! NVML shows a second process while the working directory has a file named `neighbour`.
#![allow(non_snake_case, unsafe_op_in_unsafe_fn, clippy::missing_safety_doc)]

/// Exports functions that return a status, each of which `FAKE_FAIL` can fail.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            #[allow(clippy::too_many_arguments)]
            unsafe fn body($($argument: $type),*) -> crate::Status $body
            crate::settings::injected_failure(stringify!($name)).and_then(|()| body($($argument),*)).err().unwrap_or(0)
        }
    )*};
}

macro_rules! require {
    ($condition:expr, $($why:tt)*) => {
        if !$condition {
            crate::violation(&format!($($why)*));
        }
    };
}

mod activity;
mod callbacks;
mod clock;
mod counters;
mod driver;
mod execution;
mod graph;
mod host;
mod kernel;
mod launch;
mod legacy;
mod loading;
mod machine;
mod memory;
mod names;
mod nvml;
mod pc;
mod pm;
mod range;
mod sanitizer;
mod sass;
mod settings;
mod stream;
mod timeline;
mod transfer;

type Status = Result<(), u32>;

fn violation(rule: &str) -> ! {
    eprintln!("fake GPU: VIOLATION: {rule}");
    std::process::abort()
}

/// A C array, whose pointer may be null if it is empty.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if count == 0 { &[] } else { std::slice::from_raw_parts(start, count) }
}

/// The parameters, once their size has been checked.
unsafe fn checked<'a, P: nvcd_sys::Params>(params: *mut P) -> &'a mut P {
    require!(
        (*params).struct_size() == P::STRUCT_SIZE,
        "wrong structSize for {}",
        std::any::type_name::<P>()
    );
    &mut *params
}
