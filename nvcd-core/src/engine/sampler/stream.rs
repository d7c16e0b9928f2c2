//! Samples, decoded by one thread and evaluated by another while the program runs.
//!
//! Two habits of CUPTI shape this. It drops the samples that do not fit the image being decoded
//! into, so the decoder works out from the clock how many are waiting and makes room first. And a
//! decode can end in the middle of a sample, whose first part stays behind if the image is changed.

use super::series::Sample;
use crate::cupti::activity::Interval;
use crate::cupti::pm::{PmSampler, SampleImage};
use crate::engine::Setup;
use crate::error::{Error, Result};
use crate::{knob, os};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Taken after a start and before a stop, so that the work between is covered.
pub const EDGE_SAMPLES: u32 = 3;
const HARDWARE_BUFFER_BYTES: usize = 8 << 20;
/// There are two images: one is filled while the other is evaluated.
const IMAGE_SAMPLES: usize = 384;
const SAMPLES_A_DECODE: u32 = 48;
/// Decoding takes about 1.2 ns for each byte of a sample's image.
const INTERVAL_NANOSECONDS_A_KILOBYTE: usize = 1700;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// This many late decodes in a row show that the decoder cannot keep up.
const LATE_DECODES: u32 = 8;

enum Order {
    Started(Instant),
    /// Reply once every sample has been evaluated.
    Stopped(Sender<()>),
}

enum Batch {
    Samples(SampleImage),
    /// The next sample is not whole.
    Broken,
    Reply(Sender<()>),
}

struct Shared {
    sampler: PmSampler,
    ready: Mutex<Vec<Sample>>,
    failure: Mutex<Option<Error>>,
    is_strained: AtomicBool,
    /// When the last decode that has finished began.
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
        crate::rss("enabled");
        sampler.configure(
            interval.as_nanos() as u64,
            has_timer,
            knob("K_BUFFER", HARDWARE_BUFFER_BYTES),
        )?;
        crate::rss("configured");

        let ((orders, ordered), (batches, batched), (emptied, empties)) =
            (channel(), channel(), channel());
        let _ = emptied.send(sampler.new_image(IMAGE_SAMPLES)?);
        let image = sampler.new_image(IMAGE_SAMPLES)?;
        crate::rss("images");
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
            stats: [0; 8],
        };
        let for_evaluator = shared.clone();
        let mut stream =
            Self { shared, orders: Some(orders), threads: Vec::new(), interval, is_running: false };
        stream.spawn("nvcd-decode", move || decoder.run(&ordered))?;
        stream.spawn("nvcd-evaluate", move || evaluate(&for_evaluator, &batched, &emptied))?;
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
            self.order(Order::Started(Instant::now()));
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
            let _ = replied.recv();
        }
        Ok(())
    }

    /// Holds the program back while the decoder is late, so that only idle time can be lost.
    pub fn catch_up(&self) {
        let allowed = self.interval * (IMAGE_SAMPLES as u32 * 2 / 3);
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
        self.orders = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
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
    stats: [usize; 8],
}

impl Decoder {
    fn run(mut self, orders: &Receiver<Order>) -> Result<()> {
        let mut due = None;
        loop {
            let order = match due {
                Some(time) => {
                    orders.recv_timeout(Instant::saturating_duration_since(&time, Instant::now()))
                }
                None => orders.recv().map_err(RecvTimeoutError::from),
            };
            let period = (self.interval * SAMPLES_A_DECODE).min(LONGEST_PAUSE);
            match order {
                Ok(Order::Started(time)) => {
                    due = Some(time + period);
                    let _ = self.batches.send(Batch::Broken);
                }
                Ok(Order::Stopped(reply)) => {
                    due = None;
                    self.decode()?;
                    self.hand_over();
                    let _ = self.batches.send(Batch::Reply(reply));
                }
                Err(RecvTimeoutError::Timeout) => {
                    let began = self.decode()?;
                    let is_ripe = self.image.len >= IMAGE_SAMPLES / 2
                        || self.handed_over.elapsed() > LONGEST_PAUSE * 2;
                    // A sample that is cut in two is whole after another decode, so that comes at once.
                    due = Some(if self.image.ends_mid_sample { began } else { began + period });
                    if is_ripe && !self.image.ends_mid_sample {
                        self.hand_over();
                    }
                }
                Err(RecvTimeoutError::Disconnected) => {
                    if knob("K_DEBUG", 0) > 0 {
                        os::say(format_args!(
                            "interval {:?} [calls, samples, us, partial, maxwait, broken, swaps, full] {:?}",
                            self.interval, self.stats
                        ));
                    }
                    return Ok(());
                }
            }
        }
    }

    /// Gives the time at which it began.
    fn decode(&mut self) -> Result<Instant> {
        let waiting = (self.shared.decoded_until.lock().elapsed().as_nanos()
            / self.interval.as_nanos()) as usize;
        if self.image.len + waiting + waiting / 8 + 16 > IMAGE_SAMPLES {
            self.hand_over();
        }
        self.late = if waiting > IMAGE_SAMPLES / 2 { self.late + 1 } else { 0 };
        let (before, began) = (self.image.len, Instant::now());
        let has_overflowed = !self.shared.sampler.decode(&mut self.image)?;
        *self.shared.decoded_until.lock() = began;
        self.stats[0] += 1;
        self.stats[1] += self.image.len - before;
        self.stats[2] += began.elapsed().as_micros() as usize;
        self.stats[3] += usize::from(self.image.ends_mid_sample);
        self.stats[4] = self.stats[4].max(waiting);
        self.stats[7] += usize::from(IMAGE_SAMPLES == self.image.len);
        if has_overflowed || self.late >= LATE_DECODES {
            self.shared.is_strained.store(true, Ordering::Relaxed);
        }
        // With no room left, part of a sample may have gone unseen.
        self.image.ends_mid_sample |= self.image.len >= IMAGE_SAMPLES;
        Ok(began)
    }

    /// Passes the image on to be evaluated, and takes the other.
    fn hand_over(&mut self) {
        if self.image.len > 0
            && let Ok(empty) = self.empties.recv()
        {
            let full = std::mem::replace(&mut self.image, empty);
            let is_broken = full.ends_mid_sample;
            self.stats[6] += 1;
            self.stats[5] += usize::from(is_broken);
            for batch in
                [Batch::Samples(full)].into_iter().chain(is_broken.then_some(Batch::Broken))
            {
                let _ = self.batches.send(batch);
            }
        }
        self.handed_over = Instant::now();
    }
}

fn evaluate(
    shared: &Shared,
    batches: &Receiver<Batch>,
    emptied: &Sender<SampleImage>,
) -> Result<()> {
    let mut is_broken = false;
    for batch in batches {
        match batch {
            Batch::Broken => is_broken = true,
            Batch::Reply(reply) => _ = reply.send(()),
            Batch::Samples(mut image) => {
                let sample = |index| {
                    let raw = shared.sampler.evaluate(&image, index)?;
                    Ok(Sample {
                        span: Interval { start: raw.start, end: raw.end },
                        values: raw.values,
                    })
                };
                let whole = usize::from(std::mem::take(&mut is_broken))..image.len;
                let samples = whole.map(sample).collect::<Result<Vec<Sample>>>()?;
                shared.ready.lock().extend(samples);
                shared.sampler.clear(&mut image)?;
                let _ = emptied.send(image);
            }
        }
    }
    Ok(())
}
