//! The streams that the program is capturing graphs from.

use crate::cuda::Driver;
use crate::cuda::driver::Stream;
use crate::device::CaptureGate;
use parking_lot::Mutex;
use std::sync::Arc;

pub struct Captures {
    pub gate: Arc<CaptureGate>,
    /// Each stream, with its thread if it is a per-thread default stream, and otherwise with 0.
    streams: Mutex<Vec<(Stream, u32)>>,
    /// A capture may have begun before nvcd did.
    may_have_missed: bool,
}

fn key(stream: Stream) -> (Stream, u32) {
    (stream, if stream == Stream::PER_THREAD { crate::os::thread_id() } else { 0 })
}

impl Captures {
    pub fn new(may_have_missed: bool) -> Self {
        Self { gate: Arc::default(), streams: Mutex::default(), may_have_missed }
    }

    /// `prepare` runs before the capture reaches the driver, and may still wait for the GPU.
    pub fn begin(&self, stream: Stream, prepare: impl FnOnce()) {
        self.streams.lock().push(key(stream));
        self.gate.begin(prepare);
    }

    pub fn end(&self, stream: Stream) {
        let mut streams = self.streams.lock();
        if let Some(at) = streams.iter().position(|&known| known == key(stream)) {
            streams.swap_remove(at);
            self.gate.end();
        }
    }

    /// For when the callbacks stop, after which no end would be seen.
    pub fn forget(&self) {
        self.streams.lock().drain(..).for_each(|_| self.gate.end());
    }

    /// Other streams can join a capture through events, so only the driver knows.
    pub fn holds(&self, driver: &Driver, stream: Stream) -> bool {
        (self.may_have_missed || self.gate.is_any_announced())
            && !stream.is_legacy()
            && driver.is_capturing(stream)
    }
}
