//! Keeps nvcd's own faults inside nvcd.

use super::process::{is_forked_child, keeping_errno};
use super::streams::say;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// nvcd's own calls to the driver come back to it as callbacks.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, unless this is a forked child or nvcd is already running on this thread.
/// A panic only sets a flag, since this thread may still hold any of nvcd's locks.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    if is_forked_child() || IS_INSIDE.replace(true) {
        return None;
    }
    let result = keeping_errno(|| panic::catch_unwind(AssertUnwindSafe(work)));
    if result.is_err() && !HAS_PANICKED.swap(true, Ordering::Relaxed) {
        say("stopped by a fault in nvcd itself; please report it. The program runs on unmeasured");
    }
    IS_INSIDE.set(false);
    result.ok()
}

pub fn has_panicked() -> bool {
    HAS_PANICKED.load(Ordering::Relaxed)
}
