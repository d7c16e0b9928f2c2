//! The two ways to see a run's graphs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GraphView {
    /// A replay is one launch of its graph.
    #[default]
    Whole,
    /// A replay gives way to its kernels, where those were read.
    Nodes,
}

impl GraphView {
    pub fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Nodes => "nodes",
        }
    }
}
