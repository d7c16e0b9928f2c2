//! The buffer that CUPTI decodes samples into: a header, and then an opaque slot for each sample.
//!
//! A busy unit reports part of its counts before its sample ends, and a decode leaves those in the next
//! slot. No call can read them there, and from CUPTI 13.1 none even tells of them. So that slot has to
//! move to the image that the rest is decoded into.

use super::buffers::Image;

#[derive(Clone)]
pub struct SampleImage {
    pub(super) data: Image,
    /// Copies of the header and of a slot, as CUPTI initialised them.
    header: Vec<u8>,
    blank_slot: Vec<u8>,
    /// The samples that have all their counts.
    pub len: usize,
}

impl SampleImage {
    /// `None` if the initialised `data` does not end in `capacity` slots that are all alike.
    pub(super) fn new(data: Image, capacity: usize, slot_bytes: usize) -> Option<Self> {
        let bytes = data.bytes();
        let (header, slots) = bytes.split_at(bytes.len().checked_sub(capacity * slot_bytes)?);
        let blank_slot = slots.get(..slot_bytes).filter(|slot| !slot.is_empty())?.to_vec();
        let (header, are_alike) =
            (header.to_vec(), slots.chunks(slot_bytes).all(|slot| slot == blank_slot));
        are_alike.then_some(Self { data, header, blank_slot, len: 0 })
    }

    /// Several times faster than having CUPTI initialise it again, which costs as much as evaluating.
    pub fn clear(&mut self) {
        self.len = 0;
        let (header, slots) = self.data.bytes_mut().split_at_mut(self.header.len());
        header.copy_from_slice(&self.header);
        for slot in slots.chunks_mut(self.blank_slot.len()) {
            slot.copy_from_slice(&self.blank_slot);
        }
    }

    /// Lets decoding go on in this clear image where it stopped in `earlier`.
    /// If it cannot, gives how many of its first samples will lack counts.
    pub fn resume(&mut self, earlier: &Self) -> Result<(), usize> {
        let (header, size) = (self.header.len(), self.blank_slot.len());
        let later = earlier.data.bytes()[header..].chunks(size).skip(earlier.len);
        let begun: Vec<&[u8]> = later.take_while(|&slot| slot != self.blank_slot).collect();
        match begun[..] {
            [] => {}
            [slot] => self.data.bytes_mut()[header..header + size].copy_from_slice(slot),
            _ => return Err(begun.len()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(bytes: &[u8]) -> Image {
        let mut image = Image::zeroed(bytes.len());
        image.bytes_mut().copy_from_slice(bytes);
        image
    }

    #[test]
    fn only_an_image_of_like_slots_is_taken() {
        assert!(SampleImage::new(image(b"head.ab.ab.ab"), 3, 3).is_some());
        for (bytes, slot_bytes) in
            [(b"head...aaabbb", 3), (b"head.ab.ab.ab", 0), (b"head.ab.ab.ab", 5)]
        {
            assert!(SampleImage::new(image(bytes), 3, slot_bytes).is_none());
        }
    }

    #[test]
    fn a_begun_sample_moves_to_the_first_slot() {
        let mut next = SampleImage::new(image(b"head.ab.ab.ab"), 3, 3).unwrap();
        let mut used = SampleImage { data: image(b"HEAD11122b.ab"), len: 1, ..next.clone() };
        assert_eq!(next.resume(&used), Ok(()));
        assert_eq!(next.data.bytes(), b"head22b.ab.ab");
        used.clear();
        assert_eq!(used.data.bytes(), b"head.ab.ab.ab");
    }

    #[test]
    fn a_full_image_has_nothing_to_move_and_two_begun_samples_are_spoiled() {
        let mut next = SampleImage::new(image(b"head.ab.ab.ab"), 3, 3).unwrap();
        for (len, outcome) in [(3, Ok(())), (1, Err(2))] {
            let used = SampleImage { data: image(b"HEAD11122b3ab"), len, ..next.clone() };
            assert_eq!(next.resume(&used), outcome);
            assert_eq!(next.data.bytes(), b"head.ab.ab.ab");
        }
    }
}
