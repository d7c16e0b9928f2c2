//! Built-in kernels with known answers, for `nvcd-run --demo` and `nvcd-info --check`.

use crate::catalog::Chip;
use crate::cuda::cupti::event_groups;
use crate::cuda::cupti::range::{Mode, RangeProfiler};
use crate::cuda::ptx::Gpu;
use crate::cuda::{Cupti, Driver};
use crate::error::{Error, Result};

const PTX: &str = include_str!("../data/known.ptx");
const THREADS: u32 = 256;
pub const WARPS: &str = "sm__warps_launched.sum";

pub struct Step {
    pub kernel: &'static str,
    pub launches: u32,
    blocks: u32,
}

impl Step {
    pub fn warps(&self) -> f64 {
        f64::from(self.launches * self.blocks * THREADS / 32)
    }
}

/// Each device has shapes of its own, so that a launch booked to the wrong one shows.
pub fn steps(ordinal: u32) -> [Step; 2] {
    [
        Step { kernel: "bump", launches: 10, blocks: 8 + ordinal },
        Step { kernel: "twice", launches: 3, blocks: 100 + ordinal },
    ]
}

/// Runs the steps, and says whether the result is what arithmetic predicts.
pub fn run(driver: &'static Driver, ordinal: u32) -> Result<bool> {
    let gpu = Gpu::open(driver, ordinal)?;
    let [bump, twice] = steps(ordinal);
    let buffer = gpu.zeros((twice.blocks * THREADS) as usize)?;
    for step in [&bump, &twice] {
        let kernel = gpu.compile(PTX, step.kernel)?;
        (0..step.launches).try_for_each(|_| gpu.launch(&kernel, step.blocks, THREADS, &buffer))?;
    }
    Ok(gpu.read(&buffer)?[0] == bump.launches << twice.launches)
}

/// Counts one launch's warps, which only works if the counters are really free to be read.
pub fn try_counting(
    driver: &'static Driver,
    cupti: &'static Cupti,
    chip: &Chip,
    ordinal: u32,
) -> Result<()> {
    let gpu = Gpu::open(driver, ordinal)?;
    let step = Step { kernel: "bump", launches: 1, blocks: 8 };
    let (kernel, buffer) =
        (gpu.compile(PTX, step.kernel)?, gpu.zeros((step.blocks * THREADS) as usize)?);
    driver.synchronize()?;
    let (context, launch) =
        (gpu.primary.context, || gpu.launch(&kernel, step.blocks, THREADS, &buffer));
    let counted: Vec<Option<f64>> = match &chip.legacy {
        Some(legacy) => {
            let mut groups = legacy.groups(context, ordinal, &legacy.counted([WARPS])?)?;
            groups.enable(event_groups::Mode::Kernel)?;
            launch().and_then(|()| driver.synchronize())?;
            groups
                .read()?
                .iter()
                .flat_map(|pass| pass.values())
                .map(|it| it.is_valid().then(|| it.total() as f64))
                .collect()
        }
        None => {
            let mut profiler =
                RangeProfiler::new(cupti, context, chip.configure([WARPS])?, Mode::User, 1)?;
            profiler.start()?;
            profiler.push()?;
            launch().and_then(|()| profiler.pop())?;
            profiler.stop()?.unwrap_or_default().concat()
        }
    };
    match counted[..] {
        [Some(warps)] if warps == step.warps() => Ok(()),
        ref other => Err(Error::Unsupported(format!(
            "a launch of {} warps was counted as {other:?}. Try another CUPTI, with NVCD_CUPTI_PATH",
            step.warps()
        ))),
    }
}
