//! Allocations, copies and fills.

use crate::Status;
use crate::callbacks::{Call, around};
use crate::counters::Work;
use crate::graph::Action;
use crate::machine::{Context, is_up};
use crate::stream::issue;
use nvcd_sys::{self as sys, CUDA_MEMCPY3D, CUDA_MEMSET_NODE_PARAMS};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::c_void;

#[derive(Clone, Copy)]
struct Allocation {
    bytes: usize,
    kind: u32,
    context: &'static Context,
}

static ALLOCATIONS: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());

pub fn allocate(bytes: usize, kind: u32) -> Result<u64, u32> {
    let context = Context::current()?;
    let address = unsafe { libc::malloc(bytes) } as u64;
    ALLOCATIONS.lock().insert(address, Allocation { bytes, kind, context });
    Ok(address)
}

pub unsafe fn copy(it: &CUDA_MEMCPY3D) {
    let is_host = |kind| kind == sys::CU_MEMORYTYPE_HOST;
    let from = if is_host(it.srcMemoryType) { it.srcHost as u64 } else { it.srcDevice };
    let to = if is_host(it.dstMemoryType) { it.dstHost as u64 } else { it.dstDevice };
    for (z, y) in (0..it.Depth).flat_map(|z| (0..it.Height).map(move |y| (z, y))) {
        let read = ((it.srcZ + z) * it.srcHeight + it.srcY + y) * it.srcPitch + it.srcXInBytes;
        let write = ((it.dstZ + z) * it.dstHeight + it.dstY + y) * it.dstPitch + it.dstXInBytes;
        (to as *mut u8).add(write).copy_from((from as *const u8).add(read), it.WidthInBytes);
    }
}

pub unsafe fn fill(context: &Context, it: &CUDA_MEMSET_NODE_PARAMS) {
    for row in 0..it.height {
        let start = (it.dst as *mut u8).add(row * it.pitch);
        match it.elementSize {
            1 => start.write_bytes(it.value as u8, it.width),
            2 => std::slice::from_raw_parts_mut(start.cast(), it.width).fill(it.value as u16),
            _ => std::slice::from_raw_parts_mut(start.cast(), it.width).fill(it.value),
        }
    }
    // The driver's own fill kernel.
    context.count(Work::of_kernel(1, true));
}

unsafe fn issue_fill<T: Into<u32>>(
    id: u32,
    dst: u64,
    value: T,
    [pitch, width, height]: [usize; 3],
    stream: usize,
) -> Status {
    let (value, elementSize) = (value.into(), size_of::<T>() as u32);
    let fill = CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize, width, height };
    around(Call::plain(id), || issue(stream, Action::Fill(fill)))
}

exports! {
    fn cuMemAlloc_v2(address: &mut u64, bytes: usize) {
        allocate(bytes, sys::CU_MEMORYTYPE_DEVICE).map(|it| *address = it)
    }

    fn cuMemAllocHost_v2(address: &mut u64, bytes: usize) {
        allocate(bytes, sys::CU_MEMORYTYPE_HOST).map(|it| *address = it)
    }

    fn cuMemFree_v2(address: u64) {
        is_up()?;
        ALLOCATIONS.lock().remove(&address).map(|_| libc::free(address as _)).ok_or(sys::CUDA_ERROR_INVALID_VALUE)
    }

    fn cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: u64) {
        is_up()?;
        let below = ALLOCATIONS.lock().range(..=address).next_back().map(|(&start, &it)| (start, it));
        let (_, found) = below.filter(|(start, it)| address < start + it.bytes as u64).ok_or(sys::CUDA_ERROR_INVALID_VALUE)?;
        match attribute {
            sys::CU_POINTER_ATTRIBUTE_CONTEXT => *value.cast() = found.context.handle(),
            sys::CU_POINTER_ATTRIBUTE_MEMORY_TYPE => *value.cast() = found.kind,
            sys::CU_POINTER_ATTRIBUTE_DEVICE_POINTER => *value.cast() = address,
            sys::CU_POINTER_ATTRIBUTE_IS_MANAGED => *value.cast() = 0_u32,
            sys::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => *value.cast() = found.context.device as i32,
            _ => return Err(sys::CUDA_ERROR_INVALID_VALUE),
        }
        Ok(())
    }

    fn cuMemcpyDtoH_v2(to: *mut u8, from: *const u8, bytes: usize) {
        around(Call::plain(278), || Context::current().map(Context::synchronize).map(|()| to.copy_from(from, bytes)))
    }

    fn cuMemcpyAsync(dstDevice: u64, srcDevice: u64, WidthInBytes: usize, stream: usize) {
        let (srcMemoryType, dstMemoryType) = (sys::CU_MEMORYTYPE_UNIFIED, sys::CU_MEMORYTYPE_UNIFIED);
        let copy = CUDA_MEMCPY3D { srcMemoryType, srcDevice, dstMemoryType, dstDevice, WidthInBytes, Height: 1, Depth: 1, ..Default::default() };
        around(Call::plain(306), || issue(stream, Action::Copy(copy.into())))
    }

    fn cuMemcpy3DAsync_v2(copy: &CUDA_MEMCPY3D, stream: usize) {
        around(Call::plain(291), || issue(stream, Action::Copy((*copy).into())))
    }

    fn cuMemsetD32_v2(address: u64, value: u32, width: usize) {
        issue_fill(251, address, value, [0, width, 1], 0)
    }

    fn cuMemsetD8Async(address: u64, value: u8, width: usize, stream: usize) {
        issue_fill(216, address, value, [0, width, 1], stream)
    }

    fn cuMemsetD16Async(address: u64, value: u16, width: usize, stream: usize) {
        issue_fill(218, address, value, [0, width, 1], stream)
    }

    fn cuMemsetD32Async(address: u64, value: u32, width: usize, stream: usize) {
        issue_fill(220, address, value, [0, width, 1], stream)
    }

    fn cuMemsetD2D8Async(address: u64, pitch: usize, value: u8, width: usize, height: usize, stream: usize) {
        issue_fill(222, address, value, [pitch, width, height], stream)
    }

    fn cuMemsetD2D16Async(address: u64, pitch: usize, value: u16, width: usize, height: usize, stream: usize) {
        issue_fill(224, address, value, [pitch, width, height], stream)
    }

    fn cuMemsetD2D32Async(address: u64, pitch: usize, value: u32, width: usize, height: usize, stream: usize) {
        issue_fill(226, address, value, [pitch, width, height], stream)
    }
}
