//! Event groups, with every rule that the headers give them. A group's handle is its index plus 1.

use super::tables::{self, EVENTS, HIDDEN_DOMAIN, domain_of, instances, is_in_domain_of};
use super::{give, given};
use crate::Status;
use crate::machine::Context;
use crate::settings::has_quirk;
use nvcd_sys::{self as sys, CUcontext};
use parking_lot::Mutex;
use std::collections::BTreeMap;

const CAPACITY: usize = 8;

#[derive(Clone, Default)]
struct Group {
    context: usize,
    events: Vec<u32>,
    has_all_instances: bool,
    is_enabled: bool,
    /// The warps of each kernel since the counts were last zeroed.
    kernels: Vec<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Kernel,
    Continuous,
    Replay,
}

struct Registry {
    groups: Vec<Option<Group>>,
    /// By context.
    modes: BTreeMap<usize, Mode>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { groups: Vec::new(), modes: BTreeMap::new() });
/// The pass that each event was last read from. Under replay, each group is taken for one.
pub static LAST_READ: Mutex<BTreeMap<u32, usize>> = Mutex::new(BTreeMap::new());

impl Group {
    fn domain(&self) -> Result<u32, u32> {
        domain_of(*self.events.first().ok_or(sys::CUPTI_ERROR_NOT_READY)?)
    }

    fn instances(&self) -> Result<u32, u32> {
        Ok(if self.has_all_instances { instances(self.domain()?).0 } else { 1 })
    }
}

impl Registry {
    fn mode(&self, context: usize) -> Mode {
        self.modes.get(&context).copied().unwrap_or_default()
    }

    fn enabled(&mut self, context: usize) -> impl Iterator<Item = &mut Group> {
        self.groups.iter_mut().flatten().filter(move |it| it.is_enabled && it.context == context)
    }
}

fn with<T>(handle: usize, act: impl FnOnce(&mut Group) -> Result<T, u32>) -> Result<T, u32> {
    let current = Context::current().map(|context| context.handle() as usize);
    let mut registry = REGISTRY.lock();
    let group = registry.groups[handle - 1]
        .as_mut()
        .unwrap_or_else(|| crate::violation("a group was used after it was destroyed"));
    require!(current == Ok(group.context), "a group's context is not current, or has ended");
    act(group)
}

fn change(handle: usize, act: impl FnOnce(&mut Group)) -> Status {
    with(handle, |group| {
        act(group);
        Ok(())
    })
}

fn disabled(group: &mut Group) -> Result<&mut Group, u32> {
    if group.is_enabled { Err(sys::CUPTI_ERROR_INVALID_OPERATION) } else { Ok(group) }
}

/// Within a domain, loads and stores of one kind share a signal.
fn conflict(a: u32, b: u32) -> bool {
    let name = |event| EVENTS.get(&event).map_or("", |it| &it.1);
    a != b
        && !name(a).is_empty()
        && name(a).replace("load", "store") == name(b).replace("load", "store")
}

/// What CUPTI's own arranging knows of.
fn share_hardware(a: u32, b: u32) -> bool {
    a == b || a == HIDDEN_DOMAIN || b == HIDDEN_DOMAIN
}

/// What only enabling shows: the tensor events clash with the whole of domain_d.
fn clash(a: &Group, b: &Group) -> Result<bool, u32> {
    let has_tensor = |group: &Group| {
        group.events.iter().any(|it| EVENTS.get(it).is_some_and(|it| it.1.starts_with("tensor")))
    };
    let (first, second) = (a.domain()?, b.domain()?);
    Ok(share_hardware(first, second)
        || (has_tensor(a) && is_in_domain_of(second, "inst_executed"))
        || (has_tensor(b) && is_in_domain_of(first, "inst_executed")))
}

/// Makes passes of groups, keeping each bundle of events in one group.
pub unsafe fn arrange(
    context: CUcontext,
    bundles: Vec<Vec<u32>>,
) -> Result<*mut sys::CUpti_EventGroupSets, u32> {
    let mut passes: Vec<Vec<usize>> = Vec::new();
    for bundle in bundles {
        let joins = |&group: &usize| {
            let before = with(group, |it| Ok(it.events.clone())).unwrap();
            let joined = bundle.iter().all(|&event| {
                before.contains(&event) || cuptiEventGroupAddEvent(group, event) == 0
            });
            if !joined {
                change(group, |it| it.events = before).unwrap();
            }
            joined
        };
        if passes.iter().flatten().any(joins) {
            continue;
        }
        let (mut group, domain) = (0, domain_of(bundle[0])?);
        tables::status(cuptiEventGroupCreate(context, &mut group, 0))?;
        bundle
            .iter()
            .try_for_each(|&event| tables::status(cuptiEventGroupAddEvent(group, event)))?;
        let has_room = |pass: &&mut Vec<usize>| {
            !pass.iter().any(|&other| {
                with(other, |it| it.domain()).is_ok_and(|it| share_hardware(it, domain))
            })
        };
        match passes.iter_mut().find(has_room) {
            Some(pass) => pass.push(group),
            None => passes.push(vec![group]),
        }
    }
    let set = |pass: Vec<usize>| sys::CUpti_EventGroupSet {
        numEventGroups: pass.len() as u32,
        eventGroups: pass.leak().as_mut_ptr().cast(),
    };
    let sets = Vec::from_iter(passes.into_iter().map(set)).leak();
    Ok(Box::leak(Box::new(sys::CUpti_EventGroupSets {
        numSets: sets.len() as u32,
        sets: sets.as_mut_ptr(),
    })))
}

/// A kernel has run.
pub fn count(context: &Context, warps: u64) {
    let (mut registry, context) = (REGISTRY.lock(), context.handle() as usize);
    let restarts = registry.mode(context) != Mode::Continuous;
    for group in registry.enabled(context) {
        group.kernels.retain(|_| !restarts);
        group.kernels.push(warps);
    }
}

/// Whether launches are being run one at a time.
pub fn is_in_use(context: &Context) -> bool {
    let (mut registry, context) = (REGISTRY.lock(), context.handle() as usize);
    registry.mode(context) != Mode::Continuous && registry.enabled(context).next().is_some()
}

pub fn is_replaying(context: &Context) -> bool {
    REGISTRY.lock().mode(context.handle() as usize) == Mode::Replay
}

/// Of one context that is ending, or at exit of all.
pub fn require_none_left(context: Option<&Context>) {
    let (mut registry, context) = (REGISTRY.lock(), context.map(|it| it.handle() as usize));
    let is_own = |other: usize| context.is_none_or(|context| context == other);
    require!(
        !registry.groups.iter().flatten().any(|group| is_own(group.context)),
        "an event group was leaked"
    );
    registry.modes.retain(|&other, _| !is_own(other));
}

unsafe fn set_mode(
    context: CUcontext,
    change: impl FnOnce(&mut Registry, usize) -> Result<Mode, u32>,
) -> Status {
    tables::v100(Context::from(context)?.device as i32)?;
    let mut registry = REGISTRY.lock();
    let mode = change(&mut registry, context as usize)?;
    registry.modes.insert(context as usize, mode);
    Ok(())
}

exports! {
    fn cuptiEventGroupCreate(context: CUcontext, handle: &mut usize, _flags: u32) {
        tables::v100(Context::from(context)?.device as i32)?;
        let groups = &mut REGISTRY.lock().groups;
        let free = groups.iter().position(Option::is_none).unwrap_or(groups.len());
        groups.resize(groups.len().max(free + 1), None);
        (groups[free], *handle) = (Some(Group { context: context as usize, ..Group::default() }), free + 1);
        Ok(())
    }

    fn cuptiEventGroupDestroy(handle: usize) {
        with(handle, |group| disabled(group).map(drop)).map(|()| REGISTRY.lock().groups[handle - 1] = None)
    }

    fn cuptiEventGroupAddEvent(handle: usize, event: u32) {
        with(handle, |group| match (disabled(group)?, domain_of(event)?) {
            (group, own) if group.domain().is_ok_and(|it| it != own) || group.events.iter().any(|&it| conflict(it, event)) => {
                Err(sys::CUPTI_ERROR_NOT_COMPATIBLE)
            }
            (group, _) if group.events.len() == CAPACITY => Err(sys::CUPTI_ERROR_MAX_LIMIT_REACHED),
            (group, _) => {
                group.events.push(event);
                Ok(())
            }
        })
    }

    fn cuptiEventGroupSetAttribute(handle: usize, what: u32, size: usize, value: &u32) {
        require!((what, size) == (sys::CUPTI_EVENT_GROUP_ATTR_PROFILE_ALL_DOMAIN_INSTANCES, 4), "that attribute cannot be set");
        with(handle, |group| disabled(group).map(|group| group.has_all_instances = *value != 0))
    }

    fn cuptiEventGroupGetAttribute(handle: usize, what: u32, size: &mut usize, value: *mut u32) {
        with(handle, |group| match what {
            sys::CUPTI_EVENT_GROUP_ATTR_EVENT_DOMAIN_ID => give(&[group.domain()?], size, value),
            sys::CUPTI_EVENT_GROUP_ATTR_NUM_EVENTS => give(&[group.events.len() as u32], size, value),
            sys::CUPTI_EVENT_GROUP_ATTR_INSTANCE_COUNT => give(&[group.instances()?], size, value),
            sys::CUPTI_EVENT_GROUP_ATTR_EVENTS => give(&group.events, size, value),
            _ => Err(sys::CUPTI_ERROR_INVALID_PARAMETER),
        })
    }

    fn cuptiEventGroupEnable(handle: usize) {
        let own = with(handle, |group| group.domain().map(|_| group.clone()))?;
        let mut registry = REGISTRY.lock();
        let device = |group: &Group| (*(group.context as *const Context)).device;
        if registry.groups.iter().flatten().any(|it| it.is_enabled && it.context != own.context && device(it) == device(&own)) {
            return Err(sys::CUPTI_ERROR_HARDWARE_BUSY);
        }
        if registry.mode(own.context) != Mode::Replay && registry.enabled(own.context).any(|other| clash(&own, other) == Ok(true)) {
            return Err(sys::CUPTI_ERROR_NOT_COMPATIBLE);
        }
        registry.groups[handle - 1] = Some(Group { is_enabled: true, kernels: Vec::new(), ..own });
        Ok(())
    }

    fn cuptiEventGroupDisable(handle: usize) {
        change(handle, |group| group.is_enabled = false)
    }

    fn cuptiEventGroupResetAllEvents(handle: usize) {
        change(handle, |group| group.kernels.clear())
    }

    fn cuptiEventGroupReadAllEvents(handle: usize, _flags: u32, size: &mut usize, values: *mut u64, id_size: &mut usize, ids: *mut u32, read: &mut usize) {
        let pass = if is_replaying(Context::current()?) { handle } else { 0 };
        with(handle, |group| {
            if !group.is_enabled {
                return Err(sys::CUPTI_ERROR_INVALID_OPERATION);
            }
            // Not the order in which they were added.
            let (events, kernels) = (Vec::from_iter(group.events.iter().rev().copied()), std::mem::take(&mut group.kernels));
            let count = |instance: u32, event| kernels.iter().fold(0u64, |sum, &warps| sum.saturating_add(tables::count_on(event, instance.into(), warps)));
            let all = (0..group.instances()?).flat_map(|instance| events.iter().map(move |&event| (instance, event)));
            give(&Vec::from_iter(all.map(|(instance, event)| count(instance, event))), size, values)?;
            LAST_READ.lock().extend(events.iter().map(|&event| (event, pass)));
            give(&events, id_size, ids).map(|()| *read = *id_size / 4)
        })
    }

    fn cuptiEventGroupSetsCreate(context: CUcontext, size: usize, events: *const u32, sets: &mut *mut sys::CUpti_EventGroupSets) {
        arrange(context, given(events, size).iter().map(|&event| vec![event]).collect()).map(|made| *sets = made)
    }

    fn cuptiEventGroupSetsDestroy(sets: &mut sys::CUpti_EventGroupSets) {
        require!(sets.numSets > 0, "group sets were destroyed twice");
        for set in std::slice::from_raw_parts(sets.sets, std::mem::take(&mut sets.numSets) as usize) {
            let groups = std::slice::from_raw_parts(set.eventGroups, set.numEventGroups as usize);
            groups.iter().try_for_each(|&group| tables::status(cuptiEventGroupDestroy(group as usize)))?;
        }
        Ok(())
    }

    fn cuptiSetEventCollectionMode(context: CUcontext, mode: u32) {
        set_mode(context, |registry, context| match mode {
            _ if registry.mode(context) == Mode::Replay || registry.enabled(context).next().is_some() => Err(sys::CUPTI_ERROR_INVALID_OPERATION),
            sys::CUPTI_EVENT_COLLECTION_MODE_KERNEL => Ok(Mode::Kernel),
            _ if has_quirk("not_tesla") => Err(sys::CUPTI_ERROR_NOT_SUPPORTED),
            _ => Ok(Mode::Continuous),
        })
    }

    fn cuptiEnableKernelReplayMode(context: CUcontext) {
        set_mode(context, |_, _| Ok(Mode::Replay))
    }

    fn cuptiDisableKernelReplayMode(context: CUcontext) {
        set_mode(context, |registry, context| {
            registry.enabled(context).for_each(|group| group.is_enabled = false);
            Ok(Mode::Kernel)
        })
    }
}
