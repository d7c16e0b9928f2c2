//! nvcd-info: what can be measured, and why not.

mod check;
mod explain;
mod groups;
mod list;
mod plan;
mod target;

use clap::{ArgGroup, CommandFactory, Parser};
use nvcd_core::cuda::cupti::host::Profiler;
use nvcd_core::{Error, Result};
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use target::Target;

const EXAMPLES: &str = "Examples:
  nvcd-info -d 0 -n 5                        write device 0's groups, five counters to a line
  nvcd-info --chip GH100 --list dram         find counters, with no GPU
  nvcd-info --explain flop_count_sp          what a name means
  nvcd-info --plan branch,divergent_branch   the passes that a list takes
  nvcd-info --check                          can counters be read here?";

/// Shows which GPU counters can be measured, and which fit one pass
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, group(ArgGroup::new("task").args(["size", "list", "explain", "plan", "check"])))]
struct Options {
    /// The device, numbered as CUDA numbers it [default: all for -n and --check, otherwise 0]
    #[arg(short, long, value_name = "N")]
    device: Option<u32>,
    /// A chip, such as GH100, in place of a device. Needs no GPU
    #[arg(long, conflicts_with_all = ["device", "check"])]
    chip: Option<String>,
    /// Write each domain's counters in groups of at most N that take one pass
    #[arg(short = 'n', long = "group-size", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    size: Option<u32>,
    /// Where the group files go
    #[arg(short, long, value_name = "DIR", default_value = "cupti_group_info", requires = "size")]
    output: PathBuf,
    /// List counters, old names and sets, or those that match a regular expression
    #[arg(long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "")]
    list: Option<String>,
    /// Describe a counter, an old name, a set or a domain
    #[arg(long, value_name = "NAME")]
    explain: Option<String>,
    /// Show the passes that a list of names, @FILE, ALL or a set takes
    #[arg(long, value_name = "LIST")]
    plan: Option<OsString>,
    /// Try to read a counter, and if that fails give the cause and the cure
    #[arg(long)]
    check: bool,
    /// Answer for this engine: the sampler has its own counters, and fits fewer in a pass
    #[arg(long, value_parser = ["range", "sampler"], default_value = "range", conflicts_with = "check")]
    engine: String,
    /// Print JSON
    #[arg(long, conflicts_with = "size")]
    json: bool,
    /// Print a shell's completions
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<clap_complete::Shell>,
}

/// The same answer for people and for programs.
struct Answer {
    text: String,
    json: serde_json::Value,
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        let message = nvcd_records::names::printable(&error.to_string());
        nvcd_core::os::to_stderr(&format!("nvcd-info: {message}\n"));
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let show = |answer: Answer| {
        print(&if options.json { format!("{:#}\n", answer.json) } else { answer.text })
    };
    if let Some(shell) = options.completions {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Options::command(), "nvcd-info", &mut script);
        return print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS);
    }
    if options.check {
        let (answer, is_well) = check::check(options.device);
        show(answer)?;
        return Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::from(2) });
    }
    let profiler = if options.engine == "sampler" { Profiler::Sampler } else { Profiler::Range };
    let find = |device| Target::find(options.chip.as_deref(), device, profiler);
    let one = || find(options.device.or(Some(0))).map(|mut all| all.remove(0));
    match (&options.list, &options.explain, &options.plan) {
        (Some(pattern), ..) => show(list::list(&one()?.catalog()?, pattern)?)?,
        (_, Some(name), _) => show(explain::explain(&one()?.catalog()?, name.trim())?)?,
        (.., Some(names)) => show(plan::plan(&one()?.chip, names)?)?,
        _ => {
            let targets = find(options.device)?;
            match options.size {
                Some(size) => groups::write_all(&targets, size as usize, &options.output)?,
                None => show(groups::overview(&targets)?)?,
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A reader that has seen enough, such as `head`, is no fault.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::file("write", "stdout")(error))
        }
        _ => Ok(()),
    }
}
