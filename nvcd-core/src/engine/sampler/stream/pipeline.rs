//! The hardware's sampler at one interval, with its two threads and the images that go round them.

use super::backlog::{Backlog, LONGEST_HOLD};
use super::decoder::{Decoder, DecoderCommand};
use super::evaluator::ImageEvaluator;
use super::shared::{Shared, most_waiting};
use super::stamps::Stamps;
use crate::catalog::sampling;
use crate::cuda::cupti::pm::PmSampler;
use crate::engine::Setup;
use crate::engine::sampler::series::Sample;
use crate::error::{Error, Result};
use crate::os;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const HARDWARE_BUFFER_BYTES: usize = 24 << 20;
const IMAGES: usize = 3;
const IMAGE_BYTES: usize = 24 << 20;
const LEAST_IMAGE_SAMPLES: usize = 640;
/// Decoding takes about 1.2 ns for each byte of a sample's image, and a fifth more for every 31 us of
/// it that the SMs were busy. This keeps the default set's interval under twice that.
const INTERVAL_NANOSECONDS_A_KILOBYTE: usize = 1500;

pub struct Pipeline {
    shared: Arc<Shared>,
    orders: Option<Sender<DecoderCommand>>,
    threads: Vec<JoinHandle<()>>,
    /// After a stop, this hears when the last samples have been evaluated.
    drained: Option<Receiver<()>>,
}

impl Pipeline {
    pub fn new(
        setup: &Setup,
        names: &[String],
        choose: impl FnOnce(Duration) -> Duration,
    ) -> Result<Self> {
        let chip = &setup.schedule.chip;
        let sampler = PmSampler::new(setup.cupti, setup.ordinal, chip.configure(names)?)?;
        let bytes = sampler.bytes_a_sample().unwrap_or(40_000).max(20_000);
        let shortest = (bytes * INTERVAL_NANOSECONDS_A_KILOBYTE / 1_000_000) as u64;
        let interval = choose(Duration::from_micros(shortest));
        let has_timer = !chip.name.starts_with("TU") && chip.name != "GA100";
        sampler.configure(interval.as_nanos() as u64, has_timer, HARDWARE_BUFFER_BYTES)?;

        let capacity = (IMAGE_BYTES / bytes).max(LEAST_IMAGE_SAMPLES);
        let ((orders, ordered), (batches, batched), (emptied, empties)) =
            (channel(), channel(), channel());
        let image = sampler.new_image(capacity)?;
        for _ in 1..IMAGES {
            let _ = emptied.send(image.clone());
        }
        let backlog = Backlog::new(interval * most_waiting(capacity) as u32).into();
        let (ready, decoding, evaluating, failure) = Default::default();
        let shared = Arc::new(Shared {
            sampler,
            interval,
            capacity,
            ready,
            backlog,
            decoding,
            evaluating,
            failure,
        });
        let decoder = Decoder::new(shared.clone(), image, empties, batches);
        let kinds = names.iter().map(|name| sampling::of(name)).collect();
        let stamps = Stamps::new(has_timer.then_some(interval.as_nanos() as u64), kinds);
        let evaluator = ImageEvaluator::new(shared.clone(), stamps);
        let mut pipeline =
            Self { shared, orders: Some(orders), threads: Vec::new(), drained: None };
        pipeline.spawn("nvcd-decode", move || decoder.run(&ordered))?;
        pipeline.spawn("nvcd-evaluate", move || evaluator.run(&batched, &emptied))?;
        Ok(pipeline)
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = self.shared.clone();
        let thread = os::spawn_quiet(name, move || {
            if let Some(Err(error)) = crate::os::guarded(work) {
                shared.failure.lock().get_or_insert(error);
                shared.backlog.is_strained.store(true, Ordering::Relaxed);
            }
        });
        self.threads.push(thread.map_err(Error::file("start", name))?);
        Ok(())
    }

    pub fn interval(&self) -> Duration {
        self.shared.interval
    }

    pub fn start(&self) -> Result<()> {
        self.shared.sampler.start()?;
        *self.shared.backlog.decoded_until.lock() = Instant::now();
        self.order(DecoderCommand::Started);
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.shared.sampler.stop()?;
        let (reply, replied) = channel();
        self.order(DecoderCommand::Stopped(reply));
        self.drained = Some(replied);
        Ok(())
    }

    /// Whether every sample before the last stop can be fetched.
    pub fn drains_within(&mut self, patience: Duration) -> bool {
        match self.drained.as_ref().map(|it| it.recv_timeout(patience)) {
            Some(Err(RecvTimeoutError::Timeout)) => return false,
            // A thread has failed, and leaves its reason as it ends.
            Some(Err(RecvTimeoutError::Disconnected)) => self.join(),
            Some(Ok(())) | None => {}
        }
        self.drained = None;
        true
    }

    pub fn fetch(&self) -> Result<Vec<Sample>> {
        self.shared.failure.lock().clone().map_or(Ok(()), Err)?;
        Ok(std::mem::take(&mut self.shared.ready.lock()))
    }

    pub fn backlog(&self) -> &Arc<Backlog> {
        &self.shared.backlog
    }

    pub fn catch_up(&self) {
        let began = Instant::now();
        while self.backlog().calls_for_waiting() && began.elapsed() < LONGEST_HOLD {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn is_strained(&self) -> bool {
        self.shared.backlog.is_strained.load(Ordering::Relaxed)
    }

    pub fn cost(&self) -> Option<Duration> {
        Some(self.shared.decoding.get()?.max(self.shared.evaluating.get()?))
    }

    fn order(&self, order: DecoderCommand) {
        // A thread that has gone has left its failure.
        let _ = self.orders.as_ref().map(|orders| orders.send(order));
    }

    fn join(&mut self) {
        self.orders = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.join();
    }
}
