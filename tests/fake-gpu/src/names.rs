//! The names of the calls that have callbacks.
#![allow(non_upper_case_globals)]

use std::ffi::c_char;

pub const cuCtxSynchronize: u32 = 17;
pub const cuEventCreate: u32 = 118;
pub const cuStreamWriteValue32_v2: u32 = 663;

const UNBOUND: &[(u32, &str)] = &[
    (cuCtxSynchronize, "cuCtxSynchronize\0"),
    (cuEventCreate, "cuEventCreate\0"),
    (cuStreamWriteValue32_v2, "cuStreamWriteValue32_v2\0"),
];

/// The bindings name no copies or fills. The last is newer than the driver.
const TRANSFERS: &[(u32, &str)] = &[
    (216, "cuMemsetD8Async\0"),
    (218, "cuMemsetD16Async\0"),
    (220, "cuMemsetD32Async\0"),
    (222, "cuMemsetD2D8Async\0"),
    (224, "cuMemsetD2D16Async\0"),
    (226, "cuMemsetD2D32Async\0"),
    (251, "cuMemsetD32_v2\0"),
    (278, "cuMemcpyDtoH_v2\0"),
    (291, "cuMemcpy3DAsync_v2\0"),
    (306, "cuMemcpyAsync\0"),
    (837, "cuMemcpyWithAttributesAsync\0"),
];

macro_rules! named {
    ($($call:ident),* $(,)?) => { &[$((nvcd_sys::cbid::$call, concat!(stringify!($call), "\0"))),*] };
}

const OTHERS: &[(u32, &str)] = named![
    cuEventDestroy_v2,
    cuEventElapsedTime_v2,
    cuEventRecord,
    cuGraphAddChildGraphNode,
    cuGraphAddDependencies_v2,
    cuGraphAddEmptyNode,
    cuGraphAddEventRecordNode,
    cuGraphAddEventWaitNode,
    cuGraphAddHostNode,
    cuGraphAddKernelNode_v2,
    cuGraphAddMemcpyNode,
    cuGraphAddMemsetNode,
    cuGraphAddNode_v2,
    cuGraphClone,
    cuGraphCreate,
    cuGraphDestroy,
    cuGraphExecBatchMemOpNodeSetParams,
    cuGraphExecChildGraphNodeSetParams,
    cuGraphExecDestroy,
    cuGraphExecEventRecordNodeSetEvent,
    cuGraphExecEventWaitNodeSetEvent,
    cuGraphExecHostNodeSetParams,
    cuGraphExecKernelNodeSetParams,
    cuGraphExecKernelNodeSetParams_v2,
    cuGraphExecMemcpyNodeSetParams,
    cuGraphExecMemsetNodeSetParams,
    cuGraphExecNodeSetParams,
    cuGraphExecUpdate,
    cuGraphExecUpdate_v2,
    cuGraphInstantiate,
    cuGraphInstantiateWithFlags,
    cuGraphInstantiateWithParams,
    cuGraphInstantiateWithParams_ptsz,
    cuGraphInstantiate_v2,
    cuGraphLaunch,
    cuGraphLaunch_ptsz,
    cuGraphNodeSetEnabled,
    cuLaunchCooperativeKernel,
    cuLaunchHostFunc,
    cuLaunchKernel,
    cuLaunchKernelEx,
    cuLaunchKernel_ptsz,
    cuModuleLoadData,
    cuStreamAddCallback,
    cuStreamBatchMemOp_v2,
    cuStreamBeginCaptureToCig,
    cuStreamBeginCapture_v2,
    cuStreamDestroy_v2,
    cuStreamEndCapture,
    cuStreamEndCaptureToCig,
    cuStreamWaitEvent,
    cuStreamWaitValue32_v2,
];

pub fn of_call(id: u32) -> Option<*const c_char> {
    let mut all = TRANSFERS.iter().chain(UNBOUND).chain(OTHERS);
    all.find(|it| it.0 == id).map(|it| it.1.as_ptr().cast())
}
