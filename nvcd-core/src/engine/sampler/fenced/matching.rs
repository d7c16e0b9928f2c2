//! Matches each piece of work with its samples, and judges whether they are its alone.

use super::clocks::Lags;
use super::phase::Phase;
use super::piece::{Fence, HOST_SLACK, Piece, is_traced, slack_of};
use super::tuner::IntervalTuner;
use crate::cuda::cupti::activity::{self, Interval};
use crate::engine::sampler::layout::Layout;
use crate::engine::sampler::series::{Sample, Series};
use crate::engine::sampler::{NO_TIMESTAMPS, SAMPLES_LOST};
use crate::engine::{Outcome, Output, Work};
use nvcd_records::Quality;
use std::collections::VecDeque;
use std::time::Duration;

/// How far around a piece of work the idle time is searched for another process's.
const FOREIGN_SEARCH_NS: u64 = 2_000_000;
/// How long a sighting of another process's work casts doubt.
const FOREIGN_DOUBT_NS: u64 = 1_000_000_000;
const COMPACT_AT: usize = 1 << 12;
/// A record that has not come by the time that this many later ones wait will not come.
const MAX_PIECES: usize = 1 << 15;

const CROWDED: &str = "a sample held other work too";
const GRAPH_TIME: &str = "a graph is timed by its samples, so only to within an interval or two";
const FOREIGN: &str = "the GPU was running something else as well, such as another process";

pub struct Matcher {
    pub layout: Layout,
    series: Series,
    compact_at: usize,
    /// The work that has no outcome yet, oldest first.
    pub pieces: VecDeque<Piece>,
    pub phase: Phase,
    pub tuner: IntervalTuner,
    /// The longest that a sample has been. A chip with no timer can exceed the interval.
    pub longest_sample: u64,
    /// Pieces whose samples were lost at this interval.
    pub losses: usize,
    interval_began: u64,
    previous_end: Option<u64>,
    foreign_until: u64,
}

impl Matcher {
    pub fn new(layout: Layout, tuner: IntervalTuner) -> Self {
        Self {
            layout,
            series: Series::default(),
            compact_at: COMPACT_AT,
            pieces: VecDeque::new(),
            phase: Phase::default(),
            tuner,
            longest_sample: 0,
            losses: 0,
            interval_began: 0,
            previous_end: None,
            foreign_until: 0,
        }
    }

    pub fn note_new_interval(&mut self, now: u64) {
        (self.losses, self.longest_sample, self.interval_began) = (0, 0, now);
    }

    pub fn add_samples(&mut self, samples: Vec<Sample>, interval: Duration) {
        let interval = interval.as_nanos() as u64;
        for sample in samples {
            self.longest_sample = self.longest_sample.max(sample.span.length().min(interval * 4));
            self.phase.note_sample(sample.span, interval);
            self.series.push(sample);
        }
    }

    /// Turns at most `limit` pieces into outcomes, as far as their samples and timestamps have come.
    pub fn read(&mut self, is_all_here: bool, limit: usize, out: &mut Vec<Output>) {
        let had_seen_others = self.foreign_until > 0;
        let full = out.len().saturating_add(limit);
        while out.len() < full
            && let Some(outcome) = self.read_oldest(is_all_here)
            && let Some(piece) = self.pieces.pop_front()
        {
            self.previous_end = piece.ran.map(|ran| ran.end);
            out.push(Output::of(piece.id, outcome));
        }
        if self.foreign_until > 0 && !had_seen_others {
            out.push(Output::SawOtherProcess);
        }
        self.series.forget_before(
            self.pieces.front().map_or(self.series.reach, |piece| piece.idle_before),
        );
        if self.series.len() > self.compact_at {
            self.compact();
        }
    }

    fn time_of(&mut self, index: usize) -> Option<Interval> {
        let piece = self.pieces.get_mut(index)?;
        if !piece.is_claimed {
            piece.ran = match piece.work {
                Work::Kernel { correlation, node_shape: Some(shape) } => {
                    activity::claim_next(correlation, shape)?.ran
                }
                Work::Kernel { correlation, .. } => Some(activity::claim(correlation)?),
                _ => Some(Interval { start: piece.opened, end: piece.idle_after? }),
            };
            piece.is_claimed = true;
        }
        piece.ran
    }

    fn read_oldest(&mut self, is_all_here: bool) -> Option<Outcome> {
        let idle_after = self.pieces.front()?.idle_after.or(is_all_here.then_some(0))?;
        let is_last_chance = is_all_here || self.pieces.len() > MAX_PIECES;
        if self.series.reach < idle_after + HOST_SLACK && !is_last_chance {
            return None;
        }
        let Some(ran) = self.time_of(0) else {
            return (is_last_chance || self.pieces[0].is_claimed)
                .then_some(Err(NO_TIMESTAMPS.into()));
        };
        let next_start = self.time_of(1).map(|next| next.start);
        let piece = &self.pieces[0];
        if piece.after == Fence::BesideKernel && next_start.is_none() {
            let will_never_come = self.pieces.get(1).is_some_and(|next| next.is_claimed);
            return (is_last_chance || will_never_come).then_some(Err(NO_TIMESTAMPS.into()));
        }
        self.tuner.note_work(Duration::from_nanos(ran.length()));
        let claimed = ran.widened(slack_of(piece.work));
        let Some(cover) = self.series.cover(claimed) else {
            self.losses += usize::from(piece.opened > self.interval_began);
            return Some(Err(SAMPLES_LOST.into()));
        };

        // Only this work was given to the GPU between the two times that it was idle.
        let before = Interval {
            start: (piece.idle_before + HOST_SLACK)
                .max(cover.start.saturating_sub(FOREIGN_SEARCH_NS)),
            end: cover.start,
        };
        let after = Interval {
            start: cover.end,
            end: idle_after.saturating_sub(HOST_SLACK).min(cover.end + FOREIGN_SEARCH_NS),
        };
        let is_foreign = |time: Interval| {
            self.series
                .touching(time)
                .any(|it| it.span.overlap(time) == it.span.length() && self.layout.is_active(it))
        };
        if is_foreign(before) || is_foreign(after) {
            self.foreign_until = ran.end + FOREIGN_DOUBT_NS;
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
            let both =
                Interval { start: last.span.start, end: next.span.end }.widened(FOREIGN_SEARCH_NS);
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
