//! nvcd's stored format, and the arithmetic that turns records into rows. Never loads CUDA.
#![forbid(unsafe_code)]

mod accounts;
mod cell;
mod format;
mod formula;
pub mod names;
mod reader;
mod rows;
mod run;
pub mod table;
mod tally;
mod totals;
pub mod units;

pub use accounts::Accounts;
pub use format::*;
pub use formula::{Formula, FormulaError};
pub use reader::{Damage, ReadError, read_header, read_records, record_files};
pub use rows::{Row, Value};
pub use run::Run;
pub use tally::{By, Source, Tally};
pub use totals::{Stratum, Totals};
