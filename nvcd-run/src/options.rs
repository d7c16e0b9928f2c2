//! The flags. Each measuring flag only sets its variable, so a bare preload can do the same.

use clap::Parser;
use nvcd_core::request::variables::{self, Variables};
use std::ffi::OsString;

const EXAMPLES: &str = "Examples:
  nvcd-run -- ./app                                 time, DRAM traffic and occupancy of each kernel
  nvcd-run -e sm__inst_executed -o run1 -- ./app    chosen counters, stored in run1/
  nvcd-run --per region -- python train.py          NVTX ranges, at nearly full speed
  nvcd-run --set stalls -k regex:gemm -c 5 -- ./app five launches of some kernels
  mpirun -n 4 nvcd-run -o run2 -- ./app             one run, with a file for each rank
  nvcd-run --demo                                   built-in kernels with known answers

It exits with the program's status, or with 125 for a fault found before the program starts.";
const WHAT: &str = "What to count";
const HOW: &str = "How";
const WHICH: &str = "Which launches";

/// Runs a program and measures its kernels' hardware counters
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Options {
    /// Counters, old event names, regex:PATTERN, ALL or @FILE [BENCH_EVENTS]
    #[arg(short, long, value_name = "LIST", help_heading = WHAT)]
    events: Vec<OsString>,
    /// Metrics, old metric names or NAME=FORMULA [BENCH_METRICS]
    #[arg(short, long, value_name = "LIST", help_heading = WHAT)]
    metrics: Vec<OsString>,
    /// overview (the default), memory, cache, flops, tensor, branch, stalls, roofline, instructions, or a file [NVCD_SET]
    #[arg(long, value_name = "NAME", help_heading = WHAT)]
    set: Vec<OsString>,

    /// launch (the default) runs kernels one at a time; region does not; line counts each instruction [NVCD_PER]
    #[arg(long, value_name = "launch|region|line", help_heading = HOW)]
    per: Option<OsString>,
    /// auto (the default) takes the fast sampler if that can give it all exactly [NVCD_ENGINE]
    #[arg(long, value_name = "auto|range|sampler", help_heading = HOW)]
    engine: Option<OsString>,
    /// Record counters over time, with nothing serialised; a kernel's values are estimates [NVCD_TIMELINE]
    #[arg(long, help_heading = HOW)]
    timeline: bool,
    /// Between the sampler's samples [NVCD_INTERVAL]
    #[arg(long, value_name = "MICROSECONDS", help_heading = HOW)]
    interval: Option<OsString>,
    /// How to get several passes: replay each kernel (the default), rotate the groups, or rerun the program [NVCD_PASSES]
    #[arg(long, value_name = "replay|rotate|rerun", help_heading = HOW)]
    passes: Option<OsString>,
    /// With --passes rerun, run only this pass, from 1, as a job array's task [NVCD_PASS]
    #[arg(long, value_name = "N", help_heading = HOW)]
    pass: Option<OsString>,
    /// Never book a thread's launches to another thread's region [NVCD_STRICT_THREADS]
    #[arg(long, help_heading = HOW)]
    strict_threads: bool,
    /// How long to wait for earlier work on the GPU before giving up on a value; 5 by default [NVCD_WAIT]
    #[arg(long, value_name = "SECONDS", help_heading = HOW)]
    wait: Option<OsString>,

    /// A kernel's name, or regex:PATTERN [NVCD_KERNEL_NAME]
    #[arg(short, long, value_name = "NAME", help_heading = WHICH)]
    kernel_name: Option<OsString>,
    /// Leave out a kernel's name, or regex:PATTERN [NVCD_KERNEL_EXCLUDE]
    #[arg(long, value_name = "NAME", help_heading = WHICH)]
    kernel_exclude: Option<OsString>,
    /// Which form of the name is matched; function by default [NVCD_KERNEL_NAME_BASE]
    #[arg(long, value_name = "function|demangled|mangled", help_heading = WHICH)]
    kernel_name_base: Option<OsString>,
    /// Pass over the first N launches that match [NVCD_LAUNCH_SKIP]
    #[arg(short = 's', long, value_name = "N", help_heading = WHICH)]
    launch_skip: Option<OsString>,
    /// Measure N launches that match [NVCD_LAUNCH_COUNT]
    #[arg(short = 'c', long, value_name = "N", help_heading = WHICH)]
    launch_count: Option<OsString>,
    /// End the program after those [NVCD_KILL]
    #[arg(long, value_name = "on|off", num_args = 0..=1, default_missing_value = "on", help_heading = WHICH)]
    kill: Option<OsString>,
    /// off waits for cudaProfilerStart [NVCD_PROFILE_FROM_START]
    #[arg(long, value_name = "on|off", help_heading = WHICH)]
    profile_from_start: Option<OsString>,
    /// Only within this region: a name, a path or regex:PATTERN [NVCD_REGION_INCLUDE]
    #[arg(long, visible_alias = "nvtx-include", value_name = "NAME", help_heading = WHICH)]
    region_include: Vec<OsString>,
    /// Not within this region [NVCD_REGION_EXCLUDE]
    #[arg(long, visible_alias = "nvtx-exclude", value_name = "NAME", help_heading = WHICH)]
    region_exclude: Vec<OsString>,
    /// Device numbers or UUIDs [NVCD_DEVICES]
    #[arg(long, value_name = "LIST", help_heading = WHICH)]
    devices: Option<OsString>,
    /// Ranks, such as 0,4-7 [NVCD_RANKS]
    #[arg(long, value_name = "LIST", help_heading = WHICH)]
    ranks: Option<OsString>,
    /// Every Nth launch of each kernel, with totals scaled up [NVCD_SAMPLE]
    #[arg(long, value_name = "N", help_heading = WHICH)]
    sample: Option<OsString>,
    /// The first N launches of each kernel and shape, with totals scaled up [NVCD_FIRST]
    #[arg(long, value_name = "N", help_heading = WHICH)]
    first: Option<OsString>,
    /// ncu needs this for NVTX ranges. Here they are always regions
    #[arg(long, hide = true)]
    nvtx: bool,

    /// The folder for the records, with %h, %p, %q{VAR}, %i and %%; nvcd-%i by default [NVCD_OUTPUT]
    #[arg(short, long, value_name = "DIR")]
    output: Option<OsString>,
    /// Replace the records that the folder holds
    #[arg(short, long = "force-overwrite", alias = "force")]
    pub force: bool,
    /// Exit 125 in place of 0 if the measurement is incomplete
    #[arg(long)]
    pub strict: bool,
    /// Start the program without first checking the request on this machine's GPUs
    #[arg(long)]
    pub no_check: bool,
    /// Run built-in kernels on every visible GPU, and check their counts
    #[arg(long, conflicts_with = "program")]
    pub demo: bool,
    /// Be the program that --demo measures
    #[arg(long, hide = true)]
    pub demo_program: bool,
    /// Print the hook's path, for LD_PRELOAD
    #[arg(long)]
    pub print_hook: bool,
    /// Print a shell's completions
    #[arg(long, value_name = "SHELL", exclusive = true)]
    pub completions: Option<clap_complete::Shell>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments, required_unless_present_any = ["demo", "demo_program", "print_hook", "completions"])]
    pub program: Vec<OsString>,
}

impl Options {
    /// The environment, with the flags laid over it.
    pub fn variables(&self) -> Variables {
        use variables::*;
        let joined = |values: &[OsString], separator: &str| {
            (!values.is_empty()).then(|| values.join(separator.as_ref()))
        };
        let mut variables = Variables::from_environment();
        if !(self.events.is_empty() && self.metrics.is_empty() && self.set.is_empty()) {
            [EVENTS, METRICS, SET].into_iter().for_each(|name| variables.remove(name));
        }
        let flags = [
            (EVENTS, joined(&self.events, "\n")),
            (METRICS, joined(&self.metrics, "\n")),
            (SET, joined(&self.set, ",")),
            (PER, self.per.clone()),
            (ENGINE, self.engine.clone()),
            (TIMELINE, self.timeline.then(|| "1".into())),
            (INTERVAL, self.interval.clone()),
            (PASSES, self.passes.clone()),
            (PASS, self.pass.clone()),
            (STRICT_THREADS, self.strict_threads.then(|| "1".into())),
            (WAIT, self.wait.clone()),
            (KERNEL_NAME, self.kernel_name.clone()),
            (KERNEL_EXCLUDE, self.kernel_exclude.clone()),
            (KERNEL_NAME_BASE, self.kernel_name_base.clone()),
            (LAUNCH_SKIP, self.launch_skip.clone()),
            (LAUNCH_COUNT, self.launch_count.clone()),
            (KILL, self.kill.clone()),
            (PROFILE_FROM_START, self.profile_from_start.clone()),
            (REGION_INCLUDE, joined(&self.region_include, "\n")),
            (REGION_EXCLUDE, joined(&self.region_exclude, "\n")),
            (DEVICES, self.devices.clone()),
            (RANKS, self.ranks.clone()),
            (SAMPLE, self.sample.clone()),
            (FIRST, self.first.clone()),
            (OUTPUT, self.output.clone()),
        ];
        for (name, value) in flags.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            variables.set(name, value);
        }
        for (name, value) in variables.with_absolute_paths() {
            variables.set(name, value);
        }
        variables
    }
}
