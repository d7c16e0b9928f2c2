//! The device or the chip that a question is about.

use nvcd_core::catalog::{Catalog, Chip};
use nvcd_core::cupti::host::Profiler;
use nvcd_core::cupti::{Cupti, Driver};
use nvcd_core::{Error, Result};
use nvcd_records::Device;

pub struct Target {
    pub chip: Chip,
    pub device: Option<Device>,
}

impl Target {
    /// Never empty. With neither a chip nor a device, every device.
    pub fn find(chip: Option<&str>, device: Option<u32>, profiler: Profiler) -> Result<Vec<Self>> {
        if let Some(name) = chip {
            return Ok(vec![Self {
                chip: Chip::new(Cupti::get(None)?, name, profiler)?,
                device: None,
            }]);
        }
        let driver = Driver::start()?;
        let devices = devices(driver, device)?;
        let cupti = Cupti::get(Some(driver))?;
        devices
            .into_iter()
            .map(|device| {
                Ok(Self { chip: Chip::of(cupti, &device)?.under(profiler), device: Some(device) })
            })
            .collect()
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::new(self.chip.clone())
    }

    pub fn folder_name(&self) -> String {
        let name = self
            .device
            .as_ref()
            .map_or(self.chip.name.clone(), |device| format!("device_{}", device.ordinal));
        name + if self.chip.profiler == Profiler::Sampler { "_sampler" } else { "" }
    }

    /// A device's begins as libnvcd's did.
    pub fn heading(&self) -> String {
        let chip = &self.chip.name;
        match &self.device {
            Some(Device { ordinal, name, uuid, .. }) => {
                format!(
                    "GPU {ordinal}\n\tgpu_name = {name}\n\tgpu_uuid = {uuid}\n\tgpu_chip = {chip}\n"
                )
            }
            None => format!("Chip {chip}\n"),
        }
    }
}

pub fn devices(driver: &Driver, only: Option<u32>) -> Result<Vec<Device>> {
    let devices =
        only.map_or_else(|| driver.devices(), |ordinal| Ok(vec![driver.device(ordinal)?]))?;
    if devices.is_empty() { Err(Error::NoSuchDevice { asked: 0, visible: 0 }) } else { Ok(devices) }
}
