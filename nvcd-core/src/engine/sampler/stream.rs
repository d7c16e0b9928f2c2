//! Samples, decoded by one thread and evaluated by another while the program runs.
//!
//! CUPTI drops the samples that do not fit the image being decoded into. So the decoder works out
//! from the clock how many are waiting, and always has that much room.

use super::series::Sample;
use crate::cupti::activity::Interval;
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
const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
const IMAGE_SAMPLES: usize = 512;
/// One is being filled and one evaluated. The rest absorb delays.
const MAX_IMAGES: usize = 4;
/// For a backlog that no ordinary image would hold.
const MAX_IMAGE_SAMPLES: usize = 4096;
const SAMPLES_A_DECODE: u32 = 96;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// This many decodes in a row that each find an image's worth waiting show that it cannot keep up.
const LATE_DECODES: u32 = 3;

enum Order {
    Started(Instant),
    /// Reply once every sample has been evaluated.
    Stopped(Sender<()>),
}

enum Batch {
    Samples(SampleImage),
    Started,
    Reply(Sender<()>),
}

struct Shared {
    sampler: PmSampler,
    ready: Mutex<Vec<Sample>>,
    failure: Mutex<Option<Error>>,
    is_strained: AtomicBool,
}

pub struct Stream {
    shared: Arc<Shared>,
    orders: Option<Sender<Order>>,
    threads: Vec<JoinHandle<()>>,
    pub interval: Duration,
    pub is_running: bool,
}

fn knob(name: &str, default: usize) -> usize {
    std::env::var(name).ok().and_then(|it| it.parse().ok()).unwrap_or(default)
}

impl Stream {
    pub fn new(setup: &Setup, names: &[String], interval: Duration) -> Result<Self> {
        let chip = &setup.schedule.chip;
        let has_timer = !chip.name.starts_with("TU") && chip.name != "GA100";
        let nanoseconds = interval.as_nanos() as u64;
        let sampler = PmSampler::new(
            setup.cupti,
            setup.ordinal,
            chip.configure(names)?,
            nanoseconds,
            has_timer,
            knob("K_BUFFER", HARDWARE_BUFFER_BYTES),
        )?;
        let image = sampler.new_image(knob("K_IMAGE", IMAGE_SAMPLES))?;
        let (ready, failure, is_strained) = Default::default();
        let shared = Arc::new(Shared { sampler, ready, failure, is_strained });

        let ((orders, ordered), (batches, batched), (emptied, empties)) =
            (channel(), channel(), channel());
        let decoder = Decoder {
            shared: shared.clone(),
            interval,
            image,
            images: 1,
            empties,
            batches,
            decoded_until: None,
            late: 0,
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

    /// Returns once the first sample, which is of no use, is over.
    pub fn start(&mut self) -> Result<()> {
        if !self.is_running {
            let began = Instant::now();
            self.shared.sampler.start()?;
            self.is_running = true;
            self.order(Order::Started(began));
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

    fn order(&self, order: Order) {
        // A thread that has gone has left its failure.
        let _ = self.orders.as_ref().map(|orders| orders.send(order));
    }

    pub fn fetch(&mut self) -> Result<Vec<Sample>> {
        self.shared.failure.lock().clone().map_or(Ok(()), Err)?;
        Ok(std::mem::take(&mut self.shared.ready.lock()))
    }

    /// Samples have been lost, or soon will be. A new stream should take a longer interval.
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
    images: usize,
    empties: Receiver<SampleImage>,
    batches: Sender<Batch>,
    /// Set while the hardware is sampling.
    decoded_until: Option<Instant>,
    late: u32,
    stats: [usize; 8],
}

impl Decoder {
    fn run(mut self, orders: &Receiver<Order>) -> Result<()> {
        let period =
            (self.interval * knob("K_DECODE", SAMPLES_A_DECODE as usize) as u32).min(LONGEST_PAUSE);
        let mut handed_over = Instant::now();
        loop {
            let order = match self.decoded_until {
                Some(time) => orders.recv_timeout(period.saturating_sub(time.elapsed())),
                None => orders.recv().map_err(RecvTimeoutError::from),
            };
            match order {
                Ok(Order::Started(time)) => {
                    self.decoded_until = Some(time);
                    let _ = self.batches.send(Batch::Started);
                }
                Ok(Order::Stopped(reply)) => {
                    self.decode()?;
                    self.hand_over(0)?;
                    self.decoded_until = None;
                    let _ = self.batches.send(Batch::Reply(reply));
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.decode()?;
                    if handed_over.elapsed() > LONGEST_PAUSE * 2 {
                        self.hand_over(0)?;
                        handed_over = Instant::now();
                    }
                }
                Err(RecvTimeoutError::Disconnected) => {
                    if knob("K_DEBUG", 0) > 0 {
                        os::say(format_args!(
                            "interval {:?} images {} bytes {} [calls, samples, us, partial, maxwait, oversize, swaps, full] {:?}",
                            self.interval,
                            self.images,
                            self.image.bytes(),
                            self.stats
                        ));
                    }
                    return Ok(());
                }
            }
        }
    }

    fn decode(&mut self) -> Result<()> {
        let Some(since) = self.decoded_until else { return Ok(()) };
        let interval = self.interval.as_nanos();
        // More come in during the call.
        let room_needed = || (since.elapsed().as_nanos() / interval) as usize * 5 / 4 + 32;
        if self.image.capacity - self.image.len < room_needed() {
            self.hand_over(room_needed())?;
        }
        self.late = if room_needed() > IMAGE_SAMPLES { self.late + 1 } else { 0 };
        self.stats[4] = self.stats[4].max(room_needed());
        self.decoded_until = Some(Instant::now());
        let (before, began) = (self.image.len, Instant::now());
        let is_whole = self.shared.sampler.decode(&mut self.image)?;
        self.stats[0] += 1;
        self.stats[1] += self.image.len - before;
        self.stats[2] += began.elapsed().as_micros() as usize;
        self.stats[3] += usize::from(self.image.populated != self.image.len);
        self.stats[7] += usize::from(self.image.capacity == self.image.len);
        if !is_whole || self.late >= LATE_DECODES {
            self.shared.is_strained.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Passes the image on to be evaluated, and takes one with that much room.
    fn hand_over(&mut self, room: usize) -> Result<()> {
        let usual = knob("K_IMAGE", IMAGE_SAMPLES);
        if self.image.len == 0 && self.image.capacity >= room {
            return Ok(());
        }
        self.stats[6] += 1;
        let next = match self.empties.try_recv() {
            Ok(image) => Some(image),
            Err(_) if self.images < MAX_IMAGES => None,
            Err(_) => self.empties.recv().ok(),
        };
        self.images += usize::from(next.is_none());
        let next = match next
            .filter(|image| image.capacity >= room && (image.capacity == usual || room > usual))
        {
            Some(image) => image,
            None => {
                self.stats[5] += usize::from(room > usual);
                self.shared.sampler.new_image(if room > usual {
                    (room * 3 / 2).min(MAX_IMAGE_SAMPLES)
                } else {
                    usual
                })?
            }
        };
        let _ = self.batches.send(Batch::Samples(std::mem::replace(&mut self.image, next)));
        Ok(())
    }
}

fn evaluate(
    shared: &Shared,
    batches: &Receiver<Batch>,
    emptied: &Sender<SampleImage>,
) -> Result<()> {
    let mut is_first = true;
    let mut stats = [0u128; 4];
    let mut last_end = 0;
    for batch in batches {
        match batch {
            Batch::Started => is_first = true,
            Batch::Reply(reply) => _ = reply.send(()),
            Batch::Samples(mut image) => {
                let began = Instant::now();
                let skipped = usize::from(image.len > 0 && std::mem::take(&mut is_first));
                let sample = |index| {
                    let raw = shared.sampler.evaluate(&image, index)?;
                    Ok(Sample {
                        span: Interval { start: raw.start, end: raw.end },
                        values: raw.values,
                    })
                };
                let samples = (skipped..image.len).map(sample).collect::<Result<Vec<Sample>>>()?;
                for (at, sample) in samples.iter().enumerate() {
                    if last_end != 0
                        && sample.span.start.abs_diff(last_end) > 2000
                        && !(at == 0 && skipped == 1)
                    {
                        stats[3] += 1;
                        if knob("K_DEBUG", 0) > 0 && stats[3] < 4 {
                            os::say(format_args!(
                                "gap at {at} of {}: {last_end} {sample:?}",
                                image.len
                            ));
                        }
                    }
                    last_end = sample.span.end;
                }
                stats[0] += samples.len() as u128;
                shared.ready.lock().extend(samples);
                stats[1] += began.elapsed().as_micros();
                shared.sampler.clear(&mut image)?;
                stats[2] += began.elapsed().as_micros();
                let _ = emptied.send(image);
            }
        }
    }
    if knob("K_DEBUG", 0) > 0 {
        os::say(format_args!("[evaluated, us, us with clear, gaps] {stats:?}"));
    }
    Ok(())
}
