//! The one table of nvcd-run's measuring flags. Each only sets its variable, so that a bare preload
//! or a linked library can ask for the same.

pub struct Flag {
    pub variable: &'static str,
    pub long: &'static str,
    pub short: &'static [char],
    pub aliases: &'static [&'static str],
    pub takes: Takes,
    pub heading: Option<&'static str>,
    pub help: &'static str,
}

/// What follows a flag on the command line, with its name in the help.
pub enum Takes {
    Nothing,
    One(&'static str),
    /// The flag can be repeated, and the variable has this separator between the values.
    Many(&'static str, &'static str),
    /// Alone, the flag means `on`.
    OnOrOff,
}

/// Defines a constant with each variable's name, and [`FLAGS`]. A row's comment is its help.
macro_rules! flags {
    ($($heading:expr => {$(
        #[doc = $help:literal]
        $name:ident = $variable:literal, $long:literal $(short $short:literal)? $(alias $alias:literal)?, $takes:expr;
    )*})*) => {
        $($(pub const $name: &str = $variable;)*)*
        pub const FLAGS: &[Flag] = {
            use Takes::*;
            &[$($(Flag {
                variable: $variable,
                long: $long,
                short: &[$($short)?],
                aliases: &[$($alias)?],
                takes: $takes,
                heading: $heading,
                help: $help.trim_ascii(),
            },)*)*]
        };
    };
}

flags! {
    None => {
        /// The folder for the records, with %h, %p, %q{VAR}, %i and %%; nvcd-%i by default
        OUTPUT = "NVCD_OUTPUT", "output" short 'o' alias "export", One("DIR");
    }
    Some("What to count") => {
        /// Counters, old event names, regex:PATTERN, ALL or @FILE
        EVENTS = "BENCH_EVENTS", "events" short 'e', Many("LIST", "\n");
        /// Metrics, old metric names or NAME=FORMULA
        METRICS = "BENCH_METRICS", "metrics" short 'm', Many("LIST", "\n");
        /// overview (the default), limits, launch, memory, cache, flops, tensor, branch, stalls, roofline, instructions, or a file
        SET = "NVCD_SET", "set", Many("NAME", ",");
    }
    Some("How") => {
        /// launch (the default) runs kernels one at a time; region does not; line counts each instruction, or with --set stalls samples its waits
        PER = "NVCD_PER", "per", One("launch|region|line");
        /// auto (the default) takes the fast sampler if that can give it all exactly
        ENGINE = "NVCD_ENGINE", "engine", One("auto|range|sampler");
        /// nodes measures each kernel of each graph's replay, and whole none; auto (the default) does a few by node
        GRAPHS = "NVCD_GRAPHS", "graphs", One("auto|nodes|whole");
        /// Record counters over time, with nothing serialised; a kernel's values are estimates
        TIMELINE = "NVCD_TIMELINE", "timeline", Nothing;
        /// Record where each launch came from, for nvcd-report --by op, module or caller
        STACKS = "NVCD_STACKS", "stacks", Nothing;
        /// Between the sampler's samples
        INTERVAL = "NVCD_INTERVAL", "interval", One("MICROSECONDS");
        /// How to get several passes: replay each kernel (the default), rotate the groups, or rerun the program
        PASSES = "NVCD_PASSES", "passes", One("replay|rotate|rerun");
        /// With --passes rerun, run only this pass, from 1, as a job array's task
        PASS = "NVCD_PASS", "pass", One("N");
        /// Never book a thread's launches to another thread's region
        STRICT_THREADS = "NVCD_STRICT_THREADS", "strict-threads", Nothing;
        /// corrected (the default) takes the sampler's waits out of the program's own CUDA event timings
        EVENT_TIMINGS = "NVCD_EVENT_TIMINGS", "event-timings", One("corrected|raw");
        /// How long to wait for earlier work on the GPU before giving up on a value; by default 3 before a launch, otherwise 5, and with --budget 10
        WAIT = "NVCD_WAIT", "wait", One("SECONDS");
    }
    Some("Always on") => {
        /// Measure in short bursts, for this share of the run time, and scale the totals up
        BUDGET = "NVCD_BUDGET", "budget", One("PERCENT%");
        /// With --budget, how often totals are stored; 2 by default
        WINDOW = "NVCD_WINDOW", "window", One("SECONDS");
        /// With --budget, the most that a process keeps on disk; 64 by default. Old windows are merged to fit
        MAX_SIZE = "NVCD_MAX_SIZE", "max-size", One("MEGABYTES");
    }
    Some("Address traces") => {
        /// Follow every access to memory, in place of counters: sectors, bank conflicts and reuse distance
        TRACE = "NVCD_TRACE", "trace", One("memory");
        /// With --trace, keep the raw accesses in this file; with the macros of -o
        TRACE_FILE = "NVCD_TRACE_FILE", "trace-file", One("FILE");
        /// The most that the file may grow to; 1024 by default
        TRACE_FILE_SIZE = "NVCD_TRACE_FILE_SIZE", "trace-file-size", One("MEGABYTES");
    }
    Some("Which launches") => {
        /// A kernel's name, or regex:PATTERN
        KERNEL_NAME = "NVCD_KERNEL_NAME", "kernel-name" short 'k', One("NAME");
        /// Leave out a kernel's name, or regex:PATTERN
        KERNEL_EXCLUDE = "NVCD_KERNEL_EXCLUDE", "kernel-exclude", One("NAME");
        /// The Nth launch under each name, from 1; NAME may be regex:PATTERN, and N a pattern
        KERNEL_ID = "NVCD_KERNEL_ID", "kernel-id", One("::NAME:N");
        /// Which form of the name is matched; function by default
        KERNEL_NAME_BASE = "NVCD_KERNEL_NAME_BASE", "kernel-name-base", One("function|demangled|mangled");
        /// Pass over the first N launches that match
        LAUNCH_SKIP = "NVCD_LAUNCH_SKIP", "launch-skip" short 's', One("N");
        /// Measure N launches that match
        LAUNCH_COUNT = "NVCD_LAUNCH_COUNT", "launch-count" short 'c', One("N");
        /// End the program after those
        KILL = "NVCD_KILL", "kill", OnOrOff;
        /// off waits for cudaProfilerStart
        PROFILE_FROM_START = "NVCD_PROFILE_FROM_START", "profile-from-start", One("on|off");
        /// Only within this region: a name, a path or regex:PATTERN
        REGION_INCLUDE = "NVCD_REGION_INCLUDE", "region-include", Many("NAME", "\n");
        /// Not within this region
        REGION_EXCLUDE = "NVCD_REGION_EXCLUDE", "region-exclude", Many("NAME", "\n");
        /// Only within these NVTX ranges, as ncu writes them: a/, domain@a/, a/*/b, [a, b] or a,b
        NVTX_INCLUDE = "NVCD_NVTX_INCLUDE", "nvtx-include", Many("RANGES", "\n");
        /// Not within these NVTX ranges
        NVTX_EXCLUDE = "NVCD_NVTX_EXCLUDE", "nvtx-exclude", Many("RANGES", "\n");
        /// Device numbers or UUIDs
        DEVICES = "NVCD_DEVICES", "devices", One("LIST");
        /// Ranks, such as 0,4-7
        RANKS = "NVCD_RANKS", "ranks", One("LIST");
        /// Every Nth launch of each kernel, with totals scaled up
        SAMPLE = "NVCD_SAMPLE", "sample", One("N");
        /// The first N launches of each kernel and shape, with totals scaled up
        FIRST = "NVCD_FIRST", "first", One("N");
    }
}
