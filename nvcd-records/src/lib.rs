//! nvcd's stored format, and the arithmetic that turns records into rows. Never loads CUDA.
#![forbid(unsafe_code)]

mod accounts;
mod cell;
pub mod columns;
mod evaluator;
mod format;
mod formula;
mod launches;
pub mod libnvcd;
pub mod names;
mod pattern;
mod reader;
mod rows;
mod run;
pub mod table;
mod tally;
pub mod text;
mod totals;
pub mod units;
pub mod verdict;
mod walk;

pub use accounts::Accounts;
pub use evaluator::Evaluator;
pub use format::*;
pub use formula::{Formula, FormulaError};
pub use pattern::{Pattern, PatternError};
pub use reader::{Damage, ReadError, Records, is_baseline, read_header, record_files};
pub use rows::{LaunchDetails, Row, SourcePlace, Value, is_same_metric};
pub use run::Run;
pub use tally::{By, Source, Tally};
pub use totals::{Stratum, Totals, metrics_of};
pub use walk::{Item, Walk, Work};
