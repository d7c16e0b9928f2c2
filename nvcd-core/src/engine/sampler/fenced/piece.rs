//! A piece of work between two fences, and whether its samples held it alone.

use super::clocks::{Lags, Offset};
use crate::cuda::cupti::activity::Interval;
use crate::engine::{Work, WorkId};

/// In nanoseconds: how far a timestamp may be from the samples' clock, if the GPU or the host took it.
pub const GPU_SLACK: u64 = 2_000;
pub const HOST_SLACK: u64 = 20_000;

/// How a piece was kept from its neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Whole,
    /// Until a sample's predicted end. The neighbour's timestamps show whether that held.
    BesideKernel,
    /// The same, but of the neighbour only the host's `time` is known: when it was seen to be over,
    /// or was let go.
    BesideOther {
        time: u64,
        offset: Offset,
    },
}

pub struct Piece {
    pub id: WorkId,
    pub work: Work,
    /// When the GPU was seen to be idle before it, and after it.
    pub idle_before: u64,
    pub idle_after: Option<u64>,
    pub opened: u64,
    pub before: Fence,
    pub after: Fence,
    pub ran: Option<Interval>,
    /// Its record has come, with or without times.
    pub is_claimed: bool,
    pub doubt: Option<&'static str>,
}

impl Piece {
    pub fn is_early(&self) -> bool {
        [self.before, self.after] != [Fence::Whole; 2]
    }

    /// Whether other work may have run in `cover`, the time of its samples.
    pub fn is_crowded(
        &self,
        cover: Interval,
        lags: Lags,
        previous_end: Option<u64>,
        next_start: Option<u64>,
    ) -> bool {
        let is_clear_before = match self.before {
            Fence::Whole => self.idle_before <= cover.start + HOST_SLACK,
            Fence::BesideKernel => previous_end.is_some(),
            Fence::BesideOther { time, offset } => {
                offset.agrees_with(lags) && time.saturating_add_signed(offset.most) <= cover.start
            }
        };
        let is_clear_after = match self.after {
            Fence::Whole => true,
            Fence::BesideKernel => next_start.is_some(),
            Fence::BesideOther { time, offset } => {
                offset.agrees_with(lags) && cover.end <= time.saturating_add_signed(offset.least)
            }
        };
        !(is_clear_before && is_clear_after)
            || previous_end.is_some_and(|end| cover.start < end)
            || next_start.is_some_and(|start| start < cover.end)
    }
}

/// Other work is timed by the host, from before it was submitted until the GPU was idle again.
pub fn is_traced(work: Work) -> bool {
    matches!(work, Work::Kernel { .. })
}

pub fn slack_of(work: Work) -> u64 {
    if is_traced(work) { GPU_SLACK } else { HOST_SLACK }
}

/// Launching and noticing an end each take longer than the GPU's slack.
pub fn fence_slack_of(work: Work) -> u64 {
    if is_traced(work) { 0 } else { HOST_SLACK + GPU_SLACK }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COVER: Interval = Interval { start: 100_000, end: 150_000 };
    const RAN: Interval = Interval { start: 110_000, end: 112_000 };

    fn piece(before: Fence, after: Fence) -> Piece {
        let work = Work::Kernel { correlation: 1, node_shape: None };
        let (idle_before, opened, idle_after) = (80_000, 102_000, Some(113_000));
        Piece {
            id: WorkId::next(),
            work,
            idle_before,
            idle_after,
            opened,
            before,
            after,
            ran: Some(RAN),
            is_claimed: true,
            doubt: None,
        }
    }

    #[test]
    fn a_predicted_fence_beside_a_kernel_needs_that_kernels_timestamps() {
        let (piece, lags) =
            (piece(Fence::BesideKernel, Fence::BesideKernel), Lags::of(102_000, RAN, 113_000));
        assert!(!piece.is_crowded(COVER, lags, Some(99_000), Some(151_000)));
        for (previous_end, next_start) in [
            (None, Some(151_000)),
            (Some(101_000), Some(151_000)),
            (Some(99_000), None),
            (Some(99_000), Some(149_000)),
        ] {
            assert!(piece.is_crowded(COVER, lags, previous_end, next_start));
        }
    }

    #[test]
    fn a_fill_must_be_outside_the_samples_at_any_offset_and_the_offset_must_still_hold() {
        let beside =
            |time| Fence::BesideOther { time, offset: Offset { least: -1000, most: 8000 } };
        let is_crowded = |over, let_go, clock_step: u64| {
            let lags = Lags::of(102_000 + clock_step, RAN, 113_000 + clock_step);
            piece(beside(over), beside(let_go)).is_crowded(COVER, lags, None, None)
        };
        assert!(!is_crowded(92_000, 151_000, 0));
        assert!(is_crowded(93_000, 151_000, 0));
        assert!(is_crowded(92_000, 150_500, 0));
        assert!(is_crowded(92_000, 151_000, 10_000));
    }
}
