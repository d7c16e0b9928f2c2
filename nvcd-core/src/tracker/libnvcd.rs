//! The lines that libnvcd printed, which its users' scripts parse.

use super::regions::{Place, Visit};
use super::{Planned, Tracker};
use crate::os;
use crate::plan::{Schedule, over_rollups};
use nvcd_records::names::printable;
use nvcd_records::{Formula, Quality, Reading};
use parking_lot::Mutex;
use std::fmt::Write;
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

pub fn prints_lines(tracker: &Tracker) -> bool {
    IS_IN_USE.load(Ordering::Relaxed) && tracker.folder.is_none()
}

/// For each metric of a plan: its formula, and an event's formulas for SUM, AVG, MAX and MIN.
pub struct Lines(Vec<(Formula, Option<[Option<Formula>; 4]>)>);

impl Lines {
    pub fn new(schedule: &Schedule) -> Self {
        let line = |(metric, &is_event): (&nvcd_records::Metric, &bool)| {
            let formula = Formula::parse(&metric.formula).expect("nvcd wrote it");
            let mut rollups = over_rollups(&formula);
            rollups[0].get_or_insert(formula.clone());
            (formula, is_event.then_some(rollups))
        };
        Self(schedule.plan.metrics.iter().zip(&schedule.is_event).map(line).collect())
    }
}

pub fn print_reading(planned: &Planned, place: &Place, reading: &Reading) {
    let (Some(lines), Some(visit)) = (&planned.lines, place.libnvcd_visit()) else { return };
    let positions: rustc_hash::FxHashMap<&str, usize> =
        planned.schedule.stored_group(reading.group).zip(0..).collect();
    let figure = |formula: Option<&Formula>| {
        let value =
            formula.and_then(|it| it.evaluate(&mut |name| reading.values[*positions.get(name)?]));
        value.map_or("missing".into(), |value| value.to_string())
    };

    let (mut text, mut index) = (String::new(), 0);
    for (metric, (formula, rollups)) in planned.schedule.plan.metrics.iter().zip(&lines.0) {
        // Under rotation, the others are another launch's.
        let inputs: Option<Vec<usize>> =
            formula.names().iter().map(|name| positions.get(name).copied()).collect();
        index += usize::from(rollups.is_none());
        let Some(inputs) = inputs else { continue };
        let name = printable(&metric.name);
        let _ = match rollups {
            Some(rollups) => {
                let [sum, avg, max, min] =
                    rollups.each_ref().map(|formula| figure(formula.as_ref()));
                writeln!(
                    text,
                    "|COUNTER|{}:{name}: SUM: {sum} AVG: {avg} MAX: {max} MIN: {min}",
                    printable(&visit.name)
                )
            }
            None => writeln!(
                text,
                "|METRICS|index[{}] {name} = (double) {}",
                index - 1,
                figure(Some(formula))
            ),
        };
        // The lines have no place for a quality.
        let of_reading =
            reading.doubts.iter().filter(|doubt| inputs.iter().any(|&at| doubt.concerns(at)));
        for doubt in of_reading.chain(&metric.doubt).filter(|doubt| doubt.quality != Quality::Exact)
        {
            super::say_once(format!("{name} is {}: {}", doubt.quality.name(), doubt.reason));
        }
    }
    os::print(&text);
}

pub fn set_time_flags(flags: u32) {
    TIME_FLAGS.store(flags, Ordering::Relaxed);
}

/// CUPTI does not time its passes one by one, so each run gets an equal share.
pub fn time_kernel(place: &Place, took: Duration, runs: usize) {
    let flags = TIME_FLAGS.load(Ordering::Relaxed);
    let Some(visit) = place.libnvcd_visit().filter(|_| flags & (TIME_KERNEL | TIME_RUN) != 0)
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
            super::say_once("64 MB of times are waiting, and more are dropped. Call libnvcd_time_report() more often".into());
        }
        has_room
    }
}
