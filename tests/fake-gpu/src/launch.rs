//! Kernels, streams and graphs.
//!
//! A kernel's name decides what it does to the word that its argument points at: `twice` doubles
//! it, `idle` takes no argument, a name with `waiter` in it runs until the host sets the word, and
//! any other adds 1.

use crate::callbacks::{Call, around};
use crate::counters::Work;
use crate::machine::Context;
use crate::range::Takes;
use crate::{Status, activity};
use nvcd_sys::{self as sys, CUfunction, CUstream};
use parking_lot::Mutex;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

type Arguments = *mut *mut c_void;

#[derive(Clone, Copy)]
pub struct Node {
    name: &'static CStr,
    warps: u64,
    word: usize,
}

struct Capture {
    stream: usize,
    nodes: Vec<Node>,
    is_spoiled: bool,
}

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());

pub fn spoil_captures() {
    CAPTURES.lock().iter_mut().for_each(|capture| capture.is_spoiled = true);
}

impl Node {
    unsafe fn run(&self, context: &Context) {
        let word = self.word as *mut u32;
        match self.name.to_bytes() {
            b"idle" => {}
            b"twice" => *word *= 2,
            _ if self.name.to_string_lossy().contains("waiter") => {
                context.state().waiting.push(self.word)
            }
            _ => _ = AtomicU32::from_ptr(word).fetch_add(1, Ordering::SeqCst),
        }
    }
}

unsafe fn launch<P>(
    id: u32,
    params: &P,
    function: CUfunction,
    shape: [u32; 6],
    stream: CUstream,
    arguments: Arguments,
) -> Status {
    let name = CStr::from_ptr(function.cast());
    let symbol = if name == c"null" { std::ptr::null() } else { name.as_ptr() };
    let call = Call { params: std::ptr::from_ref(params).cast(), symbol, ..Call::plain(id) };
    let correlation = call.correlation;
    around(call, || {
        let context = Context::current()?;
        let [blocks, threads] = [&shape[..3], &shape[3..]]
            .map(|extents| extents.iter().map(|&it| u64::from(it)).product::<u64>());
        if blocks == 0 || !(1..=1024).contains(&threads) {
            return Err(sys::CUDA_ERROR_INVALID_VALUE);
        }
        let word = if name == c"idle" { 0 } else { *(*arguments).cast::<usize>() };
        let node = Node { name, warps: blocks * threads.div_ceil(32), word };
        let takes = crate::range::takes(context);
        let is_replayed = takes == Takes::Replay || crate::legacy::is_replaying(context);
        if let Some(capture) =
            CAPTURES.lock().iter_mut().find(|capture| capture.stream == stream as usize)
        {
            capture.is_spoiled |= takes != Takes::Nothing || crate::legacy::is_in_use(context);
            capture.nodes.push(node);
            return Ok(());
        }
        require!(
            !is_replayed || !name.to_bytes().starts_with(b"nccl"),
            "a kernel that communicates was replayed"
        );
        node.run(context);
        crate::sass::count(context, name, node.warps);
        let added = if activity::is_concurrent() { activity::TRACING_WARPS } else { 0 };
        let work = Work::of_kernel(node.warps + added, false);
        activity::record(correlation, context.count(work));
        if takes != Takes::Nothing {
            context.synchronize();
            crate::range::add_auto_range(context, work);
        }
        Ok(())
    })
}

unsafe fn launch_plain(
    id: u32,
    f: CUfunction,
    shape: [u32; 6],
    hStream: CUstream,
    kernelParams: Arguments,
) -> Status {
    let [gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ] = shape;
    let params = sys::cuLaunchKernel_params {
        f,
        gridDimX,
        gridDimY,
        gridDimZ,
        blockDimX,
        blockDimY,
        blockDimZ,
        hStream,
        kernelParams,
        ..Default::default()
    };
    launch(id, &params, f, shape, hStream, kernelParams)
}

fn about_stream(id: u32, stream: &CUstream, work: impl FnOnce() -> Status) -> Status {
    around(Call { params: std::ptr::from_ref(stream).cast(), ..Call::plain(id) }, work)
}

exports! {
    fn cuModuleLoadData(module: &mut usize, _image: *const c_void) {
        Context::current().map(|context| {
            *module = 1;
            crate::callbacks::module_loaded(context, crate::sass::cubin());
        })
    }

    fn cuModuleGetFunction(function: &mut *mut c_char, _module: usize, name: *const c_char) {
        Context::current().map(|_| *function = libc::strdup(name))
    }

    fn cuLaunchKernel(f: CUfunction, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared: u32, stream: CUstream, arguments: Arguments, _extra: Arguments) {
        launch_plain(307, f, [gx, gy, gz, bx, by, bz], stream, arguments)
    }

    fn cuLaunchKernel_ptsz(f: CUfunction, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared: u32, stream: CUstream, arguments: Arguments, _extra: Arguments) {
        launch_plain(442, f, [gx, gy, gz, bx, by, bz], stream, arguments)
    }

    fn cuLaunchCooperativeKernel(f: CUfunction, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared: u32, stream: CUstream, arguments: Arguments) {
        launch_plain(477, f, [gx, gy, gz, bx, by, bz], stream, arguments)
    }

    fn cuLaunchKernelEx(config: &sys::CUlaunchConfig, f: CUfunction, kernelParams: Arguments, extra: Arguments) {
        let shape = [config.gridDimX, config.gridDimY, config.gridDimZ, config.blockDimX, config.blockDimY, config.blockDimZ];
        launch(652, &sys::cuLaunchKernelEx_params { config, f, kernelParams, extra }, f, shape, config.hStream, kernelParams)
    }

    fn cuStreamCreate(stream: &mut usize, _flags: u32) {
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        Context::current().map(|_| *stream = NEXT.fetch_add(16, Ordering::Relaxed))
    }

    fn cuStreamBeginCapture_v2(stream: CUstream, _mode: u32) {
        about_stream(539, &stream, || {
            CAPTURES.lock().push(Capture { stream: stream as usize, nodes: Vec::new(), is_spoiled: false });
            Ok(())
        })
    }

    fn cuStreamIsCapturing(stream: usize, status: &mut u32) {
        *status = CAPTURES.lock().iter().any(|capture| capture.stream == stream).into();
        Ok(())
    }

    fn cuStreamEndCapture(stream: CUstream, graph: &mut *mut Vec<Node>) {
        about_stream(497, &stream, || {
            let mut captures = CAPTURES.lock();
            let at = captures.iter().position(|capture| capture.stream == stream as usize).ok_or(sys::CUDA_ERROR_ILLEGAL_STATE)?;
            let capture = captures.remove(at);
            *graph = Box::into_raw(Box::new(capture.nodes));
            if capture.is_spoiled { Err(sys::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) } else { Ok(()) }
        })
    }

    fn cuGraphInstantiateWithFlags(executable: &mut *mut Vec<Node>, graph: *mut Vec<Node>, _flags: u64) {
        *executable = graph;
        Ok(())
    }

    fn cuGraphLaunch(graph: *mut Vec<Node>, hStream: CUstream) {
        let params = sys::cuGraphLaunch_params { hGraph: graph.cast(), hStream };
        let call = Call { params: (&raw const params).cast(), ..Call::plain(514) };
        let correlation = call.correlation;
        around(call, || {
            let context = Context::current()?;
            require!(!crate::legacy::is_replaying(context), "a graph was launched in replay mode");
            match crate::range::takes(context) {
                Takes::Auto => return Err(sys::CUDA_ERROR_UNKNOWN),
                // The launch succeeds and nothing runs.
                Takes::Replay => return Ok(()),
                Takes::Nothing => {}
            }
            for node in &*graph {
                node.run(context);
                activity::record(correlation, context.count(Work::of_kernel(node.warps, true)));
            }
            Ok(())
        })
    }
}
