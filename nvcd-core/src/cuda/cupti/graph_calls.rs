//! The driver calls that make, change and destroy executable graphs.

use crate::cuda::Context;
use crate::cuda::events::{Event, GraphChange};
use crate::cuda::graph::NodeParams;
use nvcd_sys::{self as sys, cbid};
use std::ffi::c_void;

/// Whether a call is one of them, by its name, so that those of later releases are seen too.
pub fn is_named(name: &[u8]) -> bool {
    [&b"cuGraphInstantiate"[..], b"cuGraphExec", b"cuGraphNodeSetEnabled"]
        .iter()
        .any(|it| name.starts_with(it))
        && !name.windows(3).any(|part| part == b"Get")
}

/// # Safety
/// `data` is what CUPTI passed with `id`, which is of a call that [`is_named`].
pub unsafe fn event(
    id: u32,
    data: &sys::CUpti_CallbackData,
    context: Context,
) -> Option<Event<'_>> {
    // SAFETY: each such call begins with the executable graph, or with the place for a new one, and
    // goes on with a graph or a node. At exit its status is there to read.
    unsafe {
        let word = |index| data.functionParams.cast::<usize>().add(index).read();
        if data.callbackSite == sys::CUPTI_API_ENTER {
            // Afterwards another thread's new graph could have the same address.
            return (id == cbid::cuGraphExecDestroy)
                .then(|| Event::Graph(word(0), GraphChange::Destroying));
        }
        let succeeded = *data.functionReturnValue.cast::<u32>() == sys::CUDA_SUCCESS;
        let instantiated = |flags: u64| {
            let is_for_device =
                flags & u64::from(sys::CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0;
            let change = GraphChange::Instantiated { source: word(1), context, is_for_device };
            Some(Event::Graph(*(word(0) as *const usize), change))
        };
        let change = match id {
            // The driver does not promise that a failed update has changed nothing.
            cbid::cuGraphExecUpdate | cbid::cuGraphExecUpdate_v2 => match succeeded {
                true => GraphChange::Updated { source: word(1) },
                false => GraphChange::Unknown,
            },
            _ if !succeeded => return None,
            cbid::cuGraphExecDestroy => return None,
            cbid::cuGraphInstantiate | cbid::cuGraphInstantiate_v2 => return instantiated(0),
            cbid::cuGraphInstantiateWithFlags => return instantiated(word(2) as u64),
            cbid::cuGraphInstantiateWithParams | cbid::cuGraphInstantiateWithParams_ptsz => {
                return instantiated(
                    (*(word(2) as *const sys::CUDA_GRAPH_INSTANTIATE_PARAMS)).flags,
                );
            }
            cbid::cuGraphNodeSetEnabled => {
                let call = &*data.functionParams.cast::<sys::cuGraphNodeSetEnabled_params>();
                GraphChange::NodeEnabled { node: word(1), is_enabled: call.isEnabled != 0 }
            }
            _ => node_params(id, data.functionParams).map_or(GraphChange::Unknown, |it| {
                GraphChange::NodeSet { node: word(1), params: it.into() }
            }),
        };
        Some(Event::Graph(word(0), change))
    }
}

/// # Safety
/// `call` holds the parameters of the call `id`, which has succeeded.
unsafe fn node_params(id: u32, call: *const c_void) -> Option<NodeParams> {
    // SAFETY: each of these calls has the node's new parameters, or a pointer to them, in third place.
    unsafe {
        let third = || call.cast::<*mut c_void>().add(2).read();
        Some(match id {
            cbid::cuGraphExecKernelNodeSetParams => {
                // The first version has only the fields before `kern`.
                let mut params = sys::CUDA_KERNEL_NODE_PARAMS::default();
                let size = std::mem::offset_of!(sys::CUDA_KERNEL_NODE_PARAMS, kern);
                (&raw mut params).cast::<u8>().copy_from(third().cast(), size);
                NodeParams::Kernel(params)
            }
            cbid::cuGraphExecKernelNodeSetParams_v2 => NodeParams::Kernel(*third().cast()),
            cbid::cuGraphExecMemcpyNodeSetParams => NodeParams::Copy(*third().cast()),
            cbid::cuGraphExecMemsetNodeSetParams => NodeParams::Fill(*third().cast()),
            cbid::cuGraphExecHostNodeSetParams => NodeParams::Host(*third().cast()),
            cbid::cuGraphExecChildGraphNodeSetParams => {
                NodeParams::Child { graph: third() as usize }
            }
            cbid::cuGraphExecEventRecordNodeSetEvent => NodeParams::RecordEvent(third().cast()),
            cbid::cuGraphExecEventWaitNodeSetEvent => NodeParams::WaitEvent(third().cast()),
            cbid::cuGraphExecNodeSetParams => return of_any_kind(&*third().cast()),
            _ => return None,
        })
    }
}

fn of_any_kind(params: &sys::CUgraphNodeParams) -> Option<NodeParams> {
    let it = &params.__bindgen_anon_1;
    // SAFETY: the type says which member is set, and each begins with its older version's fields.
    unsafe {
        Some(match params.type_ {
            sys::CU_GRAPH_NODE_TYPE_KERNEL => NodeParams::Kernel(*(&raw const it.kernel).cast()),
            sys::CU_GRAPH_NODE_TYPE_MEMCPY => NodeParams::Copy(it.memcpy.copyParams),
            sys::CU_GRAPH_NODE_TYPE_MEMSET => NodeParams::Fill(*(&raw const it.memset).cast()),
            sys::CU_GRAPH_NODE_TYPE_HOST => NodeParams::Host(*(&raw const it.host).cast()),
            sys::CU_GRAPH_NODE_TYPE_GRAPH => NodeParams::Child { graph: it.graph.graph as usize },
            sys::CU_GRAPH_NODE_TYPE_EVENT_RECORD => NodeParams::RecordEvent(it.eventRecord.event),
            sys::CU_GRAPH_NODE_TYPE_WAIT_EVENT => NodeParams::WaitEvent(it.eventWait.event),
            _ => return None,
        })
    }
}
