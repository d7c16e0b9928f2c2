//! Predicts when samples end, so that a launch waits for the next end and not for a whole interval.
//!
//! The host's clock and the GPU's differ by some microseconds. That is learnt from kernels already
//! read: how soon after one ends the host can notice, and how soon after the host's word one starts.

use crate::cupti::activity::Interval;

/// In nanoseconds, on each side of a sample's end.
const MARGIN: i64 = 6_000;
const LEAST_OBSERVATIONS: usize = 32;
/// Older observations are forgotten, since the clocks drift.
const WINDOW: usize = 2048;
/// No prediction is made from a sample's end that is older than this.
const HORIZON: u64 = 250_000_000;

#[derive(Clone, Copy)]
struct Lags {
    noticing: i64,
    starting: i64,
}

impl Lags {
    const UNKNOWN: Self = Self { noticing: i64::MAX, starting: i64::MAX };

    fn least(self, other: Self) -> Self {
        Self {
            noticing: self.noticing.min(other.noticing),
            starting: self.starting.min(other.starting),
        }
    }
}

pub struct Phase {
    interval: u64,
    /// The end of a recent sample, since sampling last started.
    anchor: Option<u64>,
    /// Of the window before this one, and of this one.
    lags: [Lags; 2],
    observations: usize,
    is_distrusted: bool,
}

impl Phase {
    pub fn new(interval: u64) -> Self {
        Self {
            interval,
            anchor: None,
            lags: [Lags::UNKNOWN; 2],
            observations: 0,
            is_distrusted: false,
        }
    }

    pub fn note_sample(&mut self, span: Interval) {
        // A chip with no timer has samples of uneven length.
        self.anchor = Some(span.end).filter(|_| span.length().abs_diff(self.interval) < 200);
    }

    pub fn note_stop(&mut self) {
        self.anchor = None;
    }

    /// The host let the kernel go at `released`, and saw it over at `noticed`.
    pub fn note_kernel(&mut self, released: u64, ran: Interval, noticed: u64) {
        if self.observations.is_multiple_of(WINDOW) {
            self.lags = [self.lags[1], Lags::UNKNOWN];
        }
        let lags = Lags {
            noticing: noticed.wrapping_sub(ran.end) as i64,
            starting: ran.start.wrapping_sub(released) as i64,
        };
        self.lags[1] = self.lags[1].least(lags);
        self.observations += 1;
    }

    pub fn distrust(&mut self) {
        self.is_distrusted = true;
    }

    /// When the next kernel may be let go, if the last was seen to be over at `idle`.
    pub fn release_time(&self, idle: u64) -> Option<u64> {
        let anchor = self.anchor.filter(|&anchor| idle.abs_diff(anchor) < HORIZON)?;
        if self.is_distrusted || self.observations < LEAST_OBSERVATIONS {
            return None;
        }
        // Lags that are longer than any clock's error are not counted on.
        let lags = self.lags[0].least(self.lags[1]);
        let clear = idle.saturating_add_signed(MARGIN - lags.noticing.min(MARGIN));
        let boundary =
            anchor + clear.saturating_sub(anchor).div_ceil(self.interval) * self.interval;
        Some(boundary.saturating_add_signed(MARGIN - lags.starting.min(MARGIN)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_ends_between_two_kernels_whatever_the_clocks_offset() {
        for offset in [-30_000, 0, 30_000] {
            let host = |gpu: u64| gpu.saturating_add_signed(offset);
            let mut phase = Phase::new(60_000);
            phase.note_sample(Interval { start: 540_000, end: 600_000 });
            assert_eq!(phase.release_time(host(700_000)), None);
            for _ in 0..LEAST_OBSERVATIONS {
                phase.note_kernel(
                    host(95_000),
                    Interval { start: 100_000, end: 102_000 },
                    host(105_000),
                );
            }
            for end in (1_000_000..1_060_000).step_by(700) {
                let release = phase.release_time(host(end + 3000)).unwrap();
                let next_start = release.saturating_add_signed(-offset) + 5000;
                assert!((end + 4000).div_ceil(60_000) * 60_000 + 4000 <= next_start);
            }
        }
    }
}
