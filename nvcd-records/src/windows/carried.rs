//! One counter of one kind of launch, whose latest readings stand for the launches that have none.

use crate::format::{Combine, Doubt, Quality};

#[derive(Clone, Default)]
pub struct Carried {
    /// This window's readings, and those of the last window that had any.
    fresh: Sample,
    latest: Sample,
    /// Whether `shared` readings were passed over in this window, and in the last one that had any.
    passes_over: bool,
    has_passed_over: bool,
    /// The launches that `latest` has stood for.
    stood_for: f64,
    /// Half the squared steps from each window's mean to the next one's. Launches that follow each
    /// other are too alike for their own spread to show how far off a burst can be.
    half_steps: f64,
    steps: f64,
    /// What lagging behind the readings has left out so far, and the largest square of that.
    lag: f64,
    lag_booked: f64,
}

#[derive(Clone, Default)]
struct Sample {
    count: u64,
    /// The sum, the extreme, or the sum weighted by time.
    total: f64,
    weight: f64,
    doubt: Option<Doubt>,
}

/// A counter's value over a window's launches.
pub struct Estimate<'a> {
    pub value: f64,
    pub variance: Option<f64>,
    pub doubt: Option<&'a Doubt>,
}

impl Sample {
    fn is_real(&self) -> bool {
        self.count > 0 && !self.doubt.as_ref().is_some_and(|it| it.stand_in)
    }

    fn is_clean(&self) -> bool {
        self.is_real() && !is_shared(self.doubt.as_ref())
    }

    fn each(&self, how: Combine) -> f64 {
        match how {
            Combine::Sum => self.total / self.count as f64,
            Combine::Min | Combine::Max => self.total,
            Combine::Peak | Combine::Ratio => self.total / self.weight,
        }
    }
}

fn is_shared(doubt: Option<&Doubt>) -> bool {
    doubt.is_some_and(|it| it.quality == Quality::Shared)
}

impl Carried {
    /// Says whether the value counts. A stand-in does only until there is a real one.
    pub fn add(&mut self, how: Combine, value: f64, weight: f64, doubt: Option<&Doubt>) -> bool {
        let has_real = self.fresh.is_real() || self.latest.is_real();
        match doubt.is_some_and(|it| it.stand_in) {
            true if has_real => return false,
            false if !has_real => *self = Self::default(),
            _ => {}
        }
        if !self.admits(doubt) {
            return false;
        }
        let fresh = &mut self.fresh;
        fresh.total = how.add(Some(fresh.total).filter(|_| fresh.count > 0), value, weight);
        (fresh.count, fresh.weight) = (fresh.count + 1, fresh.weight + weight);
        if doubt.map(|it| it.quality) > fresh.doubt.as_ref().map(|it| it.quality) {
            fresh.doubt = doubt.cloned();
        }
        true
    }

    /// One `shared` reading would mark the whole run's total, so clean ones are taken instead. Those of
    /// an earlier window serve only once, or a load could change unseen beside another process.
    fn admits(&mut self, doubt: Option<&Doubt>) -> bool {
        if is_shared(doubt) {
            self.passes_over |= self.latest.is_clean() && !self.has_passed_over;
            return !self.passes_over && !self.fresh.is_clean();
        }
        if is_shared(self.fresh.doubt.as_ref()) {
            self.fresh = Sample::default();
        }
        true
    }

    /// How far one window's mean is from the next one's, as a share of it. It is 1 until that is known.
    pub fn unsteadiness(&self) -> f64 {
        let share = (self.half_steps / self.steps).sqrt() / self.latest.each(Combine::Sum);
        if share.is_finite() { share.min(1.0) } else { 1.0 }
    }

    /// Ends a window that had `launches`, read or not. `None` if there has been no reading yet.
    pub fn close(&mut self, how: Combine, launches: u64) -> Option<Estimate<'_>> {
        let fresh = std::mem::take(&mut self.fresh);
        let unread = launches.saturating_sub(fresh.count) as f64;
        self.has_passed_over |= std::mem::take(&mut self.passes_over);
        if fresh.count > 0 {
            self.has_passed_over = false;
            if self.latest.count > 0 {
                let step = fresh.each(how) - self.latest.each(how);
                self.half_steps += step * step / 2.0;
                self.steps += 1.0;
                self.lag += self.stood_for * step / 2.0;
            }
            (self.latest, self.stood_for) = (fresh, 0.0);
        }
        if self.latest.count == 0 {
            return None;
        }
        let variance = self.stand_for(unread).filter(|_| how == Combine::Sum);
        let value = self.latest.each(how) * if how == Combine::Sum { launches as f64 } else { 1.0 };
        Some(Estimate { value, variance, doubt: self.latest.doubt.as_ref() })
    }

    /// Gives what these launches add to the variance of the run's total.
    fn stand_for(&mut self, launches: f64) -> Option<f64> {
        // All the launches that one mean stands for share its error, so that grows with their square.
        let reach = |stood_for: f64| stood_for * (stood_for + self.latest.count as f64);
        let added = reach(self.stood_for + launches) - reach(self.stood_for);
        self.stood_for += launches;
        let steps = Some(self.steps).filter(|&it| it > 0.0)?;
        // About the square of Student's t over 2, since few steps can all be small by chance.
        let allowance = 1.0 + 2.4 / steps + 5.0 / (steps * steps);
        let lag = (self.lag * self.lag - self.lag_booked).max(0.0);
        self.lag_booked += lag;
        Some(added * self.half_steps / steps * allowance + lag)
    }
}
