//! A stream of samples with the pieces that are read from it, whoever keeps their fences.

use super::matching::Matcher;
use super::passage::{Piece, Progress};
use super::tuner::{self, IntervalTuner};
use crate::cuda::Cupti;
use crate::cuda::cupti::activity;
use crate::engine::sampler::layout::Layout;
use crate::engine::sampler::stream::SampleStream;
use crate::engine::{Output, Setup, Work, WorkId, Workload};
use crate::error::Result;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Sampling stops when nothing has been measured for this long.
const IDLE_LIMIT: Duration = Duration::from_millis(200);
/// Samples come in batches of hundreds. Reading a few with each piece costs the program nothing,
/// where reading them all at once would hold it up.
const READS_A_PIECE: usize = 2;
const MAX_LOSSES: usize = 3;

pub struct PieceReader {
    cupti: &'static Cupti,
    pub stream: SampleStream,
    pub matcher: Matcher,
    pub outputs: Vec<Output>,
    last_work: Instant,
    /// Sampling has stopped, and its last samples have not been read.
    is_stopping: bool,
}

impl PieceReader {
    pub fn new(setup: &Setup, group: usize) -> Result<Self> {
        setup.cupti.require_known_samples()?;
        let layout = Layout::new(setup, group, setup.reads_each_launch)?;
        let choose = |usual| tuner::first_interval(usual, setup.workload);
        let stream = SampleStream::new(setup, &layout.names, choose)?;
        let least = (setup.workload == Workload::Bursts).then(|| stream.interval());
        let tuner = IntervalTuner::new(setup.interval.or(least));
        let matcher = Matcher::new(layout, stream.interval(), tuner);
        Ok(Self {
            cupti: setup.cupti,
            stream,
            matcher,
            outputs: Vec::new(),
            last_work: Instant::now(),
            is_stopping: false,
        })
    }

    pub fn start(&mut self) -> Result<()> {
        if self.is_stopping {
            self.stop()?;
        }
        self.stream.start()
    }

    pub fn now(&self) -> u64 {
        activity::now(self.cupti)
    }

    pub fn add_piece(&mut self, id: WorkId, work: Work) -> Arc<Progress> {
        let progress = Arc::<Progress>::default();
        self.matcher.pieces.push_back(Piece { id, work, progress: progress.clone() });
        self.matcher.tuner.note_fence();
        progress
    }

    /// The last piece has been given to the driver. One that did not run is taken back.
    pub fn note_submitted(&mut self, ran: bool) {
        self.last_work = Instant::now();
        if !ran {
            self.matcher.pieces.pop_back();
        }
    }

    pub fn read_a_few(&mut self) -> Result<()> {
        self.read(false, READS_A_PIECE)
    }

    /// Reads all that can be, and stops sampling if it is not needed. `is_quiet` says that no piece
    /// is running or waiting to.
    pub fn keep_house(&mut self, is_quiet: bool) -> Result<()> {
        if is_quiet && self.stream.is_running() && self.last_work.elapsed() > IDLE_LIMIT {
            self.stream.begin_stop()?;
            self.is_stopping = true;
        }
        // The last samples take 50 to 100 ms to decode, and the program's launches would wait too.
        if self.is_stopping && self.stream.drains_within(Duration::ZERO) {
            return self.stop();
        }
        self.read(false, usize::MAX)
    }

    /// The interval to change to now, if that pays.
    pub fn better_interval(&mut self) -> Option<Duration> {
        let (interval, tuner) = (self.stream.interval(), &mut self.matcher.tuner);
        if self.matcher.losses >= MAX_LOSSES || self.stream.is_strained() {
            return Some(tuner.back_off(interval, self.stream.cost()));
        }
        tuner.review(interval, self.stream.cost()?)
    }

    /// Every piece must be over.
    pub fn change_interval(&mut self, interval: Duration) -> Result<()> {
        self.stop()?;
        self.stream.change_interval(interval);
        self.matcher.note_new_interval(interval);
        Ok(())
    }

    /// Stops sampling, and reads every piece that is over.
    pub fn stop(&mut self) -> Result<()> {
        let last = self.matcher.pieces.iter().rev().find_map(|piece| piece.progress.passage());
        let needed = last.map_or(0, |it| it.window().end.saturating_sub(self.now()));
        std::thread::sleep(Duration::from_nanos(needed).min(IDLE_LIMIT));
        self.stream.stop()?;
        self.is_stopping = false;
        self.read(true, usize::MAX)?;
        self.matcher.phase.note_stop();
        Ok(())
    }

    fn read(&mut self, is_all_here: bool, limit: usize) -> Result<()> {
        self.matcher.add_samples(self.stream.fetch()?);
        self.matcher.read(is_all_here, limit, &mut self.outputs);
        Ok(())
    }
}
