//! The engine's side of the fences that the GPU keeps: it queues them, and waits for the pacer
//! only where it must, and for a bounded time.

use super::board::{Board, Purpose, Ticket};
use super::pacer::Pacer;
use super::phase::Phase;
use super::watchdog;
use crate::cuda::Cupti;
use crate::cuda::cupti::activity;
use crate::cuda::driver::Stream;
use crate::cuda::fence::{Fence, FenceSet, MAX_FENCES, Stage};
use crate::engine::{FenceLog, Origin, Setup};
use crate::error::{Error, Result};
use crate::os;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_micros(100);
const NOTICING: Duration = Duration::from_millis(20);
const LONGEST_ENQUEUE: Duration = Duration::from_micros(10);

pub struct Fences {
    /// Absent only while it is being dropped.
    set: Option<FenceSet>,
    /// The latest of those that report when they are done.
    awaited: VecDeque<Fence>,
    pub board: Arc<Board>,
    log: Arc<FenceLog>,
    cupti: &'static Cupti,
    tickets: Sender<Ticket>,
    _closing: Sender<()>,
}

impl Fences {
    /// Its threads are never joined, since one may have stalled. They end when it is dropped.
    pub fn new(setup: &Setup, phase: Phase) -> Result<Self> {
        let set = FenceSet::take(setup.driver, setup.context)?;
        let board = Arc::new(Board::new(set.words, set.last_number(), phase, setup.hold));
        let ((tickets, queued), (_closing, closed)) = (channel(), channel());
        let (log, cupti, watched) = (setup.fence_log.clone(), setup.cupti, board.clone());
        let pacer = Pacer::new(board.clone(), log.clone(), cupti, queued);
        spawn("nvcd-watchdog", move || watchdog::run(&watched, &closed))?;
        spawn("nvcd-pacer", move || pacer.run())?;
        Ok(Self { set: Some(set), awaited: VecDeque::new(), board, log, cupti, tickets, _closing })
    }

    pub fn check_pacer(&self) -> Result<()> {
        if self.board.is_abandoned.load(SeqCst) { Err(Error::PacerStalled) } else { Ok(()) }
    }

    /// No fence holds anything back, and none is to be queued.
    pub fn are_given_up(&self) -> bool {
        self.board.is_overdue.load(SeqCst) || self.board.is_abandoned.load(SeqCst)
    }

    /// A pacer that has given up naps, so the program can hear first that all is over.
    pub fn let_pacer_notice(&self) {
        let (Board { is_overdue, finished, words, .. }, began) = (&*self.board, Instant::now());
        let mut unfinished = self.awaited.iter().filter(|it| it.number > finished.load(SeqCst));
        if is_overdue.load(SeqCst) && unfinished.all(|&it| words.stage(it) == Stage::Done) {
            while is_overdue.load(SeqCst) && began.elapsed() < NOTICING {
                std::thread::sleep(NAP);
            }
        }
    }

    fn unfinished(&self) -> u64 {
        self.board.queued.load(SeqCst) - self.board.finished.load(SeqCst)
    }

    pub fn has_room(&self) -> bool {
        // A piece may take a barrier too.
        self.unfinished() + 2 <= MAX_FENCES
    }

    pub fn are_finished(&self) -> bool {
        self.unfinished() == 0
    }

    /// Whether other work would share no sample with any piece.
    pub fn are_clear(&self) -> bool {
        self.are_finished() && activity::now(self.cupti) >= self.board.clear_at.load(SeqCst)
    }

    /// Returns once `is_done` holds, or else the fences are given up.
    pub fn wait_or_give_up(&self, is_done: fn(&Self) -> bool) {
        let patience = *self.board.patience.lock();
        if !self.wait(is_done, patience) {
            self.board.must_give_up.store(true, SeqCst);
            // The pacer answers at once, or else the watchdog does.
            self.wait(|it| it.are_finished(), Duration::MAX);
            self.board.must_give_up.store(false, SeqCst);
        }
    }

    /// False if no fence was finished for `patience`.
    pub fn wait(&self, is_done: fn(&Self) -> bool, patience: Duration) -> bool {
        let (mut since, mut finished) = (Instant::now(), self.board.finished.load(SeqCst));
        while !is_done(self) && !self.are_given_up() {
            if since.elapsed() > patience {
                return false;
            }
            std::thread::sleep(NAP);
            if std::mem::replace(&mut finished, self.board.finished.load(SeqCst)) != finished {
                // What the fences added meanwhile is in the log.
                (!self.are_given_up()).then(|| os::excuse(since.elapsed()));
                since = Instant::now();
            }
        }
        true
    }

    /// There must be room. The pacer hears of the fence first, so that none is ever left shut.
    pub fn queue(&mut self, purpose: Purpose, origin: Origin) -> Result<Fence> {
        let set = self.set.as_mut().ok_or(Error::PacerStalled)?;
        let (fence, is_barrier) = (
            set.next(!matches!(purpose, Purpose::Gate { .. })),
            matches!(purpose, Purpose::Barrier),
        );
        let queued = activity::now(self.cupti);
        let asked = queued.saturating_sub(origin.asked.elapsed().as_nanos() as u64);
        self.board.queued.store(fence.number, SeqCst);
        self.awaited.extend(fence.reports_done.then_some(fence));
        self.awaited.drain(..self.awaited.len().saturating_sub(MAX_FENCES as usize));
        let held = self.log.note_queued();
        let _ = self.tickets.send(Ticket { fence, purpose, asked, queued, held });
        let taken = excusing_a_full_stream(|| {
            if is_barrier { set.enqueue_barrier(fence) } else { set.enqueue(fence, origin.stream) }
        });
        taken.map(|()| fence).inspect_err(|_| set.words.set_stage(fence, Stage::Done))
    }

    /// The work behind `fence` has been queued.
    pub fn queue_done(&self, fence: Fence, stream: Stream) -> Result<()> {
        let Some(set) = &self.set else { return Ok(()) };
        let taken = excusing_a_full_stream(|| set.enqueue_done(fence, stream));
        // After a fault nothing runs, and the fences show which work was running.
        if taken.as_ref().is_err_and(|error| !error.is_fault_on_gpu()) {
            self.abandon();
        }
        taken
    }

    pub fn queue_wake_up(&self) -> Result<()> {
        self.set.as_ref().map_or(Ok(()), FenceSet::enqueue_wake_up)
    }

    fn abandon(&self) {
        self.board.is_abandoned.store(true, SeqCst);
        self.board.words.open(self.board.queued.load(SeqCst));
    }
}

impl Drop for Fences {
    fn drop(&mut self) {
        let is_reusable = self.are_finished() && self.check_pacer().is_ok();
        self.abandon();
        if let Some(set) = self.set.take().filter(|_| is_reusable) {
            set.put_back();
        }
    }
}

/// The driver holds a call to a full stream until the program's earlier work has made room.
fn excusing_a_full_stream(enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
    let began = Instant::now();
    let taken = enqueue();
    os::excuse(began.elapsed().saturating_sub(LONGEST_ENQUEUE));
    taken
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    os::spawn_quiet(name, move || _ = os::guarded(work))
        .map(drop)
        .map_err(Error::file("start", name))
}
