//! How many other sectors were touched since a sector's last use, in O(log n).

use super::sampling::Touched;
use crate::random::scramble;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

const WORD: usize = u64::BITS as usize;
/// Neighbouring sectors are kept together, since a warp mostly touches them together.
const LINE: u64 = 4;

#[derive(Clone, Copy, Default)]
struct Sector {
    latest: u32,
    /// A bit for each byte that has been touched, so 0 if it is unused.
    bytes: u32,
}

/// Puts neighbouring lines side by side in the table, since the host's cache misses are most of the cost.
#[derive(Default)]
struct LineHasher(u64);

impl Hasher for LineHasher {
    fn write_u64(&mut self, line: u64) {
        const NEIGHBOURS: u64 = 16;
        // The table takes a place from the lowest bits, and a tag from the highest seven.
        let within = line % NEIGHBOURS;
        self.0 = scramble(line / NEIGHBOURS).wrapping_add(within << 57 | within);
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("a line is a u64");
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Each use has a time, and only a sector's latest is marked. A distance is a count of marks.
#[derive(Default)]
pub struct ReuseStack {
    lines: HashMap<u64, [Sector; LINE as usize], BuildHasherDefault<LineHasher>>,
    marks: Marks,
}

/// The use of some sectors that have one distance.
#[derive(Default)]
pub struct Use {
    pub sectors: u32,
    /// `None` for their first.
    pub distance: Option<u32>,
    pub new_bytes: u32,
}

impl ReuseStack {
    /// In sectors.
    pub fn len(&self) -> usize {
        self.marks.count as usize
    }

    /// Takes up to 32 sectors.
    pub fn touch(&mut self, sectors: &[Touched], mut take: impl FnMut(Use)) {
        if self.marks.now + sectors.len() > self.marks.words.len() * WORD {
            self.renumber();
        }
        let mut end = |run: Use| _ = (run.sectors > 0).then(|| take(run));
        let (mut run, mut next_time) = (Use::default(), None);
        for together in sectors.chunk_by(|a, b| a.0 / LINE == b.0 / LINE) {
            let line = self.lines.entry(together[0].0 / LINE).or_default();
            for &(sector, bytes) in together {
                let known = &mut line[(sector % LINE) as usize];
                let time = (known.bytes != 0).then_some(known.latest);
                // Sectors that were last used one after the other are equally far back.
                if time != next_time {
                    let distance = time.map(|it| self.marks.after(it));
                    end(std::mem::replace(&mut run, Use { distance, ..Use::default() }));
                }
                if let Some(time) = time {
                    self.marks.remove(time);
                }
                next_time = time.map(|it| it + 1);
                run.sectors += 1;
                run.new_bytes += match bytes & !known.bytes {
                    0 => 0,
                    u32::MAX => u32::BITS,
                    some => some.count_ones(),
                };
                *known = Sector { latest: self.marks.add(), bytes: known.bytes | bytes };
            }
        }
        end(run);
    }

    /// A sector that gets no new name is forgotten, as if it had never been touched.
    pub fn rename(&mut self, renamed: impl Fn(u64) -> Option<u64>) {
        let room = HashMap::with_capacity_and_hasher(self.lines.len(), Default::default());
        for (line, sectors) in std::mem::replace(&mut self.lines, room) {
            for (name, sector) in (line * LINE..).zip(sectors).filter(|it| it.1.bytes != 0) {
                match renamed(name) {
                    Some(new) => {
                        self.lines.entry(new / LINE).or_default()[(new % LINE) as usize] = sector
                    }
                    None => self.marks.remove(sector.latest),
                }
            }
        }
    }

    /// Keeps the table, unless clearing so much of it again and again would cost more than it saves.
    pub fn clear(&mut self) {
        if self.lines.capacity() > 4 * self.lines.len() + WORD {
            self.lines = HashMap::default();
        }
        self.lines.clear();
        self.marks = Marks::default();
    }

    /// Closes the gaps between the marks, and leaves room for several times as many.
    fn renumber(&mut self) {
        let used = self.lines.values_mut().flatten().filter(|it| it.bytes != 0);
        used.for_each(|it| it.latest = self.marks.before(it.latest));
        self.marks = Marks::first(self.marks.count);
    }
}

#[derive(Default)]
struct Marks {
    words: Vec<u64>,
    /// A Fenwick tree of how many marks each word has lost, so that a new mark costs nothing.
    losses: Vec<u32>,
    now: usize,
    count: u32,
    /// Neighbouring times are mostly asked about in turn, so the tree is not walked for each.
    visited: usize,
    lost_before_visited: u32,
    lost_in_visit: u32,
}

impl Marks {
    fn first(count: u32) -> Self {
        let (now, length) = (count as usize, count as usize * 16 / WORD + 8);
        let mut words = vec![0; length];
        words[..now / WORD].fill(u64::MAX);
        words[now / WORD] = (1 << (now % WORD)) - 1;
        Self { words, losses: vec![0; length], now, count, ..Self::default() }
    }

    /// Gives its time.
    fn add(&mut self) -> u32 {
        self.words[self.now / WORD] |= 1 << (self.now % WORD);
        (self.now, self.count) = (self.now + 1, self.count + 1);
        self.now as u32 - 1
    }

    fn remove(&mut self, time: u32) {
        self.visit(time as usize / WORD);
        self.words[self.visited] &= !(1 << (time as usize % WORD));
        (self.lost_in_visit, self.count) = (self.lost_in_visit + 1, self.count - 1);
    }

    /// `time` must have a mark.
    fn after(&mut self, time: u32) -> u32 {
        self.count - 1 - self.before(time)
    }

    fn before(&mut self, time: u32) -> u32 {
        let (word, bit) = (time as usize / WORD, time as usize % WORD);
        self.visit(word);
        (word * WORD) as u32 - self.lost_before_visited
            + (self.words[word] & ((1 << bit) - 1)).count_ones()
    }

    fn visit(&mut self, word: usize) {
        if word == self.visited {
            return;
        }
        let (mut node, lost) = (self.visited, std::mem::take(&mut self.lost_in_visit));
        while lost > 0 && node < self.losses.len() {
            self.losses[node] += lost;
            node |= node + 1;
        }
        (node, self.visited, self.lost_before_visited) = (word, word, 0);
        while node > 0 {
            self.lost_before_visited += self.losses[node - 1];
            node &= node - 1;
        }
    }
}
