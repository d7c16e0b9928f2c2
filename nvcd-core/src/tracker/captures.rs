//! Graph captures in progress. Starting the profiler or waiting for the GPU would break one.

use crate::cuda::Driver;
use crate::cuda::driver::Stream;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Captures {
    /// With the thread, for a per-thread default stream.
    streams: Mutex<Vec<(Stream, u32)>>,
    announced: AtomicUsize,
    /// Announced, but held back while the devices are flushed.
    held_back: AtomicUsize,
    /// A capture may have begun before nvcd did.
    may_have_missed: bool,
}

fn key(stream: Stream) -> (Stream, u32) {
    (stream, if stream == Stream::PER_THREAD { crate::os::thread_id() } else { 0 })
}

impl Captures {
    pub fn new(may_have_missed: bool) -> Self {
        let (streams, announced, held_back) = Default::default();
        Self { streams, announced, held_back, may_have_missed }
    }

    /// No new measurement starts from here on. `flush` may still wait for the GPU.
    pub fn begin(&self, stream: Stream, flush: impl FnOnce()) {
        self.streams.lock().push(key(stream));
        self.held_back.fetch_add(1, Ordering::SeqCst);
        self.announced.fetch_add(1, Ordering::SeqCst);
        flush();
        self.held_back.fetch_sub(1, Ordering::SeqCst);
    }

    pub fn end(&self, stream: Stream) {
        let mut streams = self.streams.lock();
        if let Some(at) = streams.iter().position(|&known| known == key(stream)) {
            streams.swap_remove(at);
            self.announced.fetch_sub(1, Ordering::SeqCst);
        }
    }

    /// For when the callbacks stop, after which no end would be seen.
    pub fn forget(&self) {
        self.streams.lock().clear();
        self.announced.store(0, Ordering::SeqCst);
    }

    pub fn any(&self) -> bool {
        self.announced.load(Ordering::SeqCst) > 0
    }

    pub fn forbid_waiting(&self) -> bool {
        self.announced.load(Ordering::SeqCst) > self.held_back.load(Ordering::SeqCst)
    }

    /// Other streams can join a capture through events, so only the driver knows.
    pub fn holds(&self, driver: &Driver, stream: Stream) -> bool {
        (self.may_have_missed || self.any()) && !stream.is_legacy() && driver.is_capturing(stream)
    }
}
