//! The process's one CUPTI.

use super::{locate, support};
use crate::cuda::Driver;
use crate::error::{Error, INSTALL_CUPTI, Result};
use crate::os::ffi::{loader_message, text};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static CUPTI: OnceLock<Result<&'static Cupti>> = OnceLock::new();

pub struct Cupti {
    pub(in crate::cuda) raw: nvcd_sys::Cupti,
    pub path: PathBuf,
    profiler: OnceLock<Result<()>>,
}

impl Cupti {
    /// Finds and loads a copy that suits `driver` and the machine's GPUs, or else the `named` file, once.
    pub fn get(driver: Option<&Driver>, named: Option<&Path>) -> Result<&'static Self> {
        let major = driver.map(|driver| driver.version / 1000);
        Self::find(named, major, || major.is_some() && support::has_gpu_before_turing())
    }

    /// Finds a copy that has the Event and Metric API, if there is one and none is loaded yet.
    pub fn get_for_events(named: Option<&Path>) -> Result<&'static Self> {
        Self::find(named, None, || true)
    }

    pub(super) fn loaded() -> Option<&'static Self> {
        CUPTI.get()?.clone().ok()
    }

    fn find(
        named: Option<&Path>,
        driver_major: Option<u32>,
        needs_events: impl Fn() -> bool,
    ) -> Result<&'static Self> {
        let best = || {
            let (mut faults, mut too_old) = (String::new(), None);
            for candidate in locate::candidates(named, driver_major, needs_events) {
                match candidate.and_then(|path| Self::open(&path)) {
                    // Before CUDA 12 none has the Range Profiler, so none is better than the first.
                    Ok(cupti)
                        if cupti.has_range_profiler() || driver_major.is_some_and(|it| it < 12) =>
                    {
                        return Ok(cupti);
                    }
                    Ok(cupti) => _ = too_old.get_or_insert(cupti),
                    Err(fault) if fault.is_empty() => {}
                    Err(fault) => {
                        faults += &format!("{} {fault}", if faults.is_empty() { ":" } else { ";" })
                    }
                }
            }
            too_old.ok_or(Error::NoCupti(faults))
        };
        CUPTI.get_or_init(best).clone()
    }

    pub fn has_range_profiler(&self) -> bool {
        self.raw.cuptiRangeProfilerEnable.is_ok()
    }

    /// The fault is empty for a bare name that the loader does not know.
    fn open(path: &Path) -> std::result::Result<&'static Self, String> {
        // SAFETY: this runs the initialisers of a library that the user or the system installed as CUPTI.
        let raw =
            unsafe { nvcd_sys::Cupti::new(path) }.map_err(|fault| match path.is_absolute() {
                true => loader_message(&fault),
                false => String::new(),
            })?;
        let address = raw.cuptiGetVersion.as_ref().map(|function| *function as usize);
        let path = address.ok().and_then(crate::os::file_holding).unwrap_or_else(|| path.into());
        // Leaked even if it is of no use: CUPTI must never be unloaded.
        let cupti: &Self = Box::leak(Box::new(Self { raw, path, profiler: OnceLock::new() }));
        if cupti.raw.cuptiSubscribe.is_err() {
            return Err(format!("{} is not CUPTI", cupti.path.display()));
        }
        // CUPTI opens this by bare name, and would find none or another version's.
        let paths = cupti.path.canonicalize().into_iter().chain([cupti.path.clone()]);
        if let Some(helper) = paths
            .map(|path| path.with_file_name("libnvperf_host.so"))
            .find(|file| file.exists() && cupti.has_range_profiler())
        {
            // SAFETY: as for CUPTI, of which this is a part.
            std::mem::forget(unsafe { Library::open(Some(&helper), RTLD_LAZY | RTLD_GLOBAL) });
        }
        Ok(cupti)
    }

    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: it writes one u32.
        let _ = unsafe { call!(self, cuptiGetVersion(&mut version)) };
        version
    }

    /// Needed before anything that touches a device. The driver must have started.
    pub(super) fn start_profiler(&self) -> Result<()> {
        // SAFETY: the struct holds no pointers.
        let start = || unsafe {
            call_with!(self, cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params {})
        };
        self.profiler.get_or_init(|| start().map(drop)).clone()
    }

    pub(in crate::cuda) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == nvcd_sys::CUPTI_SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: it leaves `name` null or points it at a static string.
        let name = unsafe {
            let _ =
                self.raw.cuptiGetResultString.as_ref().map(|describe| describe(code, &mut name));
            text(name)
        };
        Err(Error::Cupti { call, code, name: format!("{name} {code}").trim().into() })
    }

    pub(in crate::cuda) fn lacks(&self, symbol: &'static str) -> Error {
        Error::TooOld { library: self.path.display().to_string(), symbol, cure: INSTALL_CUPTI }
    }
}
