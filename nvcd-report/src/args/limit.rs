//! How far a metric may move in one direction.

use nvcd_records::is_same_metric;
use std::str::FromStr;

/// A change passes if it is within either bound. One that was not given is 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub metric: String,
    percent: f64,
    floor: f64,
}

impl Limit {
    pub fn concerns(&self, metric: &str) -> bool {
        is_same_metric(&self.metric, metric)
    }

    /// `change` is positive in the direction that the limit is for.
    pub fn is_exceeded(&self, base: f64, change: f64) -> bool {
        change > self.floor && change * 100.0 > base.abs() * self.percent
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write METRIC=5%, or METRIC=5%:1000 to let changes of up to 1000 pass too, or METRIC=1000 for that alone";
        let (metric, bounds) =
            text.split_once('=').filter(|it| !it.0.trim().is_empty()).ok_or(FORM)?;
        let number = |text: &str| {
            text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or(FORM)
        };
        let (percent, floor) = match bounds.split_once('%') {
            None => (0.0, number(bounds)?),
            Some((percent, rest)) if rest.trim().is_empty() => (number(percent)?, 0.0),
            Some((percent, rest)) => {
                (number(percent)?, number(rest.trim().strip_prefix(':').ok_or(FORM)?)?)
            }
        };
        Ok(Self { metric: metric.trim().into(), percent, floor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_must_pass_both_bounds_to_fail() {
        let exceeds =
            |limit: &str, base, change| limit.parse::<Limit>().unwrap().is_exceeded(base, change);
        assert!(
            !exceeds("a=5%", 100.0, 5.0)
                && exceeds("a=5%", 100.0, 5.1)
                && !exceeds("a=0%", 100.0, -9.0)
        );
        assert!(exceeds("a=5%", 0.0, 1.0) && !exceeds("a = 5% : 1e3", 0.0, 1000.0));
        assert!(exceeds("a=10", 1e9, 11.0));
        for bad in ["a", "=5%", "a=", "a=-5%", "a=nan%", "a=5%3", "a=5%:"] {
            assert!(bad.parse::<Limit>().is_err(), "{bad}");
        }
    }
}
