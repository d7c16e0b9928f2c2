//! Turns a row's sums into its values, with what the rest of the run says of them.

use super::formulas::PlanFormulas;
use super::labels::Labels;
use super::residencies::Residencies;
use super::row_sums::{RowKey, RowSums};
use super::rows::{Grids, Row};
use super::strata::Totals;
use crate::format::{Quality, Reason};
use rustc_hash::FxHashMap;

/// The fields are a tally's, which says what they are.
pub struct RowMaker<'a> {
    pub formulas: PlanFormulas<'a>,
    pub runs: usize,
    pub labels: &'a Labels,
    pub read_nodes: &'a FxHashMap<Option<u32>, Totals>,
    pub sms: &'a [Option<u32>],
    pub residencies: &'a Residencies,
    pub lack: Option<&'a Reason>,
}

impl RowMaker<'_> {
    /// `key` is absent for the whole run.
    pub fn time(&self, totals: &Totals, key: Option<&RowKey>) -> Option<f64> {
        let nodes = key.and_then(|key| self.read_nodes.get(&key.rank));
        totals.counters(&self.formulas, self.runs, nodes).duration()
    }

    pub fn row(&self, key: &RowKey, row: &RowSums) -> Row {
        let counters =
            row.totals.counters(&self.formulas, self.runs, self.read_nodes.get(&key.rank));
        let mut values = counters.values();
        if let Some(lack) = self.lack.filter(|_| key.rank.is_none()) {
            for value in values.iter_mut().filter(|it| it.quality <= Quality::Estimated) {
                (value.quality, value.reason) = (Quality::Estimated, Some(lack.clone()));
            }
        }
        let grids = key.kernel.and_then(|_| row.totals.grids(&self.formulas, self.sms));
        Row {
            launches: row.totals.launches(),
            adopted: row.adopted,
            duration: counters.duration(),
            grids: grids.map(|it| Grids { residency: self.residencies.of(key, it.main), ..it }),
            values,
            ..self.labels.row(key)
        }
    }
}
