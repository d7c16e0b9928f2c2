//! Each device's samples, merged down to as many as a chart can show.

use crate::error::Result;
use crate::formats::rates::{Rates, Track};
use crate::model::report::Report;
use crate::model::runs::each_item;
use nvcd_records::{Item, Plan, Reading};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::rc::Rc;

const MAX_POINTS: usize = 4000;

struct Series {
    plan: Rc<Plan>,
    samples: Vec<Reading>,
    /// The longest that merging may make a sample, in nanoseconds.
    resolution: u64,
}

fn length(sample: &Reading) -> u64 {
    sample.at.map_or(0, |[start, end]| end.saturating_sub(start))
}

impl Series {
    fn push(&mut self, next: Reading) {
        let fits = |last: &&mut Reading| {
            last.group == next.group
                && last
                    .at
                    .zip(next.at)
                    .is_some_and(|(a, b)| b[1].saturating_sub(a[0]) <= self.resolution)
        };
        let Some(last) = self.samples.last_mut().filter(fits) else {
            return self.samples.push(next);
        };
        let lengths = [length(last), length(&next)];
        for ((a, b), &counter) in
            last.values.iter_mut().zip(&next.values).zip(&self.plan.groups[next.group])
        {
            let combine = self.plan.counters[counter].combine;
            *a = a.zip(*b).map(|(a, b)| combine.merge_samples([a, b], lengths));
        }
        last.at = last.at.zip(next.at).map(|(a, b)| [a[0], b[1]]);
    }

    fn coarsen(&mut self) {
        while self.samples.len() > MAX_POINTS && self.resolution < u64::MAX {
            self.resolution = self.resolution.saturating_mul(2);
            std::mem::take(&mut self.samples).into_iter().for_each(|sample| self.push(sample));
        }
    }
}

pub fn of(report: &Report) -> Result<Vec<Value>> {
    let (run, mut all) = (&report.run, BTreeMap::new());
    if report.has_samples() {
        each_item(run, |process, item| {
            if let Item::Sample(plan, sample) = item
                && sample.at.is_some()
            {
                let series = all.entry((process, plan.id, sample.group)).or_insert(Series {
                    plan,
                    samples: Vec::new(),
                    resolution: 1000,
                });
                series.push(sample);
                series.coarsen();
            }
            Ok(())
        })?;
    }
    let chart = |((process, ..), series): ((usize, u32, usize), Series)| {
        let header = &run.headers[process];
        let device = header.device(&series.plan.device).map_or(0, |it| it.ordinal);
        let rates = Rates::new(&series.plan, |name| report.options.selection.selects_metric(name));
        let origin = series.samples[0].at.unwrap_or_default()[0];
        let spans: Vec<_> = series
            .samples
            .iter()
            .map(|it| it.at.unwrap_or_default().map(|time| time.saturating_sub(origin)))
            .collect();
        let figures: Vec<_> = series.samples.iter().map(|sample| rates.of(sample)).collect();
        let track = |(at, track): (usize, &Track)| json!({"name": track.name, "unit": track.unit, "values": figures.iter().map(|it| it[at]).collect::<Vec<_>>()});
        let title = header.rank.map_or(String::new(), |rank| format!("rank {rank}, "))
            + &format!("GPU {device}");
        json!({"title": title, "spans": spans, "tracks": rates.tracks.iter().enumerate().map(track).collect::<Vec<_>>()})
    };
    Ok(all.into_iter().map(chart).collect())
}
