//! The first record of a file: which process wrote it, and what was asked for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub nvcd: String,
    pub run: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub program: String,
    pub driver: u32,
    pub cupti: u32,
    pub devices: Vec<Device>,
    pub engine: String,
    pub per: Per,
    /// The measuring variables that were set.
    pub request: Vec<(String, String)>,
    /// Which run of the program this was, from 1, under `--passes rerun`.
    pub pass: Option<u32>,
}

impl Header {
    pub fn device(&self, uuid: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.uuid == uuid)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The device's number in the process, after `CUDA_VISIBLE_DEVICES`.
    pub ordinal: u32,
    pub uuid: String,
    pub name: String,
    pub compute_capability: [u32; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    #[default]
    Launch,
    Region,
    Line,
}
