//! The calls that build a graph node by node.

use super::Action;
use super::store::{self, Edge, GRAPHS, NODES};
use crate::callbacks::traced;
use crate::machine::is_up;
use crate::stream::Event;
use crate::{Status, memory, slice};
use nvcd_sys::{self as sys, CUgraphEdgeData, cbid};

/// The arguments that every call that adds a node begins with.
#[derive(Clone, Copy)]
#[repr(C)]
struct Place(*mut usize, usize, *const usize, usize);

#[repr(C)]
struct Params<const N: usize>(Place, [usize; N]);

unsafe fn add<const N: usize>(
    id: u32,
    place: Place,
    rest: [usize; N],
    action: Result<Action, u32>,
) -> Status {
    let Place(node, graph, after, count) = place;
    traced(id, &Params(place, rest), || {
        let action = action?;
        if let Action::Child(child) = action {
            store::can_be_cloned(child)?;
        }
        *node = store::add(graph, action, slice(after, count), CUgraphEdgeData::default());
        Ok(())
    })
}

/// Also fills in what the driver hands back.
unsafe fn make(params: &mut sys::CUgraphNodeParams) -> Result<Action, u32> {
    let it = &mut params.__bindgen_anon_1;
    match params.type_ {
        sys::CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
            it.alloc.dptr = memory::allocate(it.alloc.bytesize, sys::CU_MEMORYTYPE_DEVICE)?
        }
        sys::CU_GRAPH_NODE_TYPE_CONDITIONAL => {
            require!(it.conditional.type_ == sys::CU_GRAPH_COND_TYPE_IF, "only `if` is known");
            let body = store::create();
            it.conditional.phGraph_out = Box::into_raw(Box::new(body)).cast();
            return Ok(Action::If { is_true: it.conditional.handle > 1, body });
        }
        _ => {}
    }
    Action::of_any_type(params)
}

exports! {
    fn cuGraphCreate(graph: *mut usize, flags: u32) {
        traced(cbid::cuGraphCreate, &[graph as usize, flags as usize], || is_up().map(|()| *graph = store::create()))
    }

    fn cuGraphClone(clone: *mut usize, graph: usize) {
        traced(cbid::cuGraphClone, &[clone as usize, graph], || store::can_be_cloned(graph).map(|()| *clone = store::clone(graph)))
    }

    fn cuGraphDestroy(graph: usize) {
        traced(cbid::cuGraphDestroy, &graph, || is_up().map(|()| store::destroy(graph)))
    }

    fn cuGraphAddKernelNode_v2(node: *mut usize, graph: usize, after: *const usize, count: usize, params: *const sys::CUDA_KERNEL_NODE_PARAMS_v1) {
        add(cbid::cuGraphAddKernelNode_v2, Place(node, graph, after, count), [params as usize], Action::kernel(&*params))
    }

    fn cuGraphAddMemcpyNode(node: *mut usize, graph: usize, after: *const usize, count: usize, params: *const sys::CUDA_MEMCPY3D, context: usize) {
        add(cbid::cuGraphAddMemcpyNode, Place(node, graph, after, count), [params as usize, context], Ok(Action::Copy((*params).into())))
    }

    fn cuGraphAddMemsetNode(node: *mut usize, graph: usize, after: *const usize, count: usize, params: *const sys::CUDA_MEMSET_NODE_PARAMS, context: usize) {
        add(cbid::cuGraphAddMemsetNode, Place(node, graph, after, count), [params as usize, context], Ok(Action::Fill(*params)))
    }

    fn cuGraphAddHostNode(node: *mut usize, graph: usize, after: *const usize, count: usize, params: *const sys::CUDA_HOST_NODE_PARAMS) {
        add(cbid::cuGraphAddHostNode, Place(node, graph, after, count), [params as usize], Ok(Action::Host(*params)))
    }

    fn cuGraphAddEmptyNode(node: *mut usize, graph: usize, after: *const usize, count: usize) {
        add(cbid::cuGraphAddEmptyNode, Place(node, graph, after, count), [], Ok(Action::Other(sys::CU_GRAPH_NODE_TYPE_EMPTY)))
    }

    fn cuGraphAddChildGraphNode(node: *mut usize, graph: usize, after: *const usize, count: usize, child: usize) {
        add(cbid::cuGraphAddChildGraphNode, Place(node, graph, after, count), [child], Ok(Action::Child(child)))
    }

    fn cuGraphAddEventRecordNode(node: *mut usize, graph: usize, after: *const usize, count: usize, event: *mut Event) {
        add(cbid::cuGraphAddEventRecordNode, Place(node, graph, after, count), [event as usize], Ok(Action::Record(event)))
    }

    fn cuGraphAddEventWaitNode(node: *mut usize, graph: usize, after: *const usize, count: usize, event: *mut Event) {
        add(cbid::cuGraphAddEventWaitNode, Place(node, graph, after, count), [event as usize], Ok(Action::Wait(event)))
    }

    fn cuGraphAddNode_v2(node: *mut usize, graph: usize, after: *const usize, data: *const CUgraphEdgeData, count: usize, params: *mut sys::CUgraphNodeParams) {
        traced(cbid::cuGraphAddNode_v2, &[node as usize, graph, after as usize, data as usize, count, params as usize], || {
            require!(data.is_null() || count <= 1, "only one edge can be given data");
            *node = store::add(graph, make(&mut *params)?, slice(after, count), data.as_ref().copied().unwrap_or_default());
            Ok(())
        })
    }

    fn cuGraphAddDependencies_v2(graph: usize, from: *const usize, to: *const usize, data: *const CUgraphEdgeData, count: usize) {
        traced(cbid::cuGraphAddDependencies_v2, &[graph, from as usize, to as usize, data as usize, count], || {
            let edge = |at| Edge { from: *from.add(at), to: *to.add(at), data: if data.is_null() { Default::default() } else { *data.add(at) } };
            GRAPHS.lock().get(graph).edges.extend((0..count).map(edge));
            Ok(())
        })
    }

    fn cuGraphConditionalHandleCreate(handle: &mut u64, _graph: usize, _context: usize, default: u32, _flags: u32) {
        is_up().map(|()| *handle = u64::from(default) + 1)
    }

    fn cuGraphKernelNodeSetAttribute(node: usize, id: u32, value: &sys::CUlaunchAttributeValue) {
        let mut nodes = NODES.lock();
        let Action::Kernel(kernel) = &mut nodes.get(node).action else { return Err(sys::CUDA_ERROR_INVALID_VALUE) };
        kernel.attributes.push(sys::CUlaunchAttribute { id, value: *value, ..Default::default() });
        Ok(())
    }
}
