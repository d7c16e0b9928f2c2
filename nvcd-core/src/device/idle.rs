//! The bounded wait for a real context to be idle.

use super::assignment::Assignment;
use super::capture_gate::{CAPTURING, CaptureGate};
use super::running::EngineContext;
use super::status::GpuStatus;
use crate::cuda::driver::{Entered, Marker};
use crate::cuda::events::LaunchInfo;
use crate::cuda::{Context, Cupti, Driver};
use crate::engine::{WaitIdle, Waited};
use crate::error::Result;
use std::sync::Arc;
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(100);
const LEAST_PATIENCE: Duration = Duration::from_millis(50);
const STILL_RUNNING: Waited =
    Waited::GaveUp("earlier work on the GPU outlasted the wait; see --wait");

pub struct IdleWaiter {
    driver: &'static Driver,
    cupti: &'static Cupti,
    context: Context,
    status: &'static GpuStatus,
    captures: Arc<CaptureGate>,
    marker: Marker,
    /// The marker is behind work that outlasted a wait.
    is_overdue: bool,
    /// Shrinks with each wait that fails, since such a program will make it fail again.
    patience: Duration,
    full_patience: Duration,
}

impl IdleWaiter {
    /// `context` must be current.
    pub fn new(
        assignment: &Assignment,
        status: &'static GpuStatus,
        context: Context,
    ) -> Result<Self> {
        let Assignment { driver, cupti, captures, settings, .. } = assignment;
        Ok(Self {
            driver,
            cupti,
            context,
            status,
            captures: captures.clone(),
            marker: Marker::new(driver, context)?,
            is_overdue: false,
            patience: settings.wait,
            full_patience: settings.wait,
        })
    }

    /// Why waiting now would be harmful or of no use.
    fn obstacle(&self) -> Result<Option<Waited>> {
        if self.captures.forbids_waiting() {
            return Ok(Some(Waited::GaveUp(CAPTURING)));
        }
        Ok((self.is_overdue && !self.marker.is_reached()?).then_some(STILL_RUNNING))
    }

    fn wait_within(&mut self, limit: Duration) -> Result<Waited> {
        let began = Instant::now();
        if !poll(began, limit, || Ok(!self.status.has_calls_in_driver()))? {
            return Ok(STILL_RUNNING);
        }
        self.marker.place()?;
        Ok(if poll(began, limit, || self.marker.is_reached())? {
            Waited::Idle
        } else {
            STILL_RUNNING
        })
    }
}

impl WaitIdle for IdleWaiter {
    fn wait_until_idle(&mut self) -> Result<Waited> {
        if let Some(gave_up) = self.obstacle()? {
            return Ok(gave_up);
        }
        let waited = self.wait_within(self.patience)?;
        self.is_overdue = waited != Waited::Idle;
        if self.is_overdue {
            self.patience = (self.patience / 2).max(LEAST_PATIENCE.min(self.patience));
        }
        Ok(waited)
    }
}

impl EngineContext for IdleWaiter {
    fn enter(&self) -> Result<Entered> {
        self.driver.enter(self.context)
    }

    fn wait_briefly(&mut self) -> Result<Waited> {
        self.obstacle()?.map_or_else(|| self.wait_within(SPIN), Ok)
    }

    fn renew_patience(&mut self) {
        (self.patience, self.is_overdue) = (self.full_patience, false);
    }

    fn is_capturing(&self) -> bool {
        self.captures.is_any_announced()
    }

    fn has_other_process(&self) -> bool {
        self.status.has_other_process()
    }

    fn stream_id(&self, launch: &LaunchInfo) -> u32 {
        self.cupti.stream_id(launch)
    }
}

fn poll(began: Instant, limit: Duration, is_done: impl Fn() -> Result<bool>) -> Result<bool> {
    while !is_done()? {
        match began.elapsed() {
            waited if waited >= limit => return Ok(false),
            waited if waited >= SPIN => std::thread::sleep(NAP),
            _ => std::hint::spin_loop(),
        }
    }
    Ok(true)
}
