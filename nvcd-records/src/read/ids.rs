//! The plans, kernels and regions that one file has defined so far.
//!
//! Totals and rows by launch both resolve ids here, so they agree on which records are damaged.

use crate::format::{Plan, ROOT_REGION, Reading};
use rustc_hash::FxHashMap;

/// Why a record contradicts the ones before it.
pub type Contradiction = &'static str;

const UNDEFINED: Contradiction =
    "it refers to a plan, kernel or region that the file does not define";

/// Maps a file's ids to whatever its reader keeps for a plan, a kernel and a region.
/// The root region, which no record defines, is `R::default()`.
#[derive(Default)]
pub struct IdTable<P, K, R> {
    /// Each plan comes with the number of values in each of its groups.
    plans: FxHashMap<u32, (P, Vec<usize>)>,
    kernels: FxHashMap<u32, K>,
    regions: FxHashMap<u32, R>,
}

impl<P: Clone, K: Clone, R: Clone + Default> IdTable<P, K, R> {
    /// `keep` is called only for a plan that is sound.
    pub fn define_plan(
        &mut self,
        plan: &Plan,
        keep: impl FnOnce() -> P,
    ) -> Result<(), Contradiction> {
        if plan.groups.iter().flatten().any(|&counter| counter >= plan.counters.len()) {
            return Err("its groups name counters that it does not have");
        }
        self.plans.insert(plan.id, (keep(), plan.groups.iter().map(Vec::len).collect()));
        Ok(())
    }

    pub fn define_kernel(&mut self, id: u32, kernel: K) {
        self.kernels.insert(id, kernel);
    }

    pub fn define_region(&mut self, id: u32, region: R) {
        self.regions.insert(id, region);
    }

    pub fn plan(&self, id: u32) -> Result<P, Contradiction> {
        Ok(self.plans.get(&id).ok_or(UNDEFINED)?.0.clone())
    }

    /// Fails unless the reading has a value for each counter of its group.
    pub fn plan_of_reading(&self, id: u32, reading: &Reading) -> Result<P, Contradiction> {
        let (plan, widths) = self.plans.get(&id).ok_or(UNDEFINED)?;
        if widths.get(reading.group) != Some(&reading.values.len()) {
            return Err("its values do not match its plan");
        }
        Ok(plan.clone())
    }

    /// Work that was measured per region has no kernel.
    pub fn kernel(&self, id: Option<u32>) -> Result<Option<K>, Contradiction> {
        id.map(|id| self.graph(id)).transpose()
    }

    /// Graphs are defined among the kernels.
    pub fn graph(&self, id: u32) -> Result<K, Contradiction> {
        self.kernels.get(&id).cloned().ok_or(UNDEFINED)
    }

    pub fn region(&self, id: u32) -> Result<R, Contradiction> {
        match id {
            ROOT_REGION => Ok(R::default()),
            _ => self.regions.get(&id).cloned().ok_or(UNDEFINED),
        }
    }
}
