//! Samples, decoded by one thread and evaluated by another while the program runs.

mod backlog;
mod decoder;
mod evaluator;
mod pipeline;
mod shared;
mod stamps;

pub use backlog::{Backlog, LONGEST_HOLD};

use super::series::Sample;
use crate::engine::Setup;
use crate::error::Result;
use pipeline::Pipeline;
use std::sync::Arc;
use std::time::Duration;

/// This many samples are taken after a start and before a stop, so that the work between is covered.
const EDGE_SAMPLES: u32 = 3;

pub struct SampleStream {
    setup: Setup,
    names: Vec<String>,
    /// There is none from a change of interval until the next start.
    pipeline: Option<Pipeline>,
    interval: Duration,
    is_running: bool,
}

impl SampleStream {
    /// If `setup` has no interval, `choose` is given the shortest that decoding is likely to keep up with.
    pub fn new(
        setup: &Setup,
        names: &[String],
        choose: impl FnOnce(Duration) -> Duration,
    ) -> Result<Self> {
        let pipeline =
            Pipeline::new(setup, names, |shortest| setup.interval.unwrap_or(choose(shortest)))?;
        Ok(Self {
            setup: setup.clone(),
            names: names.into(),
            interval: pipeline.interval(),
            pipeline: Some(pipeline),
            is_running: false,
        })
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// Stop and fetch first. CUPTI ignores a second configuration, so everything is made anew.
    pub fn change_interval(&mut self, interval: Duration) {
        (self.pipeline, self.interval, self.is_running) = (None, interval, false);
    }

    /// Returns once the first sample, whose start time is garbage, is over.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_running {
            let pipeline = match self.pipeline.take() {
                Some(pipeline) => pipeline,
                None => Pipeline::new(&self.setup, &self.names, |_| self.interval)?,
            };
            self.pipeline.insert(pipeline).start()?;
            self.is_running = true;
            std::thread::sleep(self.interval * EDGE_SAMPLES);
        }
        Ok(())
    }

    /// Returns once every sample up to now can be fetched.
    pub fn stop(&mut self) -> Result<()> {
        self.begin_stop()?;
        self.drains_within(Duration::MAX);
        Ok(())
    }

    /// Stops sampling, but does not wait for the last samples. Call [`Self::stop`] before a start.
    pub fn begin_stop(&mut self) -> Result<()> {
        let was_running = std::mem::take(&mut self.is_running);
        self.pipeline.as_mut().filter(|_| was_running).map_or(Ok(()), |pipeline| {
            // Samples that are still waiting for room at a stop never get their times.
            pipeline.catch_up();
            std::thread::sleep(self.interval * EDGE_SAMPLES);
            pipeline.stop()
        })
    }

    /// Whether every sample before the last stop can be fetched.
    pub fn drains_within(&mut self, patience: Duration) -> bool {
        self.pipeline.as_mut().is_none_or(|pipeline| pipeline.drains_within(patience))
    }

    pub fn fetch(&mut self) -> Result<Vec<Sample>> {
        self.pipeline.as_ref().map_or(Ok(Vec::new()), Pipeline::fetch)
    }

    /// Holds the program back while the decoder is late, so that only idle time can be lost.
    pub fn catch_up(&self) {
        self.pipeline.iter().for_each(Pipeline::catch_up);
    }

    pub fn backlog(&self) -> Option<Arc<Backlog>> {
        self.pipeline.as_ref().map(|pipeline| pipeline.backlog().clone())
    }

    /// Samples are being lost, or soon will be, unless the interval is lengthened.
    pub fn is_strained(&self) -> bool {
        self.pipeline.as_ref().is_some_and(Pipeline::is_strained)
    }

    /// What a sample has lately cost the busier thread.
    pub fn cost(&self) -> Option<Duration> {
        self.pipeline.as_ref()?.cost()
    }
}
