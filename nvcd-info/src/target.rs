//! The device or the chip that a question is about.

use nvcd_core::catalog::legacy::{ABOUT_LETTERS, Planning};
use nvcd_core::catalog::{Catalog, Chip};
use nvcd_core::cuda::cupti::host::Profiler;
use nvcd_core::cuda::{Cupti, Driver};
use nvcd_core::request::variables::Variables;
use nvcd_core::{Error, Result};
use nvcd_records::Device;

pub struct Target {
    pub chip: Chip,
    pub device: Option<Device>,
    _planning: Option<Planning>,
}

impl Target {
    /// Never empty. With neither a chip nor a device, every device.
    pub fn find(chip: Option<&str>, device: Option<u32>, profiler: Profiler) -> Result<Vec<Self>> {
        let target = |chip: Chip, device| {
            if profiler == Profiler::Sampler {
                chip.require_turing("--engine sampler")?;
            }
            Ok(Self { _planning: chip.begin_planning(None)?, chip: chip.under(profiler), device })
        };
        let variables = Variables::from_environment();
        if let Some(name) = chip {
            return Ok(vec![target(Chip::named(name, variables.cupti_path())?, None)?]);
        }
        let driver = Driver::start()?;
        let devices = devices(driver, device)?;
        let cupti = Cupti::get(Some(driver), variables.cupti_path())?;
        devices.into_iter().map(|device| target(Chip::of(cupti, &device)?, Some(device))).collect()
    }

    /// What a listing of its domains should end with.
    pub fn footnote(&self) -> String {
        self.chip.legacy.as_ref().map_or(String::new(), |_| format!("{ABOUT_LETTERS}\n"))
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
