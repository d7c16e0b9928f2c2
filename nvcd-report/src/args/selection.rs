//! Which rows and metrics are shown.

use crate::error::{Error, Result};
use clap::Args;
use nvcd_records::names::function_name;
use nvcd_records::{Pattern, Row, is_same_metric};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

#[derive(Args)]
pub struct Selection {
    /// Only this kernel: a function's name, a graph's for all its kernels, or regex:PATTERN for any part of its whole name
    #[arg(short, long, visible_alias = "kernel-name", value_name = "NAME", value_parser = Pattern::parse)]
    kernel: Vec<Pattern>,
    /// Not this kernel
    #[arg(long, value_name = "NAME", value_parser = Pattern::parse)]
    kernel_exclude: Vec<Pattern>,
    /// Only within this region: a name, a path or regex:PATTERN
    #[arg(long, visible_alias = "region-include", value_name = "NAME", value_parser = Pattern::parse)]
    region: Vec<Pattern>,
    /// Not within this region
    #[arg(long, value_name = "NAME", value_parser = Pattern::parse)]
    region_exclude: Vec<Pattern>,
    /// Only these metrics
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Each region is judged once, since a run may have millions of launches in it.
    #[arg(skip)]
    judged_regions: RefCell<FxHashMap<String, bool>>,
}

fn passes(include: &[Pattern], exclude: &[Pattern], matches: impl Fn(&Pattern) -> bool) -> bool {
    (include.is_empty() || include.iter().any(&matches)) && !exclude.iter().any(&matches)
}

impl Selection {
    pub fn selects_row(&self, row: &Row) -> bool {
        self.selects(&row.region, row.graph.as_deref(), &row.kernel)
    }

    /// A pattern that names a graph names each of its kernels.
    pub fn selects(&self, region: &str, graph: Option<&str>, kernel: &str) -> bool {
        let names_kernel = |it: &Pattern| {
            it.matches(kernel)
                || it.matches(function_name(kernel))
                || graph.is_some_and(|graph| it.matches(graph))
        };
        passes(&self.kernel, &self.kernel_exclude, names_kernel) && self.selects_region(region)
    }

    fn selects_region(&self, path: &str) -> bool {
        if self.region.is_empty() && self.region_exclude.is_empty() {
            return true;
        }
        let mut judged = self.judged_regions.borrow_mut();
        judged.get(path).copied().unwrap_or_else(|| {
            let answer = passes(&self.region, &self.region_exclude, |it| it.covers_joined(path));
            judged.insert(path.into(), answer);
            answer
        })
    }

    pub fn selects_metric(&self, name: &str) -> bool {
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
