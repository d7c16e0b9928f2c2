//! The ways in which a whole process stops measuring.

use super::lifecycle::StopCause;
use super::process::{PROCESS, Process, REGIONS};
use crate::error::Error;
use crate::os;
use nvcd_records::names::shorten;
use std::sync::Once;

/// Exit handlers run last-registered first, so this must follow the profiler's own first start.
pub(super) fn stop_before_cuda_does() {
    extern "C" fn at_exit() {
        os::guarded(|| Process::active().map(|process| process.stop_all(StopCause::Exit)));
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| os::at_exit(at_exit));
}

/// Runs after every exit handler, so that launches from those are still accounted for.
pub fn write_end_mark() {
    let Some(process) = PROCESS.get() else { return };
    if let Some(visit) = REGIONS.open_visits().first() {
        let name = shorten(&visit.name, 80);
        os::warn(&format!(
            "the region `{name}` was still open at exit, and is counted up to there"
        ));
    }
    close(process, StopCause::AfterExit);
}

pub(super) fn kill(process: &Process) -> ! {
    close(process, StopCause::Kill);
    os::say("ended the program after the last launch that was asked for (--kill)");
    os::exit_at_once()
}

/// The program wants CUPTI's one subscription for itself, and its work comes first.
pub fn release_cupti(to: &str) {
    let Some(process) = PROCESS.get().filter(|process| process.is_subscribed()) else { return };
    process.open_outer_sinks();
    process.stop_all(StopCause::CuptiReleased);
    process.unsubscribe();
    process.current().recorder().fault(&Error::CuptiTaken(to.into()));
}

fn close(process: &Process, cause: StopCause) {
    process.open_outer_sinks();
    process.stop_all(cause);
    if let Some(nested) = process.replace_nested(None) {
        process.outer.recorder().skip_set_aside(nested.recorder().close());
    }
    process.outer.recorder().close();
}
