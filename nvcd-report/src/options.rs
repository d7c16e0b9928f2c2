use clap::{Parser, ValueEnum};
use nvcd_records::By;
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  nvcd-report nvcd-1                                kernels, longest first
  nvcd-report nvcd-1 --by region                    regions, with those nested in them
  nvcd-report nvcd-1 --format csv -o kernels.csv    plain numbers in base units";

/// Turns nvcd's records into tables and exports
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Options {
    /// A run's folder, or one file of it
    #[arg(value_name = "DIR")]
    pub run: PathBuf,
    /// What a row is
    #[arg(long, default_value = "kernel", ignore_case = true)]
    pub by: Rows,
    #[arg(long, default_value = "table", ignore_case = true)]
    pub format: Format,
    /// Write to a file
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// Show kernels' names whole in a table
    #[arg(long)]
    pub full_names: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Rows {
    /// A kernel within a region
    Kernel,
    /// A region, with those nested in it
    Region,
    /// A launch, or a stretch of a region for a run measured per region
    Launch,
    /// A kernel on each rank, with the spread over the ranks
    Rank,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

impl From<Rows> for By {
    fn from(rows: Rows) -> Self {
        match rows {
            Rows::Kernel => Self::Kernel,
            Rows::Region => Self::Region,
            Rows::Launch => Self::Launch,
            Rows::Rank => Self::Rank,
        }
    }
}
