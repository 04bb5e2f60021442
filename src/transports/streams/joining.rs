//! Joins the sampled stretches of a stream where a message runs on, as when its header was written by itself.

use crate::base::side::Side;
use crate::base::units::share;
use crate::transports::{Flow, MIN_EVIDENCE};

/// A sample of a connection's streams, side by side.
pub(super) struct JoinedSample {
    bytes: [Vec<u8>; 2],
    /// Where each stretch ends, with a 0 in front.
    ends: [Vec<usize>; 2],
}

/// The stretches that are whole messages.
pub(super) struct WholeRuns<'a> {
    pub runs: Vec<(Side, &'a [u8])>,
    /// Of the sample's stretches.
    share: f64,
}

impl WholeRuns<'_> {
    pub(super) fn hold(&self, least_share: f64) -> bool {
        self.runs.len() >= MIN_EVIDENCE && self.share >= least_share
    }
}

impl JoinedSample {
    pub(super) fn of(flow: &Flow) -> Self {
        let (mut bytes, mut ends) = ([Vec::new(), Vec::new()], [vec![0], vec![0]]);
        for seen in flow.packets.iter().filter(|it| it.is_whole()) {
            bytes[seen.side].extend_from_slice(seen.payload);
            ends[seen.side].push(bytes[seen.side].len());
        }
        Self { bytes, ends }
    }

    /// The runs of messages that start and end with a stretch. `len_of` gives the length of the message at the start of
    /// some bytes, which need not hold all of it.
    pub(super) fn whole_runs(&self, len_of: impl Fn(&[u8]) -> Option<usize>) -> WholeRuns<'_> {
        /// The more are joined, the likelier a wrong length ends with one by chance.
        const MOST_JOINED: usize = 8;
        let (mut runs, mut covered) = (Vec::new(), 0);
        for side in Side::BOTH {
            let (bytes, mut ends) = (&self.bytes[side], &self.ends[side][..]);
            while let [start, later @ ..] = ends {
                let near = &later[..later.len().min(MOST_JOINED)];
                let next =
                    |at: &usize| Some(at + len_of(bytes.get(*at..)?).filter(|&len| len > 0)?);
                let places = std::iter::successors(next(start), next);
                let joined = places
                    .take_while(|at| Some(at) <= near.last())
                    .find_map(|at| near.binary_search(&at).ok());
                if let Some(last) = joined {
                    runs.push((side, &bytes[*start..near[last]]));
                    covered += last + 1;
                }
                ends = &later[joined.unwrap_or(0)..];
            }
        }
        WholeRuns {
            runs,
            share: share(covered, self.ends.iter().map(|it| it.len() - 1).sum()),
        }
    }
}
