//! Domains and events, and what each event counts.

use super::give;
use crate::Status;
use crate::settings::{has_quirk, hash};
use nvcd_sys as sys;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::LazyLock;

const V100: u32 = 0x140;
/// Holds the events behind metrics that no listed domain has. Their ids are their metrics'.
pub const HIDDEN_DOMAIN: u32 = 1;

static REAL: LazyLock<Option<sys::Cupti>> = LazyLock::new(|| unsafe {
    let path = std::env::var_os("FAKE_REAL_CUPTI12")?;
    let flags = libc::RTLD_LAZY | libc::RTLD_DEEPBIND;
    sys::Cupti::from_library(libloading::os::unix::Library::open(Some(path), flags).unwrap()).ok()
});

/// Without one, the fake is a CUPTI 13.
pub fn real() -> Result<&'static sys::Cupti, u32> {
    REAL.as_ref().ok_or(sys::CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED)
}

pub fn status(code: u32) -> Status {
    if code == 0 { Ok(()) } else { Err(code) }
}

pub fn v100(device: i32) -> Status {
    require!(
        crate::driver::gpu(device)?.compute_capability < [7, 5],
        "the Event API was asked about a newer GPU"
    );
    real().map(drop)
}

pub fn listed(list: impl Fn(*mut usize, *mut u32) -> u32) -> Vec<u32> {
    let (mut ids, mut size) = (vec![0; 4096], 4 * 4096);
    list(&mut size, ids.as_mut_ptr());
    ids.truncate(size / 4);
    ids
}

pub fn of_v100(list: impl Fn(*mut usize, *mut u32) -> u32) -> Vec<u32> {
    listed(list).into_iter().filter(|id| id >> 16 == V100).collect()
}

pub fn text(ask: impl Fn(*mut usize, *mut c_void) -> u32) -> String {
    let mut bytes = [0; 256];
    ask(&mut 255, bytes.as_mut_ptr().cast());
    CStr::from_bytes_until_nul(&bytes).unwrap().to_str().unwrap().into()
}

/// Each event's domain and name.
pub static EVENTS: LazyLock<BTreeMap<u32, (u32, String)>> = LazyLock::new(|| unsafe {
    let real = real().unwrap();
    let name = |id| {
        text(|size, name| real.cuptiEventGetAttribute(id, sys::CUPTI_EVENT_ATTR_NAME, size, name))
    };
    let events = |domain| {
        listed(|size, ids| real.cuptiEventDomainEnumEvents(domain, size, ids))
            .into_iter()
            .map(move |id| (id, (domain, name(id))))
    };
    of_v100(|size, ids| real.cuptiEnumEventDomains(size, ids))
        .into_iter()
        .flat_map(events)
        .collect()
});

pub fn event_named(name: &str) -> u32 {
    *EVENTS.iter().find(|it| it.1.1 == name).unwrap().0
}

pub fn domain_of(event: u32) -> Result<u32, u32> {
    let hidden = (event >> 16 == V100).then_some(HIDDEN_DOMAIN);
    EVENTS.get(&event).map(|it| it.0).or(hidden).ok_or(sys::CUPTI_ERROR_INVALID_EVENT_ID)
}

pub fn is_in_domain_of(domain: u32, event: &str) -> bool {
    domain_of(event_named(event)) == Ok(domain)
}

/// How many are profiled, and how many exist. domain_a has counters on only some.
pub fn instances(domain: u32) -> (u32, u32) {
    if is_in_domain_of(domain, "shared_ld_transactions") { (20, 80) } else { (80, 80) }
}

/// Warps are dealt out to the instances in turn. In domain_a, each instance counts them all.
pub fn count_on(event: u32, instance: u64, warps: u64) -> u64 {
    let (domain, name) = EVENTS.get(&event).map_or((HIDDEN_DOMAIN, ""), |it| (it.0, &it.1));
    let own = if instances(domain).0 < 80 { warps } else { (warps + 79 - instance) / 80 };
    match name {
        "inst_executed" if instance == 3 && has_quirk("event_overflow") => u64::MAX,
        "inst_executed" if instance == 3 && has_quirk("event_invalid") => u64::MAX - 1,
        "shared_ld_transactions" if has_quirk("event_huge") => 1 << 60,
        "warps_launched" | "shared_ld_transactions" => own,
        "inst_executed" => 12 * own,
        "active_cycles" => 24 * own,
        _ => (hash(name) % 7 + 1) * own,
    }
}

exports! {
    fn cuptiDeviceEnumEventDomains(device: i32, size: &mut usize, ids: *mut u32) {
        v100(device)?;
        let real = real()?;
        give(&of_v100(|size, ids| real.cuptiEnumEventDomains(size, ids)), size, ids)
    }

    fn cuptiEventDomainEnumEvents(domain: u32, size: *mut usize, ids: *mut u32) {
        status(real()?.cuptiEventDomainEnumEvents(domain, size, ids))
    }

    fn cuptiEventDomainGetAttribute(domain: u32, what: u32, size: *mut usize, value: *mut c_void) {
        status(real()?.cuptiEventDomainGetAttribute(domain, what, size, value))
    }

    fn cuptiEventGetAttribute(event: u32, what: u32, size: *mut usize, value: *mut c_void) {
        status(real()?.cuptiEventGetAttribute(event, what, size, value))
    }

    fn cuptiDeviceGetEventDomainAttribute(device: i32, domain: u32, what: u32, size: &mut usize, value: *mut u32) {
        v100(device)?;
        match what {
            sys::CUPTI_EVENT_DOMAIN_ATTR_INSTANCE_COUNT => give(&[instances(domain).0], size, value),
            sys::CUPTI_EVENT_DOMAIN_ATTR_TOTAL_INSTANCE_COUNT => give(&[instances(domain).1], size, value),
            _ => Err(sys::CUPTI_ERROR_INVALID_PARAMETER),
        }
    }
}
