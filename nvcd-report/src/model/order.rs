//! The order of rows that `--sort` and `--reverse` ask for.

use crate::args::check_metric;
use crate::error::Result;
use nvcd_records::Row;
use nvcd_records::names::function_name;
use std::cmp::Ordering;

pub struct RowOrder {
    key: Key,
    is_reversed: bool,
}

enum Key {
    Time,
    Launches,
    Name,
    Metric(String),
}

impl RowOrder {
    pub fn new(key: &str, is_reversed: bool, known: &[&str]) -> Result<Self> {
        let key = match key {
            "time" => Key::Time,
            "launches" => Key::Launches,
            "name" => Key::Name,
            name => check_metric(name, known).map(|()| Key::Metric(name.into()))?,
        };
        Ok(Self { key, is_reversed })
    }

    pub fn compare(&self, a: &Row, b: &Row) -> Ordering {
        let turned = |order: Ordering| if self.is_reversed { order.reverse() } else { order };
        let size = |row: &Row| match &self.key {
            Key::Time => row.duration,
            Key::Launches => Some(row.launches as f64),
            Key::Metric(name) => row.number(name),
            Key::Name => None,
        };
        match (&self.key, size(a), size(b)) {
            (Key::Name, ..) => turned(
                (&a.region, function_name(&a.kernel)).cmp(&(&b.region, function_name(&b.kernel))),
            ),
            (_, Some(a), Some(b)) => turned(b.total_cmp(&a)),
            // A row with no value comes last either way.
            (_, a, b) => a.is_none().cmp(&b.is_none()),
        }
    }
}
