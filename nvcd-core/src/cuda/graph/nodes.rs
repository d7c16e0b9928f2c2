//! A graph's nodes, copied out of the driver so that they outlive the graph.

use nvcd_records::Shape;
use nvcd_sys as sys;
use std::ops::Range;
use std::sync::Arc;

/// Why a graph must run whole, as a phrase that follows "since".
pub type Obstacle = &'static str;

pub enum Node {
    Kernel(Box<KernelNode>),
    Copy(Box<sys::CUDA_MEMCPY3D>),
    Fill(sys::CUDA_MEMSET_NODE_PARAMS),
    Host(sys::CUDA_HOST_NODE_PARAMS),
    RecordEvent(sys::CUevent),
    WaitEvent(sys::CUevent),
    /// An empty node, or the start of a child graph.
    Nothing,
    /// A node that no ordinary call is known to do the same as.
    Unsafe(Obstacle),
}

// SAFETY: the pointers are the driver's handles and the program's addresses, which any thread may pass on.
unsafe impl Send for Node {}

#[derive(Default)]
pub struct KernelNode {
    /// The kernel's mangled name.
    pub name: Arc<[u8]>,
    pub function: usize,
    pub shape: Shape,
    pub dynamic_shared_bytes: u32,
    /// The address of the context that it runs in, or 0 if the driver does not say.
    pub(super) context: usize,
    pub(super) arguments: Box<[u8]>,
    /// Where each argument begins. Without these, the arguments are passed as one block.
    pub(super) offsets: Option<Arc<[usize]>>,
    pub(super) attributes: Vec<sys::CUlaunchAttribute>,
    pub obstacle: Option<Obstacle>,
}

impl KernelNode {
    /// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`, which are pointers in C.
    pub(super) const BLOCK_TAG: usize = 1;
    pub(super) const SIZE_TAG: usize = 2;

    /// The node in the driver's terms. The pointers in them last only as long as `act`.
    pub(super) fn with_params<T>(&self, act: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let (block, size) = (self.arguments.as_ptr() as usize, self.arguments.len());
        let mut list = match &self.offsets {
            Some(offsets) => offsets.iter().map(|offset| block + offset).collect(),
            None => vec![Self::BLOCK_TAG, block, Self::SIZE_TAG, (&raw const size) as usize, 0],
        };
        let list = if list.is_empty() { std::ptr::null_mut() } else { list.as_mut_ptr().cast() };
        let mut params = sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function as _,
            sharedMemBytes: self.dynamic_shared_bytes,
            ..Default::default()
        };
        [
            params.gridDimX,
            params.gridDimY,
            params.gridDimZ,
            params.blockDimX,
            params.blockDimY,
            params.blockDimZ,
        ] = self.shape.0;
        *(if self.offsets.is_some() { &mut params.kernelParams } else { &mut params.extra }) = list;
        act(&params)
    }

    pub fn named(name: &str, shape: Shape) -> Self {
        Self { name: name.as_bytes().into(), shape, ..Self::default() }
    }

    /// Setting a node's parameters leaves its attributes as they were.
    pub fn inherit(&mut self, old: Self) {
        let is_tied = old.is_clustered() && old.function != self.function;
        let doubt = is_tied.then_some("a cluster's node was given another kernel");
        (self.attributes, self.obstacle) =
            (old.attributes, self.obstacle.or(old.obstacle).or(doubt));
    }

    pub(super) fn is_clustered(&self) -> bool {
        self.attributes.iter().any(|it| it.id == sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    }
}

#[derive(Default)]
pub struct GraphNodes {
    /// In an order that keeps every dependency, with child graphs in their nodes' places.
    pub nodes: Vec<Node>,
    /// Each node's handle with its places: one, or for a child graph also those of its nodes.
    pub places: Vec<(usize, Range<usize>)>,
    /// Other orders would keep the dependencies too.
    pub has_branches: bool,
}

/// What a program passes to change one node. The pointers in it last only as long as that call.
pub enum NodeParams {
    Kernel(sys::CUDA_KERNEL_NODE_PARAMS),
    Copy(sys::CUDA_MEMCPY3D),
    Fill(sys::CUDA_MEMSET_NODE_PARAMS),
    Host(sys::CUDA_HOST_NODE_PARAMS),
    RecordEvent(sys::CUevent),
    WaitEvent(sys::CUevent),
    Child { graph: usize },
}
