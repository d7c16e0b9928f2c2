//! A run's totals as a small sorted file. docs/records.md describes it; old ones must stay readable.

use super::runs;
use crate::args::{Rows, name_of};
use crate::error::{Error, Result};
use nvcd_records::{
    BASELINE_MARK, By, GraphView, Per, Quality, Row, Run, is_baseline, names, text,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;

pub struct Baseline {
    pub header: BaselineHeader,
    /// Each figure with its unit, by place and then by metric.
    pub rows: BTreeMap<Place, BTreeMap<String, (Figure, String)>>,
}

/// What a row is matched by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub region: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    pub kernel: String,
}

#[derive(Serialize, Deserialize)]
pub struct BaselineHeader {
    nvcd_baseline: u32,
    pub by: String,
    #[serde(default, skip_serializing_if = "is_whole")]
    pub graphs: GraphView,
    per: Per,
    chips: BTreeSet<String>,
    engines: BTreeSet<String>,
    /// How many lines follow. Without this, a file that was cut short would let anything pass.
    lines: usize,
}

fn is_whole(view: &GraphView) -> bool {
    *view == GraphView::Whole
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figure {
    pub value: Option<f64>,
    pub quality: Quality,
}

#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    place: Place,
    metric: String,
    #[serde(flatten)]
    figure: Figure,
    unit: String,
}

impl Baseline {
    /// A run's baseline. The run must be complete, or its lower totals would pass as an improvement.
    pub fn of(run: &Run, by: Rows, rows: Vec<Row>, path: &Path) -> Result<Self> {
        let fault = match () {
            () if rows.iter().all(|row| row.launches == 0) => "has no measured launch".into(),
            () if !run.is_complete() => format!("is incomplete ({})", run.tally.accounts),
            () => return Ok(Self::of_any(run, by, rows)),
        };
        Err(Error::Request(format!(
            "cannot compare {}, which {fault}. Measure it again",
            path.display()
        )))
    }

    pub fn of_any(run: &Run, by: Rows, rows: Vec<Row>) -> Self {
        let mut all = BTreeMap::<_, BTreeMap<_, _>>::new();
        for row in rows {
            let figures = row
                .values
                .into_iter()
                .map(|it| (it.metric, (Figure { value: it.value, quality: it.quality }, it.unit)));
            let place = Place { region: row.region, graph: row.graph, kernel: row.kernel };
            all.entry(place).or_default().extend(figures);
        }
        let header = BaselineHeader {
            nvcd_baseline: VERSION,
            by: name_of(by),
            graphs: run.tally.view(),
            per: run.headers[0].per,
            chips: run.tally.plans().iter().map(|plan| plan.chip.clone()).collect(),
            engines: run.tally.plans().iter().map(|plan| plan.engine.clone()).collect(),
            lines: all.values().map(BTreeMap::len).sum(),
        };
        Self { header, rows: all }
    }

    pub fn is_saved(path: &Path) -> bool {
        path.is_file() && is_baseline(path)
    }

    /// A saved baseline, or a run, which is tallied `by` kernel or region.
    pub fn read(path: &Path, by: Option<&str>, view: Option<GraphView>) -> Result<Self> {
        let fault =
            |what: String| Error::Request(format!("the baseline {} {what}", path.display()));
        if Self::is_saved(path) {
            let unreadable = |cause: &dyn Display| fault(format!("cannot be read: {cause}"));
            let mut bytes = Vec::new();
            let read = File::open(path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes));
            read.map_err(|cause| unreadable(&cause))?;
            let text = text::decode(&bytes).map_err(|cause| unreadable(&cause))?;
            let saved = Self::parse(&text).map_err(fault)?;
            if let Some(view) = view.filter(|&view| view != saved.header.graphs) {
                let (own, wanted) = (saved.header.graphs.name(), view.name());
                return Err(fault(format!(
                    "was saved with --graphs {own}, and this comparison is with --graphs {wanted}. \
                     Save it again with --graphs {wanted}, or compare with --graphs {own}"
                )));
            }
            return match by.filter(|&by| by != saved.header.by) {
                Some(by) => Err(fault(format!(
                    "is by {}, not by {by}. Save it again with --by {by}",
                    saved.header.by
                ))),
                None => Ok(saved),
            };
        }
        let (tallied, by) = if by == Some("region") {
            (By::Region, Rows::Region)
        } else {
            (By::Kernel, Rows::Kernel)
        };
        let run = runs::read(path, tallied, view.unwrap_or_default())?;
        Self::of(&run, by, run.tally.rows().collect(), path)
    }

    fn parse(text: &str) -> std::result::Result<Self, String> {
        let damaged = |cause: serde_json::Error| format!("is damaged: {cause}. Save it again");
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde_json::Value>();
        let first = values.next().transpose().map_err(damaged)?.unwrap_or_default();
        if let Some(found) = first[BASELINE_MARK].as_u64().filter(|&found| found > VERSION.into()) {
            return Err(format!(
                "has version {found}, and this nvcd reads up to version {VERSION}. Use a newer nvcd-report"
            ));
        }
        let mut saved =
            Self { header: serde_json::from_value(first).map_err(damaged)?, rows: BTreeMap::new() };
        for value in values {
            let line: Line = value.and_then(serde_json::from_value).map_err(damaged)?;
            saved.rows.entry(line.place).or_default().insert(line.metric, (line.figure, line.unit));
        }
        match (saved.rows.values().map(BTreeMap::len).sum::<usize>(), saved.header.lines) {
            (found, stated) if found == stated && found > 0 => Ok(saved.with_todays_names()),
            (found, stated) => {
                Err(format!("has {found} values where its header says {stated}. Save it again"))
            }
        }
    }

    /// An earlier release stored some names mangled. Of two that now read alike, one stays so.
    fn with_todays_names(mut self) -> Self {
        for stored in Vec::from_iter(self.rows.keys().cloned()) {
            let place = Place { kernel: names::demangle(&stored.kernel), ..stored.clone() };
            if !self.rows.contains_key(&place)
                && let Some(figures) = self.rows.remove(&stored)
            {
                self.rows.insert(place, figures);
            }
        }
        self
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", serde_json::to_string(&self.header)?)?;
        for (place, figures) in &self.rows {
            for (metric, (figure, unit)) in figures.clone() {
                let line = Line { place: place.clone(), metric, figure, unit };
                writeln!(out, "{}", serde_json::to_string(&line)?)?;
            }
        }
        Ok(())
    }

    pub fn metrics(&self) -> Vec<&str> {
        Vec::from_iter(
            self.rows
                .values()
                .flat_map(BTreeMap::keys)
                .map(String::as_str)
                .collect::<BTreeSet<_>>(),
        )
    }

    pub fn obstacle_to_comparing(&self, new: &Self) -> Option<String> {
        let (base, new) = (&self.header, &new.header);
        let listed = |names: &BTreeSet<String>| Vec::from_iter(names.clone()).join(" and ");
        match () {
            () if base.chips != new.chips => Some(format!(
                "the base ran on {} and the new run on {}. Keep a baseline for each chip",
                listed(&base.chips),
                listed(&new.chips)
            )),
            () if base.engines != new.engines => Some(format!(
                "the base used the {} engine and the new run the {} engine, whose DRAM traffic and times differ. Fix one with --engine",
                listed(&base.engines),
                listed(&new.engines)
            )),
            () if base.per != new.per => {
                Some("the two were measured with different --per. Use the same".into())
            }
            () => None,
        }
    }
}
