//! The ways into nvcd from a program. None of them unwinds, whatever goes wrong.
#![allow(unsafe_code)]

pub mod hook;
pub mod interface;
mod nvtx;

use crate::os::guarded;
use crate::tracker;

#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = {
    extern "C" fn finish() {
        guarded(tracker::write_end_mark);
    }
    finish
};
