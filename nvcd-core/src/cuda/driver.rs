//! The CUDA driver: devices, contexts, and waiting for the GPU with a limit.

use crate::error::{Error, Result};
use crate::os::ffi::{loader_message, text};
use nvcd_records::Device;
use nvcd_sys as sys;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;

pub struct Driver {
    pub(super) raw: sys::Driver,
    /// 13000 for CUDA 13.0.
    pub version: u32,
}

/// A context's handle. The driver reuses addresses, so compare ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    pub(super) handle: sys::CUcontext,
    pub id: u32,
}

// SAFETY: the driver lets any thread use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub fn is_null(self) -> bool {
        self.handle.is_null()
    }

    /// CUPTI names a context that is ending by its address alone.
    pub fn has_address_of(self, other: Self) -> bool {
        self.handle == other.handle
    }
}

/// A stream's handle, with the per-thread default stream told from the legacy one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub(super) usize);

impl Stream {
    pub const PER_THREAD: Self = Self(2);

    /// The legacy default stream cannot be captured.
    pub fn is_legacy(self) -> bool {
        self.0 < 2
    }

    /// Equal for two handles just if they mean one stream, each on the thread that asks.
    pub fn identity(self) -> usize {
        match self {
            Self::PER_THREAD => OWN_CALLS.with(|it| std::ptr::from_ref(it) as usize),
            _ if self.is_legacy() => 0,
            _ => self.0,
        }
    }
}

/// Where the program gives work to the driver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queue {
    pub context: Context,
    pub stream: Stream,
}

thread_local! {
    /// How many [`Entered`] guards this thread holds.
    static OWN_CALLS: Cell<u32> = const { Cell::new(0) };
}

/// Whether this thread's calls to the driver are an engine's, and so not the program's.
pub fn is_own_call() -> bool {
    OWN_CALLS.get() > 0
}

impl Driver {
    /// Loads libcuda, once, without starting it.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        let load = || {
            // SAFETY: this runs the initialisers of the library that any CUDA program loads.
            let raw = unsafe { sys::Driver::new("libcuda.so.1") };
            let raw = raw.map_err(|fault| Error::NoDriver(loader_message(&fault)))?;
            let mut driver = Self { raw, version: 0 };
            let mut version = 0;
            // SAFETY: it writes one int.
            unsafe { call!(driver, cuDriverGetVersion(&mut version)) }?;
            driver.version = version as u32;
            Ok(driver)
        };
        DRIVER.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Loads and starts the driver. Not for use inside a program, which does that itself.
    pub fn start() -> Result<&'static Self> {
        let driver = Self::get()?;
        // SAFETY: it takes no pointers.
        unsafe { call!(driver, cuInit(0)) }?;
        Ok(driver)
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        (0..self.device_count()?).map(|ordinal| self.device(ordinal)).collect()
    }

    fn device_count(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        Ok(count as u32)
    }

    pub fn device(&self, ordinal: u32) -> Result<Device> {
        let visible = self.device_count()?;
        if ordinal >= visible {
            return Err(Error::NoSuchDevice { asked: ordinal, visible });
        }
        let mut name = [0; 256];
        let mut uuid = sys::CUuuid::default();
        // SAFETY: each writes within its buffer, and the name's last byte stays NUL.
        let name = unsafe {
            match self.raw.cuDeviceGetUuid_v2 {
                Ok(_) => call!(self, cuDeviceGetUuid_v2(&mut uuid, ordinal as i32)),
                Err(_) => call!(self, cuDeviceGetUuid(&mut uuid, ordinal as i32)),
            }?;
            call!(self, cuDeviceGetName(name.as_mut_ptr(), name.len() as i32 - 1, ordinal as i32))?;
            text(name.as_ptr())
        };
        let hex: String = uuid.bytes.iter().map(|&byte| format!("{:02x}", byte as u8)).collect();
        let pieces = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        let compute_capability = [
            self.attribute(ordinal, sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.attribute(ordinal, sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ];
        let sms = self.attribute(ordinal, sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).ok();
        Ok(Device {
            ordinal,
            uuid: format!("GPU-{}", pieces.join("-")),
            name,
            compute_capability,
            sms,
        })
    }

    pub(super) fn attribute(&self, ordinal: u32, attribute: u32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuDeviceGetAttribute(&mut value, attribute, ordinal as i32)) }?;
        Ok(value as u32)
    }

    /// The device of the calling thread's context.
    pub fn current_device(&self) -> Result<u32> {
        let mut device = 0;
        // SAFETY: it writes one int.
        unsafe { call!(self, cuCtxGetDevice(&mut device)) }?;
        Ok(device as u32)
    }

    /// Makes `context` current on this thread until the guard goes.
    pub fn enter(&'static self, context: Context) -> Result<Entered> {
        let mut current = null_mut();
        // SAFETY: the first call writes one handle, and the driver checks the other's.
        unsafe {
            if call!(self, cuCtxGetCurrent(&mut current)).is_ok() && current == context.handle {
                return Ok(Entered::new(None));
            }
            call!(self, cuCtxPushCurrent_v2(context.handle))?;
        }
        Ok(Entered::new(Some(self)))
    }

    /// An error counts as capturing, since that is the side on which nothing breaks.
    pub fn is_capturing(&self, stream: Stream) -> bool {
        let mut status = sys::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the program is passing this very handle to the driver.
        let asked = unsafe { call!(self, cuStreamIsCapturing(stream.0 as _, &mut status)) };
        asked.is_err() || status != sys::CU_STREAM_CAPTURE_STATUS_NONE
    }

    /// No graph may be being captured, since asking would break that.
    pub fn has_work(&self, stream: Stream) -> bool {
        // SAFETY: the program is passing this very handle to the driver.
        let ask = |query: &unsafe extern "C" fn(_) -> _| unsafe { query(stream.0 as _) };
        self.raw.cuStreamQuery.as_ref().is_ok_and(|it| ask(it) == sys::CUDA_ERROR_NOT_READY)
    }

    /// False for a `CUkernel`, which cannot be asked about without loading it.
    pub fn is_loaded(&self, kernel: usize) -> bool {
        let mut state = sys::CU_FUNCTION_LOADING_STATE_UNLOADED;
        // SAFETY: the program is passing this very handle to the driver, which tells the two kinds apart.
        let asked = unsafe { call!(self, cuFuncIsLoaded(&mut state, kernel as _)) };
        // A driver that is too old for the question cannot be told to load either.
        state == sys::CU_FUNCTION_LOADING_STATE_LOADED || matches!(asked, Err(Error::TooOld { .. }))
    }

    /// Does now what a first launch would do inside the driver. A failure is left for the launch to meet.
    pub fn load(&self, kernel: usize) {
        // SAFETY: the handle is the driver's own.
        let _ = self.function_of(kernel).and_then(|it| unsafe { call!(self, cuFuncLoad(it)) });
    }

    /// A launch takes a `CUfunction` or a `CUkernel`.
    pub(super) fn function_of(&self, kernel: usize) -> Result<sys::CUfunction> {
        let (mut function, mut state) = (kernel as sys::CUfunction, 0);
        // SAFETY: the program is passing this very handle to the driver, which tells the two kinds apart.
        unsafe {
            call!(self, cuFuncIsLoaded(&mut state, function))
                .or_else(|_| call!(self, cuKernelGetFunction(&mut function, kernel as _)))?;
        }
        Ok(function)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    pub(super) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == sys::CUDA_SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: it leaves `name` null or points it at a static string.
        let name = unsafe {
            let _ = self.raw.cuGetErrorName.as_ref().map(|describe| describe(code, &mut name));
            text(name)
        };
        Err(Error::Driver {
            call,
            code,
            name: if name.is_empty() { "an error".into() } else { name },
        })
    }

    pub(super) fn lacks(&self, symbol: &'static str) -> Error {
        Error::TooOld {
            library: "the NVIDIA driver".into(),
            symbol,
            cure: "Install a driver for CUDA 10.1 or newer",
        }
    }
}

/// Holds the driver if a context was pushed, and so has to be popped.
pub struct Entered(Option<&'static Driver>);

impl Entered {
    pub fn new(pushed_with: Option<&'static Driver>) -> Self {
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        Self(pushed_with)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        if let Some(driver) = self.0 {
            // SAFETY: it undoes the push in `enter`, and accepts null.
            let _ = unsafe { call!(driver, cuCtxPopCurrent_v2(null_mut())) };
        }
    }
}

/// A point in a context's work that can be polled, where synchronising could wait for ever.
pub struct Marker {
    driver: &'static Driver,
    context: Context,
    event: sys::CUevent,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Marker {}

impl Marker {
    /// `context` must be current. The event goes with the context, so nothing frees it.
    pub fn new(driver: &'static Driver, context: Context) -> Result<Self> {
        let mut event = null_mut();
        // SAFETY: it writes one handle.
        unsafe { call!(driver, cuEventCreate(&mut event, sys::CU_EVENT_DISABLE_TIMING)) }?;
        Ok(Self { driver, context, event })
    }

    /// Puts the marker after all the work that the context has now.
    pub fn place(&mut self) -> Result<()> {
        if self.driver.raw.cuCtxRecordEvent.is_err() {
            // Drivers before 555 can only wait without a limit. An unplaced event reads as reached.
            return self.driver.synchronize();
        }
        // SAFETY: the event belongs to this context, which is alive.
        unsafe { call!(self.driver, cuCtxRecordEvent(self.context.handle, self.event)) }
    }

    pub fn is_reached(&self) -> Result<bool> {
        let query =
            self.driver.raw.cuEventQuery.as_ref().map_err(|_| self.driver.lacks("cuEventQuery"))?;
        // SAFETY: the event is alive.
        match unsafe { query(self.event) } {
            sys::CUDA_ERROR_NOT_READY => Ok(false),
            code => self.driver.check("cuEventQuery", code).map(|()| true),
        }
    }
}
