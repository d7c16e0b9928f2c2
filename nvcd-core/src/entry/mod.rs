//! The ways into nvcd from a program. None of them unwinds, whatever goes wrong.
#![allow(unsafe_code)]

pub mod hook;
pub mod interface;
mod nvtx;

use crate::measurement::exit;
use crate::os::guarded;

#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = {
    extern "C" fn finish() {
        guarded(exit::write_end_mark);
    }
    finish
};
