//! A plan for each device. Devices of one chip share the work of making it.

use super::{Tracker, libnvcd};
use crate::catalog::Chip;
use crate::error::Result;
use crate::plan::{Options, Schedule, group_file};
use crate::request::{job, variables};
use nvcd_records::{Device, Plan, Record};
use std::path::Path;
use std::sync::Arc;

pub struct Planned {
    /// As the records know it.
    pub id: u32,
    /// Among the process's schedules.
    pub index: usize,
    pub schedule: Arc<Schedule>,
    pub lines: Option<libnvcd::Lines>,
}

#[derive(Default)]
pub struct Plans {
    /// With whether each was made for libnvcd's lines.
    schedules: Vec<(Arc<Schedule>, bool)>,
    recorded: u32,
}

impl Plans {
    pub fn by_index(&self) -> Vec<Plan> {
        self.schedules.iter().map(|(schedule, _)| schedule.plan.clone()).collect()
    }
}

impl Tracker {
    pub(super) fn plan(&self, device: &Device) -> Result<Planned> {
        let chip = Chip::of(self.cupti, device)?;
        let rollups = libnvcd::prints_lines(self);
        let mut plans = self.plans.lock();
        let known = plans
            .schedules
            .iter()
            .position(|(it, lines)| it.chip.name == chip.name && *lines == rollups);
        let index = known.unwrap_or(plans.schedules.len());
        if known.is_none() {
            plans.schedules.push((self.schedule(&chip, rollups)?.into(), rollups));
        }
        let (schedule, id) = (plans.schedules[index].0.clone(), plans.recorded);
        plans.recorded += 1;
        self.output().write(&Record::Plan(
            Plan { id, device: device.uuid.clone(), ..schedule.plan.clone() }.into(),
        ));
        Ok(Planned { id, index, lines: rollups.then(|| libnvcd::Lines::new(&schedule)), schedule })
    }

    fn schedule(&self, chip: &Chip, rollups: bool) -> Result<Schedule> {
        let folder = self.given.raw(variables::GROUPS).map(Path::new);
        let groups =
            folder.and_then(|folder| group_file::read(&group_file::of_run(folder, &chip.name)));
        let options = Options { rollups, groups: groups.as_deref(), progress: None };
        let schedule = Schedule::new(chip, &self.settings.request, options)?;
        if job::rank(&self.given).unwrap_or(0) == 0 {
            schedule.advice.iter().for_each(|advice| super::say_once(advice.to_string()));
        }
        Ok(schedule)
    }
}
