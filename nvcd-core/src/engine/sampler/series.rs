//! Evaluated samples in order of time, kept until the work in them has been read.

use crate::cuda::cupti::activity::Interval;
use std::collections::VecDeque;
use std::collections::vec_deque::Iter;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub span: Interval,
    pub values: Vec<Option<f64>>,
}

#[derive(Default)]
pub struct Series {
    samples: VecDeque<Sample>,
    /// The end of the last sample that ever came.
    pub reach: u64,
}

impl Series {
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn push(&mut self, sample: Sample) {
        self.reach = sample.span.end;
        self.samples.push_back(sample);
    }

    pub fn touching(&self, time: Interval) -> Iter<'_, Sample> {
        let first = self.samples.partition_point(|sample| sample.span.end <= time.start);
        let end = self.samples.partition_point(|sample| sample.span.start < time.end);
        self.samples.range(first..end.max(first))
    }

    /// The time that the samples touching `time` cover, if they cover all of it with no gap.
    pub fn cover(&self, time: Interval) -> Option<Interval> {
        let mut spans = self.touching(time).map(|sample| sample.span);
        let first = spans.next()?;
        let whole = spans.try_fold(first, |whole, next| {
            adjoins(whole, next).then_some(Interval { end: next.end, ..whole })
        })?;
        (whole.start <= time.start && time.end <= whole.end).then_some(whole)
    }

    pub fn forget_before(&mut self, time: u64) {
        let count = self.samples.partition_point(|sample| sample.span.end <= time);
        self.samples.drain(..count);
    }

    /// Offers each sample with the one that follows it. `merge` says whether it made the two one.
    pub fn compact(&mut self, mut merge: impl FnMut(&mut Sample, &Sample) -> bool) {
        for next in std::mem::take(&mut self.samples) {
            if !self
                .samples
                .back_mut()
                .is_some_and(|last| adjoins(last.span, next.span) && merge(last, &next))
            {
                self.samples.push_back(next);
            }
        }
    }
}

/// Timestamps are rounded, and far finer than any interval.
pub fn adjoins(earlier: Interval, later: Interval) -> bool {
    earlier.end.abs_diff(later.start) <= 2000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_sample_leaves_the_time_uncovered() {
        let time = |start: u64, end: u64| Interval { start: start * 1000, end: end * 1000 };
        let mut series = Series::default();
        for start in [0, 40, 80, 160] {
            series.push(Sample { span: time(start, start + 40), values: Vec::new() });
        }
        assert_eq!(series.cover(time(50, 90)), Some(time(40, 120)));
        assert_eq!(series.cover(time(40, 80)), Some(time(40, 80)));
        assert_eq!(series.cover(time(100, 170)), None);
        assert_eq!(series.cover(time(170, 210)), None);
    }
}
