//! Packs counters into groups that each take one pass, with as few questions to CUPTI as it can.
//!
//! CUPTI only answers whether a group fits, at some milliseconds a question. Counters with like
//! names tend to share hardware, so they are tried together first. Counters that often clash get
//! their place while there is still a choice.

use crate::catalog::{domains, is_patched_in};
use crate::random::Random;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Candidates that may fail before a group is closed.
const PATIENCE: usize = 30;
/// Groups that a leftover is tried in.
const HOMES_TRIED: usize = 8;
/// Above this size a kind has partners enough, and probing for clashes does not pay.
const MAX_PROBED: usize = 1000;

/// Whether the items at these indexes, in this order, take one pass.
pub type Fits<'a> = &'a (dyn Fn(&[usize]) -> bool + Sync);
/// Told how many more items have been placed.
pub type Progress<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Debug, Default, PartialEq)]
pub struct Packing {
    pub groups: Vec<Vec<usize>>,
    /// Items that need several passes alone.
    pub multipass: Vec<usize>,
}

/// Groups of at most `limit` items, none spanning two domains. The same on every run.
pub fn within_domains(names: &[&str], limit: usize, fits: Fits, progress: Progress) -> Packing {
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    for (item, name) in names.iter().enumerate() {
        kinds.entry((domains::unit_of(name), is_patched_in(name))).or_default().push(item);
    }
    let mut queue: Vec<_> = kinds.into_iter().collect();
    queue.sort_by_key(|(_, items)| items.len());
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(names.len() / 100 + 1)
        .min(4);

    let words: Vec<FxHashSet<&str>> = names.iter().map(|name| name.split('_').collect()).collect();
    let (queue, done) = (Mutex::new(queue), Mutex::new(BTreeMap::new()));
    let next = || queue.lock().pop();
    let work = || {
        while let Some((kind, items)) = next() {
            let clashes = vec![0; names.len()];
            let packer = Packer { words: &words, limit, fits, clashes, random: Random::new(1) };
            let packing = packer.pack(items, progress);
            done.lock().insert(kind, packing);
        }
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(work)));
        work();
    });

    let mut all = Packing::default();
    for packing in done.into_inner().into_values() {
        all.groups.extend(packing.groups);
        all.multipass.extend(packing.multipass);
    }
    all.multipass.sort_unstable();
    all
}

/// Groups of any size and of any domains.
pub fn across_domains(names: &[&str], fits: Fits, progress: Progress) -> Packing {
    let Packing { groups: mut pieces, multipass } =
        within_domains(names, usize::MAX, fits, progress);
    let unit = |piece: &[usize]| domains::unit_of(names[piece[0]]);
    let is_patched = |piece: &[usize]| is_patched_in(names[piece[0]]);
    // The domain with the most pieces sets the number of passes, and the others move in with it.
    let mut counts = BTreeMap::<&str, usize>::new();
    pieces.iter().for_each(|piece| *counts.entry(unit(piece)).or_default() += 1);
    pieces.sort_by_key(|piece| Reverse(counts[unit(piece)]));

    let mut groups: Vec<(Vec<usize>, usize)> = Vec::new();
    for piece in pieces {
        let may_join = |(group, _): &&mut (Vec<usize>, usize)| {
            is_patched(group) == is_patched(&piece)
                && group.iter().all(|&item| unit(&[item]) != unit(&piece))
        };
        let mut homes: Vec<_> = groups.iter_mut().filter(may_join).collect();
        homes.sort_by_key(|(_, tries)| *tries);
        let home = homes.into_iter().take(PATIENCE).find_map(|(group, tries)| {
            *tries += 1;
            fits(&[&group[..], &piece].concat()).then_some(group)
        });
        match home {
            Some(group) => group.extend(piece),
            None => groups.push((piece, 0)),
        }
    }
    Packing { groups: groups.into_iter().map(|(group, _)| group).collect(), multipass }
}

struct Packer<'a> {
    words: &'a [FxHashSet<&'a str>],
    limit: usize,
    fits: Fits<'a>,
    /// How hard each item has been to place.
    clashes: Vec<usize>,
    random: Random,
}

const PAIR_CLASH: usize = 3600;

impl Packer<'_> {
    fn pack(mut self, mut left: Vec<usize>, progress: Progress) -> Packing {
        if left.len() <= self.limit.min(PATIENCE) && (self.fits)(&left) {
            progress(left.len());
            return Packing { groups: vec![left], multipass: Vec::new() };
        }
        if left.len() <= MAX_PROBED {
            self.probe(left.clone());
        }
        let mut packing = Packing::default();
        while let Some(hardest) = (0..left.len()).min_by_key(|&at| Reverse(self.clashes[left[at]]))
        {
            let seed = left.remove(hardest);
            let group = self.grow(seed, &left);
            progress(group.len().max(1));
            left.retain(|item| !group.contains(item));
            if group.is_empty() { packing.multipass.push(seed) } else { packing.groups.push(group) }
        }
        self.dissolve_small(&mut packing.groups);
        packing
    }

    /// Tries random pairs, to learn early which items are hard to place.
    fn probe(&mut self, mut items: Vec<usize>) {
        for _ in 0..2 {
            self.random.shuffle(&mut items);
            for pair in items.chunks_exact(2).filter(|pair| !(self.fits)(pair)) {
                pair.iter().for_each(|&item| self.clashes[item] += PAIR_CLASH);
            }
        }
    }

    /// The thousandths of their words that two names have in common.
    fn likeness(&self, a: usize, b: usize) -> usize {
        let common = self.words[a].intersection(&self.words[b]).count();
        1000 * common / (self.words[a].len() + self.words[b].len() - common)
    }

    /// Empty if `seed` does not fit even alone.
    fn grow(&mut self, seed: usize, left: &[usize]) -> Vec<usize> {
        let mut candidates = left.to_vec();
        candidates.sort_by_cached_key(|&item| Reverse(self.likeness(seed, item)));
        // With no limit, relatives keep fitting long after strangers have stopped.
        let tried =
            if self.limit > PATIENCE { candidates.len() } else { candidates.len().min(PATIENCE) };
        if self.limit <= PATIENCE {
            self.random.shuffle(&mut candidates[tried.min(PATIENCE / 2)..]);
            candidates.truncate(tried);
            candidates.sort_by_key(|&item| Reverse(self.clashes[item]));
        }

        let mut group = vec![seed];
        let mut rest = &candidates[..];
        let hopeful = [&group, &rest[..rest.len().min(self.limit - 1).min(4)]].concat();
        if (self.fits)(&hopeful) {
            rest = &rest[hopeful.len() - 1..];
            group = hopeful;
        } else if !(self.fits)(&group) {
            return Vec::new();
        }
        let mut failures = 0;
        for &candidate in rest {
            if group.len() == self.limit || failures == PATIENCE {
                break;
            }
            group.push(candidate);
            if !(self.fits)(&group) {
                group.pop();
                failures += 1;
                self.clashes[candidate] += PAIR_CLASH / group.len().pow(2);
            }
        }
        group
    }

    /// Moves the items of the smallest groups into others that have room.
    fn dissolve_small(&self, groups: &mut Vec<Vec<usize>>) {
        groups.sort_by_key(|group| Reverse(group.len()));
        for from in (0..groups.len()).rev() {
            let (others, group) = groups.split_at_mut(from);
            if group[0].len() <= 2 {
                group[0].retain(|&item| !self.rehome(item, others));
            }
        }
        groups.retain(|group| !group.is_empty());
    }

    fn rehome(&self, item: usize, groups: &mut [Vec<usize>]) -> bool {
        let mut homes: Vec<_> =
            groups.iter_mut().filter(|group| group.len() < self.limit).collect();
        homes.sort_by_cached_key(|group| {
            Reverse(group.iter().map(|&other| self.likeness(item, other)).max())
        });
        let home = homes
            .into_iter()
            .take(HOMES_TRIED)
            .find(|group| (self.fits)(&[&group[..], &[item]].concat()));
        home.map(|group| group.push(item)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        /// The scheduler is modelled as four registers a unit, and each counter as the signals it needs.
        #[test]
        fn every_counter_is_placed_once_in_a_group_that_fits(
            counters in prop::collection::vec((0..3usize, any::<u8>()), 1..120),
            limit in prop::option::of(1..8usize),
        ) {
            let names: Vec<String> = counters.iter().enumerate().map(|(at, it)| format!("u{}__c_{at}", it.0)).collect();
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            let fits = |items: &[usize]| {
                let mut signals = [0u8; 3];
                items.iter().for_each(|&item| signals[counters[item].0] |= counters[item].1);
                signals.iter().all(|used| used.count_ones() <= 4)
            };
            let pack = || match limit {
                Some(limit) => within_domains(&names, limit, &fits, &|_| ()),
                None => across_domains(&names, &fits, &|_| ()),
            };
            let packing = pack();

            let mut placed = [packing.groups.concat(), packing.multipass.clone()].concat();
            placed.sort_unstable();
            prop_assert_eq!(placed, (0..names.len()).collect::<Vec<_>>());
            prop_assert!(packing.multipass.iter().all(|&item| !fits(&[item])));
            for group in &packing.groups {
                prop_assert!(fits(group) && group.len() <= limit.unwrap_or(usize::MAX));
                prop_assert!(limit.is_none() || group.iter().all(|&item| counters[item].0 == counters[group[0]].0));
            }
            prop_assert_eq!(packing, pack());
        }
    }
}
