//! A GPU, and the lock that lets one thread at a time drive its engine.

use super::status::GpuStatus;
use super::tracker::DeviceTracker;
use parking_lot::{Mutex, MutexGuard};
use std::time::Duration;

/// It outlives each measurement, as an engine may have to.
pub struct Gpu {
    pub status: &'static GpuStatus,
    tracker: Mutex<DeviceTracker>,
}

pub type TrackerGuard<'a> = MutexGuard<'a, DeviceTracker>;

/// The tracker stayed locked, as it does while a measured kernel waits for the host.
#[derive(Debug)]
pub struct Busy;

impl Busy {
    pub const REASON: &str = "a launch kept the GPU locked for longer than the wait; see --wait";
}

impl Gpu {
    pub fn new(info: nvcd_records::Device) -> Self {
        let status = Box::leak(Box::new(GpuStatus::new(info)));
        Self { status, tracker: DeviceTracker::new(status).into() }
    }

    pub fn ordinal(&self) -> u32 {
        self.status.info.ordinal
    }

    /// For the program's own work, which must not reach the GPU beside a measured launch.
    pub fn lock(&self) -> TrackerGuard<'_> {
        self.tracker.lock()
    }

    pub fn lock_within(&self, limit: Duration) -> Result<TrackerGuard<'_>, Busy> {
        self.tracker.try_lock_for(limit).ok_or(Busy)
    }
}
