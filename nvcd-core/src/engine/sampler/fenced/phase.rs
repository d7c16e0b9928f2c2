//! Predicts when samples end, so that work waits for the next end and not for a whole interval.

use super::clocks::{Clocks, Lags, Offset};
use crate::cuda::cupti::activity::Interval;

/// The nanoseconds that are kept between a sample's end and a kernel.
const MARGIN: i64 = 6_000;
/// The margin for other work, whose bounds are already wider than it is.
const OTHER_MARGIN: i64 = 4_000;
/// No prediction is made from a sample's end that is older than this.
const HORIZON: u64 = 250_000_000;

/// What is on one side of a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Kernel,
    /// Work that has no timestamps and is not measured, such as a fill.
    Other,
}

pub struct Release {
    /// When to let the work go, on the host's clock.
    pub time: u64,
    /// The clocks' offset that the time was worked out with.
    pub offset: Offset,
}

#[derive(Default)]
pub struct Phase {
    /// A recent sample's end and the interval, since sampling last started.
    anchor: Option<(u64, u64)>,
    clocks: Clocks,
    is_distrusted: bool,
}

impl Phase {
    pub fn note_sample(&mut self, span: Interval, interval: u64) {
        // A chip with no timer has samples of uneven length.
        self.anchor = Some((span.end, interval)).filter(|_| span.length().abs_diff(interval) < 200);
    }

    pub fn note_stop(&mut self) {
        self.anchor = None;
    }

    pub fn note_kernel(&mut self, time: u64, lags: Lags) {
        self.clocks.note(time, lags);
    }

    pub fn distrust(&mut self) {
        self.is_distrusted = true;
    }

    /// When the `next` work may be let go, if the `last` was seen to be over at `idle`.
    pub fn release(&self, idle: u64, [last, next]: [Side; 2]) -> Option<Release> {
        let (anchor, interval) = self.anchor.filter(|it| idle.abs_diff(it.0) < HORIZON)?;
        let lags = self.clocks.lags(idle).filter(|_| !self.is_distrusted)?;
        let offset = lags.offset();
        // Lags that are longer than any clock's error are not counted on.
        let clear = idle.saturating_add_signed(match last {
            Side::Kernel => MARGIN.saturating_sub(lags.noticing.min(MARGIN)),
            Side::Other => OTHER_MARGIN.saturating_add(offset.most),
        });
        let boundary = anchor + clear.saturating_sub(anchor).div_ceil(interval) * interval;
        let time = boundary.saturating_add_signed(match next {
            Side::Kernel => MARGIN.saturating_sub(lags.starting.min(MARGIN)),
            Side::Other => OTHER_MARGIN.saturating_sub(offset.least),
        });
        Some(Release { time, offset })
    }
}

#[cfg(test)]
mod tests {
    use super::Side::{Kernel, Other};
    use super::*;

    #[test]
    fn a_sample_ends_between_any_two_pieces_of_work_whatever_the_clocks_offset() {
        for offset in [-30_000, 0, 30_000] {
            let host = |gpu: u64| gpu.saturating_add_signed(offset);
            let mut phase = Phase::default();
            phase.note_sample(Interval { start: 540_000, end: 600_000 }, 60_000);
            assert!(phase.release(host(700_000), [Kernel; 2]).is_none());
            let ran = Interval { start: 100_000, end: 102_000 };
            (0..32).for_each(|_| phase.note_kernel(0, Lags::of(host(95_000), ran, host(105_000))));

            // Other work may start, and be noticed, with no lag at all.
            for (sides, noticing, starting) in
                [([Kernel; 2], 3000, 5000), ([Kernel, Other], 3000, 0), ([Other, Kernel], 0, 5000)]
            {
                for end in (1_000_000..1_060_000).step_by(700) {
                    let release = phase.release(host(end + noticing), sides).unwrap();
                    let next_start = release.time.saturating_add_signed(-offset) + starting;
                    assert!((end + 4000).div_ceil(60_000) * 60_000 + 4000 <= next_start);
                }
            }
        }
    }
}
