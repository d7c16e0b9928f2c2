//! What a kernel's blocks take of an SM, which is the same at each launch and is stored once.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Residency {
    /// For each thread.
    pub registers: u32,
    /// The bytes of a block's static and dynamic shared memory.
    pub shared: u32,
    /// The highest occupancy that its launches can reach, in percent.
    pub occupancy: f64,
    /// What keeps one more block off an SM, if it is one of the usual causes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<OccupancyLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OccupancyLimit {
    Registers,
    SharedMemory,
    BlockSize,
}

impl OccupancyLimit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
            Self::BlockSize => "block size",
        }
    }
}
