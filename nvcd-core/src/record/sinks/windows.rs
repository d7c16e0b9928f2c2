//! Under a budget, gives another sink each window's totals in place of the launches.

use super::Sink;
use crate::os;
use crate::record::cost::CostAccount;
use crate::regions::RegionStack;
use crate::request::Budget;
use nvcd_records::windows::{Closed, Estimator};
use nvcd_records::{Cost, Digest, Record, Skip, Skipped, Window};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

pub struct WindowSink {
    inner: Box<dyn Sink>,
    budget: Budget,
    account: Arc<CostAccount>,
    estimator: Estimator,
    digest: Digest,
    /// When the window began, by both clocks, and the costs up to then.
    began: (Instant, u64, Cost),
    has_said_over_budget: bool,
    has_fault: bool,
}

fn unix_milliseconds() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as u64)
}

impl WindowSink {
    pub fn new(inner: Box<dyn Sink>, budget: Budget, account: Arc<CostAccount>) -> Self {
        let (estimator, digest, began) = (
            Estimator::default(),
            Digest::default(),
            (Instant::now(), unix_milliseconds(), Cost::default()),
        );
        Self {
            inner,
            budget,
            account,
            estimator,
            digest,
            began,
            has_said_over_budget: false,
            has_fault: false,
        }
    }

    fn pass_on(&mut self, record: &Record) {
        self.digest.add(record);
        self.inner.write(record, &[]);
    }

    /// While measuring goes on, a launch that a burst failed to read is like any between bursts.
    fn without_loss<'a>(&self, record: &'a Record) -> Cow<'a, Record> {
        let (graph, skipped) = match record {
            Record::Skipped(it) => (None, it),
            Record::SkippedNodes(it) => (Some(it.graph), &it.skipped),
            _ => return Cow::Borrowed(record),
        };
        match &skipped.why {
            Skip::Lost(reason) if !self.has_fault && !os::has_panicked() => {
                os::warn(&format!("a burst left some launches unread ({reason})"));
                Cow::Owned(Record::of_skipped(
                    graph,
                    Skipped { why: Skip::Sampled, ..skipped.clone() },
                ))
            }
            _ => Cow::Borrowed(record),
        }
    }

    fn close_window(&mut self) {
        // Windows stay in order when the clock is set back.
        let now =
            (Instant::now(), unix_milliseconds().max(self.began.1 + 1), self.account.so_far());
        let (began, start, before) = std::mem::replace(&mut self.began, now);
        let Closed { records, busy, chances } = self.estimator.close();
        let elapsed = (now.0 - began).as_nanos() as u64;
        // A delay on the host can have cost no more than the time for which the GPU was idle.
        let between_bursts =
            (now.2.between_bursts - before.between_bursts).min(elapsed.saturating_sub(busy as u64));
        let cost = Cost {
            elapsed,
            between_bursts,
            bursts: now.2.bursts - before.bursts,
            in_bursts: now.2.in_bursts - before.in_bursts,
            start_up: now.2.start_up - before.start_up,
        };
        let share = |time: f64| (time / elapsed.max(1) as f64).min(1.0);
        self.account.note_window(share(between_bursts as f64), share(busy), chances);
        self.pass_on(&Record::Window(Window { at: [start, now.1], cost }));
        records.iter().for_each(|record| self.pass_on(record));
    }

    fn say_if_over_budget(&mut self) {
        let [between, allowed] =
            [self.account.between_share(), self.budget.share].map(|it| 100.0 * it);
        if between > allowed && !std::mem::replace(&mut self.has_said_over_budget, true) {
            os::warn(&format!(
                "nvcd's own part of counting this program's launches takes {between:.2}% of its time, which is over the budget \
                 of {allowed:.2}%. With CUPTI's part the cost can be five times that. Bursts go on, for a quarter of the \
                 budget more. Fewer launches, as from a CUDA graph, cost less"
            ));
        }
    }
}

impl Sink for WindowSink {
    fn write(&mut self, record: &Record, _: &[&RegionStack]) {
        if let &Record::End { launches, .. } = record {
            self.close_window();
            self.pass_on(&Record::End { launches, digest: Some(self.digest.value()) });
        } else if let Some(other) = self.estimator.add(&self.without_loss(record)) {
            self.has_fault |= matches!(other, Record::Fault(_));
            self.pass_on(&other);
        }
    }

    fn flush(&mut self) {
        if self.began.0.elapsed() >= self.budget.window {
            self.close_window();
            self.say_if_over_budget();
        }
        self.inner.flush();
    }

    fn is_broken(&self) -> bool {
        self.inner.is_broken()
    }

    fn close(self: Box<Self>) {
        self.inner.close();
    }
}
