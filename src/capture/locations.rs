//! Where each packet is in its file, in about two bytes.

use super::PacketId;

/// Where a packet's frame lies in the capture's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameLocation {
    /// Of its frame.
    pub number: u32,
    /// Of its payload, in the store.
    pub offset: u64,
}

/// Each place is a short step from the one before. Now and then, one is kept in full.
#[derive(Clone, Default)]
pub(crate) struct FrameLocations {
    steps: Vec<u16>,
    /// An id with its number and offset.
    landmarks: Vec<(u32, u32, u64)>,
    last: FrameLocation,
    since_landmark: u32,
}

/// The rest of a step counts frames.
const OFFSET_BITS: u32 = 13;
/// So many steps at most are added up to find a place.
const LONGEST_WALK: u32 = 128;

impl FrameLocations {
    pub(crate) fn len(&self) -> usize {
        self.steps.len()
    }

    #[inline]
    pub(crate) fn push(&mut self, place: FrameLocation) -> PacketId {
        let id = self.steps.len() as u32;
        let frames = place.number.wrapping_sub(self.last.number);
        let bytes = place.offset.wrapping_sub(self.last.offset);
        let fits = frames < 1 << (u16::BITS - OFFSET_BITS) && bytes < 1 << OFFSET_BITS;
        self.since_landmark += 1;
        if !fits || self.since_landmark == LONGEST_WALK || id == 0 {
            self.landmarks.push((id, place.number, place.offset));
            self.since_landmark = 0;
        }
        self.steps
            .push((frames << OFFSET_BITS) as u16 | bytes as u16);
        self.last = place;
        PacketId(id)
    }

    /// `None` for a packet that was replayed, and is in no file.
    pub(crate) fn get(&self, id: PacketId) -> Option<FrameLocation> {
        let landmark = self
            .landmarks
            .partition_point(|landmark| landmark.0 <= id.0)
            .checked_sub(1)?;
        let (first, number, offset) = self.landmarks[landmark];
        let steps = self.steps.get(first as usize + 1..id.index() + 1)?;
        let frames: u32 = steps
            .iter()
            .map(|&step| u32::from(step >> OFFSET_BITS))
            .sum();
        let bytes: u32 = steps
            .iter()
            .map(|&step| u32::from(step & ((1 << OFFSET_BITS) - 1)))
            .sum();
        Some(FrameLocation {
            number: number + frames,
            offset: offset + u64::from(bytes),
        })
    }

    /// Gives the offsets of ids that mostly rise by little, each found from the one before.
    pub(crate) fn walk(&self) -> impl FnMut(PacketId) -> u64 {
        let (mut last, mut offset, mut next_landmark) = (u32::MAX, 0, 0);
        move |id| {
            match self
                .steps
                .get(last as usize + 1..id.index() + 1)
                .filter(|_| id.0 < next_landmark)
            {
                Some(steps) => {
                    offset += steps
                        .iter()
                        .map(|&step| u64::from(step & ((1 << OFFSET_BITS) - 1)))
                        .sum::<u64>()
                }
                None => {
                    offset = self.get(id).unwrap_or_default().offset;
                    next_landmark = self
                        .landmarks
                        .get(self.landmarks.partition_point(|it| it.0 <= id.0))
                        .map_or(u32::MAX, |it| it.0);
                }
            }
            last = id.0;
            offset
        }
    }

    /// A copy of the places from `first` on, with ids that count from there.
    pub(crate) fn tail(&self, first: PacketId) -> Self {
        let Some(place) = self.get(first) else {
            return Self::default();
        };
        let later = &self.landmarks[self
            .landmarks
            .partition_point(|landmark| landmark.0 <= first.0)..];
        let mut landmarks = vec![(0, place.number, place.offset)];
        landmarks.extend(
            later
                .iter()
                .map(|&(id, number, offset)| (id - first.0, number, offset)),
        );
        Self {
            steps: self.steps[first.index()..].to_vec(),
            landmarks,
            ..*self
        }
    }

    /// The frame number of each packet, in the order of their ids.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = u32> {
        let (mut landmarks, mut number) = (self.landmarks.iter().peekable(), 0);
        self.steps.iter().zip(0..).map(move |(step, id)| {
            number = landmarks
                .next_if(|landmark| landmark.0 == id)
                .map_or(number + u32::from(step >> OFFSET_BITS), |landmark| {
                    landmark.1
                });
            number
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_comes_back() {
        let (mut random, mut places, mut expected) = (
            fastrand::Rng::with_seed(1),
            FrameLocations::default(),
            Vec::new(),
        );
        let mut place = FrameLocation::default();
        for _ in 0..3000 {
            place = match random.u8(..200) {
                0 => FrameLocation {
                    number: random.u32(..1 << 28),
                    offset: random.u64(..1 << 39),
                },
                _ => FrameLocation {
                    number: place.number + random.u32(..3),
                    offset: place.offset + random.u64(..8300),
                },
            };
            expected.push((places.push(place), place));
        }
        assert!(
            expected
                .iter()
                .all(|&(id, place)| places.get(id) == Some(place))
        );
        assert!(
            places
                .numbers()
                .eq(expected.iter().map(|(_, place)| place.number))
        );
    }
}
