//! Runs a node as the ordinary call that does the same.

use super::nodes::{KernelNode, Node, Obstacle};
use crate::cuda::driver::Stream;
use crate::cuda::{Context, Driver};
use crate::error::{Error, Result};
use nvcd_sys as sys;
use std::ptr::null_mut;

const OTHER_CONTEXT: Obstacle = "it or its stream belongs to another context";

impl Node {
    /// What would keep this node from being issued in `context` now, as far as can be told beforehand.
    pub fn obstacle_now(&self, driver: &Driver, context: Context) -> Option<Obstacle> {
        let Self::Kernel(kernel) = self else { return None };
        if ![0, context.handle as usize].contains(&kernel.context) {
            return Some(OTHER_CONTEXT);
        }
        let (mut limit, asked) = (0, sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
        let fits = kernel.dynamic_shared_bytes == 0 || {
            // SAFETY: it writes one int, about a function that a live graph uses.
            let known = unsafe {
                call!(driver, cuFuncGetAttribute(&mut limit, asked, kernel.function as _))
            };
            known.is_ok() && i64::from(limit) >= kernel.dynamic_shared_bytes.into()
        };
        (!fits).then_some("a kernel's limit on shared memory was lowered after its node was made")
    }

    pub fn issue(&self, driver: &Driver, stream: Stream) -> Result<()> {
        let stream = stream.0 as sys::CUstream;
        // SAFETY: the program has just launched a graph that would use these very handles and addresses.
        unsafe {
            match *self {
                Self::Kernel(ref kernel) => launch(driver, kernel, stream),
                Self::Copy(ref copy) => match as_run_of_bytes(copy) {
                    Some([to, from]) => {
                        call!(driver, cuMemcpyAsync(to, from, copy.WidthInBytes, stream))
                    }
                    None => call!(driver, cuMemcpy3DAsync_v2(&**copy, stream)),
                },
                Self::Fill(sys::CUDA_MEMSET_NODE_PARAMS {
                    dst,
                    pitch,
                    value,
                    elementSize,
                    width,
                    height,
                }) => match (elementSize, height) {
                    (1, 1) => call!(driver, cuMemsetD8Async(dst, value as u8, width, stream)),
                    (2, 1) => call!(driver, cuMemsetD16Async(dst, value as u16, width, stream)),
                    (_, 1) => call!(driver, cuMemsetD32Async(dst, value, width, stream)),
                    (1, _) => call!(
                        driver,
                        cuMemsetD2D8Async(dst, pitch, value as u8, width, height, stream)
                    ),
                    (2, _) => call!(
                        driver,
                        cuMemsetD2D16Async(dst, pitch, value as u16, width, height, stream)
                    ),
                    _ => {
                        call!(driver, cuMemsetD2D32Async(dst, pitch, value, width, height, stream))
                    }
                },
                Self::Host(host) => {
                    call!(driver, cuLaunchHostFunc(stream, host.fn_, host.userData))
                }
                Self::RecordEvent(event) => call!(driver, cuEventRecord(event, stream)),
                Self::WaitEvent(event) => call!(driver, cuStreamWaitEvent(stream, event, 0)),
                Self::Nothing => Ok(()),
                Self::Unsafe(obstacle) => Err(Error::Unsupported(obstacle.into())),
            }
        }
    }
}

/// # Safety
/// The kernel's function and the stream are alive.
unsafe fn launch(driver: &Driver, kernel: &KernelNode, stream: sys::CUstream) -> Result<()> {
    kernel.with_params(|it| {
        let config = sys::CUlaunchConfig {
            gridDimX: it.gridDimX,
            gridDimY: it.gridDimY,
            gridDimZ: it.gridDimZ,
            blockDimX: it.blockDimX,
            blockDimY: it.blockDimY,
            blockDimZ: it.blockDimZ,
            sharedMemBytes: it.sharedMemBytes,
            hStream: stream,
            attrs: if kernel.attributes.is_empty() {
                null_mut()
            } else {
                kernel.attributes.as_ptr().cast_mut()
            },
            numAttrs: kernel.attributes.len() as u32,
        };
        // SAFETY: the caller's promise. The driver only reads the attributes and the arguments.
        unsafe { call!(driver, cuLaunchKernelEx(&config, it.func, it.kernelParams, it.extra)) }
    })
}

/// The two addresses of a copy of one row, which may be longer than a pitch can be.
fn as_run_of_bytes(copy: &sys::CUDA_MEMCPY3D) -> Option<[u64; 2]> {
    let address = |kind, host: u64, device: u64, skipped: usize| match kind {
        sys::CU_MEMORYTYPE_ARRAY => None,
        sys::CU_MEMORYTYPE_HOST => Some(host + skipped as u64),
        _ => Some(device + skipped as u64),
    };
    let to = address(copy.dstMemoryType, copy.dstHost as u64, copy.dstDevice, copy.dstXInBytes)?;
    let from = address(copy.srcMemoryType, copy.srcHost as u64, copy.srcDevice, copy.srcXInBytes)?;
    let is_one_row = [copy.Height, copy.Depth] == [1, 1]
        && [copy.srcY, copy.srcZ, copy.dstY, copy.dstZ] == [0; 4];
    is_one_row.then_some([to, from])
}

impl Stream {
    /// A graph can be launched into another context's stream, and its kernels cannot.
    pub fn obstacle_in(self, driver: &Driver, context: Context) -> Option<Obstacle> {
        let mut own = null_mut();
        // SAFETY: the program is passing this very handle to the driver.
        let asked = unsafe { call!(driver, cuStreamGetCtx(self.0 as _, &mut own)) };
        (asked.is_err() || own != context.handle).then_some(OTHER_CONTEXT)
    }
}

/// A point in a stream's work, which another stream can be made to wait for.
#[derive(Clone, Copy)]
pub struct StreamPoint(usize);

impl StreamPoint {
    /// Its event goes with the context, so nothing frees it.
    pub fn after_all_in(driver: &Driver, stream: Stream) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: the first call writes one handle, and the stream is alive.
        unsafe {
            call!(driver, cuEventCreate(&mut event, sys::CU_EVENT_DISABLE_TIMING))?;
            call!(driver, cuEventRecord(event, stream.0 as _))?;
        }
        Ok(Self(event as usize))
    }

    pub fn hold_back(self, driver: &Driver, stream: Stream) -> Result<()> {
        Node::WaitEvent(self.0 as _).issue(driver, stream)
    }
}
