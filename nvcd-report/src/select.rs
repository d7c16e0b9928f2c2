//! Which rows and metrics are shown, and in what order.

use crate::{Error, Result};
use clap::Args;
use nvcd_records::names::function_name;
use nvcd_records::{Row, is_same_metric};
use regex_lite::Regex;
use std::cmp::Ordering;
use std::str::FromStr;

#[derive(Args)]
pub struct Selection {
    /// Only this kernel: a function's name, or regex:PATTERN for any part of its whole name
    #[arg(short, long, visible_alias = "kernel-name", value_name = "NAME")]
    kernel: Vec<Pattern>,
    /// Not this kernel
    #[arg(long, value_name = "NAME")]
    kernel_exclude: Vec<Pattern>,
    /// Only within this region: a name, a path or regex:PATTERN
    #[arg(long, visible_alias = "region-include", value_name = "NAME")]
    region: Vec<Pattern>,
    /// Not within this region
    #[arg(long, value_name = "NAME")]
    region_exclude: Vec<Pattern>,
    /// Only these metrics
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    metrics: Vec<String>,
}

#[derive(Clone)]
enum Pattern {
    Exact(String),
    Regex(Regex),
}

impl FromStr for Pattern {
    type Err = regex_lite::Error;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        text.strip_prefix("regex:")
            .map_or(Ok(Self::Exact(text.into())), |it| Regex::new(it).map(Self::Regex))
    }
}

impl Pattern {
    fn is_kernel(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name || exact == function_name(name),
            Self::Regex(regex) => regex.is_match(name),
        }
    }

    fn is_around(&self, path: &str) -> bool {
        match self {
            Self::Exact(exact) => {
                format!("/{path}/").contains(&format!("/{}/", exact.trim_end_matches('/')))
            }
            Self::Regex(regex) => regex.is_match(path),
        }
    }
}

impl Selection {
    pub fn takes(&self, region: &str, kernel: &str) -> bool {
        let passes =
            |include: &[Pattern], exclude: &[Pattern], matches: &dyn Fn(&Pattern) -> bool| {
                (include.is_empty() || include.iter().any(matches)) && !exclude.iter().any(matches)
            };
        passes(&self.kernel, &self.kernel_exclude, &|it| it.is_kernel(kernel))
            && passes(&self.region, &self.region_exclude, &|it| it.is_around(region))
    }

    pub fn takes_metric(&self, name: &str) -> bool {
        self.metrics.is_empty() || self.metrics.iter().any(|it| is_same_metric(it.trim(), name))
    }

    pub fn picks_kernels(&self) -> bool {
        !(self.kernel.is_empty() && self.kernel_exclude.is_empty())
    }

    pub fn check_metrics(&self, known: &[&str]) -> Result<()> {
        self.metrics.iter().try_for_each(|name| check_metric(name.trim(), known))
    }
}

pub fn check_metric(name: &str, known: &[&str]) -> Result<()> {
    const SHOWN: usize = 24;
    if known.iter().any(|it| is_same_metric(it, name)) {
        return Ok(());
    }
    let (some, more) = (
        known[..known.len().min(SHOWN)].join(", "),
        if known.len() > SHOWN { " and more" } else { "" },
    );
    Err(Error::Request(format!("`{name}` was not measured. The metrics are: {some}{more}")))
}

pub struct Order {
    key: Key,
    is_reversed: bool,
}

enum Key {
    Time,
    Launches,
    Name,
    Metric(String),
}

impl Order {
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
