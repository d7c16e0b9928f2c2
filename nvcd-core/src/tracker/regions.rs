//! Regions: their paths, the visits to them, and the place that a launch belongs to.

use nvcd_records::{ROOT_REGION, Totals};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

pub const MAX_NAME_BYTES: usize = 16 << 10;
pub const MAX_DEPTH: usize = 256;
const MAX_PATHS: usize = 1_000_000;

/// A path of names. It lives as long as the process.
#[derive(Default)]
pub struct Region {
    pub id: u32,
    pub parent: Option<&'static Region>,
    pub name: Box<str>,
    pub is_selected: OnceLock<bool>,
    /// Visits that launched something, for sampling per region.
    pub visits: AtomicU64,
}

type Paths = FxHashMap<(u32, &'static str), &'static Region>;

impl Region {
    pub fn root() -> &'static Self {
        static ROOT: LazyLock<Region> =
            LazyLock::new(|| Region { id: ROOT_REGION, ..Region::default() });
        &ROOT
    }

    fn child(&'static self, name: &str) -> &'static Self {
        static PATHS: LazyLock<Mutex<Paths>> = LazyLock::new(Mutex::default);
        let mut paths = PATHS.lock();
        let known: &FxHashMap<(u32, &str), &'static Region> = &paths;
        if let Some(&region) = known.get(&(self.id, name)) {
            return region;
        }
        if paths.len() >= MAX_PATHS {
            drop(paths);
            super::warn(
                "over a million different regions: new ones count in the region around them. Leave step numbers out of names",
            );
            return self;
        }
        let region = Self {
            id: paths.len() as u32 + 1,
            parent: Some(self),
            name: name.into(),
            ..Self::default()
        };
        let region: &'static Self = Box::leak(Box::new(region));
        paths.insert((self.id, &region.name), region);
        region
    }

    /// From the outermost in.
    pub fn path(&self) -> Vec<&str> {
        let named = std::iter::successors(Some(self), |region| region.parent)
            .filter(|it| it.id != ROOT_REGION);
        let mut path: Vec<&str> = named.map(|region| &*region.name).collect();
        path.reverse();
        path
    }
}

/// Who began a region. An end applies only to a region of the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Api,
    Libnvcd,
    NvtxPush {
        domain: usize,
    },
    /// It belongs to the process, not to a thread.
    NvtxStart,
}

/// One stay in a region, from its begin to its end.
pub struct Visit {
    /// Rises with the time that it began. Never 0.
    pub id: u64,
    pub kind: Kind,
    pub name: String,
    pub began: Instant,
    /// Where its launches went.
    pub devices: DeviceSet,
    pub is_sampled: OnceLock<bool>,
    /// Kept if the program can ask for them.
    pub results: Option<Mutex<Results>>,
}

#[derive(Default)]
pub struct Results {
    pub totals: Totals,
    pub has_filtered: bool,
    /// Launches went unseen for some of the visit.
    pub was_unwatched: bool,
}

impl Visit {
    pub fn note_unwatched(&self) {
        self.results.iter().for_each(|results| results.lock().was_unwatched = true);
    }

    pub fn new(kind: Kind, name: &[u8]) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        if name.len() > MAX_NAME_BYTES {
            super::warn("a region's name is over 16 KB long, and was cut there");
        }
        Self {
            id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1,
            kind,
            name: as_text(&name[..name.len().min(MAX_NAME_BYTES)]),
            began: Instant::now(),
            devices: DeviceSet::default(),
            is_sampled: OnceLock::new(),
            results: (kind == Kind::Api).then(Mutex::default),
        }
    }
}

/// Bytes that are not UTF-8 become escapes, so that different names stay different.
pub fn as_text(name: &[u8]) -> String {
    let mut text = String::from(if name.is_empty() { "(unnamed)" } else { "" });
    for chunk in name.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    text
}

/// The visits that are open around a launch, from the outermost in.
pub struct Place {
    pub region: &'static Region,
    pub visits: Vec<Arc<Visit>>,
    /// They are another thread's.
    pub is_adopted: bool,
}

impl Place {
    pub fn new(mut visits: Vec<Arc<Visit>>, is_adopted: bool) -> Self {
        visits.sort_by_key(|visit| visit.id);
        let region = visits.iter().fold(Region::root(), |region, visit| region.child(&visit.name));
        Self { region, visits, is_adopted }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.visits.iter().map(|visit| visit.id).eq(other.visits.iter().map(|visit| visit.id))
    }

    pub fn is_within(&self, visit: &Visit) -> bool {
        self.visits.iter().any(|own| own.id == visit.id)
    }

    pub fn libnvcd_visit(&self) -> Option<&Visit> {
        self.visits.iter().rev().map(|visit| &**visit).find(|visit| visit.kind == Kind::Libnvcd)
    }
}

/// Device ordinals. Those beyond 63 share a bit with a lower one.
#[derive(Default)]
pub struct DeviceSet(AtomicU64);

impl DeviceSet {
    /// Whether it is new.
    pub fn insert(&self, ordinal: u32) -> bool {
        let is_new = !self.contains(ordinal);
        if is_new {
            self.0.fetch_or(1 << (ordinal % 64), Ordering::Relaxed);
        }
        is_new
    }

    pub fn contains(&self, ordinal: u32) -> bool {
        self.0.load(Ordering::Relaxed) & 1 << (ordinal % 64) != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 0
    }

    pub fn clear(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}
