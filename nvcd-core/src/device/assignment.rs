//! What a measurement gives each of its devices to work with.

use super::capture_gate::CaptureGate;
use super::planner::Planner;
use crate::cuda::{Cupti, Driver};
use crate::record::Recorder;
use crate::request::Settings;
use std::sync::Arc;

pub struct Assignment {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub captures: Arc<CaptureGate>,
    pub settings: Settings,
    pub planner: Planner,
    pub recorder: Arc<Recorder>,
}
