//! A session's join and ending, in words.

use std::fmt;

use super::{Ending, JoinBound, Party, Session};
use crate::base::show::{brief, clock, counted, duration, percent};
use crate::capture::ConnectionEvent;

/// Follows "bounded by".
impl fmt::Display for JoinBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Line { kbit_s } if kbit_s >= 10_000.0 => {
                write!(f, "the line, at {} Mbit/s", (kbit_s / 1000.0).round())
            }
            Self::Line { kbit_s } => write!(f, "the line, at {} kbit/s", brief(kbit_s.round())),
            Self::Loss { share } => write!(f, "loss, of {}", percent(share)),
            Self::Window {
                packets,
                round_trip,
            } => write!(
                f,
                "a window of {} a round trip of {}",
                counted(packets, "packet"),
                duration(round_trip)
            ),
            Self::Pacing { packets, gap } => write!(
                f,
                "the sender's pace, of {} every {}",
                counted(packets, "packet"),
                duration(gap)
            ),
        }
    }
}

impl Session {
    /// The end that closed it or fell silent first, and the other.
    fn parties(&self) -> [&'static str; 2] {
        let server = if self.server.is_some() {
            "the server"
        } else {
            "its peers"
        };
        match self.outcome.by {
            Some(Party::Server) => [server, "the player"],
            _ => ["the player", server],
        }
    }

    /// A few words for a table: "timed out: the player fell silent".
    pub fn ending_words(&self) -> String {
        let (outcome, [who, _]) = (&self.outcome, self.parties());
        let reason = outcome
            .reason
            .as_ref()
            .map_or(String::new(), |it| format!(" ({})", it.code));
        match (outcome.ending, outcome.close.map(|it| it.0)) {
            (Ending::Open, _) => "stayed".to_owned(),
            (Ending::Silent, _) => "both fell silent".to_owned(),
            (Ending::Timeout, _) => format!("{who} fell silent"),
            (Ending::Unanswered, _) if outcome.answered_at.is_some() => {
                "answered at another port".to_owned()
            }
            (Ending::Unanswered, _) => "never answered".to_owned(),
            _ if outcome.has_failed => format!("refused{reason}"),
            (_, Some(ConnectionEvent::Reset)) => format!("reset by {who}"),
            (_, Some(ConnectionEvent::Unreachable)) => format!("{who}'s port closed"),
            _ => format!("closed by {who}{reason}"),
        }
    }

    /// Sentences on how it was dropped.
    pub fn drop_words(&self) -> String {
        let (outcome, [who, other]) = (&self.outcome, self.parties());
        let how = match outcome.ending {
            Ending::Timeout => format!(
                "{who} fell silent, and {other} sent on for {}",
                duration(self.span.end - outcome.end)
            ),
            _ => self.ending_words(),
        };
        let deaf = outcome.last_ack.map(|time| {
            format!(
                "The server stopped acknowledging at {}, while it still sent. ",
                clock(time, 1)
            )
        });
        format!(
            "{}{}.",
            deaf.unwrap_or_default(),
            crate::base::show::capitalised(&how)
        )
    }

    /// Sentences on why it never got in.
    pub fn failure_words(&self) -> String {
        let outcome = &self.outcome;
        match (outcome.answered_at, outcome.ending, outcome.reason_words()) {
            (Some(other), ..) => format!(
                "It asked from {}, and the server answered to {other}. That points at a NAT, which gives each destination its own port.",
                self.socket
            ),
            (_, Ending::Unanswered, _) => format!(
                "It called for {}, and got no answer.",
                duration(self.span.len())
            ),
            (.., Some(reason)) if reason != "refusal" => {
                format!("The server refused it: {reason}.")
            }
            _ => "The server refused it.".to_owned(),
        }
    }
}
