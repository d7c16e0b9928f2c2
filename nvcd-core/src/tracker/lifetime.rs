//! Starting, housekeeping, and finishing before CUDA does.

use super::device::{Device, FLUSH_PERIOD};
use super::messages::say_fault;
use super::output::Output;
use super::{Captures, TRACKER, Tracker, events, libnvcd, ownership, say_once, warn};
use crate::cuda::cupti::activity::{Traced, Tracing};
use crate::cuda::{Cupti, Driver};
use crate::error::{Error, Result};
use crate::os;
use crate::os::guarded;
use crate::request::variables::{self, Variables};
use crate::request::{EngineKind, Passes, Settings, job};
use nvcd_records::names::{demangle, function_name, shorten};
use nvcd_records::{FORMAT_VERSION, Header, Per, Record, table};
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(FLUSH_PERIOD.as_millis() as u64 / 4);
const SUMMARY_ROWS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    /// From inside the driver's own start.
    WithCuda,
    /// At the program's first region, whenever that is.
    AtFirstRegion,
    /// To measure an excerpt, and nothing outside it.
    ForExcerpt,
}

static STARTING: Mutex<()> = Mutex::new(());

/// Only the first call does anything. A failure is told once, and the program runs on.
pub fn start(arrival: Arrival) {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let variables = Variables::from_environment();
        if arrival == Arrival::WithCuda {
            os::watch_forks();
        }
        if let Err(error) = subscribe(&variables, arrival) {
            say_fault(&error);
            if let Ok(Some(folder)) = job::output_folder(&variables) {
                let mut output = Output::open(Some(&folder), header(&variables));
                output.write(&Record::Fault(error.to_string()));
                output.close(0);
            }
        }
    });
}

/// Does nothing if the tracker is there already.
pub(super) fn subscribe(variables: &Variables, arrival: Arrival) -> Result<&'static Tracker> {
    let _alone = STARTING.lock();
    if let Some(tracker) = TRACKER.get() {
        return Ok(tracker);
    }
    let measures_throughout = arrival != Arrival::ForExcerpt;
    let settings = Settings::read(variables)?;
    if settings.request.passes == Some(Passes::Rerun) && settings.pass.is_none() {
        return Err(Error::Request(format!(
            "only nvcd-run can run a program again. Use it, or choose one pass with {}",
            variables::PASS
        )));
    }
    let folder = job::output_folder(variables)?;
    let driver = Driver::get()?;
    let cupti = Cupti::get(Some(driver), variables.cupti_path())?;
    let subscription = cupti.subscribe(events::listen)?;
    if settings.request.engine == Some(EngineKind::Timeline)
        && settings.filters.selects_rank(job::rank(variables))
    {
        // From the start and for good, since a graph has to be instantiated under it.
        std::mem::forget(Tracing::start(cupti, Traced::ConcurrentKernels));
    }
    if settings.request.per == Per::Line {
        subscription.follow_cubins()?;
    }
    Ok(TRACKER.get_or_init(|| Tracker {
        variables: variables.clone(),
        is_profiling: AtomicBool::new(settings.filters.from_start && measures_throughout),
        settings,
        folder,
        driver,
        cupti,
        subscription: Mutex::new(Some(subscription)),
        subscriptions: Default::default(),
        measures_throughout,
        excerpt_request: Default::default(),
        captures: Captures::new(arrival != Arrival::WithCuda),
        devices: Default::default(),
        output: Default::default(),
        plans: Default::default(),
        stopped: Default::default(),
        launches: Default::default(),
        candidates: Default::default(),
        kernels: Default::default(),
    }))
}

fn header(variables: &Variables) -> Header {
    let program = std::env::args_os().next().unwrap_or_default();
    let text =
        |(name, value): (&str, &std::ffi::OsStr)| (name.into(), value.to_string_lossy().into());
    Header {
        format: FORMAT_VERSION,
        nvcd: env!("CARGO_PKG_VERSION").into(),
        run: job::run_id(variables),
        host: os::host_name(),
        pid: std::process::id(),
        rank: job::rank(variables),
        program: Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into(),
        engine: variables.text(variables::ENGINE).unwrap_or("auto".into()),
        request: variables.own().map(text).collect(),
        pass: variables.text(variables::PASS).and_then(|pass| pass.parse().ok()),
        ..Header::default()
    }
}

impl Tracker {
    pub(super) fn open_output(&self) -> Output {
        if !self.measures_throughout {
            return Output::unwanted();
        }
        Output::open(
            self.folder.as_deref(),
            self.header(&self.variables, self.settings.request.per),
        )
    }

    pub(super) fn header(&self, variables: &Variables, per: Per) -> Header {
        Header {
            driver: self.driver.version,
            cupti: self.cupti.version(),
            devices: self.devices().iter().map(|device| device.info.clone()).collect(),
            per,
            ..header(variables)
        }
    }

    /// The program has begun to launch.
    pub(super) fn activate(&'static self) -> &'static [Device] {
        let mut fault = None;
        let devices = self.devices.get_or_init(|| {
            os::watch_forks();
            let filters = &self.settings.filters;
            let all = self
                .driver
                .devices()
                .inspect_err(|error| fault = Some(error.clone()))
                .unwrap_or_default();
            fault = fault.take().or(filters.check_devices(&all).err());
            let _ = os::spawn_quiet("nvcd", move || {
                while self.stopped.get().is_none() {
                    std::thread::sleep(TICK);
                    guarded(|| self.tick());
                }
                if self.stopped.get().is_some_and(|why| !why.starts_with("the program")) {
                    guarded(|| self.each_state(|_| true, |state| state.abandon()));
                    os::unlock_gpus();
                }
            });
            let selects_rank = filters.selects_rank(job::rank(&self.variables));
            let device = |info| {
                let is_selected = selects_rank && filters.selects_device(&info);
                Device::new(info, is_selected)
            };
            all.into_iter().map(device).collect()
        });
        fault.inspect(|error| self.fault(error));
        devices
    }

    fn tick(&'static self) {
        if os::has_panicked() {
            let _ = self.stopped.set("nvcd failed".into());
        }
        for device in self.devices() {
            if let Some(mut state) =
                device.lock_within(TICK / 8).filter(|_| self.stopped.get().is_none())
            {
                state.tend();
                state.ledger.write_skips(self);
            }
            if device.counts_everything.load(Ordering::Relaxed) && self.stopped.get().is_none() {
                device.look_for_others();
            }
            let running = *device.running.lock();
            if let Some((_, kernel)) = running.filter(|(since, _)| {
                since.elapsed() > self.settings.wait.max(TICK).saturating_mul(2)
            }) {
                let name = shorten(function_name(&demangle(kernel)), 200);
                say_once(format!(
                    "a launch of {name} is taking long. Kernels are measured one at a time, so one that waits for the \
                     host or for another kernel never ends: skip it with --kernel-exclude '{name}' ({}), or use --per region",
                    variables::KERNEL_EXCLUDE
                ));
            }
        }
        let mut output = self.output();
        output.flush();
        if output.is_closed() && !self.is_in_excerpt() {
            let _ = self.stopped.set("the records could not be written".into());
        }
    }

    /// Exit handlers run last-registered first, so this must follow the profiler's own first start.
    pub(super) fn finish_before_cuda(&self) {
        extern "C" fn at_exit() {
            guarded(|| Tracker::active().map(|tracker| tracker.finish("the program was exiting")));
        }
        static ONCE: Once = Once::new();
        ONCE.call_once(|| os::at_exit(at_exit));
    }

    fn finish(&'static self, why: &'static str) {
        let _ = self.stopped.set(why.into());
        // A signal handler may call `exit` in the middle of a launch, which holds its device's lock.
        self.each_state(|_| !events::is_inside_launch(), |state| state.finish());
        self.output().flush();
    }

    pub(super) fn kill(&'static self) -> ! {
        self.finish("the program was being ended by --kill");
        self.close();
        os::say("ended the program after the last launch that was asked for (--kill)");
        os::exit_at_once()
    }

    fn close(&'static self) {
        if let Some(visit) = ownership::any_open_visit().filter(|_| !self.settings.filters.kill) {
            warn(&format!(
                "the region `{}` was still open at exit, and is counted up to there",
                shorten(&visit.name, 80)
            ));
        }
        for mut state in self.devices().iter().filter_map(|device| device.lock_within(TICK)) {
            state.ledger.write_skips(self);
        }
        let Some(tally) = self.output().close(self.launches.load(Ordering::Relaxed)) else {
            return;
        };
        if !libnvcd::prints_lines(self) {
            let style = table::Style::for_width(os::stderr_width());
            os::to_stderr(&table::render_top(&tally, SUMMARY_ROWS, &style));
        }
        if !libnvcd::prints_lines(self) || !tally.accounts.lost.is_empty() {
            os::say(table::account(&tally));
        }
    }
}

/// Runs after every exit handler, so that launches from those are still accounted for.
pub fn write_end_mark() {
    if let Some(tracker) = TRACKER.get() {
        let _ = tracker.stopped.set("the program was exiting".into());
        super::excerpt::end_at_exit(tracker);
        tracker.close();
    }
}

/// The program wants CUPTI's one subscription for itself, and its work comes first.
pub fn release_cupti(to: &str) {
    let Some(tracker) = TRACKER.get() else { return };
    let Some(subscription) = tracker.subscription.lock().take() else { return };
    tracker.finish("the program took CUPTI for itself");
    drop(subscription);
    tracker.fault(&Error::CuptiTaken(to.into()));
}
