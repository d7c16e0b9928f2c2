//! A plan for each device. Devices of one chip share the work of making it.

use super::{Tracker, libnvcd};
use crate::catalog::Chip;
use crate::cuda::Context;
use crate::error::Result;
use crate::plan::{Options, Schedule, group_file};
use crate::request::{job, variables};
use nvcd_records::libnvcd::Lines;
use nvcd_records::{Device, Plan, Record};
use std::path::Path;
use std::sync::Arc;

pub struct Planned {
    /// As the records know it.
    pub id: u32,
    /// Among the process's schedules.
    pub index: usize,
    pub schedule: Arc<Schedule>,
    pub lines: Option<Lines>,
}

/// What a plan depends on, besides the chip.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Circumstances {
    /// Its address. Requests live as long as the process.
    request: usize,
    no_sampler: Option<&'static str>,
}

#[derive(Default)]
pub struct Plans {
    schedules: Vec<(Arc<Schedule>, Circumstances)>,
    recorded: u32,
}

impl Plans {
    pub fn by_index(&self) -> Vec<Plan> {
        self.schedules.iter().map(|(schedule, _)| schedule.plan.clone()).collect()
    }
}

impl Tracker {
    /// `no_sampler` is why `auto` must not take the sampler, if that is known already.
    pub(super) fn plan(
        &self,
        device: &Device,
        context: Option<Context>,
        no_sampler: Option<&'static str>,
    ) -> Result<Planned> {
        let chip = Chip::of(self.cupti, device)?;
        let no_sampler = no_sampler
            .or(libnvcd::needs_extremes(self)
                .then_some("libnvcd's lines need each counter's extremes"))
            .or_else(|| {
                (!self.cupti.can_sample(device)).then_some("this GPU or CUPTI cannot sample")
            });
        let now = Circumstances { request: std::ptr::from_ref(self.request()).addr(), no_sampler };
        let mut plans = self.plans.lock();
        let known =
            plans.schedules.iter().position(|(it, then)| it.chip.name == chip.name && *then == now);
        let index = known.unwrap_or(plans.schedules.len());
        if known.is_none() {
            let _planning = chip.begin_planning(context)?;
            plans.schedules.push((self.schedule(&chip, now)?.into(), now));
        }
        let schedule = plans.schedules[index].0.clone();
        let id = plans.recorded;
        plans.recorded += 1;
        Ok(Planned {
            id,
            index,
            lines: libnvcd::prints_lines(self).then(|| Lines::new(&schedule.plan)),
            schedule,
        })
    }

    pub(super) fn record_plan(&self, planned: &Planned, device: &Device) {
        let plan =
            Plan { id: planned.id, device: device.uuid.clone(), ..planned.schedule.plan.clone() };
        self.output().write(&Record::Plan(plan.into()));
    }

    fn schedule(&self, chip: &Chip, now: Circumstances) -> Result<Schedule> {
        let folder =
            self.variables.raw(variables::GROUPS).filter(|_| !self.is_in_excerpt()).map(Path::new);
        let groups = folder.and_then(|folder| {
            group_file::read(&group_file::of_run(folder, &job::run_id(&self.variables), &chip.name))
        });
        let options = Options {
            rollups: true,
            no_sampler: now.no_sampler,
            groups: groups.as_deref(),
            progress: None,
        };
        let schedule = Schedule::new(chip, self.request(), options)?;
        if job::rank(&self.variables).unwrap_or(0) == 0 {
            schedule.advice.iter().for_each(|advice| super::say_once(advice.to_string()));
        }
        Ok(schedule)
    }
}
