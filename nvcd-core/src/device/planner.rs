//! A schedule for each device. Devices of one chip, and measurements of one request, share the work.

use crate::catalog::Chip;
use crate::cuda::{Context, Cupti};
use crate::error::Result;
use crate::os;
use crate::plan::{Options, Schedule, group_file};
use crate::record::libnvcd;
use crate::request::Request;
use nvcd_records::{Device, Plan};
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;

/// Every schedule that the process has made.
#[derive(Default)]
pub struct PlanCache(Mutex<Vec<Cached>>);

struct Cached {
    request: Request,
    no_sampler: Option<&'static str>,
    schedule: Arc<Schedule>,
}

impl PlanCache {
    pub fn by_index(&self) -> Vec<Plan> {
        self.0.lock().iter().map(|cached| cached.schedule.plan.clone()).collect()
    }
}

#[derive(Clone)]
pub struct DevicePlan {
    /// Its place in the cache.
    pub index: usize,
    pub schedule: Arc<Schedule>,
}

pub struct Planner {
    pub cupti: &'static Cupti,
    pub cache: Arc<PlanCache>,
    pub request: Request,
    /// The folder in which nvcd-run left the groups that it packed, and the run's id.
    pub packed_groups: Option<(PathBuf, String)>,
    /// One rank speaks for a job.
    pub gives_advice: bool,
}

impl Planner {
    /// `no_sampler` is why `auto` must not take the sampler, if the caller knows a reason.
    pub fn plan(
        &self,
        device: &Device,
        context: Option<Context>,
        no_sampler: Option<&'static str>,
    ) -> Result<DevicePlan> {
        let chip = Chip::of(self.cupti, device)?;
        let no_sampler = no_sampler.or(self.libnvcd_obstacle()).or_else(|| {
            (!self.cupti.can_sample(device)).then_some("this GPU or CUPTI cannot sample")
        });
        let mut cache = self.cache.0.lock();
        let known = cache.iter().position(|it| {
            (&it.schedule.chip.name, it.no_sampler, &it.request)
                == (&chip.name, no_sampler, &self.request)
        });
        let index = known.unwrap_or(cache.len());
        if known.is_none() {
            let _planning = chip.begin_planning(context)?;
            let schedule = self.schedule(&chip, no_sampler)?.into();
            cache.push(Cached { request: self.request.clone(), no_sampler, schedule });
        }
        Ok(DevicePlan { index, schedule: cache[index].schedule.clone() })
    }

    /// An event's line has its extremes, whether it is printed now or from the records.
    pub fn libnvcd_obstacle(&self) -> Option<&'static str> {
        (libnvcd::is_in_use() && !self.request.events.is_empty())
            .then_some("libnvcd's lines need each counter's extremes")
    }

    fn schedule(&self, chip: &Chip, no_sampler: Option<&str>) -> Result<Schedule> {
        let packed = self.packed_groups.as_ref();
        let groups = packed.and_then(|(folder, run)| {
            group_file::read(&group_file::of_run(folder, run, &chip.name))
        });
        let options =
            Options { rollups: true, no_sampler, groups: groups.as_deref(), progress: None };
        let schedule = Schedule::new(chip, &self.request, options)?;
        if self.gives_advice {
            schedule.advice.iter().for_each(|advice| _ = os::say_once(&advice.to_string()));
        }
        Ok(schedule)
    }
}
