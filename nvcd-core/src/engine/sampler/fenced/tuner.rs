//! Chooses the interval as the program runs. Each fence costs up to one, so it should be no longer
//! than decoding needs.

use crate::engine::Workload;
use crate::engine::sampler::longer;
use std::time::Duration;

/// Launching a kernel and noticing its end take this long, so nothing shorter would be faster.
const SHORTEST: Duration = Duration::from_micros(20);
/// About what a change costs. One is made only once it would have paid for itself.
const CHANGE: Duration = Duration::from_millis(200);
/// A late decoder can hold the next launch back, but not work that runs on for this long.
const LONG_WORK: Duration = Duration::from_millis(5);
/// The interval as a percentage of a sample's cost, for short work, after a failure, and for long work.
const TIGHT: u32 = 112;
const EASED: u32 = 120;
const ROOMY: u32 = 145;

/// `usual` allows for SMs that are busy between fences.
pub fn first_interval(usual: Duration, workload: Workload) -> Duration {
    match workload {
        Workload::Usual => usual,
        // The SMs are mostly idle, which saves the decoder most on small samples. Starting near that
        // cost spares the price of a change.
        Workload::Short => {
            let micros = (usual.as_micros() as u64 * 7 / 6).saturating_sub(10);
            Duration::from_micros(micros).max(SHORTEST).min(usual)
        }
        // After a burst the SMs are busy with no pause, and a change would cost half a minute of a 1% budget.
        Workload::Bursts => usual * 2,
    }
}

/// Rounded up to whole microseconds.
fn part_of(time: Duration, percent: u32) -> Duration {
    Duration::from_micros((time * percent / 100).as_nanos().div_ceil(1000) as u64)
}

pub struct IntervalTuner {
    least: Duration,
    /// How many fences there have been since the last change.
    fences: u32,
    /// What a shorter interval must have saved by now.
    required_saving: Duration,
    is_tight: bool,
    has_long_work: bool,
}

impl IntervalTuner {
    /// An interval that was `asked` for is the shortest to be used.
    pub fn new(asked: Option<Duration>) -> Self {
        let least = asked.unwrap_or(SHORTEST);
        Self { least, fences: 0, required_saving: CHANGE, is_tight: false, has_long_work: false }
    }

    pub fn note_fence(&mut self) {
        self.fences = self.fences.saturating_add(1);
    }

    pub fn note_work(&mut self, length: Duration) {
        self.has_long_work |= length > LONG_WORK;
    }

    /// The interval to take after `interval` proved too short.
    pub fn back_off(&mut self, interval: Duration, cost: Option<Duration>) -> Duration {
        // A host that is short of time now and then must not make it swing to and fro.
        self.required_saving = self.required_saving.saturating_mul(4);
        (self.fences, self.is_tight) = (0, false);
        // A small step will do where the cost of a sample explains it, and not a stall.
        let explained = cost.filter(|&cost| cost * TIGHT / 100 > interval);
        let enough = explained.map(|cost| part_of(cost, EASED).max(part_of(interval, TIGHT)));
        enough.unwrap_or(Duration::MAX).min(longer(interval))
    }

    /// The interval to change to now, if any. `cost` is that of a sample.
    pub fn review(&mut self, interval: Duration, cost: Duration) -> Option<Duration> {
        let room = if self.has_long_work { ROOMY } else { TIGHT };
        let wanted = part_of(cost, room).max(self.least);
        let has_paid = wanted < interval * 15 / 16
            && (interval - wanted).saturating_mul(self.fences) >= self.required_saving;
        let needs_room = self.is_tight && self.has_long_work && wanted > interval;
        (has_paid || needs_room).then(|| {
            (self.fences, self.is_tight) = (0, !self.has_long_work);
            wanted
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn us(count: u64) -> Duration {
        Duration::from_micros(count)
    }

    /// How many fences it takes for a change, and to what.
    fn first_change(
        tuner: &mut IntervalTuner,
        interval: u64,
        cost: u64,
    ) -> Option<(u32, Duration)> {
        (1..=1_000_000).find_map(|fences| {
            tuner.note_fence();
            Some((fences, tuner.review(us(interval), us(cost))?))
        })
    }

    #[test]
    fn short_work_starts_tighter_unless_samples_are_large() {
        assert_eq!(first_interval(us(37), Workload::Usual), us(37));
        let short = |usual| first_interval(us(usual), Workload::Short);
        assert_eq!([37, 59, 120].map(short), [33, 58, 120].map(us));
    }

    #[test]
    fn bursts_start_with_room_for_the_cost_of_a_busy_gpus_samples() {
        // The default set's usual interval, and the most that a sample cost under train.py on an H200.
        assert!(first_interval(us(90), Workload::Bursts) >= part_of(us(149), TIGHT));
    }

    #[test]
    fn it_shortens_once_that_would_have_paid_and_then_stays() {
        let mut tuner = IntervalTuner::new(None);
        assert_eq!(first_change(&mut tuner, 76, 50), Some((10_000, us(56))));
        assert_eq!(first_change(&mut tuner, 56, 48), None);
        assert_eq!(first_change(&mut tuner, 56, 52), None);
    }

    #[test]
    fn each_failure_makes_it_slower_to_try_again() {
        let mut tuner = IntervalTuner::new(Some(us(60)));
        assert_eq!(tuner.back_off(us(60), None), us(80));
        assert_eq!(first_change(&mut tuner, 80, 10), Some((40_000, us(60))));
        assert_eq!(tuner.back_off(us(60), None), us(80));
        assert_eq!(first_change(&mut tuner, 80, 10), Some((160_000, us(60))));
    }

    #[test]
    fn it_backs_off_by_less_where_the_cost_explains_the_failure() {
        let after = |cost| IntervalTuner::new(None).back_off(us(30), Some(us(cost)));
        assert_eq!([10, 27, 30, 50].map(after), [40, 34, 36, 40].map(us));
    }

    #[test]
    fn long_work_gets_room_at_once_and_keeps_it() {
        let mut tuner = IntervalTuner::new(None);
        assert_eq!(first_change(&mut tuner, 65, 40), Some((10_000, us(45))));
        tuner.note_work(Duration::from_millis(20));
        assert_eq!(first_change(&mut tuner, 45, 40), Some((1, us(58))));
        assert_eq!(first_change(&mut tuner, 58, 44), None);
        assert_eq!(first_change(&mut tuner, 58, 38), None);
    }
}
