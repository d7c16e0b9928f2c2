//! Measuring per region. Nested ranges would cost passes, so regions are cut into flat segments.
//!
//! A segment opens at a region's first launch and is cut at its next boundary. Launches from other
//! places that come in between cannot be told from it, and make it shared.

use super::device::State;
use super::ledger::{Entry, Share};
use super::regions::Place;
use super::select::Kernel;
use crate::engine::{Other, Work};
use nvcd_records::{Doubt, Per, Quality, Reason, Shape};
use std::sync::Arc;

pub struct Segment {
    pub entry: Entry,
    /// Its boundary has passed, but the GPU was still busy then.
    is_overdue: bool,
}

impl Segment {
    /// Whether a region that it measures is still open.
    pub fn is_in_use(&self) -> bool {
        !self.is_overdue
            && self.entry.kernel.is_none()
            && self.entry.shares.iter().any(|share| !share.place.visits.is_empty())
    }

    pub fn is_only_of(&self, kernel: &Kernel, place: &Place) -> bool {
        self.entry.kernel.is_some_and(|(own, _)| own.id == kernel.id)
            && self.entry.shares.iter().all(|it| it.place.is_same_as(place))
    }

    fn share_of(&mut self, place: &Place) -> Option<&mut Share> {
        self.entry.shares.iter_mut().find(|share| share.place.is_same_as(place))
    }

    fn share_with(&mut self, what: &'static str) {
        self.entry.doubt.get_or_insert(Doubt::new(Quality::Shared, what));
    }
}

impl State {
    /// Counts launch `n` in the open segment, or in a new one. Gives that segment's number.
    pub fn join_segment(
        &mut self,
        n: u64,
        kernel: &'static Kernel,
        place: &Arc<Place>,
    ) -> Result<u64, Reason> {
        let is_over =
            |it: &mut Segment| it.is_overdue || (!it.is_in_use() && it.share_of(place).is_none());
        if self.segment.as_mut().is_some_and(is_over) {
            let _ = self.cut();
        }
        let segment = match &mut self.segment {
            Some(segment) => segment,
            None => {
                self.wait_until_idle()?;
                self.with_meter(|meter| meter.engine.open(Work::Span))?;
                let kernel =
                    (self.tracker.request().per == Per::Line).then_some((kernel, Shape::default()));
                let entry = Entry {
                    n,
                    kernel,
                    queue: [0; 2],
                    shares: Vec::new(),
                    has_graph: false,
                    doubt: None,
                };
                self.segment.insert(Segment { entry, is_overdue: false })
            }
        };
        segment.entry.has_graph |= kernel.is_graph;
        let adopted = u64::from(place.is_adopted);
        // While it cannot be cut, later visits to a region add to one share, so that memory stays flat.
        let is_overdue = segment.is_overdue;
        let is_own = |other: &Place| {
            let is_alike = other.region.id == place.region.id
                && place.visits.iter().all(|it| it.results.is_none());
            other.is_same_as(place) || (is_overdue && is_alike)
        };
        match segment.entry.shares.iter_mut().find(|share| is_own(&share.place)) {
            Some(share) => {
                (share.launches, share.adopted) = (share.launches + 1, share.adopted + adopted)
            }
            None => segment.entry.shares.push(Share { place: place.clone(), launches: 1, adopted }),
        }
        if segment.entry.shares.len() > 1 {
            segment.share_with("its work overlapped another region's");
        }
        Ok(segment.entry.n)
    }

    /// Takes back a launch that the driver rejected. False if its segment has been cut since.
    pub fn leave_segment(&mut self, number: u64, place: &Place) -> bool {
        let segment = self.segment.as_mut().filter(|segment| segment.entry.n == number);
        let Some(share) = segment.and_then(|segment| segment.share_of(place)) else { return false };
        share.launches -= 1;
        share.adopted -= u64::from(place.is_adopted);
        true
    }

    /// Work that is not measured comes next, from `place`. A region's own copies are part of it.
    pub fn keep_out_of_segment(&mut self, other: Other, place: &Place) {
        let Some(segment) = &mut self.segment else { return };
        let is_own = segment.share_of(place).is_some();
        if is_own && other == Other::Transfer {
            return;
        }
        if is_own || !segment.is_in_use() {
            let _ = self.cut();
        }
        if let Some(segment) = &mut self.segment {
            segment.share_with(match other {
                Other::Launch => "launches that were not selected ran during it",
                Other::Transfer => "another region's copies ran during it",
            });
        }
    }

    pub fn cut_if(&mut self, concerns: impl Fn(&Place) -> bool) {
        if self
            .segment
            .as_ref()
            .is_some_and(|it| it.entry.shares.iter().any(|share| concerns(&share.place)))
        {
            let _ = self.cut();
        }
    }

    /// Ends the open segment, if the GPU becomes idle in time.
    pub fn cut(&mut self) -> Result<(), Reason> {
        if self.segment.is_none() {
            return Ok(());
        }
        let waited = self.wait_until_idle();
        if waited.is_ok()
            && let Some(segment) = self.segment.take()
        {
            self.ledger.expect(segment.entry);
            return self.with_meter(|meter| meter.engine.close(true));
        }
        if let Some(segment) = &mut self.segment {
            segment.is_overdue = true;
            segment.share_with(
                "its work outlasted the wait at its end, so later work may be mixed in; see --wait",
            );
        }
        waited
    }
}
