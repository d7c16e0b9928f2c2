//! The sampler for single launches. Each waits at a fence in its own stream, so the program's threads
//! run ahead as they would without nvcd.

use super::board::{OUTLASTED, Purpose};
use super::fences::Fences;
use super::phase::Phase;
use super::reader::PieceReader;
use crate::cuda::driver::Stream;
use crate::cuda::fence::{Fence, MAX_FENCES, Stage};
use crate::engine::{
    Capabilities, Engine, Origin, Output, Poll, Separation, Setup, UnmeasuredKind, UnmeasuredWork,
    WaitIdle, Work, WorkId,
};
use crate::error::Result;
use nvcd_records::Reason;
use std::collections::VecDeque;
use std::time::Duration;

/// No fence can hold a kernel's loading back, so the host waits for the pieces that are running. It
/// does so only briefly, since one of them may be waiting for the host.
const LOADING_PATIENCE: Duration = Duration::from_millis(20);

/// Where unmeasured work has gone since the last piece.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Others {
    Nowhere,
    InStream(usize),
    Anywhere,
}

pub struct Paced {
    // Dropped first, so that nothing is held while the sampler is taken down.
    fences: Fences,
    reader: PieceReader,
    context: u32,
    /// The chip is known to do a tiny fill with no kernel.
    fills_without_sms: bool,
    /// What the pacer was last told.
    phase: Phase,
    /// The launch that is in the driver, or why it has no fence.
    current: Option<std::result::Result<(Fence, Stream), Reason>>,
    /// The pieces that may be unfinished.
    latest: VecDeque<(WorkId, Fence)>,
    others: Others,
    /// Since the last piece there has been work that is not worth a barrier.
    has_brief_work: bool,
    /// The streams that have had a gate since the last piece, or `None` once they need none.
    gated: Option<Vec<usize>>,
}

impl Paced {
    pub fn new(setup: &Setup, group: usize) -> Result<Self> {
        let reader = PieceReader::new(setup, group)?;
        let phase = reader.matcher.phase;
        Ok(Self {
            fences: Fences::new(setup, phase)?,
            reader,
            context: setup.context.id,
            fills_without_sms: setup.schedule.chip.name == "GH100",
            phase,
            current: None,
            latest: VecDeque::new(),
            others: Others::Anywhere,
            has_brief_work: false,
            gated: None,
        })
    }

    /// Has the sampler running, and room for a piece's fences unless they are given up.
    fn make_ready(&mut self) -> Result<()> {
        self.reader.read_a_few()?;
        self.fences.let_pacer_notice();
        // A change of interval waits for all earlier work, so it is made where the host waits anyway.
        if (!self.fences.has_room() || self.fences.are_finished())
            && let Some(interval) = self.reader.better_interval()
        {
            self.fences.wait_or_give_up(Fences::are_finished);
            self.reader.change_interval(interval)?;
        }
        self.fences.wait_or_give_up(Fences::has_room);
        if !self.reader.stream.is_running() && !self.fences.are_given_up() {
            self.reader.start()?;
            self.fences.queue_wake_up()?;
            self.others = Others::Anywhere;
            *self.fences.board.backlog.lock() = self.reader.stream.backlog();
        }
        self.tell_pacer();
        self.fences.check_pacer()
    }

    fn tell_pacer(&mut self) {
        if std::mem::replace(&mut self.phase, self.reader.matcher.phase) != self.phase {
            *self.fences.board.phase.lock() = self.phase;
        }
    }

    fn queue_piece(&mut self, id: WorkId, work: Work, origin: Origin) -> Result<Fence> {
        if ![Others::Nowhere, Others::InStream(origin.stream.identity())].contains(&self.others) {
            self.fences.queue(Purpose::Barrier, origin)?;
        }
        let follows_other = self.others != Others::Nowhere || self.has_brief_work;
        let progress = self.reader.add_piece(id, work);
        let queued = self.fences.queue(Purpose::Piece { progress, follows_other }, origin);
        let fence = queued.inspect_err(|_| self.reader.note_submitted(false))?;
        (self.others, self.has_brief_work) = (Others::Nowhere, false);
        self.gated.get_or_insert_default().clear();
        self.latest.push_back((id, fence));
        self.latest.drain(..self.latest.len().saturating_sub(MAX_FENCES as usize));
        Ok(fence)
    }

    /// Keeps what is queued next out of every piece's samples: in `stream`, or else in all streams.
    fn shut_out(&mut self, stream: Option<Stream>, is_slight: bool) -> Result<()> {
        let is_gated = |gated: &Vec<_>| stream.is_some_and(|it| gated.contains(&it.identity()));
        if self.gated.as_ref().is_none_or(is_gated) {
            return Ok(());
        }
        if let Some(origin) = stream.filter(|_| !self.fences.are_clear()).map(Origin::now) {
            self.fences.wait_or_give_up(Fences::has_room);
            if !self.fences.are_given_up() {
                match self.fences.queue(Purpose::Gate { is_slight }, origin) {
                    Err(error) if error.is_fault_on_gpu() => return Err(error),
                    Err(_) => {}
                    Ok(_) if is_slight => return Ok(()),
                    Ok(_) => {
                        self.gated.get_or_insert_default().push(origin.stream.identity());
                        return Ok(());
                    }
                }
            }
        }
        self.fences.wait_or_give_up(Fences::are_clear);
        self.gated = None;
        Ok(())
    }

    /// The piece that had passed its fence and never ended.
    fn faulted(&self) -> Option<WorkId> {
        let finished = self.fences.board.finished.load(std::sync::atomic::Ordering::SeqCst);
        let &(id, fence) = self.latest.iter().find(|it| it.1.number > finished)?;
        (self.fences.board.words.stage(fence) == Stage::Passed).then_some(id)
    }
}

impl Engine for Paced {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            counts_whole_device: true,
            separation: Separation::Fences,
            runs_per_launch: 1,
        }
    }

    fn choose_group(&mut self, _: usize, _: &mut dyn WaitIdle) -> Result<usize> {
        Ok(self.reader.matcher.layout.group)
    }

    fn begin(&mut self, id: WorkId, work: Work, origin: Origin) -> Result<()> {
        self.make_ready()?;
        let can_queue = !self.fences.are_given_up()
            && self.fences.has_room()
            && self.reader.stream.is_running();
        let fence = match can_queue.then(|| self.queue_piece(id, work, origin)) {
            Some(Err(error)) if error.is_fault_on_gpu() => return Err(error),
            // The driver may be about to reject the program's launch for the same cause.
            Some(queued) => queued.map_err(|error| error.cause().into()),
            None => Err(OUTLASTED.into()),
        };
        if fence.is_err() {
            self.shut_out(None, false)?;
            self.others = Others::Anywhere;
        }
        self.current = Some(fence.map(|fence| (fence, origin.stream)));
        Ok(())
    }

    fn end(&mut self, id: WorkId, ran: bool) -> Result<()> {
        match self.current.take() {
            Some(Ok((fence, stream))) => {
                self.reader.note_submitted(ran);
                self.fences.queue_done(fence, stream)?;
            }
            Some(Err(reason)) if ran => self.reader.outputs.push(Output::Lost(id, reason)),
            _ => {}
        }
        Ok(())
    }

    fn before_unmeasured(&mut self, work: UnmeasuredWork, _: &mut dyn WaitIdle) -> Result<()> {
        let stream = work.queue.filter(|it| it.context.id == self.context).map(|it| it.stream);
        match work.kind {
            UnmeasuredKind::Wait => {}
            UnmeasuredKind::Load => {
                self.fences.wait(Fences::are_clear, LOADING_PATIENCE);
                self.others = Others::Anywhere;
            }
            UnmeasuredKind::PastLoad => self.has_brief_work = true,
            // It adds to no count, so it is not worth a barrier or a wait of the host's.
            UnmeasuredKind::Timestamp if stream.is_none() => {}
            UnmeasuredKind::Timestamp => {
                self.shut_out(stream, false)?;
                self.has_brief_work = true;
            }
            UnmeasuredKind::Launch | UnmeasuredKind::Transfer | UnmeasuredKind::TinyFill => {
                let is_slight = work.kind == UnmeasuredKind::TinyFill
                    && self.fills_without_sms
                    && self.others == Others::Nowhere;
                self.shut_out(stream, is_slight)?;
                let here = stream.map_or(Others::Anywhere, |it| Others::InStream(it.identity()));
                let is_only = [Others::Nowhere, here].contains(&self.others);
                self.others = if is_only { here } else { Others::Anywhere };
            }
        }
        Ok(())
    }

    fn after_unmeasured(&mut self, _: Work) {}

    fn poll(&mut self, how: Poll, out: &mut Vec<Output>) -> Result<()> {
        match how {
            Poll::Finished => {}
            Poll::Housekeeping => {
                self.reader.keep_house(self.fences.are_finished() || self.fences.are_given_up())?;
                self.tell_pacer();
            }
            Poll::Drain => {
                self.fences.wait_or_give_up(Fences::are_finished);
                self.reader.stop()?;
            }
            Poll::AfterFault => {
                self.reader.stop()?;
                out.extend(self.faulted().map(Output::Faulted));
            }
        }
        out.append(&mut self.reader.outputs);
        if how == Poll::Finished { Ok(()) } else { self.fences.check_pacer() }
    }
}
