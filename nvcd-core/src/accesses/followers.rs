//! Following sectors from one use to the next, for the whole kernel and within its blocks.

use super::requests::SECTOR_BYTES;
use super::reuse::ReuseStack;
use super::sampling::{Choice, Sampling, Touched};
use super::totals::{CACHES, CLASSES, SMALLEST_CACHE, Totals};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Global requests and threads' ends, in the order in which they came.
#[derive(Default)]
pub struct Batch {
    pub steps: Vec<Step>,
    pub sectors: Vec<Touched>,
}

pub enum Step {
    Request { pc: u64, block: u64, sectors: Range<usize> },
    End { block: u64, threads: u32 },
}

pub trait Follower: Send {
    fn follow(&mut self, batch: &Batch);
    fn found(&self) -> &Totals;
}

/// Gives the footprint and the hit rates.
pub struct KernelFollower {
    limit: usize,
    found: Totals,
    stack: ReuseStack,
    sampling: Sampling,
}

impl KernelFollower {
    pub fn new(limit: usize) -> Self {
        let (found, stack) = Default::default();
        Self { limit, found, stack, sampling: Sampling::new(Choice::OneInEachRun) }
    }
}

impl Follower for KernelFollower {
    fn follow(&mut self, batch: &Batch) {
        let mut room = Default::default();
        for step in &batch.steps {
            let Step::Request { pc, sectors, .. } = step else { continue };
            let (sampling, Totals { instructions, hits, .. }) = (self.sampling, &mut self.found);
            let sectors = sampling.of(&batch.sectors[sectors.clone()], &mut room);
            if sectors.is_empty() {
                continue;
            }
            let counts = instructions.entry(*pc).or_default();
            self.stack.touch(sectors, |used| {
                counts.footprint += sampling.scaled(used.new_bytes);
                let quarters = |it| sampling.scaled(it) * SECTOR_BYTES * 4 / SMALLEST_CACHE;
                hits[used.distance.map_or(CACHES, |it| class(quarters(it), CACHES))] +=
                    sampling.scaled(used.sectors);
            });
            if self.stack.len() > self.limit {
                self.stack.rename(self.sampling.halve());
                self.found.is_footprint_sampled = true;
            }
        }
    }

    fn found(&self) -> &Totals {
        &self.found
    }
}

#[derive(Default)]
struct Block {
    stack: ReuseStack,
    ended_threads: u32,
}

/// Gives the distances within its share of the blocks.
pub struct BlockFollower {
    share: u64,
    block_threads: u32,
    limit: usize,
    found: Totals,
    /// Those that have not ended.
    blocks: FxHashMap<u64, Block>,
    spare_stacks: Vec<ReuseStack>,
    sampling: Sampling,
    sectors: usize,
}

impl BlockFollower {
    /// Fixed, so that a result never depends on the host's cores.
    pub const SHARES: u64 = 2;

    pub fn new(share: u64, block_threads: u32, limit: usize) -> Self {
        let (found, blocks, spare_stacks) = Default::default();
        let sampling = Sampling::new(Choice::Independent);
        Self { share, block_threads, limit, found, blocks, spare_stacks, sampling, sectors: 0 }
    }

    fn touch(&mut self, pc: u64, block: u64, sectors: &[Touched]) {
        let Totals { instructions, histogram, .. } = &mut self.found;
        let counts = instructions.entry(pc).or_default();
        let fresh =
            || Block { stack: self.spare_stacks.pop().unwrap_or_default(), ended_threads: 0 };
        let sampling = self.sampling;
        self.blocks.entry(block).or_insert_with(fresh).stack.touch(sectors, |used| {
            let weight = sampling.scaled(used.sectors);
            match used.distance.map(|it| sampling.scaled(it)) {
                Some(distance) => {
                    counts.reuses += weight;
                    counts.distances += weight * distance;
                    histogram[class(distance, CLASSES - 1)] += weight;
                }
                None => {
                    counts.first_uses += weight;
                    self.sectors += used.sectors as usize;
                }
            }
        });
        if self.sectors > self.limit {
            let renamed = self.sampling.halve();
            self.blocks.values_mut().for_each(|block| block.stack.rename(&renamed));
            self.sectors = self.blocks.values().map(|it| it.stack.len()).sum();
            self.found.is_reuse_sampled = true;
        }
    }

    fn end_threads(&mut self, number: u64, threads: u32) {
        let block = self.blocks.entry(number).or_default();
        block.ended_threads += threads;
        if block.ended_threads >= self.block_threads
            && let Some(Block { mut stack, .. }) = self.blocks.remove(&number)
            && stack.len() > 0
        {
            self.sectors -= stack.len();
            stack.clear();
            self.spare_stacks.push(stack);
        }
    }
}

impl Follower for BlockFollower {
    fn follow(&mut self, batch: &Batch) {
        let mut room = Default::default();
        for step in &batch.steps {
            match *step {
                Step::Request { block, .. } | Step::End { block, .. }
                    if block % Self::SHARES != self.share => {}
                Step::Request { pc, block, ref sectors } => {
                    let sectors = self.sampling.of(&batch.sectors[sectors.clone()], &mut room);
                    self.touch(pc, block, sectors);
                }
                Step::End { block, threads } => self.end_threads(block, threads),
            }
        }
    }

    fn found(&self) -> &Totals {
        &self.found
    }
}

/// 0 below 4, 1 below 16, and so on up to `last`.
fn class(number: u64, last: usize) -> usize {
    (number.checked_ilog2().unwrap_or(0) as usize / 2).min(last)
}
