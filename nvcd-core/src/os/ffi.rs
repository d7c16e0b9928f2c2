//! C strings, in and out.

use std::ffi::{CStr, CString, c_char};

/// Empty if `text` holds a NUL, which the callee then rejects as it does any bad name.
pub fn c_string(text: &str) -> CString {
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
pub unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { c_bytes(pointer) }).into()
}

/// What `dlerror` said, which libloading keeps as the error's source.
pub fn loader_message(fault: &libloading::Error) -> String {
    std::error::Error::source(fault).map_or_else(|| fault.to_string(), ToString::to_string)
}
