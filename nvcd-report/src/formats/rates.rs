//! A timeline's samples as figures to plot. Counts become rates, since samples differ in length.

use nvcd_records::{DURATION, Formula, Plan, Reading, ReadingEvaluator};

pub struct Rates {
    evaluator: ReadingEvaluator,
    pub tracks: Vec<Track>,
}

pub struct Track {
    pub name: String,
    pub unit: String,
    is_count: bool,
}

impl Rates {
    pub fn new(plan: &Plan, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut plan = [plan.clone()];
        plan[0].metrics.retain(|metric| metric.formula != DURATION && is_wanted(&metric.name));
        let track = |metric: &nvcd_records::Metric| {
            let is_count =
                Formula::parse(&metric.formula).is_ok_and(|formula| plan[0].is_additive(&formula));
            let unit = format!("{}{}", metric.unit, if is_count { "/second" } else { "" });
            Track { name: metric.name.clone(), unit, is_count }
        };
        Self {
            evaluator: ReadingEvaluator::new(&plan[0], &plan),
            tracks: plan[0].metrics.iter().map(track).collect(),
        }
    }

    /// A sample's figure for each track.
    pub fn of(&self, sample: &Reading) -> Vec<Option<f64>> {
        let seconds = sample.at.map_or(0.0, |[start, end]| end.saturating_sub(start) as f64 / 1e9);
        let values = self.evaluator.values(std::slice::from_ref(sample));
        let figure = |(track, value): (&Track, nvcd_records::Value)| {
            Some(value.value? / if track.is_count { seconds } else { 1.0 })
                .filter(|it| it.is_finite())
        };
        self.tracks.iter().zip(values).map(figure).collect()
    }
}
