//! The command line, parsed.

mod limit;
mod options;
mod selection;

pub use limit::Limit;
pub use options::{Command, DiffFormat, DiffOptions, Format, Options, Rows, name_of};
pub use selection::check_metric;
