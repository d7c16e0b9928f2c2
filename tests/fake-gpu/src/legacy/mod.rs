//! The Event and Metric API on a V100. Names and ids come from the real CUPTI 12.

mod groups;
mod metrics;
mod tables;

pub use groups::{count, is_in_use, is_replaying, require_none_left};

/// Copies as much as fits, and says nothing about the rest.
unsafe fn give<T: Copy>(items: &[T], size: &mut usize, to: *mut T) -> crate::Status {
    let count = items.len().min(*size / size_of::<T>());
    to.copy_from(items.as_ptr(), count);
    *size = count * size_of::<T>();
    Ok(())
}

/// Sizes are in bytes.
unsafe fn given<'a, T>(from: *const T, size: usize) -> &'a [T] {
    require!(size > 0 && size.is_multiple_of(size_of::<T>()), "an array's size is not in bytes");
    std::slice::from_raw_parts(from, size / size_of::<T>())
}
