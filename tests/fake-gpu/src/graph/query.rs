//! The calls that read a graph.

use super::Action;
use super::store::{self, NODES, Node};
use crate::Status;
use crate::stream::Event;
use nvcd_sys as sys;

/// Counts the items if there is no array, and otherwise fills it and zeroes the rest.
unsafe fn give<T: Default>(
    mut items: impl ExactSizeIterator<Item = T>,
    array: *mut T,
    room: usize,
) -> usize {
    let count = items.len();
    if array.is_null() {
        return count;
    }
    (0..room).for_each(|at| array.add(at).write(items.next().unwrap_or_default()));
    count.min(room)
}

fn get<T>(node: usize, into: &mut T, part: impl FnOnce(Action) -> Option<T>) -> Status {
    part(store::action(node)).map(|it| *into = it).ok_or(sys::CUDA_ERROR_INVALID_VALUE)
}

exports! {
    fn cuGraphGetNodes(graph: usize, nodes: *mut usize, count: &mut usize) {
        // No order is promised, so this is the least convenient one.
        *count = give(store::read(graph).nodes.into_iter().rev(), nodes, *count);
        Ok(())
    }

    fn cuGraphGetEdges_v2(graph: usize, from: *mut usize, to: *mut usize, data: *mut sys::CUgraphEdgeData, count: &mut usize) {
        let edges = store::read(graph).edges;
        if !from.is_null() && data.is_null() && edges.iter().any(|it| it.data.type_ != 0) {
            return Err(sys::CUDA_ERROR_LOSSY_QUERY);
        }
        give(edges.iter().map(|it| it.data), data, *count);
        give(edges.iter().map(|it| it.to), to, *count);
        *count = give(edges.iter().map(|it| it.from), from, *count);
        Ok(())
    }

    fn cuGraphNodeGetType(node: usize, kind: &mut u32) {
        get(node, kind, |it| Some(it.kind()))
    }

    fn cuGraphKernelNodeGetParams_v2(node: usize, params: &mut sys::CUDA_KERNEL_NODE_PARAMS) {
        let mut nodes = NODES.lock();
        let Node { action: Action::Kernel(kernel), lent, .. } = nodes.get(node) else { return Err(sys::CUDA_ERROR_INVALID_VALUE) };
        if lent.is_empty() {
            lent.extend(kernel.arguments.iter().map(|it| std::ptr::from_ref(it) as usize));
        }
        let [gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ] = kernel.shape;
        *params = sys::CUDA_KERNEL_NODE_PARAMS {
            func: std::ptr::from_ref(kernel.function).cast_mut().cast(),
            gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
            sharedMemBytes: kernel.shared,
            kernelParams: if lent.is_empty() { std::ptr::null_mut() } else { lent.as_mut_ptr().cast() },
            ctx: kernel.function.context.handle(),
            ..Default::default()
        };
        Ok(())
    }

    fn cuGraphKernelNodeGetAttribute(node: usize, id: u32, value: &mut sys::CUlaunchAttributeValue) {
        let is_for_nodes = !matches!(
            id,
            sys::CU_LAUNCH_ATTRIBUTE_IGNORE
                | sys::CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
                | sys::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
                | sys::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT
                | sys::CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT
                | 15
                | 17..
        );
        get(node, value, |it| match it { Action::Kernel(kernel) if is_for_nodes => Some(kernel.attribute(id)), _ => None })
    }

    fn cuGraphMemcpyNodeGetParams(node: usize, params: &mut sys::CUDA_MEMCPY3D) {
        get(node, params, |it| match it { Action::Copy(copy) => Some(*copy), _ => None })
    }

    fn cuGraphMemsetNodeGetParams(node: usize, params: &mut sys::CUDA_MEMSET_NODE_PARAMS) {
        get(node, params, |it| match it { Action::Fill(fill) => Some(fill), _ => None })
    }

    fn cuGraphHostNodeGetParams(node: usize, params: &mut sys::CUDA_HOST_NODE_PARAMS) {
        get(node, params, |it| match it { Action::Host(host) => Some(host), _ => None })
    }

    fn cuGraphChildGraphNodeGetGraph(node: usize, graph: &mut usize) {
        get(node, graph, |it| match it { Action::Child(child) => Some(child), _ => None })
    }

    fn cuGraphEventRecordNodeGetEvent(node: usize, event: &mut *mut Event) {
        get(node, event, |it| match it { Action::Record(event) => Some(event), _ => None })
    }

    fn cuGraphEventWaitNodeGetEvent(node: usize, event: &mut *mut Event) {
        get(node, event, |it| match it { Action::Wait(event) => Some(event), _ => None })
    }
}
