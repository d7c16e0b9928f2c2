//! Time that a thread spends inside nvcd, and that is not to be counted as nvcd's cost.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static EXCUSED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// For a wait in which the GPU did the program's own work, or for time that is counted elsewhere.
pub fn excuse(time: Duration) {
    EXCUSED.set(EXCUSED.get().saturating_add(time));
}

/// Runs `act`, and excuses and gives the part of its time that was not excused within it.
pub fn excusing<T>(act: impl FnOnce() -> T) -> (T, Duration) {
    let (began, before) = (Instant::now(), EXCUSED.get());
    let result = act();
    let own = began.elapsed().saturating_sub(EXCUSED.get() - before);
    excuse(own);
    (result, own)
}
