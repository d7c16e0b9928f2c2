//! The calls that change an executable graph. One that fails changes nothing.

use super::Action;
use super::executable::{EXECUTABLES, Step, steps};
use super::store::NODES;
use crate::Status;
use crate::callbacks::traced;
use crate::stream::Event;
use nvcd_sys::{self as sys, cbid};
use std::sync::Arc;

const TOPOLOGY_CHANGED: u32 = 2;

fn are_alike(old: &[Step], new: &[Step]) -> bool {
    let are_twins = |(a, b): (&Step, &Step)| {
        a.action.kind() == b.action.kind() && a.after == b.after && are_alike(&a.inner, &b.inner)
    };
    old.len() == new.len() && old.iter().zip(new).all(are_twins)
}

/// Each step keeps the node that names it, and whether it is enabled.
fn take_over(old: &mut [Step], new: Vec<Step>) {
    for (old, new) in old.iter_mut().zip(new) {
        old.action = new.action;
        take_over(&mut old.inner, new.inner);
    }
}

fn replace(old: &mut [Step], graph: usize) -> Status {
    let new = steps(graph)?;
    if !are_alike(old, &new) {
        return Err(sys::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    }
    take_over(old, new);
    Ok(())
}

fn replace_all(executable: usize, graph: usize, result: &mut u32) -> Status {
    let status = replace(Arc::make_mut(EXECUTABLES.lock().get(executable)).as_mut_slice(), graph);
    *result = if status.is_ok() { 0 } else { TOPOLOGY_CHANGED };
    status
}

fn find(steps: &mut [Step], origin: u64) -> Option<&mut Step> {
    steps
        .iter_mut()
        .find_map(|it| if it.origin == origin { Some(it) } else { find(&mut it.inner, origin) })
}

/// The call's parameters begin with the executable graph and the node.
fn change(id: u32, params: &[usize], act: impl FnOnce(&mut Step) -> Status) -> Status {
    traced(id, params, || {
        let origin = NODES.lock().get(params[1]).serial;
        let mut executables = EXECUTABLES.lock();
        let steps = Arc::make_mut(executables.get(params[0]));
        act(find(steps, origin).ok_or(sys::CUDA_ERROR_INVALID_VALUE)?)
    })
}

fn set(id: u32, params: &[usize], action: Result<Action, u32>) -> Status {
    change(id, params, |step| {
        let mut action = action?;
        match (&step.action, &mut action) {
            (Action::Kernel(old), Action::Kernel(new)) => new.attributes = old.attributes.clone(),
            (Action::Child(_), Action::Child(graph)) => replace(&mut step.inner, *graph)?,
            (old, new) if old.kind() == new.kind() && !matches!(new, Action::Other(_)) => {}
            _ => return Err(sys::CUDA_ERROR_INVALID_VALUE),
        }
        step.action = action;
        Ok(())
    })
}

exports! {
    fn cuGraphExecUpdate(executable: usize, graph: usize, node: usize, result: *mut u32) {
        traced(cbid::cuGraphExecUpdate, &[executable, graph, node, result as usize], || replace_all(executable, graph, &mut *result))
    }

    fn cuGraphExecUpdate_v2(executable: usize, graph: usize, result: *mut u32) {
        traced(cbid::cuGraphExecUpdate_v2, &[executable, graph, result as usize], || replace_all(executable, graph, &mut *result))
    }

    fn cuGraphExecKernelNodeSetParams(executable: usize, node: usize, params: *const sys::CUDA_KERNEL_NODE_PARAMS_v1) {
        set(cbid::cuGraphExecKernelNodeSetParams, &[executable, node, params as usize], Action::kernel(&*params))
    }

    fn cuGraphExecKernelNodeSetParams_v2(executable: usize, node: usize, params: *const sys::CUDA_KERNEL_NODE_PARAMS_v1) {
        set(cbid::cuGraphExecKernelNodeSetParams_v2, &[executable, node, params as usize], Action::kernel(&*params))
    }

    fn cuGraphExecMemcpyNodeSetParams(executable: usize, node: usize, params: *const sys::CUDA_MEMCPY3D, context: usize) {
        set(cbid::cuGraphExecMemcpyNodeSetParams, &[executable, node, params as usize, context], Ok(Action::Copy((*params).into())))
    }

    fn cuGraphExecMemsetNodeSetParams(executable: usize, node: usize, params: *const sys::CUDA_MEMSET_NODE_PARAMS, context: usize) {
        set(cbid::cuGraphExecMemsetNodeSetParams, &[executable, node, params as usize, context], Ok(Action::Fill(*params)))
    }

    fn cuGraphExecHostNodeSetParams(executable: usize, node: usize, params: *const sys::CUDA_HOST_NODE_PARAMS) {
        set(cbid::cuGraphExecHostNodeSetParams, &[executable, node, params as usize], Ok(Action::Host(*params)))
    }

    fn cuGraphExecChildGraphNodeSetParams(executable: usize, node: usize, child: usize) {
        set(cbid::cuGraphExecChildGraphNodeSetParams, &[executable, node, child], Ok(Action::Child(child)))
    }

    fn cuGraphExecEventRecordNodeSetEvent(executable: usize, node: usize, event: *mut Event) {
        set(cbid::cuGraphExecEventRecordNodeSetEvent, &[executable, node, event as usize], Ok(Action::Record(event)))
    }

    fn cuGraphExecEventWaitNodeSetEvent(executable: usize, node: usize, event: *mut Event) {
        set(cbid::cuGraphExecEventWaitNodeSetEvent, &[executable, node, event as usize], Ok(Action::Wait(event)))
    }

    fn cuGraphExecBatchMemOpNodeSetParams(executable: usize, node: usize, params: *const sys::CUDA_BATCH_MEM_OP_NODE_PARAMS) {
        set(cbid::cuGraphExecBatchMemOpNodeSetParams, &[executable, node, params as usize], Ok(Action::writes(&*params)))
    }

    fn cuGraphExecNodeSetParams(executable: usize, node: usize, params: *const sys::CUgraphNodeParams) {
        set(cbid::cuGraphExecNodeSetParams, &[executable, node, params as usize], Action::of_any_type(&*params))
    }

    fn cuGraphNodeSetEnabled(executable: usize, node: usize, is_enabled: u32) {
        change(cbid::cuGraphNodeSetEnabled, &[executable, node, is_enabled as usize], |step| {
            let can_be = matches!(step.action, Action::Kernel(_) | Action::Copy(_) | Action::Fill(_));
            can_be.then(|| step.is_enabled = is_enabled != 0).ok_or(sys::CUDA_ERROR_INVALID_VALUE)
        })
    }
}
