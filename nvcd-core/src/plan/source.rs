//! What `--per line` counts. These are the SASS Metrics API's counters, which have no rollups.

use crate::catalog::{Origin, Resolved};
use nvcd_records::Formula;

/// Each metric's name, unit and formula, with `$` for `smsp__sass_`.
const METRICS: [(&str, &str, &str); 17] = [
    ("executions", "instruction", "$inst_executed"),
    ("thread_instructions", "instruction", "$thread_inst_executed"),
    ("predicated_on", "instruction", "$thread_inst_executed_pred_on"),
    ("active_threads", "thread", "$thread_inst_executed / $inst_executed"),
    ("divergent_branches", "branch", "$branch_targets_threads_divergent"),
    ("uniform_branches", "branch", "$branch_targets_threads_uniform"),
    ("global_sectors", "sector", "$sectors_mem_global"),
    ("ideal_sectors", "sector", "$sectors_mem_global_ideal"),
    ("shared_wavefronts", "wavefront", "$l1tex_pipe_lsu_wavefronts_mem_shared"),
    ("ideal_wavefronts", "wavefront", "$l1tex_pipe_lsu_wavefronts_mem_shared_ideal"),
    ("mix_global", "instruction", "$inst_executed_op_global"),
    ("mix_global_load", "instruction", "$inst_executed_op_global_ld"),
    ("mix_global_store", "instruction", "$inst_executed_op_global_st"),
    ("mix_shared", "instruction", "$inst_executed_op_shared"),
    ("mix_local", "instruction", "$inst_executed_op_local"),
    ("mix_texture", "instruction", "$inst_executed_op_texture"),
    ("mix_branch", "instruction", "$inst_executed_op_branch"),
];

pub fn metrics() -> Vec<Resolved> {
    let metric = |(name, unit, formula): (&str, &str, &str)| {
        let formula =
            Formula::parse(&formula.replace('$', "smsp__sass_")).expect("a test plans these");
        Resolved { origin: Origin::Metric, ..Resolved::new(name, unit.into(), formula) }
    };
    METRICS.map(metric).into()
}
