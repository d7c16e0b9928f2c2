//! The sampler for spans of many launches. Each begins and ends on an idle GPU, so the host keeps the fences.

use super::passage::{Passage, Progress};
use super::reader::PieceReader;
use crate::cuda::cupti::activity::Interval;
use crate::engine::{
    Capabilities, Engine, Origin, Output, Poll, Separation, Setup, UnmeasuredWork, WaitIdle, Work,
    WorkId,
};
use crate::error::Result;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A sleep can overrun by about this much.
const LONGEST_SPIN: Duration = Duration::from_micros(300);

pub struct Spans {
    reader: PieceReader,
    /// The span that has begun. Its passage lacks its end.
    open: Option<(Arc<Progress>, Passage)>,
    /// From this time on, other work shares no sample with the last span.
    clear_at: Instant,
}

impl Spans {
    pub fn new(setup: &Setup, group: usize) -> Result<Self> {
        Ok(Self { reader: PieceReader::new(setup, group)?, open: None, clear_at: Instant::now() })
    }

    /// Puts the end of the fence at `time`.
    fn shut_until(&mut self, time: u64) {
        let left = Duration::from_nanos(time.saturating_sub(self.reader.now()));
        self.clear_at = self.clear_at.max(Instant::now() + left);
    }

    fn keep_fence(&self) {
        let left = self.clear_at.saturating_duration_since(Instant::now());
        if left > LONGEST_SPIN {
            std::thread::sleep(left);
        }
        while Instant::now() < self.clear_at {
            std::hint::spin_loop();
        }
    }
}

impl Engine for Spans {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            counts_whole_device: true,
            separation: Separation::IdleGpu,
            runs_per_launch: 1,
        }
    }

    fn choose_group(&mut self, _: usize, _: &mut dyn WaitIdle) -> Result<usize> {
        Ok(self.reader.matcher.layout.group)
    }

    fn begin(&mut self, id: WorkId, work: Work, _: Origin) -> Result<()> {
        if let Some(interval) = self.reader.better_interval() {
            self.reader.change_interval(interval)?;
        }
        let idle = self.reader.now();
        self.reader.start()?;
        self.reader.stream.catch_up();
        let offset = self.reader.matcher.phase.offset(idle);
        self.shut_until(self.reader.matcher.phase.clear_of(idle, offset));
        self.keep_fence();
        let progress = self.reader.add_piece(id, work);
        let released = progress.note_release(|| self.reader.now());
        let from = |start| Interval { start, end: start };
        let passage = Passage { alone: from(idle), released, seen: from(released), offset };
        self.open = Some((progress, passage));
        Ok(())
    }

    fn end(&mut self, _: WorkId, ran: bool) -> Result<()> {
        if let Some((progress, mut passage)) = self.open.take() {
            passage.seen.end = self.reader.now();
            passage.alone.end =
                self.reader.matcher.phase.clear_of(passage.seen.end, passage.offset);
            self.shut_until(passage.alone.end);
            let _ = progress.outcome.set(Ok(passage));
            self.reader.note_submitted(ran);
        }
        self.reader.read_a_few()
    }

    fn before_unmeasured(&mut self, _: UnmeasuredWork, _: &mut dyn WaitIdle) -> Result<()> {
        self.keep_fence();
        Ok(())
    }

    fn after_unmeasured(&mut self, _: Work) {}

    fn poll(&mut self, how: Poll, out: &mut Vec<Output>) -> Result<()> {
        match how {
            Poll::Finished => {}
            Poll::Housekeeping => self.reader.keep_house(self.open.is_none())?,
            Poll::Drain | Poll::AfterFault => self.reader.stop()?,
        }
        out.append(&mut self.reader.outputs);
        Ok(())
    }
}
