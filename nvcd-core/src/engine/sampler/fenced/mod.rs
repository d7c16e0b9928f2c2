//! Exact values from samples. The GPU is kept idle between two pieces of work until a sample has
//! ended, so that none holds both.

mod clocks;
mod matching;
mod phase;
mod piece;
mod tuner;

use super::layout::Layout;
use super::stream::{EDGE_SAMPLES, SampleStream};
use crate::cuda::Cupti;
use crate::cuda::cupti::activity::{self, Traced, Tracing};
use crate::engine::{
    Capabilities, Engine, Output, Poll, Setup, UnmeasuredWork, WaitIdle, Waited, Work, WorkId,
};
use crate::error::Result;
use clocks::Offset;
use matching::Matcher;
use phase::Side;
use piece::{Fence, Piece, fence_slack_of, is_traced};
use std::time::{Duration, Instant};
use tuner::IntervalTuner;

const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// Sampling stops when nothing has been measured for this long.
const IDLE_LIMIT: Duration = Duration::from_millis(200);
/// Samples come in batches of hundreds. Reading a few while each piece runs costs the program
/// nothing, where reading them all at once would hold it up.
const READS_A_PIECE: usize = 2;
const MAX_LOSSES: usize = 3;

const UNFENCED: &str = "other work came while it was still running";

pub struct Fenced {
    cupti: &'static Cupti,
    stream: SampleStream,
    matcher: Matcher,
    tracing: Option<Tracing>,
    /// Whether the next work could still share a sample with the last piece.
    needs_fence: bool,
    last_flush: Instant,
    last_work: Instant,
    outputs: Vec<Output>,
}

impl Fenced {
    pub fn new(setup: Setup, group: usize) -> Result<Self> {
        setup.cupti.require_known_samples()?;
        let layout = Layout::new(&setup, group)?;
        let choose = |usual| tuner::first_interval(usual, setup.expects_short_work);
        Ok(Self {
            cupti: setup.cupti,
            stream: SampleStream::new(&setup, &layout.names, choose)?,
            matcher: Matcher::new(layout, IntervalTuner::new(setup.interval)),
            tracing: None,
            needs_fence: false,
            last_flush: Instant::now(),
            last_work: Instant::now(),
            outputs: Vec::new(),
        })
    }

    fn read(&mut self, is_all_here: bool, limit: usize) -> Result<()> {
        self.matcher.add_samples(self.stream.fetch()?, self.stream.interval());
        self.matcher.read(is_all_here, limit, &mut self.outputs);
        Ok(())
    }

    fn now(&self) -> u64 {
        activity::now(self.cupti)
    }

    /// Notes that the GPU is idle, and keeps it so until a sample has ended.
    /// Gives when it began. With `sides` it may end early, and then gives the offset that it relied on.
    fn fence(&mut self, slack: u64, sides: Option<[Side; 2]>) -> Result<(u64, Option<Offset>)> {
        // In this order, an interrupt between the two lengthens the wait.
        let (idle, began) = (self.now(), Instant::now());
        if let Some(last) = self.matcher.pieces.back_mut() {
            last.idle_after.get_or_insert(idle);
        }
        // This time would otherwise be spent spinning.
        if self.tracing.is_some() && self.last_flush.elapsed() > FLUSH_PERIOD {
            activity::flush(self.cupti)?;
            self.last_flush = Instant::now();
        }
        let whole =
            (self.stream.interval().as_nanos() as u64).max(self.matcher.longest_sample) + 2 * slack;
        let release = sides.and_then(|sides| self.matcher.phase.release(idle, sides));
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
        self.matcher.tuner.note_fence();
        Ok((idle, early.map(|release| release.offset)))
    }

    /// Changes the interval if that pays. The GPU must be idle.
    fn review_interval(&mut self) -> Result<()> {
        let interval = self.stream.interval();
        let better = if self.matcher.losses >= MAX_LOSSES || self.stream.is_strained() {
            Some(self.matcher.tuner.back_off(interval))
        } else {
            self.stream.cost().and_then(|cost| self.matcher.tuner.review(interval, cost))
        };
        if let Some(interval) = better {
            self.drain()?;
            self.stream.change_interval(interval);
            self.matcher.note_new_interval(self.now());
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        // The stream samples on for a while before it stops, and the GPU stays idle meanwhile.
        let (now, more) = (self.now(), (self.stream.interval() * EDGE_SAMPLES).as_nanos() as u64);
        if let Some(last) = self.matcher.pieces.back_mut() {
            last.idle_after.get_or_insert(if is_traced(last.work) { now + more } else { now });
        }
        self.needs_fence = false;
        self.stop()
    }

    fn rest_if_unneeded(&mut self) -> Result<()> {
        let is_all_over = self.matcher.pieces.back().is_none_or(|last| last.idle_after.is_some());
        let is_unneeded = self.stream.is_running() && self.last_work.elapsed() > IDLE_LIMIT;
        if is_unneeded && is_all_over {
            self.stop()?;
        }
        self.outputs.extend((is_unneeded && !is_all_over).then_some(Output::WantsDrain));
        self.read(false, usize::MAX)
    }

    fn stop(&mut self) -> Result<()> {
        self.tracing = None;
        if self.matcher.pieces.iter().any(|piece| is_traced(piece.work)) {
            activity::flush(self.cupti)?;
        }
        self.stream.stop()?;
        self.read(true, usize::MAX)?;
        self.matcher.phase.note_stop();
        Ok(())
    }
}

impl Engine for Fenced {
    fn capabilities(&self) -> Capabilities {
        Capabilities { counts_whole_device: true, needs_idle_gpu: true, runs_per_launch: 1 }
    }

    fn choose_group(&mut self, _: usize) -> Result<usize> {
        Ok(self.matcher.layout.group)
    }

    fn begin(&mut self, id: WorkId, work: Work) -> Result<()> {
        self.review_interval()?;
        match work {
            Work::Kernel { .. } if self.tracing.is_none() => {
                self.tracing = Some(Tracing::start(self.cupti, Traced::Kernels)?)
            }
            Work::Kernel { .. } | Work::Transfer => {}
            Work::Graph { .. } | Work::Span => self.tracing = None,
        }
        self.stream.start()?;
        self.stream.catch_up();
        let slack = self
            .matcher
            .pieces
            .back()
            .map_or(0, |last| fence_slack_of(last.work))
            .max(fence_slack_of(work));
        let last = match self.matcher.pieces.back().filter(|_| self.needs_fence) {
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
        if let Some(last) = self.matcher.pieces.back_mut().filter(|_| before == Fence::BesideKernel)
        {
            last.after = before;
        }
        self.matcher.pieces.push_back(Piece {
            id,
            work,
            idle_before,
            idle_after: None,
            opened: self.now(),
            before,
            after: Fence::Whole,
            ran: None,
            is_claimed: false,
            doubt: None,
        });
        self.needs_fence = true;
        Ok(())
    }

    fn end(&mut self, _: WorkId, ran: bool) -> Result<()> {
        self.last_work = Instant::now();
        let now = self.now();
        if !ran {
            // A fence that counted on this launch's lag has to be kept again.
            self.needs_fence = self
                .matcher
                .pieces
                .pop_back()
                .is_some_and(|piece| piece.before == Fence::BesideKernel);
            if let Some(last) = self.matcher.pieces.back_mut().filter(|_| self.needs_fence) {
                last.after = Fence::Whole;
            }
        } else if let Some(piece) =
            self.matcher.pieces.back_mut().filter(|piece| piece.work == Work::Span)
        {
            piece.idle_after = Some(now);
        }
        self.read(false, READS_A_PIECE)
    }

    fn before_unmeasured(&mut self, other: UnmeasuredWork, gpu: &mut dyn WaitIdle) -> Result<()> {
        let stops_tracing = other == UnmeasuredWork::Launch && self.tracing.is_some();
        if !self.needs_fence && !stops_tracing {
            return Ok(());
        }
        let is_idle = gpu.wait_until_idle()? == Waited::Idle;
        let needs_fence = std::mem::take(&mut self.needs_fence);
        match self.matcher.pieces.back_mut().filter(|_| needs_fence) {
            Some(last) if !is_idle => last.doubt = Some(UNFENCED),
            Some(&mut Piece { work, .. }) => {
                let sides = is_traced(work).then_some([Side::Kernel, Side::Other]);
                let (_, early) = self.fence(fence_slack_of(work), sides)?;
                let time = self.now();
                if let (Some(last), Some(offset)) = (self.matcher.pieces.back_mut(), early) {
                    last.after = Fence::BesideOther { time, offset };
                }
            }
            None => {}
        }
        if stops_tracing {
            self.tracing = None;
        }
        Ok(())
    }

    fn after_unmeasured(&mut self, _: Work) {}

    fn poll(&mut self, how: Poll, out: &mut Vec<Output>) -> Result<()> {
        match how {
            Poll::Finished => {}
            Poll::Housekeeping => self.rest_if_unneeded()?,
            Poll::Drain => self.drain()?,
        }
        out.append(&mut self.outputs);
        Ok(())
    }
}
