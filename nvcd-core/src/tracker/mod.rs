//! Follows a running program: its launches, regions, captures and contexts.

mod captures;
mod device;
mod events;
mod excerpt;
mod launches;
mod ledger;
pub mod libnvcd;
mod lifetime;
mod marks;
mod messages;
mod meter;
mod output;
mod ownership;
mod plans;
mod regions;
mod segments;
mod select;

pub use excerpt::{begin_excerpt, end_excerpt};
pub use lifetime::{Arrival, release_cupti, start, write_end_mark};
pub use marks::{begin, end, values};
pub use regions::{Kind, Visit};

use crate::cuda::cupti::callbacks::Subscription;
use crate::cuda::{Cupti, Driver};
use crate::request::variables::Variables;
use crate::request::{Request, Settings};
use captures::Captures;
use device::{Device, State};
use messages::{say_once, warn};
use nvcd_records::Reason;
use output::Output;
use parking_lot::{Mutex, MutexGuard, RwLock};
use plans::{Planned, Plans};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

static TRACKER: OnceLock<Tracker> = OnceLock::new();

pub struct Tracker {
    variables: Variables,
    settings: Settings,
    folder: Option<PathBuf>,
    driver: &'static Driver,
    cupti: &'static Cupti,
    subscription: Mutex<Option<Subscription>>,
    /// Rises each time that the callbacks are taken up again after a pause.
    subscriptions: AtomicU32,
    /// Otherwise only excerpts are measured.
    measures_throughout: bool,
    /// What the program asked for itself, in place of the settings' request.
    excerpt_request: RwLock<Option<&'static Request>>,
    /// Set at the first launch, since the driver cannot be asked while it is starting.
    devices: OnceLock<Vec<Device>>,
    output: OnceLock<Mutex<Output>>,
    plans: Mutex<Plans>,
    captures: Captures,
    is_profiling: AtomicBool,
    /// Why nothing more is measured on any device.
    stopped: OnceLock<Reason>,
    launches: AtomicU64,
    /// The launches that have passed every filter but the window.
    candidates: AtomicU64,
    kernels: AtomicU32,
}

impl Tracker {
    /// Once the program has launched something.
    fn active() -> Option<&'static Self> {
        TRACKER.get().filter(|tracker| tracker.devices.get().is_some())
    }

    fn request(&self) -> &Request {
        self.excerpt_request.read().unwrap_or(&self.settings.request)
    }

    fn is_in_excerpt(&self) -> bool {
        self.excerpt_request.read().is_some()
    }

    fn is_watching(&self) -> bool {
        (self.measures_throughout || self.is_in_excerpt()) && self.subscription.lock().is_some()
    }

    fn devices(&self) -> &[Device] {
        self.devices.get().map_or(&[], Vec::as_slice)
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        self.output.get_or_init(|| Mutex::new(self.open_output())).lock()
    }

    /// Leaves out a device that stays locked, as it does while a measured kernel waits for the host.
    fn each_state(&'static self, is_wanted: impl Fn(u32) -> bool, mut act: impl FnMut(&mut State)) {
        for device in self.devices().iter().filter(|device| is_wanted(device.info.ordinal)) {
            if let Some(mut state) = device.lock_within(self.settings.wait.saturating_mul(2)) {
                act(&mut state);
            }
        }
    }
}

/// Has everything that has been measured so far stored, or printed.
pub fn flush() {
    if let Some(tracker) = Tracker::active() {
        tracker.each_state(
            |_| true,
            |state| {
                let _ = state.flush();
                state.ledger.write_skips(tracker);
            },
        );
        tracker.output().flush();
    }
}
