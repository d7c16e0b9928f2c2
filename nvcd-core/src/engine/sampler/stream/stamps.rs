//! Gives samples their times back. Those that waited for an image with room keep their counts, but
//! come with no timestamps.

use crate::catalog::sampling::Sampled;
use crate::cuda::cupti::activity::Interval;
use crate::engine::sampler::series::Sample;

/// More than the hardware's buffer can hold.
const MAX_UNSTAMPED: usize = 1 << 16;

pub struct Stamps {
    /// The nanoseconds between samples, if a timer keeps them even.
    interval: Option<u64>,
    kinds: Vec<Sampled>,
    /// The end of the last sample that had timestamps, if none has been missed since.
    last_end: Option<u64>,
    unstamped: Vec<Sample>,
}

impl Stamps {
    pub fn new(interval: Option<u64>, kinds: Vec<Sampled>) -> Self {
        Self { interval, kinds, last_end: None, unstamped: Vec::new() }
    }

    /// Samples are missing before the next.
    pub fn note_break(&mut self) {
        self.last_end = None;
        self.unstamped.clear();
    }

    /// Adds to `timed` the samples whose times are now known.
    pub fn pass(&mut self, sample: Sample, timed: &mut Vec<Sample>) {
        if sample.span.length() == 0 {
            self.unstamped.push(sample);
            if self.unstamped.len() > MAX_UNSTAMPED {
                self.note_break();
            }
            return;
        }
        let end = sample.span.end;
        let start = self.last_end.replace(end);
        if self.unstamped.is_empty() {
            return timed.push(sample);
        }
        // This one has an end, but its start was among those lost.
        self.unstamped.push(sample);
        let gap = std::mem::take(&mut self.unstamped);
        let count = gap.len() as u64;
        let Some((start, interval)) = start.zip(self.interval) else { return };
        // A sample more or less would put every count in the wrong place.
        if (start + count * interval).abs_diff(end) > interval / 4 {
            return;
        }
        let time = |index: u64| start + (end - start) * index / count;
        for (index, mut sample) in (0..).zip(gap) {
            sample.span = Interval { start: time(index), end: time(index + 1) };
            // CUPTI may have divided the others by a time that it did not have.
            for (value, kind) in sample.values.iter_mut().zip(&self.kinds) {
                *value = value.filter(|_| matches!(kind, Sampled::Count | Sampled::Bound));
            }
            timed.push(sample);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples with these spans in microseconds, each counting its own index.
    fn timed(interval: Option<u64>, spans: &[(u64, u64)]) -> Vec<(u64, u64, Vec<Option<f64>>)> {
        let mut stamps = Stamps::new(interval, vec![Sampled::Count, Sampled::Peak]);
        let mut timed = Vec::new();
        for (index, &(start, end)) in spans.iter().enumerate() {
            let span = Interval { start: start * 1000, end: end * 1000 };
            stamps.pass(Sample { span, values: vec![Some(index as f64), Some(9.0)] }, &mut timed);
        }
        timed.into_iter().map(|it| (it.span.start / 1000, it.span.end / 1000, it.values)).collect()
    }

    #[test]
    fn a_gap_that_its_samples_fill_is_shared_out() {
        let expected = [
            (100, 150, vec![Some(0.0), Some(9.0)]),
            (150, 200, vec![Some(1.0), None]),
            (200, 250, vec![Some(2.0), None]),
            (250, 300, vec![Some(3.0), Some(9.0)]),
        ];
        assert_eq!(timed(Some(50_000), &[(100, 150), (7, 7), (7, 250), (250, 300)]), expected);
    }

    #[test]
    fn any_other_gap_stays_one() {
        for (interval, end) in [(Some(50_000), 300), (None, 250)] {
            let spans = [(100, 150), (7, 7), (7, end), (end, end + 50)];
            let starts: Vec<u64> = timed(interval, &spans).iter().map(|it| it.0).collect();
            assert_eq!(starts, [100, end]);
        }
    }
}
