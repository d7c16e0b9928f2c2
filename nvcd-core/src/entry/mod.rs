//! The ways into nvcd from a program. None of them unwinds, whatever goes wrong.
#![allow(unsafe_code)]

pub mod hook;
pub mod interface;
mod nvtx;

use crate::{os, tracker};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// nvcd's own calls to the driver come back to it as callbacks.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, unless this is a forked child or nvcd is already running on this thread.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    if os::is_forked_child() || IS_INSIDE.replace(true) {
        return None;
    }
    let result = os::keeping_errno(|| panic::catch_unwind(AssertUnwindSafe(work)));
    if result.is_err() {
        static ONCE: Once = Once::new();
        tracker::stop("nvcd failed");
        ONCE.call_once(|| os::say("stopped by a fault in nvcd itself; please report it. The program runs on unmeasured"));
    }
    IS_INSIDE.set(false);
    result.ok()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = {
    extern "C" fn finish() {
        guarded(tracker::write_end_mark);
    }
    finish
};
