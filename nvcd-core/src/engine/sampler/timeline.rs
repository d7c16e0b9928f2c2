//! Counters over time. Nothing waits and nothing is serialised, so a launch's values are estimates.

use super::apportion::KernelIntervals;
use super::series::{Sample, Series, adjoins};
use super::stream::SampleStream;
use super::{Layout, NO_TIMESTAMPS, SAMPLES_LOST, longer};
use crate::cuda::cupti::activity::{self, Interval, Traced, Tracing};
use crate::engine::{Engine, Other, Outcome, Setup, Work};
use crate::error::Result;
use nvcd_records::{Quality, Reading};
use std::collections::VecDeque;
use std::time::Duration;

/// A kernel's values mean little unless it lasts this many intervals.
const LEAST_INTERVALS: u32 = 4;
/// Samples are kept this many nanoseconds beyond need, for a launch that is still in the driver.
const GRACE: u64 = 2_000_000_000;
const SETTLING: u64 = 300_000_000;
const MAX_SAMPLES: usize = 1 << 17;
const MAX_LAUNCHES: usize = 1 << 17;

const APPORTIONED: &str =
    "apportioned by time, and with the instructions that tracing adds to each warp";
const TOO_SHORT: &str =
    "the kernel is too short for the interval, so this may be far off; see --interval";

/// Nothing holds the program back for a late decoder, and a change of interval leaves a gap.
fn roomy(shortest: Duration) -> Duration {
    Duration::from_micros(100.max(shortest.as_micros() as u64 * 5 / 2))
}

struct Launch {
    correlation: u32,
    submitted: u64,
    ran: Option<Interval>,
    is_graph: bool,
    /// One that is not still takes its share of the samples.
    is_measured: bool,
}

pub struct Timeline {
    setup: Setup,
    layout: Layout,
    stream: SampleStream,
    _tracing: Tracing,
    series: Series,
    kernel_intervals: KernelIntervals,
    launches: VecDeque<Launch>,
    /// Samples for the records. A stretch of idle ones becomes one.
    track: Vec<Sample>,
    outcomes: VecDeque<Outcome>,
}

impl Timeline {
    pub fn new(setup: Setup, group: usize) -> Result<Self> {
        let layout = Layout::new(&setup, group)?;
        let stream = SampleStream::new(&setup, &layout.names, roomy)?;
        let _tracing = Tracing::start(setup.cupti, Traced::ConcurrentKernels)?;
        let (series, kernel_intervals, launches, track, outcomes) = Default::default();
        Ok(Self {
            setup,
            layout,
            stream,
            _tracing,
            series,
            kernel_intervals,
            launches,
            track,
            outcomes,
        })
    }

    fn read(&mut self, is_all_here: bool) -> Result<()> {
        activity::flush(self.setup.cupti)?;
        for sample in self.stream.fetch()? {
            let is_idle = |it: &Sample| self.layout.is_quiet(it);
            match self
                .track
                .last_mut()
                .filter(|last| is_idle(last) && is_idle(&sample) && adjoins(last.span, sample.span))
            {
                Some(last) => self.layout.merge(last, &sample),
                None => self.track.push(sample.clone()),
            }
            self.series.push(sample);
        }
        // A graph's nodes come one by one, so its time can still grow.
        let growing =
            self.launches.iter_mut().filter(|launch| launch.ran.is_none() || launch.is_graph);
        self.kernel_intervals.add(growing.filter_map(|launch| {
            let more = activity::claim(launch.correlation)?;
            let known = launch.ran.replace(launch.ran.map_or(more, |known| known.joined(more)));
            Some(Interval { start: known.map_or(more.start, |known| known.end), end: more.end })
        }));

        // The work that shares a launch's samples has had time to be recorded too.
        let settled = self.series.reach.saturating_sub(SETTLING);
        while let Some(oldest) = self.launches.front() {
            let is_last_chance = is_all_here || self.launches.len() > MAX_LAUNCHES;
            if !is_last_chance && oldest.ran.is_none_or(|ran| ran.end > settled) {
                break;
            }
            if let Some(launch) = self.launches.pop_front().filter(|launch| launch.is_measured) {
                self.outcomes.push_back(
                    launch.ran.map_or(Err(NO_TIMESTAMPS.into()), |ran| {
                        self.estimate(ran, launch.is_graph)
                    }),
                );
            }
        }

        let needed_from = self
            .launches
            .front()
            .map_or(self.series.reach, |launch| launch.submitted)
            .saturating_sub(GRACE);
        self.series.forget_before(needed_from);
        self.kernel_intervals.forget_before(needed_from);
        if self.series.len() > MAX_SAMPLES {
            let (mut is_odd, layout) = (false, &self.layout);
            self.series.compact(|last, next| {
                is_odd = !is_odd;
                is_odd.then(|| layout.merge(last, next)).is_some()
            });
        }
        Ok(())
    }

    fn estimate(&self, ran: Interval, is_graph: bool) -> Outcome {
        self.series.cover(ran).ok_or(SAMPLES_LOST)?;
        let shares: Vec<_> = self
            .series
            .touching(ran)
            .map(|sample| (sample, self.kernel_intervals.share(ran, sample.span)))
            .collect();
        let mut reading = self.layout.reading(ran, shares.iter().copied());
        let is_short =
            u128::from(ran.length()) < (self.stream.interval() * LEAST_INTERVALS).as_nanos();
        reading.doubts = Vec::from_iter(
            self.layout.doubt(Quality::Estimated, if is_short { TOO_SHORT } else { APPORTIONED }),
        );
        if is_graph {
            self.layout.time_roughly(
                &mut reading,
                ran,
                "a graph is timed from its first kernel to its last",
            );
        }
        Ok(reading)
    }
}

impl Engine for Timeline {
    fn open(&mut self, _: Work) -> Result<()> {
        self.stream.start()
    }

    fn close(&mut self, _: bool) -> Result<()> {
        Ok(())
    }

    fn submitted(&mut self, work: Work, is_measured: bool) {
        if let Work::Kernel { correlation } | Work::Graph { correlation } = work {
            let submitted = activity::now(self.setup.cupti);
            let is_graph = matches!(work, Work::Graph { .. });
            self.launches.push_back(Launch {
                correlation,
                submitted,
                ran: None,
                is_graph,
                is_measured,
            });
        }
    }

    fn is_watching(&self, _: Other) -> bool {
        false
    }

    fn pass_by(&mut self, _: Other, _: bool) -> Result<()> {
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.stream.stop()?;
        self.read(true)
    }

    fn tend(&mut self) -> Result<bool> {
        if self.stream.is_strained() {
            self.stream.stop()?;
            self.read(false)?;
            self.stream.change_interval(longer(self.stream.interval()));
            self.stream.start()?;
        }
        self.read(false)?;
        Ok(false)
    }

    fn take(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    fn take_samples(&mut self) -> Vec<Reading> {
        let reading = |sample: &Sample| Reading {
            doubts: Vec::new(),
            ..self.layout.reading(sample.span, [(sample, 1.0)].into_iter())
        };
        std::mem::take(&mut self.track).iter().map(reading).collect()
    }
}
