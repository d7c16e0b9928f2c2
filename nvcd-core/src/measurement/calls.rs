//! Which of the driver's calls this thread is inside.

use std::cell::Cell;

thread_local! {
    /// Launch calls can nest, and only the outermost is the program's.
    pub static LAUNCH_DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// A signal handler that calls `exit` can bring a thread here with its GPU's lock held.
pub fn is_inside_launch() -> bool {
    LAUNCH_DEPTH.get() > 0
}
