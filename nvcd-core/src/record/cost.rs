//! What nvcd has cost a program under a budget, and what the windows have shown for the next bursts.

use nvcd_records::windows::Chances;
use nvcd_records::{Cost, Shape};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A callback that takes this long has held the program up, however much work the GPU had.
const SLOW_CALL: Duration = Duration::from_micros(100);
/// How much the latest look at a stream counts in the share that found work there.
const LATEST_LOOK: f64 = 1.0 / 16.0;
/// The host is taken to set the program's pace if this share of its launches find their stream idle.
const HELD_BY_HOST: f64 = 0.25;

/// Times are nanoseconds since the start.
#[derive(Default)]
pub struct CostAccount {
    pub is_bursting: AtomicBool,
    bursts: AtomicU64,
    in_bursts: AtomicU64,
    /// The part of that for which fences kept the GPU idle.
    held: AtomicU64,
    /// The time in callbacks between bursts, as far as the GPU waits for the host.
    counting: AtomicU64,
    /// The bits of the share of recent launches that found work in their stream.
    ahead_share: AtomicU64,
    start_up: AtomicU64,
    /// Time that has been charged, and that the next fence will report as held too.
    charged_twice: AtomicU64,
    /// The bits of two shares of the last window: what nvcd cost between bursts, and the GPU's work.
    between_share: AtomicU64,
    busy_share: AtomicU64,
    chances: Mutex<Chances>,
}

fn add(sum: &AtomicU64, time: Duration) {
    sum.fetch_add(time.as_nanos() as u64, Relaxed);
}

impl CostAccount {
    pub fn charge_call(&self, time: Duration) {
        if time >= SLOW_CALL || self.is_bursting.load(Relaxed) {
            return add(&self.in_bursts, time);
        }
        let idle_share = 1.0 - f64::from_bits(self.ahead_share.load(Relaxed));
        let felt = time.subsec_nanos() as f64 * (idle_share / HELD_BY_HOST).min(1.0);
        self.counting.fetch_add(felt as u64, Relaxed);
    }

    /// A launch between bursts has found that its stream still had work, or that it had none.
    pub fn note_look(&self, has_work: bool) {
        let share = f64::from_bits(self.ahead_share.load(Relaxed));
        let share = share + LATEST_LOOK * (f64::from(has_work) - share);
        self.ahead_share.store(share.to_bits(), Relaxed);
    }

    pub fn charge_held(&self, time: Duration) {
        if !time.is_zero() {
            // A start comes before the first of the fences.
            let held =
                time.saturating_sub(Duration::from_nanos(self.charged_twice.swap(0, Relaxed)));
            [&self.in_bursts, &self.held].into_iter().for_each(|sum| add(sum, held));
        }
    }

    pub fn charge_start(&self, time: Duration, is_first: bool) {
        add(if is_first { &self.start_up } else { &self.in_bursts }, time);
        add(&self.charged_twice, time);
    }

    pub fn count_burst(&self) {
        self.bursts.fetch_add(1, Relaxed);
    }

    /// In seconds: all that bursts have cost, and the fences' part of it.
    pub fn spent(&self) -> [f64; 2] {
        [&self.in_bursts, &self.held].map(|it| it.load(Relaxed) as f64 / 1e9)
    }

    pub fn between_share(&self) -> f64 {
        f64::from_bits(self.between_share.load(Relaxed))
    }

    pub fn busy_share(&self) -> f64 {
        f64::from_bits(self.busy_share.load(Relaxed))
    }

    pub fn chance(&self, kernel: u32, shape: Shape) -> f64 {
        self.chances.lock().get(&(kernel, shape)).copied().unwrap_or(1.0)
    }

    /// `between_bursts` is not yet held to the GPU's idle time, and `elapsed` is left out.
    pub(super) fn so_far(&self) -> Cost {
        let [bursts, in_bursts, between_bursts, start_up] =
            [&self.bursts, &self.in_bursts, &self.counting, &self.start_up]
                .map(|it| it.load(Relaxed));
        Cost { elapsed: 0, bursts, in_bursts, between_bursts, start_up }
    }

    pub(super) fn note_window(&self, between_share: f64, busy_share: f64, chances: Chances) {
        self.busy_share.store(busy_share.to_bits(), Relaxed);
        self.between_share.store(between_share.to_bits(), Relaxed);
        *self.chances.lock() = chances;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counting_costs_as_far_as_launches_find_their_stream_idle() {
        for (idle_one_in, expected) in [(1, 1.0), (3, 1.0), (20, 0.2), (usize::MAX, 0.0)] {
            let account = CostAccount::default();
            for look in 1..=10_000 {
                account.note_look(look % idle_one_in != 0);
                account.charge_call(Duration::from_micros(1));
            }
            let share = account.so_far().between_bursts as f64 / 1e7;
            assert!((share - expected).abs() < 0.01, "{share} for one in {idle_one_in}");
        }
    }
}
