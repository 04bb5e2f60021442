//! A session in the JSON report.

use serde::{Deserialize, Serialize};

use super::ReportOptions;
use crate::analysis::Analysis;
use crate::base::units::seconds;
use crate::game::{Ending, HostId, JoinBound, Party, Session};
use crate::headers::Endpoint;
use crate::metrics::messages;

/// One session in a report.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SessionRecord {
    /// What the filter's `session` takes.
    number: usize,
    host: HostId,
    #[serde(flatten, skip_deserializing)]
    socket: Endpoint,
    server: Option<HostId>,
    pub start_s: f64,
    pub play_s: Option<f64>,
    pub end_s: f64,
    /// From its start to the end of its download, any wait in a lobby aside.
    pub join_s: Option<f64>,
    pub join_bytes: Option<u64>,
    join_bound: Option<String>,
    join_messages: Vec<JoinMessageRecord>,
    pub ending: Ending,
    ended_by: Option<Party>,
    reason: Option<String>,
}

/// One of the costliest types of a join.
#[derive(Clone, Serialize, Deserialize)]
struct JoinMessageRecord {
    name: String,
    bytes: u64,
}

impl SessionRecord {
    pub(super) fn new(
        analysis: &Analysis,
        options: ReportOptions,
        (position, session): (usize, &Session),
    ) -> Self {
        let (join, outcome) = (session.join.as_ref(), &session.outcome);
        let text = outcome
            .reason
            .as_ref()
            .and_then(|it| it.text.as_ref())
            .filter(|_| options.include_private);
        let reason = outcome
            .reason_words()
            .map(|words| text.map_or(words.clone(), |text| format!("{words}: {text}")));
        let bound = |bound| match bound {
            JoinBound::Line { .. } => "line",
            JoinBound::Loss { .. } => "loss",
            JoinBound::Window { .. } => "window",
            JoinBound::Pacing { .. } => "pacing",
        };
        let costliest = session
            .download()
            .map(|_| messages::costliest_of_join(analysis.scope(), session));
        let record = |(name, bytes): (&str, u64)| JoinMessageRecord {
            name: name.to_owned(),
            bytes,
        };
        Self {
            number: position + 1,
            host: session.player,
            socket: session.socket,
            server: session.server,
            start_s: seconds(session.span.start),
            play_s: session.play_start().map(seconds),
            end_s: seconds(outcome.end),
            join_s: join
                .filter(|_| !outcome.has_failed)
                .map(|it| seconds(it.duration())),
            join_bytes: join.map(|it| it.bytes),
            join_bound: session.download().map(|it| bound(it.bound).to_owned()),
            join_messages: costliest.into_iter().flatten().map(record).collect(),
            ending: outcome.ending,
            ended_by: outcome.by,
            reason,
        }
    }
}
