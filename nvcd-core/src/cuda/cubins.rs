//! The program's compiled code, and the source line of an instruction in it.

use super::Cupti;
use crate::os::ffi::{c_string, text};
use nvcd_sys as sys;
use parking_lot::Mutex;
use rustc_hash::FxHasher;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// The loaded cubins that have line information, by checksum.
static CUBINS: Mutex<BTreeMap<u32, Box<[u8]>>> = Mutex::new(BTreeMap::new());
/// A digest of each cubin that has been profiled.
static PROFILED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
static ARE_LINES_WANTED: AtomicBool = AtomicBool::new(false);
static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// Until this is called no cubin is kept.
pub fn want_lines() {
    ARE_LINES_WANTED.store(true, Ordering::Relaxed);
}

/// CUPTI hands a cubin over at every launch that it profiles, and reading megabytes each time would
/// slow the program several times over. So one is known by its module, its size and parts of it.
pub fn was_profiled_before(module: u32, cubin: &[u8]) -> bool {
    const PARTS: usize = 32;
    const PART_BYTES: usize = 64;
    let mut digest = FxHasher::default();
    (module, cubin.len(), ARE_LINES_WANTED.load(Ordering::Relaxed)).hash(&mut digest);
    for part in cubin.chunks((cubin.len() / PARTS).max(PART_BYTES)) {
        part[..part.len().min(PART_BYTES)].hash(&mut digest);
    }
    !PROFILED.lock().insert(digest.finish())
}

pub fn note_unload() {
    UNLOADS.fetch_add(1, Ordering::Relaxed);
}

/// After each, other code can take the addresses of the code that went.
pub fn unloads() -> u64 {
    UNLOADS.load(Ordering::Relaxed)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub cubin: u32,
    pub function: String,
    pub offset: u32,
}

impl Cupti {
    /// The driver frees a cubin once it is loaded, so lines can be found only in a copy.
    /// Gives the checksum of one that is kept.
    pub fn keep_cubin(&self, cubin: &[u8]) -> Option<u32> {
        const SECTION: &[u8] = b".debug_line";
        if !ARE_LINES_WANTED.load(Ordering::Relaxed) {
            return None;
        }
        let mut params = sys::CUpti_GetCubinCrcParams {
            size: size_of::<sys::CUpti_GetCubinCrcParams>(),
            cubinSize: cubin.len(),
            cubin: cubin.as_ptr().cast(),
            cubinCrc: 0,
        };
        // SAFETY: each call reads within the slices that it is given.
        unsafe {
            let has_lines = !libc::memmem(
                cubin.as_ptr().cast(),
                cubin.len(),
                SECTION.as_ptr().cast(),
                SECTION.len(),
            )
            .is_null();
            has_lines.then(|| call!(self, cuptiGetCubinCrc(&mut params)))?.ok()?;
        }
        CUBINS.lock().entry(params.cubinCrc as u32).or_insert_with(|| cubin.into());
        Some(params.cubinCrc as u32)
    }

    /// The source file and line of the instruction at `address`.
    pub fn source_of(&self, address: &Address) -> Option<(String, u32)> {
        let (cubins, function) = (CUBINS.lock(), c_string(&address.function));
        let cubin = cubins.get(&address.cubin)?;
        let mut params = sys::CUpti_GetSassToSourceCorrelationParams {
            size: size_of::<sys::CUpti_GetSassToSourceCorrelationParams>(),
            cubin: cubin.as_ptr().cast(),
            cubinSize: cubin.len(),
            functionName: function.as_ptr(),
            pcOffset: address.offset.into(),
            ..Default::default()
        };
        // SAFETY: the inputs outlive the call, and the two names that it gives are the caller's to free.
        let [folder, file] = unsafe {
            call!(self, cuptiGetSassToSourceCorrelation(&mut params)).ok()?;
            [params.dirName, params.fileName].map(|name| {
                let copy = text(name);
                libc::free(name.cast());
                copy
            })
        };
        (params.lineNumber > 0 && !file.is_empty())
            .then(|| (Path::new(&folder).join(file).display().to_string(), params.lineNumber))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_profiled_cubin_is_new_once_even_under_anothers_module() {
        let cubins = [(1, 0, 1 << 20), (2, 0, 1 << 20), (1, 7, 1 << 20), (1, 0, 10), (1, 0, 0)];
        let seen = |(module, byte, size)| was_profiled_before(module, &vec![byte; size]);
        assert_eq!([cubins.map(seen), cubins.map(seen)], [[false; 5], [true; 5]]);
    }
}
