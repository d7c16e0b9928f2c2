//! The result model that every printer takes.

use crate::{Quality, Reason};
use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Row {
    /// Set by rank, and by launch in a job with ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// By launch: the process, the device's UUID and the launch's number in the process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    pub region: String,
    pub kernel: String,
    pub launches: u64,
    /// How many of the measured launches came from a thread with no region of its own.
    pub adopted: u64,
    #[serde(skip)]
    pub duration: Option<f64>,
    pub values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Value {
    pub metric: String,
    /// Absent exactly when the quality is `missing`.
    pub value: Option<f64>,
    pub unit: String,
    pub quality: Quality,
    pub reason: Option<Reason>,
    /// The share of the launches that it was read from.
    pub coverage: f64,
    /// The standard error of a scaled value, in its unit.
    pub error: Option<f64>,
}
