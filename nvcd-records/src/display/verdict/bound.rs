//! The things that can limit a kernel, each with what to try and where to look closer.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Memory,
    L2,
    L1,
    Tensor,
    Compute,
    Grid,
    Occupancy,
    Latency,
    Launch,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::L2 => "l2",
            Self::L1 => "l1",
            Self::Tensor => "tensor",
            Self::Compute => "compute",
            Self::Grid => "grid",
            Self::Occupancy => "occupancy",
            Self::Latency => "latency",
            Self::Launch => "launch",
        }
    }

    pub fn advice(self, is_in_graph: bool) -> &'static str {
        match self {
            Self::Memory => {
                "Move fewer bytes: fuse it with its neighbours, use a smaller type, or coalesce its accesses."
            }
            Self::L2 => {
                "Ask less of L2: coalesce its accesses, or keep data that it reuses in shared memory."
            }
            Self::L1 => {
                "Ask less of L1 and shared memory: remove bank conflicts, load wider, or reuse values in registers."
            }
            Self::Tensor => {
                "Keep the tensor cores fed with larger tiles. Past their peak, only a narrower type helps."
            }
            Self::Compute => {
                "Run fewer instructions: use a cheaper type or function, and keep a warp's threads together."
            }
            Self::Grid => {
                "Launch more blocks: split the work finer, or batch several launches into one."
            }
            Self::Occupancy => {
                "Let more warps be resident: use fewer registers or less shared memory in a block."
            }
            Self::Latency => {
                "Find what its warps wait for, and give each thread more independent work meanwhile."
            }
            Self::Launch if is_in_graph => "Fuse it with its neighbours.",
            Self::Launch => "Fuse it with its neighbours, or launch them from a CUDA graph.",
        }
    }

    /// The flags of nvcd-run that show why the unit is so busy, or what the warps wait for.
    pub(super) fn closer(self) -> Option<&'static str> {
        match self {
            Self::Memory | Self::L2 => Some("--set memory"),
            Self::L1 => Some("--set cache"),
            Self::Tensor => Some("--set tensor"),
            Self::Compute => Some("--per line"),
            Self::Occupancy | Self::Latency => Some("--set stalls"),
            Self::Grid | Self::Launch => None,
        }
    }
}
