//! Whether a graph is being captured. Starting a profiler or waiting for the GPU would break that.

use std::sync::atomic::{AtomicUsize, Ordering};

pub const CAPTURING: &str = "a graph was being captured meanwhile";

#[derive(Default)]
pub struct CaptureGate {
    announced: AtomicUsize,
    /// Captures that are announced, but have not reached the driver yet.
    held_back: AtomicUsize,
}

impl CaptureGate {
    /// No new work is measured from here on. `prepare` may still wait for the GPU.
    pub fn begin(&self, prepare: impl FnOnce()) {
        struct HeldBack<'a>(&'a AtomicUsize);
        impl Drop for HeldBack<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::SeqCst);
            }
        }
        self.held_back.fetch_add(1, Ordering::SeqCst);
        let _held_back = HeldBack(&self.held_back);
        self.announced.fetch_add(1, Ordering::SeqCst);
        prepare();
    }

    pub fn end(&self) {
        self.announced.fetch_sub(1, Ordering::SeqCst);
    }

    pub fn is_any_announced(&self) -> bool {
        self.announced.load(Ordering::SeqCst) > 0
    }

    pub fn forbids_waiting(&self) -> bool {
        self.announced.load(Ordering::SeqCst) > self.held_back.load(Ordering::SeqCst)
    }
}
