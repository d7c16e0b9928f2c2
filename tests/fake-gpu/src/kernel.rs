//! Modules, functions, and what a kernel does.
//!
//! A kernel acts on the word that its first argument points at. `twice` doubles it, `idle` leaves
//! it, a name with `waiter` in it runs until the host sets it, one with a parameter `digit`
//! multiplies it by 31 and adds that, and any other adds 1. `faulty` faults instead.
//!
//! A kernel with `.explicitcluster` needs a cluster's size, one with `cooperative` in its name needs
//! that attribute, and one with `.extern .shared` needs dynamic shared memory. It uses the registers
//! that `.maxnreg` gives, or 16, and the shared memory of an array called `tile`.

use crate::machine::Context;
use crate::{Status, settings};
use nvcd_sys::{self as sys, CUfunction, CUlaunchAttribute, CUlaunchAttributeValue};
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

pub type Arguments = *mut *mut c_void;

pub struct Function {
    pub name: &'static CStr,
    pub context: &'static Context,
    pub module: usize,
    pub is_loaded: AtomicBool,
    /// Each parameter's offset and size.
    parameters: Vec<(usize, usize)>,
    takes_digit: bool,
    needs_cluster: bool,
    needs_shared: bool,
    most_shared: AtomicU32,
    registers: u32,
    static_shared: u32,
}

impl Function {
    pub unsafe fn from(handle: CUfunction) -> Result<&'static Self, u32> {
        handle.cast::<Self>().as_ref().ok_or(sys::CUDA_ERROR_INVALID_HANDLE)
    }

    fn read(ptx: &str, name: &CStr, context: &'static Context) -> Self {
        let declared = ptx.split_once(&format!(".entry {}(", name.to_string_lossy()));
        let usual = if name == c"idle" { "" } else { ".param .u64" };
        let list = declared.and_then(|it| it.1.split(')').next()).unwrap_or(usual);
        let mut end = 0_usize;
        let place = |parameter: &str| {
            let size = if parameter.contains("64") { 8 } else { 4 };
            end = end.next_multiple_of(size) + size;
            (end - size, size)
        };
        let number_after = |mark| {
            ptx.split_once(mark)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
        };
        Self {
            registers: number_after(".maxnreg ").unwrap_or(16),
            static_shared: number_after(" tile[").unwrap_or(0),
            name: Box::leak(CString::from(name).into_boxed_c_str()),
            context,
            module: 0,
            is_loaded: AtomicBool::new(!settings::is_loading_lazy()),
            parameters: list.split(".param").skip(1).map(place).collect(),
            takes_digit: list.contains("digit"),
            needs_cluster: ptx.contains(".explicitcluster"),
            needs_shared: ptx.contains(".extern .shared"),
            most_shared: AtomicU32::new(48 << 10),
        }
    }
}

/// A function with all that it was launched with.
#[derive(Clone)]
pub struct Kernel {
    pub function: &'static Function,
    /// The grid, then the block.
    pub shape: [u32; 6],
    pub shared: u32,
    pub arguments: Vec<u64>,
    pub attributes: Vec<CUlaunchAttribute>,
}

pub enum Ending {
    Returns,
    /// Once the word at this address is set.
    Awaits(u64),
    Faults,
}

/// The buffer that a launch's `extra` list gives in place of separate arguments.
unsafe fn packed(mut extra: Arguments) -> Option<*const u8> {
    const BUFFER_POINTER: usize = 1;
    while !extra.is_null() && !(*extra).is_null() {
        if *extra as usize == BUFFER_POINTER {
            return Some((*extra.add(1)).cast());
        }
        extra = extra.add(2);
    }
    None
}

impl Kernel {
    pub unsafe fn new(
        function: CUfunction,
        shape: [u32; 6],
        shared: u32,
        separate: Arguments,
        extra: Arguments,
    ) -> Result<Self, u32> {
        let function = Function::from(function)?;
        let copy = |(index, &(offset, size)): (usize, &(usize, usize))| {
            let from = match (separate.is_null(), packed(extra)) {
                (false, None) => (*separate.add(index)).cast_const().cast(),
                (true, Some(buffer)) => buffer.add(offset),
                _ => return Err(sys::CUDA_ERROR_INVALID_VALUE),
            };
            let mut bytes = [0; 8];
            bytes.as_mut_ptr().copy_from(from, size);
            Ok(u64::from_le_bytes(bytes))
        };
        let arguments =
            function.parameters.iter().enumerate().map(copy).collect::<Result<_, _>>()?;
        let kernel = Self { function, shape, shared, arguments, attributes: Vec::new() };
        let fits = kernel.warps() > 0
            && kernel.threads() <= 1024
            && shared <= function.most_shared.load(Ordering::Relaxed);
        if fits { Ok(kernel) } else { Err(sys::CUDA_ERROR_INVALID_VALUE) }
    }

    fn threads(&self) -> u64 {
        self.shape[3..].iter().map(|&it| u64::from(it)).product()
    }

    pub fn warps(&self) -> u64 {
        let blocks: u64 = self.shape[..3].iter().map(|&it| u64::from(it)).product();
        blocks * self.threads().div_ceil(32)
    }

    /// All zeros if it was never set.
    pub fn attribute(&self, id: u32) -> CUlaunchAttributeValue {
        self.attributes.iter().rfind(|it| it.id == id).map(|it| it.value).unwrap_or_default()
    }

    /// Whether the attribute's first field is set.
    pub fn has(&self, id: u32) -> bool {
        unsafe { self.attribute(id).cooperative != 0 }
    }

    pub unsafe fn act(&self) -> Ending {
        let Function { name, takes_digit, needs_cluster, needs_shared, .. } = *self.function;
        let name = name.to_string_lossy();
        require!(
            !needs_cluster || self.has(sys::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION),
            "{name} was launched without its cluster's size"
        );
        require!(
            !name.contains("cooperative") || self.has(sys::CU_LAUNCH_ATTRIBUTE_COOPERATIVE),
            "{name} was launched without the cooperative attribute"
        );
        require!(!needs_shared || self.shared > 0, "{name} was launched without its shared memory");
        if name == "faulty" {
            return Ending::Faults;
        }
        let Some(&address) = self.arguments.first() else { return Ending::Returns };
        let word = address as *mut u32;
        match &*name {
            "idle" => {}
            "twice" => *word *= 2,
            _ if name.contains("waiter") => return Ending::Awaits(address),
            _ if takes_digit => {
                *word = (*word).wrapping_mul(31).wrapping_add(self.arguments[1] as u32)
            }
            _ => _ = AtomicU32::from_ptr(word).fetch_add(1, Ordering::SeqCst),
        }
        Ending::Returns
    }
}

fn only_shared_limit(attribute: u32) -> Status {
    let is_known = attribute == sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    if is_known { Ok(()) } else { Err(sys::CUDA_ERROR_INVALID_VALUE) }
}

exports! {
    fn cuModuleLoadData(module: &mut *mut String, image: *const c_char) {
        let context = Context::current()?;
        crate::callbacks::around(crate::callbacks::Call::plain(sys::cbid::cuModuleLoadData), || crate::loading::load_module(context))?;
        let ptx = if image.is_null() { c"" } else { CStr::from_ptr(image) };
        *module = Box::into_raw(Box::new(ptx.to_string_lossy().into()));
        let loaded = if settings::has_quirk("lines_when_profiled") { b"cubin" } else { crate::sass::cubin() };
        crate::callbacks::module_event(sys::CUPTI_CBID_RESOURCE_MODULE_LOADED, context, loaded);
        crate::sanitizer::module_loaded(*module as usize, crate::sass::cubin());
        Ok(())
    }

    fn cuModuleUnload(module: *mut String) {
        let context = Context::current()?;
        crate::callbacks::module_event(sys::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, context, crate::sass::cubin());
        crate::pc::module_unloaded(context);
        drop(Box::from_raw(module));
        Ok(())
    }

    fn cuModuleGetFunction(function: &mut *mut Function, module: *const String, name: *const c_char) {
        let read = Function::read(module.as_ref().map_or("", |it| it), CStr::from_ptr(name), Context::current()?);
        *function = Box::into_raw(Box::new(Function { module: module as usize, ..read }));
        Ok(())
    }

    fn cuKernelGetFunction(function: &mut CUfunction, kernel: CUfunction) {
        Function::from(kernel).map(|_| *function = kernel)
    }

    fn cuFuncGetName(name: &mut *const c_char, function: CUfunction) {
        Function::from(function).map(|it| *name = it.name.as_ptr())
    }

    fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: &mut usize, size: Option<&mut usize>) {
        let found = Function::from(function)?.parameters.get(index).ok_or(sys::CUDA_ERROR_INVALID_VALUE)?;
        (*offset, *size.unwrap_or(&mut 0)) = *found;
        Ok(())
    }

    fn cuFuncGetAttribute(value: &mut u32, attribute: u32, function: CUfunction) {
        let function = Function::from(function)?;
        *value = match attribute {
            sys::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.most_shared.load(Ordering::Relaxed),
            sys::CU_FUNC_ATTRIBUTE_NUM_REGS => function.registers,
            sys::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => function.static_shared,
            sys::CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET => function.needs_cluster.into(),
            sys::CU_FUNC_ATTRIBUTE_MAX.. => return Err(sys::CUDA_ERROR_INVALID_VALUE),
            _ => 0,
        };
        Ok(())
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: &mut u32, function: CUfunction, threads: u32, dynamic: usize) {
        let function = Function::from(function)?;
        require!(function.is_loaded.load(Ordering::SeqCst), "a question loaded a kernel before its launch");
        let warps = threads.div_ceil(32);
        let by_registers = 512 / function.registers.next_multiple_of(8) * 4 / warps;
        let by_shared = (228 << 10) / (function.static_shared + dynamic as u32 + 1024).next_multiple_of(128);
        *blocks = by_registers.min(by_shared).min(64 / warps).min(32);
        Ok(())
    }

    fn cuFuncSetAttribute(function: CUfunction, attribute: u32, value: u32) {
        only_shared_limit(attribute)?;
        Function::from(function).map(|it| it.most_shared.store(value, Ordering::Relaxed))
    }
}
