//! The Event API's groups on one context, which must be current.
//!
//! CUPTI arranges the groups itself, since it alone knows which of a metric's events must be
//! counted together: splitting those gives a wrong value and no error.

use super::Cupti;
use super::event_tables::{fetch, number};
use crate::cuda::Context;
use crate::error::{Error, Result};
use nvcd_sys as sys;
use rustc_hash::FxHashMap;
use std::ptr::null_mut;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Counts restart at each kernel, and kernels run one at a time.
    Kernel,
    /// The same, and CUPTI runs each kernel once a pass with memory restored.
    Replay,
    /// Counts run on. Only Tesla cards have it.
    Continuous,
}

/// One event's count on each instance that was profiled.
pub struct Instances {
    pub counts: Vec<u64>,
    /// How many the device has.
    pub existing: u32,
}

/// One pass's counts, by event id.
pub type Pass = FxHashMap<u32, Instances>;

pub struct EventGroups {
    cupti: &'static Cupti,
    context: Context,
    ordinal: u32,
    owned: Vec<*mut sys::CUpti_EventGroupSets>,
    /// The groups of each pass, as CUPTI arranged them.
    passes: Vec<Vec<sys::CUpti_EventGroup>>,
    pub mode: Option<Mode>,
}

// SAFETY: CUPTI lets any thread that has the context current use its groups.
unsafe impl Send for EventGroups {}

impl EventGroups {
    pub fn new(
        cupti: &'static Cupti,
        context: Context,
        ordinal: u32,
        mut events: Vec<u32>,
        mut metrics: Vec<u32>,
    ) -> Result<Self> {
        let mut groups =
            Self { cupti, context, ordinal, owned: Vec::new(), passes: Vec::new(), mode: None };
        let mut sets = null_mut();
        if !metrics.is_empty() {
            // SAFETY: the array has the size given, and CUPTI writes one pointer.
            unsafe {
                call!(
                    cupti,
                    cuptiMetricCreateEventGroupSets(
                        context.handle,
                        size_of_val(&metrics[..]),
                        metrics.as_mut_ptr(),
                        &mut sets
                    )
                )
            }?;
            groups.adopt(std::mem::take(&mut sets))?;
        }
        for group in groups.passes.concat() {
            let counted = groups.events_in(group)?;
            events.retain(|event| !counted.contains(event));
        }
        if !events.is_empty() {
            // SAFETY: as above.
            unsafe {
                call!(
                    cupti,
                    cuptiEventGroupSetsCreate(
                        context.handle,
                        size_of_val(&events[..]),
                        events.as_mut_ptr(),
                        &mut sets
                    )
                )
            }?;
            groups.adopt(sets)?;
        }
        Ok(groups)
    }

    fn adopt(&mut self, sets: *mut sys::CUpti_EventGroupSets) -> Result<()> {
        // SAFETY: CUPTI made `sets`, whose arrays have the lengths that it states.
        unsafe {
            let Some(made) = sets.as_ref() else { return Ok(()) };
            self.owned.push(sets);
            for set in (0..made.numSets as usize).map(|at| &*made.sets.add(at)) {
                let groups: Vec<_> =
                    (0..set.numEventGroups as usize).map(|at| *set.eventGroups.add(at)).collect();
                for &group in &groups {
                    let (all, mut yes) =
                        (sys::CUPTI_EVENT_GROUP_ATTR_PROFILE_ALL_DOMAIN_INSTANCES, 1u32);
                    call!(
                        self.cupti,
                        cuptiEventGroupSetAttribute(
                            group,
                            all,
                            size_of::<u32>(),
                            (&raw mut yes).cast()
                        )
                    )?;
                }
                self.passes.push(groups);
            }
        }
        Ok(())
    }

    fn events_in(&self, group: sys::CUpti_EventGroup) -> Result<Vec<u32>> {
        let events = sys::CUPTI_EVENT_GROUP_ATTR_EVENTS;
        // SAFETY: `fetch` passes a buffer with its size in bytes.
        fetch(|size, ids: *mut u32| unsafe {
            call!(self.cupti, cuptiEventGroupGetAttribute(group, events, size, ids.cast()))
        })
    }

    /// Groups that each build may still clash, so only enabling them shows that they take one.
    pub fn count_passes(&mut self) -> Result<usize> {
        match self.enable(Mode::Kernel) {
            Err(error) if error.cupti_code() == Some(sys::CUPTI_ERROR_NOT_COMPATIBLE) => {
                Ok(self.passes.len().max(2))
            }
            other => other.and_then(|()| self.disable()).map(|()| 1),
        }
    }

    /// The counts start from 0. After a failure every group is disabled.
    pub fn enable(&mut self, mode: Mode) -> Result<()> {
        self.disable()?;
        let (cupti, context) = (self.cupti, self.context.handle);
        // SAFETY: CUPTI checks the context, and the groups are alive.
        unsafe {
            match mode {
                Mode::Replay => call!(cupti, cuptiEnableKernelReplayMode(context)),
                Mode::Kernel => call!(
                    cupti,
                    cuptiSetEventCollectionMode(context, sys::CUPTI_EVENT_COLLECTION_MODE_KERNEL)
                ),
                Mode::Continuous => call!(
                    cupti,
                    cuptiSetEventCollectionMode(
                        context,
                        sys::CUPTI_EVENT_COLLECTION_MODE_CONTINUOUS
                    )
                ),
            }?;
            self.mode = Some(mode);
            let enabled = self.each(|group| call!(cupti, cuptiEventGroupEnable(group)));
            enabled.inspect_err(|_| _ = self.disable())
        }
    }

    pub fn disable(&mut self) -> Result<()> {
        // SAFETY: CUPTI checks the context, and the groups are alive. Disabling one twice is harmless.
        unsafe {
            match self.mode.take() {
                None => Ok(()),
                Some(Mode::Replay) => {
                    call!(self.cupti, cuptiDisableKernelReplayMode(self.context.handle))
                }
                Some(_) => self.each(|group| call!(self.cupti, cuptiEventGroupDisable(group))),
            }
        }
    }

    pub fn reset(&mut self) -> Result<()> {
        // SAFETY: the groups are alive.
        self.each(|group| unsafe { call!(self.cupti, cuptiEventGroupResetAllEvents(group)) })
    }

    fn each(&self, act: impl FnMut(sys::CUpti_EventGroup) -> Result<()>) -> Result<()> {
        self.passes.iter().flatten().copied().try_for_each(act)
    }

    /// The groups must be enabled, and the GPU idle.
    pub fn read(&self) -> Result<Vec<Pass>> {
        let read_pass = |groups: &Vec<_>| {
            groups.iter().try_fold(Pass::default(), |mut pass, &group| {
                self.read_group(group, &mut pass).map(|()| pass)
            })
        };
        self.passes.iter().map(read_pass).collect()
    }

    fn read_group(&self, group: sys::CUpti_EventGroup, into: &mut Pass) -> Result<()> {
        let cupti = self.cupti;
        // SAFETY: `number` passes four bytes, and both arrays have the sizes given.
        unsafe {
            let attribute = |what| {
                number(|size, value| {
                    call!(cupti, cuptiEventGroupGetAttribute(group, what, size, value))
                })
            };
            let (domain, all) = (
                attribute(sys::CUPTI_EVENT_GROUP_ATTR_EVENT_DOMAIN_ID)?,
                sys::CUPTI_EVENT_DOMAIN_ATTR_TOTAL_INSTANCE_COUNT,
            );
            let existing = number(|size, value| {
                call!(
                    cupti,
                    cuptiDeviceGetEventDomainAttribute(
                        self.ordinal as i32,
                        domain,
                        all,
                        size,
                        value
                    )
                )
            })?;
            let mut ids = vec![0u32; attribute(sys::CUPTI_EVENT_GROUP_ATTR_NUM_EVENTS)? as usize];
            let mut values =
                vec![
                    0u64;
                    ids.len() * attribute(sys::CUPTI_EVENT_GROUP_ATTR_INSTANCE_COUNT)? as usize
                ];
            let (mut value_bytes, mut id_bytes, mut read) =
                (size_of_val(&values[..]), size_of_val(&ids[..]), 0);
            let (flags, to_values, to_ids) =
                (sys::CUPTI_EVENT_READ_FLAG_NONE, values.as_mut_ptr(), ids.as_mut_ptr());
            call!(
                cupti,
                cuptiEventGroupReadAllEvents(
                    group,
                    flags,
                    &mut value_bytes,
                    to_values,
                    &mut id_bytes,
                    to_ids,
                    &mut read
                )
            )?;
            if (read, value_bytes) != (ids.len(), size_of_val(&values[..])) || values.is_empty() {
                return Err(Error::Unsupported("CUPTI read only some of a group's events. Try another CUPTI, with NVCD_CUPTI_PATH".into()));
            }
            // The values come instance by instance, in the order of these ids.
            for (at, &id) in ids.iter().enumerate() {
                into.insert(
                    id,
                    Instances {
                        counts: values.iter().copied().skip(at).step_by(ids.len()).collect(),
                        existing,
                    },
                );
            }
        }
        Ok(())
    }
}

impl Drop for EventGroups {
    fn drop(&mut self) {
        let _ = self.disable();
        for sets in self.owned.drain(..) {
            // SAFETY: CUPTI made it, and neither it nor its groups are used again.
            let _ = unsafe { call!(self.cupti, cuptiEventGroupSetsDestroy(sets)) };
        }
    }
}

impl Instances {
    /// Two values mark a count that overflowed or is invalid.
    pub fn is_valid(&self) -> bool {
        self.counts.iter().all(|&count| count < u64::MAX - 1)
    }

    /// Scaled up to the instances that were not profiled, which can take more than 64 bits.
    pub fn total(&self) -> u128 {
        let sum: u128 = self.counts.iter().copied().map(u128::from).sum();
        sum * u128::from(self.existing) / self.counts.len() as u128
    }

    pub fn is_whole(&self) -> bool {
        self.counts.len() >= self.existing as usize
    }
}
