//! A measurement: one request, with its choice of launches, its account and its sinks.

use super::budget::Spending;
use super::header::header;
use super::lifecycle::{Lifecycle, Phase};
use crate::cuda::{Cupti, Driver};
use crate::device::{Assignment, CaptureGate, PlanCache, Planner, modes};
use crate::error::Result;
use crate::os;
use crate::record::sinks::{CappedFile, FileSink, LibnvcdSink, Sink, SummarySink, WindowSink};
use crate::record::{Recorder, libnvcd};
use crate::request::Settings;
use crate::request::job::RunName;
use crate::request::variables::{self, Variables};
use crate::select::Selector;
use nvcd_records::{Device, Header};
use std::path::PathBuf;
use std::sync::{Arc, Once};

/// What all of a process's measurements have in common.
pub struct Common {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub captures: Arc<CaptureGate>,
    pub plans: Arc<PlanCache>,
}

pub struct Measurement {
    pub lifecycle: Lifecycle,
    pub assignment: Arc<Assignment>,
    pub spending: Option<Spending>,
    selector: Selector,
    is_rank_selected: bool,
    header: Header,
    name: RunName,
    /// The folder for the records. With none, the results are printed.
    folder: Option<PathBuf>,
    opening: Once,
}

impl Measurement {
    pub fn new(
        common: &Common,
        variables: &Variables,
        settings: Settings,
        folder: Option<PathBuf>,
        phase: Phase,
    ) -> Self {
        let (Common { driver, cupti, captures, plans }, per) = (common, settings.request.per);
        let name = RunName::of(variables);
        let known = header(variables, &name, Some(&settings.filters));
        let budget = settings.budget.map(|it| it.share);
        let header =
            Header { driver: driver.version, cupti: cupti.version(), per, budget, ..known };
        // The job's other ranks must see this one's seat by the time that they store anything.
        folder.as_ref().filter(|_| phase == Phase::Measuring).inspect(|it| _ = name.join(it));
        let planner = Planner {
            cupti,
            cache: plans.clone(),
            request: settings.request.clone(),
            packed_groups: variables
                .raw(variables::GROUPS)
                .map(|it| (it.into(), header.run.clone())),
            gives_advice: header.rank.unwrap_or(0) == 0,
        };
        let (captures, recorder) = (captures.clone(), Recorder::new(per).into());
        let assignment =
            Arc::new(Assignment { driver, cupti, captures, settings, planner, recorder });
        let settings = &assignment.settings;
        Self {
            lifecycle: Lifecycle::new(phase),
            spending: settings.budget.map(|it| Spending::new(it, &header, assignment.clone())),
            selector: Selector::new(settings.filters.clone(), modes::cuts_at_regions(per)),
            is_rank_selected: settings.filters.selects_rank(header.rank),
            assignment,
            header,
            name,
            folder,
            opening: Once::new(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.assignment.settings
    }

    pub fn recorder(&self) -> &Recorder {
        &self.assignment.recorder
    }

    pub fn selector(&self) -> &Selector {
        // Results that are printed for libnvcd's calls are of their regions alone.
        if self.folder.is_none() && libnvcd::is_in_use() {
            self.selector.keep_to_libnvcd_regions();
        }
        &self.selector
    }

    pub fn selects_device(&self, device: &Device) -> bool {
        self.is_rank_selected && self.settings().filters.selects_device(device)
    }

    pub fn cuts_at_regions(&self) -> bool {
        modes::cuts_at_regions(self.settings().request.per)
    }

    /// What the devices are to work for while this is the current measurement.
    pub fn assignment_in(&self, phase: Phase) -> Option<&Arc<Assignment>> {
        (phase == Phase::Measuring).then_some(&self.assignment)
    }

    /// Fails if the folder cannot be written.
    pub fn open_sinks(&self, devices: Vec<Device>) -> Result<()> {
        let mut header = Header { devices, ..self.header.clone() };
        let sinks: Vec<Box<dyn Sink>> = match &self.folder {
            Some(folder) => {
                let file = FileSink::create(folder, &self.name, &mut header)?;
                if let Some(count) = file.create_launch_count() {
                    self.recorder().keep_count_in(count);
                }
                match self.settings().budget {
                    Some(budget) => vec![self.in_windows(CappedFile::new(file, budget.max_bytes))],
                    None => vec![Box::new(file)],
                }
            }
            None => vec![Box::new(LibnvcdSink::default()), self.in_windows(SummarySink::new(true))],
        };
        self.recorder().open(sinks, header);
        Ok(())
    }

    /// Under a budget, the sink is given windows in place of launches.
    fn in_windows(&self, sink: impl Sink + 'static) -> Box<dyn Sink> {
        match (self.settings().budget, &self.spending) {
            (Some(budget), Some(it)) => {
                Box::new(WindowSink::new(Box::new(sink), budget, it.account.clone()))
            }
            _ => Box::new(sink),
        }
    }

    /// For a program that cannot be told of an error. Only the first call does anything.
    pub fn open_sinks_or_summary(&self, devices: Vec<Device>) {
        self.opening.call_once(|| {
            if let Err(error) = self.open_sinks(devices.clone()) {
                os::say(format_args!("{error}. No records are stored; a table follows at exit"));
                let header = Header { devices, ..self.header.clone() };
                self.recorder().open(vec![self.in_windows(SummarySink::new(false))], header);
            }
        });
    }
}
