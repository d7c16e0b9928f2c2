//! What happens when the program begins a region, ends one, or asks for one's values.

use super::ownership::{self, Closed};
use super::regions::{Kind, Place, Visit};
use super::{Tracker, libnvcd, warn};
use nvcd_records::{Per, Quality, Record, Value};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The visit's id, or 0 if it is nested too deeply to count.
pub fn begin(kind: Kind, name: &[u8]) -> u64 {
    if kind == Kind::Libnvcd {
        libnvcd::note_use();
    }
    let tracker = Tracker::active();
    let device = tracker.and_then(|tracker| tracker.driver.current_device().ok());
    if let Some(tracker) = tracker.filter(|tracker| tracker.is_per_region()) {
        let around = ownership::own_place();
        let is_own = |ordinal| {
            kind == Kind::NvtxStart
                || Some(ordinal) == device
                || around.visits.last().is_some_and(|it| it.devices.contains(ordinal))
        };
        tracker.each_state(is_own, |state| {
            state.cut_if(|place| kind == Kind::NvtxStart || place.is_same_as(&around))
        });
    }
    let visit = Arc::new(Visit::new(kind, name));
    let id = visit.id;
    if ownership::open(visit, device) {
        return id;
    }
    warn(
        "regions are nested over 256 deep; the deeper ones count in the region around them. Is an end missing?",
    );
    0
}

/// Ends the visit with this id, or else this thread's innermost of this kind.
pub fn end(kind: Kind, id: Option<u64>) -> Option<Arc<Visit>> {
    let (visit, mut visits) = match ownership::close(kind, id) {
        Closed::Visit(visit, around) => (visit, around),
        Closed::Excess => return None,
        Closed::Unmatched => {
            warn(
                "a region was ended that this thread had not begun; that end is ignored. Only the thread that begins a region can end it",
            );
            return None;
        }
    };
    if let Some(tracker) = Tracker::active() {
        if !tracker.is_watching() {
            visit.note_unwatched();
        }
        if visit.devices.is_empty() {
            visits.push(visit.clone());
            tracker.record_empty(&Place::new(visits, false));
        } else if tracker.is_per_region() {
            tracker.each_state(
                |ordinal| visit.devices.contains(ordinal),
                |state| {
                    state.cut_if(|place| place.is_within(&visit));
                    state.flush_if_due();
                },
            );
        }
    }
    if kind == Kind::Libnvcd {
        libnvcd::time_region(&visit);
    }
    Some(visit)
}

/// Of a visit that has ended. Empty if nothing is being measured.
pub fn values(visit: &Visit) -> Vec<Value> {
    let (Some(tracker), Some(results)) = (Tracker::active(), &visit.results) else {
        return Vec::new();
    };
    let limit = tracker.settings.wait.saturating_mul(2);
    let is_complete = (tracker.devices().iter())
        .filter(|device| visit.devices.contains(device.info.ordinal))
        .all(|device| device.lock_within(limit).is_some_and(|mut state| state.complete(visit)));
    let plans = tracker.plans.lock().by_index();
    let results = results.lock();
    let mut values = results.totals.values(&plans, 1);
    let gap = match () {
        () if !is_complete => Some("its work on the GPU has not finished".into()),
        () if results.was_unwatched => Some("nvcd was not measuring for all of it".into()),
        () if results.totals.launches() > 0 => None,
        () if results.has_filtered => Some("its launches were filtered out".into()),
        () => tracker.stopped.get().cloned(),
    };
    if gap.is_some() {
        for value in &mut values {
            (value.value, value.quality, value.reason) = (None, Quality::Missing, gap.clone());
        }
    }
    values
}

impl Tracker {
    fn is_per_region(&self) -> bool {
        self.request().per == Per::Region
    }

    /// Per region each such visit is a result. Per launch, one shows that the region exists.
    fn record_empty(&self, place: &Place) {
        let is_selected = self.is_in_excerpt()
            || (self.is_profiling.load(Ordering::Relaxed) && self.selects_place(place));
        let mut output = self.output();
        if is_selected
            && self.stopped.get().is_none()
            && (self.is_per_region() || !output.knows(place.region))
        {
            let region = output.region(place.region);
            output.write(&Record::Empty { n: self.launches.load(Ordering::Relaxed), region });
        }
    }
}
