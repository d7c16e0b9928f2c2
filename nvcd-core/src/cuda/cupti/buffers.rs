//! Memory that CUPTI is lent pointers into.

use crate::os::ffi::c_string;
use std::ffi::{CString, c_char};

/// Bytes that stay 8-aligned and in place, since CUPTI keeps pointers into its images.
#[derive(Clone)]
pub struct Image {
    words: Box<[u64]>,
    pub(super) len: usize,
}

impl Image {
    pub(super) fn zeroed(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(8)].into(), len }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold at least `len` bytes.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and any bytes make a word.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr(), self.len) }
    }

    pub(super) fn as_ptr(&self) -> *const u8 {
        self.words.as_ptr().cast()
    }

    pub(super) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.words.as_mut_ptr().cast()
    }
}

/// Metric names as CUPTI takes them.
pub struct Names {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

// SAFETY: the pointers lead only into `_owned`, which never changes.
unsafe impl Send for Names {}
// SAFETY: as above.
unsafe impl Sync for Names {}

impl Names {
    pub fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Self {
        let owned: Vec<CString> = names.into_iter().map(|name| c_string(name.as_ref())).collect();
        Self { pointers: owned.iter().map(|name| name.as_ptr()).collect(), _owned: owned }
    }

    pub(super) fn len(&self) -> usize {
        self.pointers.len()
    }

    /// CUPTI's signatures want it mutable, but it only reads.
    pub(super) fn as_ptr(&self) -> *mut *const c_char {
        self.pointers.as_ptr().cast_mut()
    }
}
