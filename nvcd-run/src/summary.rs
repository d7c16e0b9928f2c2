//! What is shown, on stderr, when the program has ended.

use crate::folder::Folder;
use nvcd_core::os;
use nvcd_records::table::{self, Style};
use nvcd_records::{By, GraphView, ReadError, Run};

const ROWS: usize = 25;

/// Whether all that this nvcd-run was to measure was measured and stored.
pub fn report(folder: &Folder, only_pass: Option<u32>) -> bool {
    let is_last = folder.is_last_to_finish();
    let own = || {
        Run::read_part(&folder.path, By::Kernel, |it| {
            folder.is_own(it) && (only_pass.is_none() || it.pass == only_pass)
        })
    };
    if !is_last {
        return own().is_ok_and(|run| run.is_complete());
    }
    // A job array's other tasks may still be running.
    let run = if only_pass.is_some() {
        own()
    } else {
        Run::read_as(&folder.path, By::Kernel, GraphView::Nodes)
    };
    match &run {
        Err(ReadError::NoRecords(_)) => os::say(
            "nothing was recorded, since the hook never loaded. Either the program never started CUDA, or it ran where \
             CUDA_INJECTION64_PATH does not reach: in a container, on another node, or under sudo or `env -i`. \
             Put nvcd-run right before the program itself",
        ),
        Err(error) => os::say(error),
        Ok(run) => {
            if only_pass.is_none() {
                let style = Style::for_width(os::stderr_width());
                os::to_stderr(&table::render_top(&run.tally, ROWS, &style));
            }
            run.problems.iter().for_each(os::say);
            os::say(table::account(&run.tally));
            let here = std::env::current_dir().unwrap_or_default();
            let shown = folder
                .path
                .strip_prefix(here)
                .ok()
                .filter(|it| !it.as_os_str().is_empty())
                .unwrap_or(&folder.path);
            os::say(format_args!("for more, run: nvcd-report {}", shown.display()));
        }
    }
    run.is_ok_and(|run| run.is_complete())
}
