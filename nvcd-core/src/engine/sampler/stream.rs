//! Samples, decoded by one thread and evaluated by another while the program runs.
//!
//! Two habits of CUPTI shape this. It drops the samples that do not fit the image being decoded
//! into, so the decoder works out from the clock how many are waiting and makes room first. And a
//! decode can end in the middle of a sample, whose counts are then split if the image is changed.

use super::series::Sample;
use crate::catalog::sampling::{self, Sampled};
use crate::cupti::pm::{PmSampler, SampleImage};
use crate::engine::Setup;
use crate::error::{Error, Result};
use crate::os;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Taken after a start and before a stop, so that the work between is covered.
pub const EDGE_SAMPLES: u32 = 3;
const HARDWARE_BUFFER_BYTES: usize = 24 << 20;
const IMAGES: usize = 3;
const IMAGE_SAMPLES: usize = 704;
/// A decode has a fixed cost of over a millisecond.
const SAMPLES_A_DECODE: usize = 224;
/// Decoding takes about 1.2 ns for each byte of a sample's image.
const INTERVAL_NANOSECONDS_A_KILOBYTE: usize = 1700;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// This many late decodes in a row show that the decoder cannot keep up.
const LATE_DECODES: u32 = 4;

enum Order {
    Started,
    /// Reply once every sample has been evaluated.
    Stopped(Sender<()>),
}

enum Batch {
    Samples(SampleImage),
    /// The next sample is of no use.
    Broken,
    Reply(Sender<()>),
}

struct Shared {
    sampler: PmSampler,
    ready: Mutex<Vec<Sample>>,
    failure: Mutex<Option<Error>>,
    is_strained: AtomicBool,
    /// When the last decode began.
    decoded_until: Mutex<Instant>,
}

pub struct Stream {
    shared: Arc<Shared>,
    orders: Option<Sender<Order>>,
    threads: Vec<JoinHandle<()>>,
    pub interval: Duration,
    pub is_running: bool,
}

impl Stream {
    /// Without an `interval`, it takes the shortest that the decoder keeps up with.
    pub fn new(setup: &Setup, names: &[String], interval: Option<Duration>) -> Result<Self> {
        let chip = &setup.schedule.chip;
        let sampler = PmSampler::new(setup.cupti, setup.ordinal, chip.configure(names)?)?;
        let shortest = || {
            sampler.bytes_a_sample().unwrap_or(40_000).max(20_000) * INTERVAL_NANOSECONDS_A_KILOBYTE
                / 1000
        };
        let interval = interval.unwrap_or_else(|| Duration::from_micros(shortest() as u64 / 1000));
        let has_timer = !chip.name.starts_with("TU") && chip.name != "GA100";
        sampler.configure(interval.as_nanos() as u64, has_timer, HARDWARE_BUFFER_BYTES)?;

        let ((orders, ordered), (batches, batched), (emptied, empties)) =
            (channel(), channel(), channel());
        for _ in 1..IMAGES {
            let _ = emptied.send(sampler.new_image(IMAGE_SAMPLES)?);
        }
        let image = sampler.new_image(IMAGE_SAMPLES)?;
        let (ready, failure, is_strained) = Default::default();
        let shared = Arc::new(Shared {
            sampler,
            ready,
            failure,
            is_strained,
            decoded_until: Instant::now().into(),
        });
        let decoder = Decoder {
            shared: shared.clone(),
            interval,
            image,
            empties,
            batches,
            late: 0,
            handed_over: Instant::now(),
        };
        let for_evaluator = shared.clone();
        let kinds: Vec<Sampled> = names.iter().map(|name| sampling::of(name)).collect();
        let mut stream =
            Self { shared, orders: Some(orders), threads: Vec::new(), interval, is_running: false };
        stream.spawn("nvcd-decode", move || decoder.run(&ordered))?;
        stream
            .spawn("nvcd-evaluate", move || evaluate(&for_evaluator, &kinds, &batched, &emptied))?;
        Ok(stream)
    }

    fn spawn(
        &mut self,
        name: &str,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = self.shared.clone();
        let thread = os::spawn_quiet(name, move || {
            if let Some(Err(error)) = crate::entry::guarded(work) {
                shared.failure.lock().get_or_insert(error);
            }
        });
        self.threads.push(thread.map_err(Error::file("start", name))?);
        Ok(())
    }

    /// Returns once the first sample, whose start time is garbage, is over.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_running {
            self.shared.sampler.start()?;
            self.is_running = true;
            *self.shared.decoded_until.lock() = Instant::now();
            self.order(Order::Started);
            std::thread::sleep(self.interval * EDGE_SAMPLES);
        }
        Ok(())
    }

    /// Returns once every sample up to now can be fetched.
    pub fn stop(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_running) {
            std::thread::sleep(self.interval * EDGE_SAMPLES);
            self.shared.sampler.stop()?;
            let (reply, replied) = channel();
            self.order(Order::Stopped(reply));
            if replied.recv().is_err() {
                // A thread has failed, and leaves its reason as it ends.
                self.join();
            }
        }
        Ok(())
    }

    /// Holds the program back while the decoder is late, so that only idle time can be lost.
    pub fn catch_up(&self) {
        let allowed = self.interval * (IMAGE_SAMPLES as u32 * 3 / 4);
        let began = Instant::now();
        while self.shared.decoded_until.lock().elapsed() > allowed
            && began.elapsed() < LONGEST_PAUSE * 10
        {
            if self.is_strained() || self.shared.failure.lock().is_some() {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn join(&mut self) {
        self.orders = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }

    fn order(&self, order: Order) {
        // A thread that has gone has left its failure.
        let _ = self.orders.as_ref().map(|orders| orders.send(order));
    }

    pub fn fetch(&mut self) -> Result<Vec<Sample>> {
        self.shared.failure.lock().clone().map_or(Ok(()), Err)?;
        Ok(std::mem::take(&mut self.shared.ready.lock()))
    }

    /// Samples are being lost, or soon will be. A new stream should take a longer interval.
    pub fn is_strained(&self) -> bool {
        self.shared.is_strained.load(Ordering::Relaxed)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.join();
    }
}

struct Decoder {
    shared: Arc<Shared>,
    interval: Duration,
    image: SampleImage,
    empties: Receiver<SampleImage>,
    batches: Sender<Batch>,
    late: u32,
    handed_over: Instant,
}

impl Decoder {
    fn run(mut self, orders: &Receiver<Order>) -> Result<()> {
        let period = (self.interval * SAMPLES_A_DECODE as u32).min(LONGEST_PAUSE);
        let mut is_sampling = false;
        loop {
            let due = period.saturating_sub(self.shared.decoded_until.lock().elapsed());
            match if is_sampling {
                orders.recv_timeout(due)
            } else {
                orders.recv().map_err(Into::into)
            } {
                Ok(Order::Started) => {
                    is_sampling = true;
                    let _ = self.batches.send(Batch::Broken);
                }
                Ok(Order::Stopped(reply)) => {
                    is_sampling = false;
                    self.decode()?;
                    self.hand_over();
                    let _ = self.batches.send(Batch::Reply(reply));
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.decode()?;
                    if self.image.len >= IMAGE_SAMPLES / 2
                        || self.handed_over.elapsed() > LONGEST_PAUSE
                    {
                        self.hand_over();
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    fn decode(&mut self) -> Result<()> {
        let waiting = (self.shared.decoded_until.lock().elapsed().as_nanos()
            / self.interval.as_nanos()) as usize;
        if self.image.len + waiting + SAMPLES_A_DECODE / 2 > IMAGE_SAMPLES {
            self.hand_over();
        }
        self.late = if waiting > SAMPLES_A_DECODE * 3 / 2 { self.late + 1 } else { 0 };
        *self.shared.decoded_until.lock() = Instant::now();
        if !self.shared.sampler.decode(&mut self.image)? || self.late >= LATE_DECODES {
            self.shared.is_strained.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Passes the image on to be evaluated, and takes an empty one.
    fn hand_over(&mut self) {
        if self.image.len > 0
            && let Ok(empty) = self.empties.recv()
        {
            let _ = self.batches.send(Batch::Samples(std::mem::replace(&mut self.image, empty)));
        }
        self.handed_over = Instant::now();
    }
}

fn evaluate(
    shared: &Shared,
    kinds: &[Sampled],
    batches: &Receiver<Batch>,
    emptied: &Sender<SampleImage>,
) -> Result<()> {
    let (mut is_broken, mut first_part) = (false, None);
    for batch in batches {
        match batch {
            Batch::Broken => is_broken = true,
            Batch::Reply(reply) => _ = reply.send(()),
            Batch::Samples(mut image) => {
                let sample = |index| {
                    Ok(Sample {
                        span: shared.sampler.time_of(&image, index)?,
                        values: shared.sampler.evaluate(&image, index)?,
                    })
                };
                let mut samples = (usize::from(is_broken)..image.len)
                    .map(sample)
                    .collect::<Result<Vec<Sample>>>()?;
                if let (Some(part), Some(rest), false) =
                    (first_part, samples.first_mut(), is_broken)
                {
                    rejoin(kinds, part, &mut rest.values);
                }
                shared.ready.lock().extend(samples);

                first_part = (image.begun == 1)
                    .then(|| shared.sampler.evaluate(&image, image.len).ok())
                    .flatten();
                // In a full image, part of the next sample may have gone unseen.
                is_broken = image.len >= IMAGE_SAMPLES || (image.begun > 0 && first_part.is_none());
                shared.sampler.clear(&mut image)?;
                let _ = emptied.send(image);
            }
        }
    }
    Ok(())
}

/// Each of a unit's instances reports on its own, so the two parts of a sample hold different ones.
fn rejoin(kinds: &[Sampled], first_part: Vec<Option<f64>>, rest: &mut [Option<f64>]) {
    for ((kind, first), rest) in kinds.iter().zip(first_part).zip(rest) {
        let join =
            if matches!(kind, Sampled::Count | Sampled::Clocked) { |a, b| a + b } else { f64::max };
        *rest = first.into_iter().chain(*rest).reduce(join);
    }
}
