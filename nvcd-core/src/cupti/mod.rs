//! Thin owned wrappers, a file per API of the driver and CUPTI.
#![allow(unsafe_code)]

/// Calls a symbol that may be absent, and turns its status into a `Result`.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {
        match &$library.raw.$name {
            Ok(function) => $library.check(stringify!($name), function($($argument),*)),
            Err(_) => Err($library.lacks(stringify!($name))),
        }
    };
}

/// Calls a CUPTI function that takes one parameter struct, and gives the struct back.
macro_rules! call_with {
    ($cupti:expr, $name:ident, $params:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        #[allow(clippy::needless_update)]
        let mut params = nvcd_sys::$params { $($field: $value,)* ..nvcd_sys::Params::sized() };
        call!($cupti, $name(&mut params)).map(|()| params)
    }};
}

pub mod activity;
pub mod callbacks;
pub mod driver;
pub mod event_groups;
pub mod event_tables;
pub mod host;
pub mod kernels;
mod library;
mod locate;
pub mod nvml;
pub mod pm;
pub mod range;
pub mod sample_image;
pub mod sass;
mod support;

pub use driver::{Context, Driver};
pub use library::Cupti;
pub use support::is_before_turing;

use std::ffi::{CStr, CString, c_char};

/// Bytes that stay 8-aligned and in place, since CUPTI keeps pointers into its images.
#[derive(Clone)]
pub struct Image {
    words: Box<[u64]>,
    len: usize,
}

impl Image {
    fn zeroed(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(8)].into(), len }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the words hold at least `len` bytes.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and any bytes make a word.
        unsafe { std::slice::from_raw_parts_mut(self.as_mut_ptr(), self.len) }
    }

    fn as_ptr(&self) -> *const u8 {
        self.words.as_ptr().cast()
    }

    fn as_mut_ptr(&mut self) -> *mut u8 {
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

    fn len(&self) -> usize {
        self.pointers.len()
    }

    /// CUPTI's signatures want it mutable, but it only reads.
    fn as_ptr(&self) -> *mut *const c_char {
        self.pointers.as_ptr().cast_mut()
    }
}

/// Empty if it holds a NUL, which CUPTI then rejects as it does any bad name.
fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// # Safety
/// `pointer` is null or leads to a C string that outlives `'a`.
pub unsafe fn c_bytes<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}

/// # Safety
/// `pointer` is null or leads to a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { c_bytes(pointer) }).into()
}
