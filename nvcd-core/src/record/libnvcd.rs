//! Whether the program uses libnvcd's calls, and the times that those report.

use crate::os;
use crate::regions::{RegionStack, Visit};
use nvcd_records::names::printable;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

const TIME_RUN: u32 = 1;
const TIME_KERNEL: u32 = 2;
const TIME_REGION: u32 = 4;
const MAX_TIME_BYTES: usize = 64 << 20;

static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static TIME_FLAGS: AtomicU32 = AtomicU32::new(0);
static TIMES: Mutex<Times> =
    Mutex::new(Times { open: Vec::new(), report: String::new(), bytes: 0 });

struct Times {
    /// The kernels' lines of each open visit, which go under its own line when it ends.
    open: Vec<(u64, String)>,
    report: String,
    bytes: usize,
}

pub fn note_use() {
    IS_IN_USE.store(true, Ordering::Relaxed);
}

pub fn is_in_use() -> bool {
    IS_IN_USE.load(Ordering::Relaxed)
}

pub fn set_time_flags(flags: u32) {
    TIME_FLAGS.store(flags, Ordering::Relaxed);
}

/// CUPTI does not time its passes one by one, so each run gets an equal share.
pub fn time_kernel(stack: &RegionStack, took: Duration, runs: usize) {
    let flags = TIME_FLAGS.load(Ordering::Relaxed);
    let Some(visit) = stack.libnvcd_visit().filter(|_| flags & (TIME_KERNEL | TIME_RUN) != 0)
    else {
        return;
    };
    let mut depth = usize::from(flags & TIME_REGION != 0);
    let mut text = String::new();
    if flags & TIME_KERNEL != 0 {
        text += &time_line(depth, "kernel", took);
        depth += 1;
    }
    if flags & TIME_RUN != 0 {
        text += &time_line(depth, "run", took / runs as u32).repeat(runs);
    }
    let mut times = TIMES.lock();
    if times.has_room_for(&text) {
        match times.open.iter_mut().find(|open| open.0 == visit.id) {
            Some((_, lines)) => *lines += &text,
            None => times.open.push((visit.id, text)),
        }
    }
}

pub fn time_region(visit: &Visit) {
    let mut times = TIMES.lock();
    let own = time_line(0, &format!("region {}", printable(&visit.name)), visit.began.elapsed());
    if TIME_FLAGS.load(Ordering::Relaxed) & TIME_REGION != 0 && times.has_room_for(&own) {
        times.report += &own;
    }
    if let Some(at) = times.open.iter().position(|open| open.0 == visit.id) {
        let (_, kernels) = times.open.swap_remove(at);
        times.report += &kernels;
    }
}

pub fn print_times() {
    let mut times = TIMES.lock();
    let report = std::mem::take(&mut times.report);
    times.bytes -= report.len();
    os::print(&report);
}

fn time_line(depth: usize, what: &str, took: Duration) -> String {
    format!("{}[HOOK TIME {what}] {} seconds\n", "\t".repeat(depth), took.as_secs_f64())
}

impl Times {
    fn has_room_for(&mut self, text: &str) -> bool {
        let has_room = self.bytes + text.len() <= MAX_TIME_BYTES;
        if has_room {
            self.bytes += text.len();
        } else {
            os::say_once(
                "64 MB of times are waiting, and more are dropped. Call libnvcd_time_report() more often",
            );
        }
        has_room
    }
}
