//! Running PTX, for `nvcd-run --demo` and `nvcd-info --check`.

use super::driver::Entered;
use super::{Context, Driver};
use crate::error::Result;
use crate::os::ffi::c_string;
use std::ptr::null_mut;

/// A hold on a device's primary context.
pub struct PrimaryContext {
    driver: &'static Driver,
    ordinal: u32,
    pub context: Context,
}

/// A device's primary context, current on this thread.
pub struct Gpu {
    driver: &'static Driver,
    _entered: Entered,
    pub primary: PrimaryContext,
}

/// Words of device memory, freed with the context.
pub struct Buffer {
    address: u64,
    words: usize,
}

pub struct Kernel(nvcd_sys::CUfunction);

impl PrimaryContext {
    pub fn retain(driver: &'static Driver, ordinal: u32) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: it writes one handle.
        unsafe { call!(driver, cuDevicePrimaryCtxRetain(&mut handle, ordinal as i32)) }?;
        Ok(Self { driver, ordinal, context: Context { handle, id: 0 } })
    }
}

impl Gpu {
    pub fn open(driver: &'static Driver, ordinal: u32) -> Result<Self> {
        let primary = PrimaryContext::retain(driver, ordinal)?;
        Ok(Self { driver, _entered: driver.enter(primary.context)?, primary })
    }

    /// The kernel must take one argument, a pointer.
    pub fn compile(&self, ptx: &str, name: &str) -> Result<Kernel> {
        let (mut module, mut function) = (null_mut(), null_mut());
        let (ptx, name) = (c_string(ptx), c_string(name));
        // SAFETY: both strings outlive the calls, each of which writes one handle.
        unsafe {
            call!(self.driver, cuModuleLoadData(&mut module, ptx.as_ptr().cast()))?;
            call!(self.driver, cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        Ok(Kernel(function))
    }

    pub fn zeros(&self, words: usize) -> Result<Buffer> {
        let mut address = 0;
        // SAFETY: the fill covers exactly the allocation.
        unsafe {
            call!(self.driver, cuMemAlloc_v2(&mut address, words * 4))?;
            call!(self.driver, cuMemsetD32_v2(address, 0, words))?;
        }
        Ok(Buffer { address, words })
    }

    pub fn launch(
        &self,
        kernel: &Kernel,
        blocks: u32,
        threads: u32,
        buffer: &Buffer,
    ) -> Result<()> {
        let mut address = buffer.address;
        let mut arguments = [(&raw mut address).cast()];
        let (arguments, stream, extra) = (arguments.as_mut_ptr(), null_mut(), null_mut());
        // SAFETY: the driver copies the one argument before it returns.
        unsafe {
            call!(
                self.driver,
                cuLaunchKernel(kernel.0, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, extra)
            )
        }
    }

    pub fn read(&self, buffer: &Buffer) -> Result<Vec<u32>> {
        let mut words = vec![0u32; buffer.words];
        // SAFETY: both sides hold `buffer.words` words.
        unsafe {
            call!(
                self.driver,
                cuMemcpyDtoH_v2(words.as_mut_ptr().cast(), buffer.address, buffer.words * 4)
            )
        }?;
        Ok(words)
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: it undoes `retain`.
        let _ = unsafe {
            match self.driver.raw.cuDevicePrimaryCtxRelease_v2 {
                Ok(_) => call!(self.driver, cuDevicePrimaryCtxRelease_v2(self.ordinal as i32)),
                Err(_) => call!(self.driver, cuDevicePrimaryCtxRelease(self.ordinal as i32)),
            }
        };
    }
}
