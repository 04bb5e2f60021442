//! What a file that was shared carries beside its packets. All of it is data. docs/formats.md has the format.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{Seat, Seats, Title};
use crate::base::units::{MINUTE, Nanos, TimeRange};
use crate::formats::{FileMetadata, ReadError, Remark};
use crate::headers::Endpoint;

/// No capture that was cut can reach further beyond its packets.
const LONGEST_CUT: Nanos = 30 * 24 * 60 * MINUTE;

/// The sender's clock, names, profile and view.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedParts {
    pub version: u32,
    /// When the original's first packet came, in nanoseconds since 1970.
    pub epoch: Option<Nanos>,
    /// The part of the original that this is, from the epoch. Its first and last packets may have been left out.
    pub span: Option<[Nanos; 2]>,
    pub seats: Vec<SharedSeat>,
    pub profile_name: String,
    /// As TOML, with the corrections and the named ranges.
    pub profile: String,
    /// Only the window reads it.
    pub view: serde_json::Value,
}

/// So that Player 3 is Player 3 though the others joined before the cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SharedSeat {
    pub address: IpAddr,
    pub port: Option<u16>,
    pub player: u16,
}

impl SharedParts {
    pub const VERSION: u32 = 1;

    /// `None` unless the capture is one shared file.
    pub(super) fn of(files: &[FileMetadata]) -> Result<Option<Self>, ReadError> {
        let [file] = files else { return Ok(None) };
        let pieces = file.remarks.iter().filter_map(|it| match it {
            Remark::Shared(piece) => Some(piece.as_str()),
            _ => None,
        });
        let json: String = pieces.collect();
        let refusal = |cause: &str| ReadError::Unreadable {
            file: file.name.clone(),
            cause: cause.to_owned(),
        };
        // Files that were joined carry one each.
        match serde_json::Deserializer::from_str(&json)
            .into_iter::<Self>()
            .next()
            .transpose()
        {
            Ok(Some(shared)) if shared.version > Self::VERSION => {
                Err(refusal("it was shared by a newer wiregrove"))
            }
            Ok(shared) => Ok(shared),
            Err(_) => Err(refusal(
                "the profile and the view that it carries are damaged. Ask for it again",
            )),
        }
    }

    /// The original's epoch and this part's span, for packets that come from `first` on for `duration`. `None` if those
    /// are the packets' own, or cannot be theirs.
    pub(crate) fn clock(&self, first: Nanos, duration: Nanos) -> Option<(Nanos, TimeRange)> {
        let epoch = self
            .epoch
            .filter(|it| (first - LONGEST_CUT..=first).contains(it))?;
        let own = TimeRange::new(first - epoch, first - epoch + duration);
        let span = match self.span {
            Some([start, end]) if start >= 0 && end <= own.end + LONGEST_CUT => {
                TimeRange::new(start.min(own.start), end.max(own.end))
            }
            _ => own,
        };
        (epoch != first || span != own).then_some((epoch, span))
    }

    pub(super) fn seats(&self) -> Seats {
        let mut seats = Seats::default();
        for it in self.seats.iter().filter(|it| it.player > 0) {
            let end = Endpoint {
                port: it.port,
                ..SocketAddr::new(it.address, 0).into()
            };
            seats.give(
                end,
                Seat {
                    title: Title::Player,
                    number: it.player.into(),
                },
            );
        }
        seats
    }
}
