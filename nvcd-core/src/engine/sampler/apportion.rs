//! Shares a sample's counts among the work that ran during it, by time.

use crate::cuda::cupti::activity::Interval;

/// When work has run, in order of its start.
#[derive(Default)]
pub struct KernelIntervals {
    /// Each interval, with the latest end of any up to it, which bounds a search backwards.
    runs: Vec<(Interval, u64)>,
}

impl KernelIntervals {
    pub fn add(&mut self, new: impl IntoIterator<Item = Interval>) {
        let known = self.runs.len();
        self.runs.extend(new.into_iter().map(|ran| (ran, 0)));
        if self.runs.len() > known {
            self.runs.sort_by_key(|(ran, _)| ran.start);
            let mut latest = 0;
            for (ran, until) in &mut self.runs {
                latest = ran.end.max(latest);
                *until = latest;
            }
        }
    }

    /// The part of `sample` that is `own`'s, which must have been added. Idle time takes none.
    pub fn share(&self, own: Interval, sample: Interval) -> f64 {
        let begun = &self.runs[..self.runs.partition_point(|(ran, _)| ran.start < sample.end)];
        let near = begun.iter().rev().take_while(|(_, until)| *until > sample.start);
        let all: u64 = near.map(|(ran, _)| ran.overlap(sample)).sum();
        own.overlap(sample) as f64 / all.max(own.overlap(sample)).max(1) as f64
    }

    pub fn forget_before(&mut self, time: u64) {
        self.runs.retain(|(ran, _)| ran.end > time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_time_and_add_up_to_the_sample() {
        let time = |start, end| Interval { start, end };
        let runs = [time(130, 140), time(0, 500), time(90, 110), time(600, 610)];
        let mut intervals = KernelIntervals::default();
        intervals.add(runs);
        assert_eq!(runs.map(|own| intervals.share(own, time(100, 180))), [0.1, 0.8, 0.1, 0.0]);
        assert_eq!(intervals.share(runs[3], time(580, 660)), 1.0);
    }
}
