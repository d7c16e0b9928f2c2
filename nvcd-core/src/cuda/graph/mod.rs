//! CUDA graphs as plain data, and running their nodes as ordinary calls.

mod issue;
mod nodes;
mod order;
mod read;
mod swap;

pub use issue::StreamPoint;
pub use nodes::{GraphNodes, KernelNode, Node, NodeParams, Obstacle};
pub use swap::{EmptyGraph, GraphArgument};
