//! Exact values from samples. The GPU is kept idle between two pieces of work until a sample has
//! ended, so that none holds both.

mod clocks;
mod matching;
mod phase;
mod piece;
mod tuner;

use super::Layout;
use super::series::Series;
use super::stream::{EDGE_SAMPLES, SampleStream};
use crate::cuda::cupti::activity::{self, Traced, Tracing};
use crate::engine::{Engine, Other, Outcome, Setup, Work};
use crate::error::Result;
use clocks::Offset;
use matching::COMPACT_AT;
use phase::{Phase, Side};
use piece::{Fence, Piece, fence_slack_of, is_traced};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use tuner::IntervalTuner;

const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// Sampling stops when nothing has been measured for this long.
const IDLE_LIMIT: Duration = Duration::from_millis(200);
const MAX_LOSSES: usize = 3;

const UNFENCED: &str = "other work came while it was still running";

pub struct Fenced {
    setup: Setup,
    layout: Layout,
    stream: SampleStream,
    tuner: IntervalTuner,
    /// The longest that a sample has been. A chip with no timer can exceed the interval.
    longest_sample: u64,
    phase: Phase,
    series: Series,
    compact_at: usize,
    tracing: Option<Tracing>,
    pieces: VecDeque<Piece>,
    /// Whether work could still share a sample with the last piece.
    needs_fence: bool,
    /// Pieces whose samples this stream has lost.
    losses: usize,
    stream_began: u64,
    previous_end: Option<u64>,
    foreign_until: u64,
    last_flush: Instant,
    last_work: Instant,
    outcomes: VecDeque<Outcome>,
}

impl Fenced {
    pub fn new(setup: Setup, group: usize) -> Result<Self> {
        setup.cupti.require_known_samples()?;
        let layout = Layout::new(&setup, group)?;
        let (stream, tuner) = (
            SampleStream::new(&setup, &layout.names, |shortest| shortest)?,
            IntervalTuner::new(setup.interval),
        );
        let (phase, series, tracing, pieces, outcomes) = Default::default();
        Ok(Self {
            setup,
            layout,
            stream,
            tuner,
            phase,
            series,
            tracing,
            pieces,
            outcomes,
            longest_sample: 0,
            compact_at: COMPACT_AT,
            needs_fence: false,
            losses: 0,
            stream_began: 0,
            previous_end: None,
            foreign_until: 0,
            last_flush: Instant::now(),
            last_work: Instant::now(),
        })
    }

    fn now(&self) -> u64 {
        activity::now(self.setup.cupti)
    }

    /// Notes that the GPU is idle, and keeps it so until a sample has ended.
    /// Gives when it began. With `sides` it may end early, and then gives the offset that it relied on.
    fn fence(&mut self, slack: u64, sides: Option<[Side; 2]>) -> Result<(u64, Option<Offset>)> {
        // In this order, an interrupt between the two lengthens the wait.
        let (idle, began) = (self.now(), Instant::now());
        if let Some(last) = self.pieces.back_mut() {
            last.idle_after.get_or_insert(idle);
        }
        // This time would otherwise be spent spinning.
        if self.tracing.is_some() && self.last_flush.elapsed() > FLUSH_PERIOD {
            activity::flush(self.setup.cupti)?;
            self.last_flush = Instant::now();
        }
        self.read(false)?;
        let whole = (self.stream.interval().as_nanos() as u64).max(self.longest_sample) + 2 * slack;
        let release = sides.and_then(|sides| self.phase.release(idle, sides));
        let early = release.filter(|release| release.time < idle + whole);
        let length =
            Duration::from_nanos(early.as_ref().map_or(whole, |it| it.time.saturating_sub(idle)));
        if length > Duration::from_micros(300) {
            std::thread::sleep(length.saturating_sub(began.elapsed()));
        }
        while began.elapsed() < length {
            std::hint::spin_loop();
        }
        self.needs_fence = false;
        self.tuner.note_fence();
        Ok((idle, early.map(|release| release.offset)))
    }

    /// The GPU is idle.
    fn review_interval(&mut self) -> Result<()> {
        let interval = self.stream.interval();
        let better = if self.losses >= MAX_LOSSES || self.stream.is_strained() {
            Some(self.tuner.back_off(interval))
        } else {
            self.stream.cost().and_then(|cost| self.tuner.review(interval, cost))
        };
        if let Some(interval) = better {
            self.drain()?;
            self.stream.change_interval(interval);
            (self.losses, self.longest_sample, self.stream_began) = (0, 0, self.now());
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.tracing = None;
        if self.pieces.iter().any(|piece| is_traced(piece.work)) {
            activity::flush(self.setup.cupti)?;
        }
        self.stream.stop()?;
        self.read(true)?;
        self.phase.note_stop();
        Ok(())
    }
}

impl Engine for Fenced {
    fn open(&mut self, work: Work) -> Result<()> {
        self.review_interval()?;
        if !is_traced(work) {
            self.tracing = None;
        } else if self.tracing.is_none() {
            self.tracing = Some(Tracing::start(self.setup.cupti, Traced::Kernels)?);
        }
        self.stream.start()?;
        self.stream.catch_up();
        let slack = self
            .pieces
            .back()
            .map_or(0, |last| fence_slack_of(last.work))
            .max(fence_slack_of(work));
        let last = match self.pieces.back().filter(|_| self.needs_fence) {
            Some(last) => is_traced(last.work).then_some(Side::Kernel),
            None => Some(Side::Other),
        };
        let sides = last.filter(|_| is_traced(work)).map(|last| [last, Side::Kernel]);
        let (idle_before, early) = self.fence(slack, sides)?;
        let before = match early {
            None => Fence::Whole,
            Some(offset) if last == Some(Side::Other) => {
                Fence::BesideOther { time: idle_before, offset }
            }
            Some(_) => Fence::BesideKernel,
        };
        if let Some(last) = self.pieces.back_mut().filter(|_| before == Fence::BesideKernel) {
            last.after = before;
        }
        self.pieces.push_back(Piece {
            work,
            idle_before,
            idle_after: None,
            opened: self.now(),
            before,
            after: Fence::Whole,
            ran: None,
            doubt: None,
        });
        self.needs_fence = true;
        Ok(())
    }

    fn close(&mut self, ran: bool) -> Result<()> {
        self.last_work = Instant::now();
        let now = self.now();
        if !ran {
            // A fence that counted on this launch's lag has to be kept again.
            self.needs_fence =
                self.pieces.pop_back().is_some_and(|piece| piece.before == Fence::BesideKernel);
            if let Some(last) = self.pieces.back_mut().filter(|_| self.needs_fence) {
                last.after = Fence::Whole;
            }
        } else if let Some(piece) = self.pieces.back_mut().filter(|piece| piece.work == Work::Span)
        {
            piece.idle_after = Some(now);
        }
        Ok(())
    }

    fn is_watching(&self, other: Other) -> bool {
        self.needs_fence || (other == Other::Launch && self.tracing.is_some())
    }

    fn pass_by(&mut self, other: Other, is_idle: bool) -> Result<()> {
        let needs_fence = std::mem::take(&mut self.needs_fence);
        match self.pieces.back_mut().filter(|_| needs_fence) {
            Some(last) if !is_idle => last.doubt = Some(UNFENCED),
            Some(&mut Piece { work, .. }) => {
                let sides = is_traced(work).then_some([Side::Kernel, Side::Other]);
                let (_, early) = self.fence(fence_slack_of(work), sides)?;
                let time = self.now();
                if let (Some(last), Some(offset)) = (self.pieces.back_mut(), early) {
                    last.after = Fence::BesideOther { time, offset };
                }
            }
            None => {}
        }
        if other == Other::Launch {
            self.tracing = None;
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        // The stream samples on for a while before it stops, and the GPU stays idle meanwhile.
        let (now, more) = (self.now(), (self.stream.interval() * EDGE_SAMPLES).as_nanos() as u64);
        if let Some(last) = self.pieces.back_mut() {
            last.idle_after.get_or_insert(if is_traced(last.work) { now + more } else { now });
        }
        self.needs_fence = false;
        self.stop()
    }

    fn tend(&mut self) -> Result<bool> {
        let is_all_over = self.pieces.back().is_none_or(|last| last.idle_after.is_some());
        let is_unneeded = self.stream.is_running() && self.last_work.elapsed() > IDLE_LIMIT;
        if is_unneeded && is_all_over {
            self.stop()?;
        }
        self.read(false)?;
        Ok(is_unneeded && !is_all_over)
    }

    fn has_seen_others(&self) -> bool {
        self.foreign_until > 0
    }

    fn take(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }
}
