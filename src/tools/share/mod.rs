//! One pcapng that opens for a colleague as it stands. A copy is read back before it is kept, and where a cut would
//! change a figure of the range, more is taken.

mod addresses;
mod copy;
mod figures;
mod frames;

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::analysis::{Analysis, Study};
use crate::base::progress::Progress;
use crate::base::show;
use crate::base::units::{Nanos, SECOND, TimeRange};
use crate::capture::Marker;
use crate::files;
use crate::formats::{CaptureSource, Remark};
use crate::profile::Profile;
use crate::rules::Severity;
use addresses::StandIns;

/// A loss, a round trip and a budget's five seconds at the edge of a range rest on the packets beside it.
pub const MARGIN: Nanos = 5 * SECOND;

/// What to share.
#[derive(Clone, Default)]
pub struct ShareRequest {
    /// `None` for all packets.
    pub cut: Option<TimeRange>,
    pub leaves_out_others: bool,
    /// This leaves out other traffic too, whose payloads name addresses.
    pub replaces_addresses: bool,
    pub markers: Vec<Marker>,
    pub view: serde_json::Value,
}

/// What the file holds.
#[derive(Debug)]
pub struct ShareOutcome {
    pub packets: TimeRange,
    /// That is more than was asked for.
    pub is_widened: bool,
    /// The first figure that the copy does not repeat.
    pub difference: Option<String>,
}

impl ShareOutcome {
    /// What the sender should know before they pass it on, if anything.
    pub fn caution(&self) -> Option<String> {
        match &self.difference {
            Some(figure) => Some(format!(
                "Some figures read differently in it, such as {figure}. Sharing all packets, with other traffic, keeps more of them."
            )),
            None => self.is_widened.then(|| {
                format!(
                    "It holds the packets from {}, since the range reads differently without them.",
                    show::range(self.packets)
                )
            }),
        }
    }
}

pub fn write(
    study: &Study,
    request: &ShareRequest,
    path: &Path,
    progress: &Progress,
) -> Result<ShareOutcome> {
    let capture = &study.capture;
    ensure!(capture.packet_count > 0, "the capture has no packets");
    ensure!(
        !capture.is_live() && !capture.is_partial(),
        "wait until all of the capture is read, or stop it"
    );
    files::check_ending(path, &["pcapng"])?;
    files::check_writable(path)?;
    let (whole, original) = (capture.span(), study.analyse(request.cut, "", progress)?);
    let cuts = request.cut.map(|it| {
        [it.start - MARGIN, whole.start].map(|start| TimeRange::new(start, it.end + MARGIN))
    });
    let mut spans: Vec<TimeRange> = cuts
        .into_iter()
        .flatten()
        .chain([whole])
        .map(|it| it.intersection(whole))
        .collect();
    spans.dedup();
    // Where more packets do not help, nobody is sent more than was asked for.
    let mut attempt = Attempt::make(&original, request, spans[0], progress)?;
    for &span in &spans[1..] {
        if attempt.difference.is_some() {
            let wider = Attempt::make(&original, request, span, progress)?;
            attempt = if wider.difference.is_none() {
                wider
            } else {
                attempt
            };
        }
    }
    files::write(path, |file| {
        std::io::copy(&mut attempt.draft.reopen()?, file)?;
        Ok(file.write_all(&Remark::section(attempt.lost_doubt.as_slice()))?)
    })?;
    Ok(ShareOutcome {
        packets: attempt.span,
        is_widened: attempt.span != spans[0],
        difference: attempt.difference,
    })
}

/// A copy of some packets, and how it reads.
struct Attempt {
    span: TimeRange,
    draft: tempfile::NamedTempFile,
    difference: Option<String>,
    /// The copy is tidier than its original, and must not pass where that was in doubt.
    lost_doubt: Option<Remark>,
}

impl Attempt {
    fn make(
        original: &Analysis,
        request: &ShareRequest,
        span: TimeRange,
        progress: &Progress,
    ) -> Result<Self> {
        let draft = tempfile::NamedTempFile::new()?;
        let mut stand_ins = StandIns::new(request.replaces_addresses);
        let mut file = BufWriter::new(draft.as_file());
        let profile = copy::write(
            &original.study,
            request,
            span,
            &mut stand_ins,
            &mut file,
            progress,
        )?;
        file.flush()?;
        drop(file);

        // With the sender's keys and schemas, which the colleague must be given apart.
        let mut profile = Profile::parse("the shared profile", &profile)?;
        profile.decoder_settings.schemas = original.study.profile.decoder_settings.schemas.clone();
        let (source, keys) = (
            CaptureSource::Path(draft.path().to_owned()),
            original.capture().keys.clone(),
        );
        let copy = Study::open_with_keys(&[source], profile, false, keys, progress)?.analyse(
            request.cut,
            "",
            progress,
        )?;
        let [doubts, kept] = [original, &copy].map(|it| it.doubts(Severity::Error));
        let lost = doubts
            .iter()
            .find(|it| kept.iter().all(|own| own.kind != it.kind));
        let is_doubted_anew = doubts.is_empty() && !kept.is_empty();
        Ok(Self {
            span,
            difference: figures::first_difference(original, &copy)
                .or(is_doubted_anew.then(|| "the verdict".to_owned())),
            lost_doubt: lost.map(|it| {
                Remark::Incomplete(format!(
                    "its original was in doubt, since {}",
                    it.kind.summary()
                ))
            }),
            draft,
        })
    }
}
