//! Past a limit one sector in `2^halvings` is followed, always the same ones, and stands for the others.

use crate::random::scramble;

/// A sector, or what stands for it in a stack, with a bit for each byte that is touched.
pub type Touched = (u64, u32);

#[derive(Clone, Copy)]
pub enum Choice {
    /// Each sector is drawn by itself, so that a mean of short distances has no bias.
    Independent,
    /// One is drawn from each aligned run, and is known by the run's number. The numbers are then as
    /// dense as the sectors were, which keeps a large table quick. A distance lacks the rest of its own run.
    OneInEachRun,
}

#[derive(Clone, Copy)]
pub struct Sampling {
    choice: Choice,
    halvings: u32,
}

impl Sampling {
    pub fn new(choice: Choice) -> Self {
        Self { choice, halvings: 0 }
    }

    pub fn of<'a>(self, sectors: &'a [Touched], room: &'a mut [Touched; 32]) -> &'a [Touched] {
        if self.halvings == 0 {
            return sectors;
        }
        // No branch on the draw, since it cannot be predicted.
        let mut count = 0;
        for &(sector, bytes) in sectors {
            let (draw, name) = match self.choice {
                Choice::Independent => (scramble(sector), sector),
                Choice::OneInEachRun => (shuffle_runs(sector), sector >> self.halvings),
            };
            room[count] = (name, bytes);
            count += usize::from(draw.trailing_zeros() >= self.halvings);
        }
        &room[..count]
    }

    /// Gives what becomes of each name that has been followed so far.
    pub fn halve(&mut self) -> impl Fn(u64) -> Option<u64> + use<> {
        let Self { choice, halvings } = *self;
        self.halvings += 1;
        move |name| {
            let (draw, renamed) = match choice {
                Choice::Independent => (scramble(name), name),
                Choice::OneInEachRun => (shuffle_runs(name << halvings), name / 2),
            };
            (draw >> halvings & 1 == 0).then_some(renamed)
        }
    }

    pub fn scaled(self, count: u32) -> u64 {
        u64::from(count) << self.halvings
    }
}

/// Flips each bit by chance, as the bits above it decide. So every aligned run is only put in a new order.
fn shuffle_runs(sector: u64) -> u64 {
    // A product carries only upwards, and keeps a bit's own part if the factor is odd.
    let mixed = (sector.reverse_bits() ^ 0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed ^ mixed.wrapping_mul(0x94d0_49bb_1331_11ea)).reverse_bits()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn followed(sampling: Sampling, sectors: impl Iterator<Item = u64>) -> Vec<u64> {
        let one = |sector| sampling.of(&[(sector, 1)], &mut [(0, 0); 32]).first().map(|it| it.0);
        sectors.filter_map(one).collect()
    }

    #[test]
    fn halving_keeps_just_what_is_followed_afterwards() {
        for mut sampling in [Choice::Independent, Choice::OneInEachRun].map(Sampling::new) {
            for _ in 0..6 {
                let sectors = (1 << 40..).step_by(3).take(5000);
                let before = followed(sampling, sectors.clone());
                let kept = Vec::from_iter(before.into_iter().filter_map(sampling.halve()));
                assert_eq!(kept, followed(sampling, sectors));
            }
        }
    }

    #[test]
    fn each_run_has_one_and_no_stride_is_favoured() {
        let sampling = Sampling { choice: Choice::OneInEachRun, halvings: 5 };
        assert_eq!(followed(sampling, 0..3200), Vec::from_iter(0..100));
        for stride in (1..20).flat_map(|power| [1 << power, (1 << power) + 1]) {
            let count = followed(sampling, (0x7f12 << 28..).step_by(stride).take(64_000)).len();
            assert!((1800..2200).contains(&count), "{count} at a stride of {stride}");
        }
    }
}
