//! How many of a launch's blocks each of an SM's resources has room for.

use crate::cuda::resources::{DeviceAttributes, Resources};
use nvcd_records::{OccupancyLimit, Residency, Shape};
use nvcd_sys as sys;

const WARP: f64 = 32.0;
/// A warp's registers are given out 256 at a time.
const REGISTER_STEP: f64 = 256.0 / WARP;

/// All that attributes are worked out from.
pub struct Facts<'a> {
    /// Absent unless the work is one kernel's launch.
    pub shape: Option<Shape>,
    pub resources: Option<Resources>,
    pub device: &'a DeviceAttributes,
}

fn round_up(value: f64, step: f64) -> f64 {
    (value / step).ceil() * step
}

impl Facts<'_> {
    pub(super) fn of_device(&self, attribute: u32) -> Option<f64> {
        self.device.get(attribute).map(f64::from)
    }

    fn capability(&self) -> Option<(u32, u32)> {
        let major = self.device.get(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
        major.zip(self.device.get(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))
    }

    fn warps_in_block(&self) -> Option<f64> {
        Some((self.shape?.block_threads() / WARP).ceil())
    }

    pub(super) fn most_warps(&self) -> Option<f64> {
        Some(self.of_device(sys::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)? / WARP)
    }

    /// From Volta on a thread is launched with at least 16, and ncu gives that number.
    pub(super) fn registers(&self) -> Option<u32> {
        let least = if self.capability()?.0 < 7 { 0 } else { 16 };
        Some(self.resources?.registers_per_thread.max(least))
    }

    pub(super) fn allocated_registers(&self) -> Option<f64> {
        Some(round_up(self.registers()?.into(), REGISTER_STEP))
    }

    /// Only Ampere and later set any aside, and older drivers do not know the question.
    pub(super) fn reserved_shared(&self) -> Option<f64> {
        let reserved = self.of_device(sys::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
        reserved.or((self.capability()?.0 < 8).then_some(0.0))
    }

    pub(super) fn shared(&self) -> Option<f64> {
        let Resources { static_shared_bytes, dynamic_shared_bytes, .. } = self.resources?;
        let own = f64::from(static_shared_bytes) + f64::from(dynamic_shared_bytes);
        Some(own + self.reserved_shared()?)
    }

    pub(super) fn allocated_shared(&self) -> Option<f64> {
        Some(round_up(self.shared()?, if self.capability()?.0 < 8 { 256.0 } else { 128.0 }))
    }

    pub(super) fn limit_by_blocks(&self) -> Option<f64> {
        self.shape.and(self.of_device(sys::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR))
    }

    pub(super) fn limit_by_warps(&self) -> Option<f64> {
        Some((self.most_warps()? / self.warps_in_block()?).floor())
    }

    /// Each scheduler has registers of its own, and a warp's must all lie with one.
    pub(super) fn limit_by_registers(&self) -> Option<f64> {
        let schedulers = if self.capability()? == (6, 0) { 2.0 } else { 4.0 };
        let all = self.of_device(sys::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?;
        let for_a_warp = self.allocated_registers()?.max(REGISTER_STEP) * WARP;
        let warps = (all / schedulers / for_a_warp).floor() * schedulers;
        Some((warps / self.warps_in_block()?).floor())
    }

    pub(super) fn limit_by_shared(&self) -> Option<f64> {
        let all = self.of_device(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        match self.allocated_shared()? {
            0.0 => self.limit_by_blocks(),
            for_a_block => Some((all / for_a_block).floor()),
        }
    }

    pub(super) fn resident_warps(&self) -> Option<f64> {
        Some(f64::from(self.resources?.resident_blocks) * self.warps_in_block()?)
    }

    pub(super) fn occupancy(&self) -> Option<f64> {
        Some(100.0 * self.resident_warps()? / self.most_warps()?)
    }

    pub fn residency(&self) -> Option<Residency> {
        let resources = self.resources?;
        let limits = [
            (self.limit_by_warps(), OccupancyLimit::BlockSize),
            (self.limit_by_registers(), OccupancyLimit::Registers),
            (self.limit_by_shared(), OccupancyLimit::SharedMemory),
            (self.limit_by_blocks(), OccupancyLimit::BlockSize),
        ];
        // The driver knows of rarer limits too, such as barriers.
        let reached = limits.into_iter().find(|it| it.0 == Some(resources.resident_blocks.into()));
        Some(Residency {
            registers: self.registers()?,
            shared: resources.static_shared_bytes + resources.dynamic_shared_bytes,
            occupancy: self.occupancy()?,
            limit: reached.map(|it| it.1),
        })
    }

    pub(super) fn waves(&self) -> Option<f64> {
        let sms = self.of_device(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let at_once = f64::from(self.resources?.resident_blocks) * sms;
        Some(self.shape?.blocks() / at_once).filter(|it| it.is_finite())
    }
}
