//! The driver calls that nvcd follows, and the event that each callback for one stands for.

use crate::cuda::Context;
use crate::cuda::driver::{Queue, Stream, is_own_call};
use crate::cuda::events::{Event, LaunchInfo, LaunchKind, TimerUse};
use crate::cuda::graph::GraphArgument;
use crate::os::ffi::c_bytes;
use nvcd_records::Shape;
use nvcd_sys::{self as sys, cbid};

#[derive(Clone, Copy)]
pub enum Call {
    Launch(Launcher),
    BeginCapture,
    EndCapture,
    ProfilerStart,
    ProfilerStop,
    /// A wait whose stream is the parameter in this place.
    Wait(usize),
    CreateEvent,
    RecordEvent,
    ReadEvents,
    DestroyEvent,
    LoadModule,
}

#[derive(Clone, Copy)]
pub enum Launcher {
    Kernel,
    KernelEx,
    Cooperative,
    MultiDevice,
    Graph,
    /// `cuLaunch` and the next two have their block size set by an earlier call.
    Ancient,
    AncientGrid,
    AncientGridAsync,
}

/// Which stream a null handle means to a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NullStream {
    Legacy,
    PerThread,
}

/// By callback id, the most frequent first. Copies, fills and changes to graphs are found by name.
pub const FOLLOWED: &[(u32, Call, NullStream)] = {
    use {Call::*, Launcher::*, NullStream::*};
    &[
        (cbid::cuLaunchKernel, Launch(Kernel), Legacy),
        (cbid::cuLaunchKernel_ptsz, Launch(Kernel), PerThread),
        (cbid::cuLaunchKernelEx, Launch(KernelEx), Legacy),
        (cbid::cuLaunchKernelEx_ptsz, Launch(KernelEx), PerThread),
        (cbid::cuGraphLaunch, Launch(Graph), Legacy),
        (cbid::cuGraphLaunch_ptsz, Launch(Graph), PerThread),
        (cbid::cuLaunchCooperativeKernel, Launch(Cooperative), Legacy),
        (cbid::cuLaunchCooperativeKernel_ptsz, Launch(Cooperative), PerThread),
        (cbid::cuLaunchCooperativeKernelMultiDevice, Launch(MultiDevice), Legacy),
        (cbid::cuLaunch, Launch(Ancient), Legacy),
        (cbid::cuLaunchGrid, Launch(AncientGrid), Legacy),
        (cbid::cuLaunchGridAsync, Launch(AncientGridAsync), Legacy),
        (cbid::cuEventRecord, RecordEvent, Legacy),
        (cbid::cuEventRecord_ptsz, RecordEvent, PerThread),
        (cbid::cuEventRecordWithFlags, RecordEvent, Legacy),
        (cbid::cuEventRecordWithFlags_ptsz, RecordEvent, PerThread),
        (cbid::cuEventCreate, CreateEvent, Legacy),
        (cbid::cuEventDestroy, DestroyEvent, Legacy),
        (cbid::cuEventDestroy_v2, DestroyEvent, Legacy),
        (cbid::cuEventElapsedTime, ReadEvents, Legacy),
        (cbid::cuEventElapsedTime_v2, ReadEvents, Legacy),
        (cbid::cuStreamBatchMemOp_v2, Wait(0), Legacy),
        (cbid::cuStreamBatchMemOp_v2_ptsz, Wait(0), PerThread),
        (cbid::cuStreamBatchMemOp, Wait(0), Legacy),
        (cbid::cuStreamBatchMemOp_ptsz, Wait(0), PerThread),
        (cbid::cuStreamWaitValue32, Wait(0), Legacy),
        (cbid::cuStreamWaitValue32_ptsz, Wait(0), PerThread),
        (cbid::cuStreamWaitValue32_v2, Wait(0), Legacy),
        (cbid::cuStreamWaitValue32_v2_ptsz, Wait(0), PerThread),
        (cbid::cuStreamWaitValue64, Wait(0), Legacy),
        (cbid::cuStreamWaitValue64_ptsz, Wait(0), PerThread),
        (cbid::cuStreamWaitValue64_v2, Wait(0), Legacy),
        (cbid::cuStreamWaitValue64_v2_ptsz, Wait(0), PerThread),
        (cbid::cuLaunchHostFunc, Wait(0), Legacy),
        (cbid::cuLaunchHostFunc_ptsz, Wait(0), PerThread),
        (cbid::cuLaunchHostFunc_v2, Wait(0), Legacy),
        (cbid::cuLaunchHostFunc_v2_ptsz, Wait(0), PerThread),
        (cbid::cuStreamAddCallback, Wait(0), Legacy),
        (cbid::cuStreamAddCallback_ptsz, Wait(0), PerThread),
        (cbid::cuWaitExternalSemaphoresAsync, Wait(3), Legacy),
        (cbid::cuWaitExternalSemaphoresAsync_ptsz, Wait(3), PerThread),
        (cbid::cuStreamBeginCapture, BeginCapture, Legacy),
        (cbid::cuStreamBeginCapture_ptsz, BeginCapture, PerThread),
        (cbid::cuStreamBeginCapture_v2, BeginCapture, Legacy),
        (cbid::cuStreamBeginCapture_v2_ptsz, BeginCapture, PerThread),
        (cbid::cuStreamBeginCaptureToGraph, BeginCapture, Legacy),
        (cbid::cuStreamBeginCaptureToGraph_ptsz, BeginCapture, PerThread),
        (cbid::cuStreamBeginRecaptureToGraph, BeginCapture, Legacy),
        (cbid::cuStreamBeginRecaptureToGraph_ptsz, BeginCapture, PerThread),
        (cbid::cuStreamBeginCaptureToCig, BeginCapture, Legacy),
        (cbid::cuStreamBeginCaptureToCig_ptsz, BeginCapture, PerThread),
        (cbid::cuStreamEndCaptureToCig, EndCapture, Legacy),
        (cbid::cuStreamEndCaptureToCig_ptsz, EndCapture, PerThread),
        (cbid::cuStreamEndCapture, EndCapture, Legacy),
        (cbid::cuStreamEndCapture_ptsz, EndCapture, PerThread),
        (cbid::cuModuleLoad, LoadModule, Legacy),
        (cbid::cuModuleLoadData, LoadModule, Legacy),
        (cbid::cuModuleLoadDataEx, LoadModule, Legacy),
        (cbid::cuModuleLoadFatBinary, LoadModule, Legacy),
        (cbid::cuProfilerStart, ProfilerStart, Legacy),
        (cbid::cuProfilerStop, ProfilerStop, Legacy),
    ]
};

impl NullStream {
    fn resolve(self, handle: sys::CUstream) -> Stream {
        match self {
            Self::PerThread if handle.is_null() => Stream::PER_THREAD,
            _ => Stream(handle as usize),
        }
    }
}

/// # Safety
/// `data` is what CUPTI passed with `id`.
pub unsafe fn event(id: u32, data: &sys::CUpti_CallbackData) -> Option<Event<'_>> {
    let is_entry = data.callbackSite == sys::CUPTI_API_ENTER;
    let Some(&(_, call, null_stream)) = FOLLOWED.iter().find(|call| call.0 == id) else {
        // SAFETY: the caller's promise.
        let details = || unsafe { (stream_of_transfer(id, data), filled_bytes(data)) };
        return Some(if is_entry {
            let (stream, filled_bytes) = details();
            Event::Transferring {
                context: context(data),
                stream,
                filled_bytes,
                correlation: data.correlationId,
            }
        } else {
            Event::Transferred
        });
    };
    // SAFETY: the parameters that are read here each begin a word, and at exit the status is there to read.
    unsafe {
        let word = |index: usize| data.functionParams.cast::<usize>().add(index);
        let queue = |index| Queue {
            context: context(data),
            stream: null_stream.resolve(*word(index).cast()),
        };
        let succeeded = || *data.functionReturnValue.cast::<u32>() == sys::CUDA_SUCCESS;
        let captured = || queue(0).stream;
        match (call, is_entry) {
            (Call::BeginCapture, true) => Some(Event::CaptureBeginning(captured())),
            (Call::BeginCapture, false) => (!succeeded()).then(|| Event::CaptureOver(captured())),
            (Call::EndCapture, _) => (!is_entry).then(|| Event::CaptureOver(captured())),
            (Call::ProfilerStart, _) => is_entry.then_some(Event::Profiling(true)),
            (Call::ProfilerStop, _) => is_entry.then_some(Event::Profiling(false)),
            (Call::Launch(launcher), true) => {
                Some(Event::Launching(launch_info(launcher, null_stream, data)))
            }
            (Call::Launch(_), false) => Some(Event::Launched { succeeded: succeeded() }),
            _ if is_own_call() => None,
            (Call::Wait(at), true) => Some(Event::Waiting(queue(at))),
            (Call::LoadModule, true) => Some(Event::LoadingModule(context(data))),
            (Call::RecordEvent, true) => {
                Some(Event::Timer(*word(0), TimerUse::Recording(queue(1))))
            }
            (Call::DestroyEvent, true) => Some(Event::Timer(*word(0), TimerUse::Destroying)),
            (Call::CreateEvent, false) if succeeded() => {
                let has_timing = *word(1).cast::<u32>() & sys::CU_EVENT_DISABLE_TIMING == 0;
                Some(Event::Timer(*(*word(0) as *const usize), TimerUse::Created { has_timing }))
            }
            (Call::ReadEvents, false) if succeeded() => {
                let milliseconds = (*word(0) as *mut f32).as_mut()?;
                Some(Event::Timer(*word(2), TimerUse::Read { start: *word(1), milliseconds }))
            }
            _ => None,
        }
    }
}

/// `None` for a call that is newer than the table.
///
/// # Safety
/// `data` is what CUPTI passed with `id`.
unsafe fn stream_of_transfer(id: u32, data: &sys::CUpti_CallbackData) -> Option<Stream> {
    let &(_, offset, is_per_thread) = sys::TRANSFERS.iter().find(|call| call.0 == id)?;
    // SAFETY: the table is made from the calls' own structs.
    let handle = offset.map(|at| unsafe { *data.functionParams.byte_add(at).cast() });
    let null_stream = if is_per_thread { NullStream::PerThread } else { NullStream::Legacy };
    Some(null_stream.resolve(handle.unwrap_or(std::ptr::null_mut())))
}

/// The size of a fill in one dimension that goes to a stream.
///
/// # Safety
/// `data` is what CUPTI passed for a transfer.
unsafe fn filled_bytes(data: &sys::CUpti_CallbackData) -> Option<usize> {
    let calls = [("cuMemsetD8Async", 1), ("cuMemsetD16Async", 2), ("cuMemsetD32Async", 4)];
    // SAFETY: the name is a static string, and each of those calls has its count in the third word.
    unsafe {
        let name = c_bytes(data.functionName);
        let (_, size) = calls.iter().find(|it| name.starts_with(it.0.as_bytes()))?;
        Some((*data.functionParams.cast::<usize>().add(2)).saturating_mul(*size))
    }
}

pub fn context(data: &sys::CUpti_CallbackData) -> Context {
    Context { handle: data.context, id: data.contextUid }
}

/// # Safety
/// `data` is of a call to `launcher`.
unsafe fn launch_info(
    launcher: Launcher,
    null_stream: NullStream,
    data: &sys::CUpti_CallbackData,
) -> LaunchInfo<'_> {
    let (params, mut stream) = (data.functionParams, std::ptr::null_mut());
    let mut launch = LaunchInfo {
        kind: LaunchKind::Kernel,
        name: &[],
        function: 0,
        shape: Shape::default(),
        dynamic_shared_bytes: 0,
        context: context(data),
        stream: Stream::default(),
        correlation: data.correlationId,
        graph_argument: None,
    };
    macro_rules! configure {
        ($it:expr, $function:expr) => {{
            let (grid, block) = ([$it.gridDimX, $it.gridDimY], [$it.blockDimX, $it.blockDimY]);
            launch.shape =
                Shape([grid[0], grid[1], $it.gridDimZ, block[0], block[1], $it.blockDimZ]);
            (launch.function, launch.dynamic_shared_bytes) =
                ($function as usize, $it.sharedMemBytes);
            stream = $it.hStream;
        }};
    }
    // SAFETY: the caller's promise. Only the program's own `config` pointer can be null.
    unsafe {
        match launcher {
            Launcher::Kernel => {
                let call = &*params.cast::<sys::cuLaunchKernel_params>();
                configure!(call, call.f);
            }
            Launcher::Cooperative => {
                let call = &*params.cast::<sys::cuLaunchCooperativeKernel_params>();
                configure!(call, call.f);
            }
            Launcher::KernelEx => {
                let call = &*params.cast::<sys::cuLaunchKernelEx_params>();
                if let Some(config) = call.config.as_ref() {
                    configure!(config, call.f);
                }
            }
            Launcher::Graph => {
                let call = params.cast::<sys::cuGraphLaunch_params>().cast_mut();
                launch.kind = LaunchKind::Graph { handle: (*call).hGraph as usize };
                let is_per_thread_call = null_stream == NullStream::PerThread;
                launch.graph_argument =
                    Some(GraphArgument::new(&raw mut (*call).hGraph, is_per_thread_call));
                stream = (*call).hStream;
            }
            Launcher::MultiDevice => launch.kind = LaunchKind::MultiDevice,
            Launcher::Ancient => launch.function = *params.cast(),
            Launcher::AncientGrid | Launcher::AncientGridAsync => {
                // The asynchronous call's parameters are these, and then the stream.
                let call = &*params.cast::<sys::cuLaunchGrid_params>();
                launch.function = call.f as usize;
                launch.shape = Shape([call.grid_width as u32, call.grid_height as u32, 1, 0, 0, 0]);
                if let Launcher::AncientGridAsync = launcher {
                    stream = (*params.cast::<sys::cuLaunchGridAsync_params>()).hStream;
                }
            }
        }
        if !matches!(launcher, Launcher::Graph) {
            launch.name = c_bytes(data.symbolName);
        }
    }
    LaunchInfo { stream: null_stream.resolve(stream), ..launch }
}
