//! Which thread has which regions open, and so whose a launch is.

use super::regions::{DeviceSet, Kind, MAX_DEPTH, Place, Visit};
use parking_lot::Mutex;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Default)]
struct Stack {
    visits: Mutex<Vec<Arc<Visit>>>,
    /// Where the thread has worked since its outermost region began.
    devices: DeviceSet,
}

/// Of every living thread that has begun a region.
static STACKS: Mutex<Vec<Arc<Stack>>> = Mutex::new(Vec::new());
static PROCESS_VISITS: Mutex<Vec<Arc<Visit>>> = Mutex::new(Vec::new());
/// Rises whenever some launch's place may have changed.
static CHANGES: AtomicU64 = AtomicU64::new(0);

struct Local {
    stack: Option<Arc<Stack>>,
    /// The kinds of the begins that went beyond the deepest nesting, and how many of each.
    excess: Vec<(Kind, u64)>,
    /// With the changes and the device that it was found for.
    place: Option<(u64, u32, Arc<Place>)>,
}

impl Local {
    const EMPTY: Self = Self { stack: None, excess: Vec::new(), place: None };
}

/// Clears up after a thread. `LOCAL` has no destructor, so that exit handlers can still use it.
struct Reaper;

thread_local! {
    static LOCAL: RefCell<ManuallyDrop<Local>> = const { RefCell::new(ManuallyDrop::new(Local::EMPTY)) };
    static REAPER: Reaper = const { Reaper };
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // The main thread's destructors run before the exit handlers, which may end its regions.
        if crate::os::thread_id() == std::process::id() {
            return;
        }
        crate::os::guarded(|| {
            while let Some(visit) = own_visits().pop() {
                super::warn(
                    "a thread ended with a region open, which was ended there. Only the thread that begins a region can end it",
                );
                super::end(visit.kind, Some(visit.id));
            }
            let local =
                LOCAL.with_borrow_mut(|local| std::mem::replace(&mut **local, Local::EMPTY));
            if let Some(own) = local.stack {
                STACKS.lock().retain(|stack| !Arc::ptr_eq(stack, &own));
            }
        });
    }
}

fn own_stack() -> Option<Arc<Stack>> {
    LOCAL.with_borrow(|local| local.stack.clone())
}

fn own_visits() -> Vec<Arc<Visit>> {
    own_stack().map_or(Vec::new(), |stack| stack.visits.lock().clone())
}

fn changed() {
    CHANGES.fetch_add(1, Ordering::Release);
}

/// `device` is the one that the thread is working on. False if the nesting is too deep.
pub fn open(visit: Arc<Visit>, device: Option<u32>) -> bool {
    let kind = visit.kind;
    let stack = own_stack().unwrap_or_else(|| {
        let stack = Arc::<Stack>::default();
        let _ = REAPER.try_with(|_| ());
        STACKS.lock().push(stack.clone());
        LOCAL.with_borrow_mut(|local| local.stack.insert(stack).clone())
    });
    let mut visits =
        if kind == Kind::NvtxStart { PROCESS_VISITS.lock() } else { stack.visits.lock() };
    if visits.len() >= MAX_DEPTH {
        LOCAL.with_borrow_mut(|local| match local.excess.iter_mut().find(|it| it.0 == kind) {
            Some((_, count)) => *count += 1,
            None => local.excess.push((kind, 1)),
        });
        return false;
    }
    if kind != Kind::NvtxStart {
        if visits.is_empty() {
            stack.devices.clear();
        }
        device.map(|ordinal| stack.devices.insert(ordinal));
    }
    visits.push(visit);
    changed();
    true
}

pub enum Closed {
    /// With the visits that were around it.
    Visit(Arc<Visit>, Vec<Arc<Visit>>),
    /// It matched a begin that was too deep.
    Excess,
    Unmatched,
}

/// Ends the visit with this id, or else the innermost of this kind. Id 0 is one that was too deep.
pub fn close(kind: Kind, id: Option<u64>) -> Closed {
    let ends_excess = |local: &mut ManuallyDrop<Local>| {
        let excess = local.excess.iter_mut().find(|it| it.0 == kind && it.1 > 0);
        excess.map(|(_, count)| *count -= 1).is_some()
    };
    if (id.unwrap_or(0) == 0 && LOCAL.with_borrow_mut(ends_excess)) || id == Some(0) {
        return Closed::Excess;
    }
    let remove = |visits: &Mutex<Vec<Arc<Visit>>>| {
        let mut visits = visits.lock();
        let at = visits
            .iter()
            .rposition(|visit| visit.kind == kind && id.is_none_or(|id| id == visit.id))?;
        Some(visits.remove(at))
    };
    let removed = if kind == Kind::NvtxStart {
        remove(&PROCESS_VISITS)
    } else {
        own_stack().and_then(|it| remove(&it.visits))
    };
    let Some(visit) = removed else { return Closed::Unmatched };
    changed();
    let mut around = with_process_visits(own_visits());
    around.retain(|other| other.id < visit.id);
    Closed::Visit(visit, around)
}

fn with_process_visits(mut visits: Vec<Arc<Visit>>) -> Vec<Arc<Visit>> {
    visits.extend(PROCESS_VISITS.lock().iter().cloned());
    visits
}

/// Where this thread's work on `device` belongs.
pub fn place_of_work(device: u32, may_adopt: bool) -> Arc<Place> {
    let changes = CHANGES.load(Ordering::Acquire);
    let cached = LOCAL.with_borrow(|local| match &local.place {
        Some((then, on, place)) if (*then, *on) == (changes, device) => Some(place.clone()),
        _ => None,
    });
    cached.unwrap_or_else(|| {
        let own = own_visits();
        if !own.is_empty() && own_stack().is_some_and(|stack| stack.devices.insert(device)) {
            changed();
        }
        let adopted = (own.is_empty() && may_adopt).then(|| visits_of_sole_owner(device)).flatten();
        let is_adopted = adopted.is_some();
        let place = Arc::new(Place::new(with_process_visits(adopted.unwrap_or(own)), is_adopted));
        let _ = REAPER.try_with(|_| ());
        LOCAL.with_borrow_mut(|local| local.place = Some((changes, device, place.clone())));
        place
    })
}

/// A thread that has not yet worked on any device could be working for this one.
fn visits_of_sole_owner(device: u32) -> Option<Vec<Arc<Visit>>> {
    let stacks = STACKS.lock();
    let here =
        stacks.iter().filter(|stack| stack.devices.is_empty() || stack.devices.contains(device));
    let mut owners =
        here.map(|stack| stack.visits.lock().clone()).filter(|visits| !visits.is_empty());
    owners.next().filter(|_| owners.next().is_none())
}

/// The regions around this thread, with nothing adopted.
pub fn own_place() -> Place {
    Place::new(with_process_visits(own_visits()), false)
}

pub fn open_visits() -> Vec<Arc<Visit>> {
    STACKS.lock().iter().flat_map(|stack| stack.visits.lock().clone()).collect()
}

pub fn any_open_visit() -> Option<Arc<Visit>> {
    let of_a_thread = STACKS.lock().iter().find_map(|stack| stack.visits.lock().last().cloned());
    of_a_thread.or_else(|| PROCESS_VISITS.lock().last().cloned())
}
