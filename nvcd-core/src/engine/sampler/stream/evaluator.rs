//! The thread that turns images into values, and clears them.

use super::shared::Shared;
use super::stamps::Stamps;
use crate::cuda::cupti::sample_image::SampleImage;
use crate::engine::sampler::series::Sample;
use crate::error::Result;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

pub enum Batch {
    Samples(SampleImage),
    /// This many samples that come next are of no use.
    Broken(usize),
    Reply(Sender<()>),
}

pub struct ImageEvaluator {
    shared: Arc<Shared>,
    stamps: Stamps,
    broken: usize,
}

impl ImageEvaluator {
    pub fn new(shared: Arc<Shared>, stamps: Stamps) -> Self {
        Self { shared, stamps, broken: 0 }
    }

    pub fn run(mut self, batches: &Receiver<Batch>, emptied: &Sender<SampleImage>) -> Result<()> {
        for batch in batches {
            match batch {
                Batch::Broken(count) => {
                    self.broken = count;
                    self.stamps.note_break();
                }
                Batch::Reply(reply) => _ = reply.send(()),
                Batch::Samples(mut image) => {
                    let (began, samples) = (Instant::now(), image.len);
                    self.evaluate(&image)?;
                    image.clear();
                    self.shared.evaluating.note(began.elapsed(), samples);
                    let _ = emptied.send(image);
                }
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, image: &SampleImage) -> Result<()> {
        let (sampler, mut timed) = (&self.shared.sampler, Vec::with_capacity(image.len));
        for index in self.broken..image.len {
            let (span, values) = (sampler.time_of(image, index)?, sampler.evaluate(image, index)?);
            self.stamps.pass(Sample { span, values }, &mut timed);
        }
        self.broken = self.broken.saturating_sub(image.len);
        self.shared.ready.lock().extend(timed);
        Ok(())
    }
}
