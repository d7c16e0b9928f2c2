//! What each row's kernel takes of an SM.

use super::row_sums::RowKey;
use crate::format::{Residency, Shape, Variant};
use rustc_hash::FxHashMap;

/// By a tally's id of the kernel, its variant if rows have one, and the threads in a block. Functions
/// of one name that differ have none, since a row cannot tell whose it would be.
#[derive(Default)]
pub struct Residencies(FxHashMap<(u32, Option<Variant>, u32), Option<Residency>>);

impl Residencies {
    pub fn add(&mut self, kernel: u32, variant: Option<Variant>, threads: u32, each: Residency) {
        let known = self.0.entry((kernel, variant, threads)).or_insert(Some(each));
        *known = known.filter(|&it| it == each);
    }

    pub fn of(&self, row: &RowKey, shape: Shape) -> Option<Residency> {
        *self.0.get(&(row.kernel?, row.variant, shape.block_size()))?
    }
}
