//! Exact values from samples. The GPU is kept idle for an interval between two pieces of work, so
//! that no sample holds both, and the timestamps are then checked for that.

use super::phase::Phase;
use super::series::Series;
use super::stream::{EDGE_SAMPLES, Stream};
use super::{Layout, NO_TIMESTAMPS, SAMPLES_LOST, longer};
use crate::cupti::activity::{self, Interval, Traced, Tracing};
use crate::engine::{Engine, Other, Outcome, Setup, Work};
use crate::error::Result;
use nvcd_records::Quality;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// In nanoseconds: how far a timestamp may be from the samples' clock, if the GPU or the host took it.
const GPU_SLACK: u64 = 2_000;
const HOST_SLACK: u64 = 20_000;
/// How far around a piece of work the idle time is searched for another process's.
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

struct Piece {
    work: Work,
    /// When the GPU was seen to be idle before it, and after it.
    idle_before: u64,
    idle_after: Option<u64>,
    opened: u64,
    /// It waited only for the end of a sample that was predicted.
    is_early: bool,
    ran: Option<Interval>,
    doubt: Option<&'static str>,
}

pub struct Fenced {
    setup: Setup,
    layout: Layout,
    stream: Option<Stream>,
    interval: Duration,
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
    previous_end: u64,
    foreign_until: u64,
    last_flush: Instant,
    last_work: Instant,
    outcomes: VecDeque<Outcome>,
}

impl Fenced {
    pub fn new(setup: Setup, group: usize) -> Result<Self> {
        let layout = Layout::new(&setup, group)?;
        let stream = Stream::new(&setup, &layout.names, setup.interval)?;
        let (interval, stream) = (stream.interval, Some(stream));
        let (series, tracing, pieces, outcomes) = Default::default();
        Ok(Self {
            setup,
            layout,
            stream,
            interval,
            series,
            tracing,
            pieces,
            outcomes,
            phase: Phase::new(interval.as_nanos() as u64),
            longest_sample: 0,
            compact_at: COMPACT_AT,
            is_exposed: false,
            losses: 0,
            stream_began: 0,
            previous_end: 0,
            foreign_until: 0,
            last_flush: Instant::now(),
            last_work: Instant::now(),
        })
    }

    fn now(&self) -> u64 {
        activity::now(self.setup.cupti)
    }

    /// Notes that the GPU is idle, and keeps it so until a sample has ended.
    /// Gives when it began, and whether it ended early, which only timestamps on both sides can justify.
    fn fence(&mut self, slack: u64, is_between_kernels: bool) -> Result<(u64, bool)> {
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
        let whole = self.interval.max(Duration::from_nanos(self.longest_sample))
            + Duration::from_nanos(2 * slack);
        let predicted = self.phase.release_time(idle).filter(|_| is_between_kernels);
        let length = predicted
            .map_or(whole, |time| whole.min(Duration::from_nanos(time.saturating_sub(idle))));
        if length > Duration::from_micros(300) {
            std::thread::sleep(length.saturating_sub(began.elapsed()));
        }
        while began.elapsed() < length {
            std::hint::spin_loop();
        }
        self.is_exposed = false;
        Ok((idle, length < whole))
    }

    fn stop(&mut self) -> Result<()> {
        self.tracing = None;
        if self.pieces.iter().any(|piece| is_traced(piece.work)) {
            activity::flush(self.setup.cupti)?;
        }
        self.stream.as_mut().map_or(Ok(()), Stream::stop)?;
        self.read(true)?;
        self.phase.note_stop();
        Ok(())
    }

    /// Turns pieces into outcomes, as far as their samples and timestamps have come.
    fn read(&mut self, is_all_here: bool) -> Result<()> {
        for sample in self.stream.as_mut().map_or(Ok(Vec::new()), Stream::fetch)? {
            let limit = self.interval.as_nanos() as u64 * 4;
            self.longest_sample = self.longest_sample.max(sample.span.length().min(limit));
            self.phase.note_sample(sample.span);
            self.series.push(sample);
        }
        while let Some(outcome) = self.read_oldest(is_all_here) {
            self.pieces.pop_front();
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
        let is_followed_early = self.pieces.get(1).is_some_and(|next| next.is_early);
        if is_followed_early && next_start.is_none() {
            return is_last_chance.then_some(Err(NO_TIMESTAMPS.into()));
        }
        let piece = &self.pieces[0];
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
        let is_crowded = cover.start < self.previous_end
            || next_start.is_some_and(|start| cover.end > start)
            || (!piece.is_early && cover.start + HOST_SLACK < piece.idle_before);
        if is_crowded && (piece.is_early || is_followed_early) {
            self.phase.distrust();
        } else if is_traced(piece.work) {
            self.phase.note_kernel(piece.opened, ran, idle_after);
        }
        let doubt = piece
            .doubt
            .or(is_crowded.then_some(CROWDED))
            .or((ran.start < self.foreign_until).then_some(FOREIGN));
        self.previous_end = ran.end;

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

/// Other work is timed by the host, from before it was submitted until the GPU was idle again.
fn is_traced(work: Work) -> bool {
    matches!(work, Work::Kernel { .. })
}

fn slack_of(work: Work) -> u64 {
    if is_traced(work) { GPU_SLACK } else { HOST_SLACK }
}

/// Launching and noticing an end each take longer than the GPU's slack.
fn fence_slack_of(work: Work) -> u64 {
    if is_traced(work) { 0 } else { HOST_SLACK + GPU_SLACK }
}

impl Engine for Fenced {
    fn open(&mut self, work: Work) -> Result<()> {
        let is_strained =
            self.losses >= MAX_LOSSES || self.stream.as_ref().is_some_and(Stream::is_strained);
        if is_strained {
            self.drain()?;
            (self.stream, self.losses, self.stream_began) = (None, 0, self.now());
            self.interval = longer(self.interval);
            self.phase = Phase::new(self.interval.as_nanos() as u64);
        }
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => self.stream.insert(Stream::new(
                &self.setup,
                &self.layout.names,
                Some(self.interval),
            )?),
        };
        if !is_traced(work) {
            self.tracing = None;
        } else if self.tracing.is_none() {
            self.tracing = Some(Tracing::start(self.setup.cupti, Traced::Kernels)?);
        }
        stream.start()?;
        stream.catch_up();
        let slack = self
            .pieces
            .back()
            .map_or(0, |last| fence_slack_of(last.work))
            .max(fence_slack_of(work));
        let follows_a_kernel =
            self.is_exposed && self.pieces.back().is_some_and(|last| is_traced(last.work));
        let (idle_before, is_early) = self.fence(slack, follows_a_kernel && is_traced(work))?;
        self.pieces.push_back(Piece {
            work,
            idle_before,
            idle_after: None,
            opened: self.now(),
            is_early,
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
            self.pieces.pop_back();
            self.is_exposed = false;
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
            Some(&mut Piece { work, .. }) => _ = self.fence(fence_slack_of(work), false)?,
            None => {}
        }
        if other == Other::Launch {
            self.tracing = None;
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        // The stream samples on for a while before it stops, and the GPU stays idle meanwhile.
        let (now, more) = (self.now(), (self.interval * EDGE_SAMPLES).as_nanos() as u64);
        if let Some(last) = self.pieces.back_mut() {
            last.idle_after.get_or_insert(if is_traced(last.work) { now + more } else { now });
        }
        self.is_exposed = false;
        self.stop()
    }

    fn tend(&mut self) -> Result<bool> {
        let is_running = self.stream.as_ref().is_some_and(|stream| stream.is_running);
        let is_all_over = self.pieces.back().is_none_or(|last| last.idle_after.is_some());
        let is_unneeded = is_running && self.last_work.elapsed() > IDLE_LIMIT;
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
