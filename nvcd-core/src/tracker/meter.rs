//! An engine on its context, and the bounded wait for that context to be idle.

use crate::cuda::driver::Marker;
use crate::cuda::{Context, Driver};
use crate::engine::{Engine, Setup};
use crate::error::Result;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(100);
const LEAST_PATIENCE: Duration = Duration::from_millis(50);

pub struct Meter {
    pub context: Context,
    pub engine: Box<dyn Engine>,
    /// A timeline is running, and needs no word before a launch.
    pub is_tracing: bool,
    driver: &'static Driver,
    marker: Marker,
    /// The marker is behind work that outlasted a wait.
    is_overdue: bool,
    /// Shrinks with each wait that fails, since such a program will make it fail again.
    patience: Duration,
}

impl Meter {
    /// The context must be current.
    pub fn new(setup: Setup, only_group: Option<usize>, patience: Duration) -> Result<Self> {
        let (driver, context) = (setup.driver, setup.context);
        let marker = Marker::new(driver, context)?;
        Ok(Self {
            context,
            engine: setup.start(only_group)?,
            driver,
            marker,
            is_tracing: false,
            is_overdue: false,
            patience,
        })
    }

    /// Makes the context current for `act`.
    pub fn entered<T>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let _entered = self.driver.enter(self.context)?;
        act(self)
    }

    /// Whether the context became idle in time. `in_flight` counts launches inside the driver.
    pub fn wait_until_idle(&mut self, in_flight: &AtomicUsize) -> Result<bool> {
        if self.is_overdue && !self.marker.is_reached()? {
            return Ok(false);
        }
        let is_idle = self.is_idle_within(self.patience, in_flight)?;
        self.is_overdue = !is_idle;
        if !is_idle {
            self.patience = (self.patience / 2).max(LEAST_PATIENCE.min(self.patience));
        }
        Ok(is_idle)
    }

    pub fn renew_patience(&mut self, patience: Duration) {
        (self.patience, self.is_overdue) = (patience, false);
    }

    /// For housekeeping, which must not hold the program up.
    pub fn is_idle_now(&mut self, in_flight: &AtomicUsize) -> Result<bool> {
        Ok((!self.is_overdue || self.marker.is_reached()?)
            && self.is_idle_within(SPIN, in_flight)?)
    }

    fn is_idle_within(&mut self, limit: Duration, in_flight: &AtomicUsize) -> Result<bool> {
        let began = Instant::now();
        if !poll(began, limit, || Ok(in_flight.load(Ordering::Acquire) == 0))? {
            return Ok(false);
        }
        self.marker.place()?;
        poll(began, limit, || self.marker.is_reached())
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
