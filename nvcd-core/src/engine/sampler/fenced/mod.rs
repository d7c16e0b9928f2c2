//! Exact values from samples. The GPU is kept idle for an interval between two pieces of work, so
//! that no sample holds both, and the timestamps are then checked for that.

mod clocks;
mod pace;
mod phase;
mod piece;

use super::series::Series;
use super::stream::{EDGE_SAMPLES, Stream};
use super::{Layout, NO_TIMESTAMPS, SAMPLES_LOST};
use crate::cupti::activity::{self, Interval, Traced, Tracing};
use crate::engine::{Engine, Other, Outcome, Setup, Work};
use crate::error::Result;
use clocks::{Lags, Offset};
use nvcd_records::Quality;
use pace::Pace;
use phase::{Phase, Side};
use piece::{Fence, HOST_SLACK, Piece, fence_slack_of, is_traced, slack_of};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// In nanoseconds: how far around a piece of work the idle time is searched for another process's.
const VIGIL: u64 = 2_000_000;
/// How long such a sighting casts doubt.
const SUSPICION: u64 = 1_000_000_000;
const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// Sampling stops when nothing has been measured for this long.
const IDLE_LIMIT: Duration = Duration::from_millis(200);
const MAX_LOSSES: usize = 3;
const COMPACT_AT: usize = 1 << 12;
/// A record that has not come by the time that this many later ones wait will not come.
const MAX_PIECES: usize = 1 << 15;

const UNFENCED: &str = "other work came while it was still running";
const CROWDED: &str = "a sample held other work too";
const GRAPH_TIME: &str = "a graph is timed by its samples, so only to within an interval or two";
const FOREIGN: &str = "the GPU was running something else as well, such as another process";

pub struct Fenced {
    setup: Setup,
    layout: Layout,
    stream: Stream,
    pace: Pace,
    /// The longest that a sample has been. A chip with no timer can exceed the interval.
    longest_sample: u64,
    phase: Phase,
    series: Series,
    compact_at: usize,
    tracing: Option<Tracing>,
    pieces: VecDeque<Piece>,
    /// Whether work could still share a sample with the last piece.
    is_exposed: bool,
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
        let layout = Layout::new(&setup, group)?;
        let (stream, pace) = (Stream::new(&setup, &layout.names)?, Pace::new(setup.interval));
        let (phase, series, tracing, pieces, outcomes) = Default::default();
        Ok(Self {
            setup,
            layout,
            stream,
            pace,
            phase,
            series,
            tracing,
            pieces,
            outcomes,
            longest_sample: 0,
            compact_at: COMPACT_AT,
            is_exposed: false,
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
        self.is_exposed = false;
        self.pace.note_fence();
        Ok((idle, early.map(|release| release.offset)))
    }

    /// The GPU is idle.
    fn review_interval(&mut self) -> Result<()> {
        let interval = self.stream.interval();
        let better = if self.losses >= MAX_LOSSES || self.stream.is_strained() {
            Some(self.pace.ease(interval))
        } else {
            self.stream.cost().and_then(|cost| self.pace.review(interval, cost))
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

    /// Turns pieces into outcomes, as far as their samples and timestamps have come.
    fn read(&mut self, is_all_here: bool) -> Result<()> {
        let interval = self.stream.interval().as_nanos() as u64;
        for sample in self.stream.fetch()? {
            self.longest_sample = self.longest_sample.max(sample.span.length().min(interval * 4));
            self.phase.note_sample(sample.span, interval);
            self.series.push(sample);
        }
        while let Some(outcome) = self.read_oldest(is_all_here) {
            self.previous_end = self.pieces.pop_front().and_then(|piece| Some(piece.ran?.end));
            self.outcomes.push_back(outcome);
        }
        self.series.forget_before(
            self.pieces.front().map_or(self.series.reach, |piece| piece.idle_before),
        );
        if self.series.len() > self.compact_at {
            self.compact();
        }
        Ok(())
    }

    fn time_of(&mut self, index: usize) -> Option<Interval> {
        let piece = self.pieces.get_mut(index)?;
        piece.ran = piece.ran.or_else(|| match piece.work {
            Work::Kernel { correlation } => activity::claim(correlation),
            _ => Some(Interval { start: piece.opened, end: piece.idle_after? }),
        });
        piece.ran
    }

    fn read_oldest(&mut self, is_all_here: bool) -> Option<Outcome> {
        let idle_after = self.pieces.front()?.idle_after.or(is_all_here.then_some(0))?;
        let is_last_chance = is_all_here || self.pieces.len() > MAX_PIECES;
        if self.series.reach < idle_after + HOST_SLACK && !is_last_chance {
            return None;
        }
        let Some(ran) = self.time_of(0) else {
            return is_last_chance.then_some(Err(NO_TIMESTAMPS.into()));
        };
        let next_start = self.time_of(1).map(|next| next.start);
        let piece = &self.pieces[0];
        if piece.after == Fence::BesideKernel && next_start.is_none() {
            return is_last_chance.then_some(Err(NO_TIMESTAMPS.into()));
        }
        self.pace.note_work(Duration::from_nanos(ran.length()));
        let claimed = ran.widened(slack_of(piece.work));
        let Some(cover) = self.series.cover(claimed) else {
            self.losses += usize::from(piece.opened > self.stream_began);
            return Some(Err(SAMPLES_LOST.into()));
        };

        // Only this work was given to the GPU between the two times that it was idle.
        let before = Interval {
            start: (piece.idle_before + HOST_SLACK).max(cover.start.saturating_sub(VIGIL)),
            end: cover.start,
        };
        let after = Interval {
            start: cover.end,
            end: idle_after.saturating_sub(HOST_SLACK).min(cover.end + VIGIL),
        };
        let is_foreign = |time: Interval| {
            self.series
                .touching(time)
                .any(|it| it.span.overlap(time) == it.span.length() && self.layout.is_active(it))
        };
        if is_foreign(before) || is_foreign(after) {
            self.foreign_until = ran.end + SUSPICION;
        }
        let lags = Lags::of(piece.opened, ran, idle_after);
        let is_crowded = piece.is_crowded(cover, lags, self.previous_end, next_start);
        if is_crowded && piece.is_early() {
            self.phase.distrust();
        } else if is_traced(piece.work) {
            self.phase.note_kernel(idle_after, lags);
        }
        let doubt = piece
            .doubt
            .or(is_crowded.then_some(CROWDED))
            .or((ran.start < self.foreign_until).then_some(FOREIGN));

        let samples = self.series.touching(claimed);
        let mut reading = self.layout.reading(ran, samples.clone().map(|sample| (sample, 1.0)));
        if let Work::Graph { .. } = piece.work {
            let active = samples
                .filter(|sample| self.layout.shows_all_work() && self.layout.is_active(sample))
                .map(|sample| sample.span);
            self.layout.time_roughly(
                &mut reading,
                active.reduce(Interval::joined).unwrap_or(ran),
                GRAPH_TIME,
            );
        }
        reading.doubts.extend(doubt.and_then(|reason| self.layout.doubt(Quality::Shared, reason)));
        Some(Ok(reading))
    }

    /// Long work holds many samples. Those far from where any piece can begin or end become one.
    fn compact(&mut self) {
        let edges =
            self.pieces.iter().flat_map(|piece| [Some(piece.opened), piece.idle_after]).flatten();
        let mut edges: Vec<u64> = edges.chain([self.series.reach]).collect();
        edges.sort_unstable();
        let (layout, is_spans) =
            (&self.layout, self.pieces.iter().all(|piece| piece.work == Work::Span));
        self.series.compact(|last, next| {
            let both = Interval { start: last.span.start, end: next.span.end }.widened(VIGIL);
            let is_near_edge = edges
                .get(edges.partition_point(|&edge| edge < both.start))
                .is_some_and(|&edge| edge <= both.end);
            let merges =
                !is_near_edge && (is_spans || layout.is_active(last) == layout.is_active(next));
            if merges {
                layout.merge(last, next);
            }
            merges
        });
        self.compact_at = COMPACT_AT.max(self.series.len() * 2);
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
        let last = match self.pieces.back().filter(|_| self.is_exposed) {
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
        self.is_exposed = true;
        Ok(())
    }

    fn close(&mut self, ran: bool) -> Result<()> {
        self.last_work = Instant::now();
        let now = self.now();
        if !ran {
            // A fence that counted on this launch's lag has to be kept again.
            self.is_exposed =
                self.pieces.pop_back().is_some_and(|piece| piece.before == Fence::BesideKernel);
            if let Some(last) = self.pieces.back_mut().filter(|_| self.is_exposed) {
                last.after = Fence::Whole;
            }
        } else if let Some(piece) = self.pieces.back_mut().filter(|piece| piece.work == Work::Span)
        {
            piece.idle_after = Some(now);
        }
        Ok(())
    }

    fn is_watching(&self, other: Other) -> bool {
        self.is_exposed || (other == Other::Launch && self.tracing.is_some())
    }

    fn pass_by(&mut self, other: Other, is_idle: bool) -> Result<()> {
        let is_exposed = std::mem::take(&mut self.is_exposed);
        match self.pieces.back_mut().filter(|_| is_exposed) {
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
        self.is_exposed = false;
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
