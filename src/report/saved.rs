//! What a comparison needs of one run, from a capture or from a saved JSON report.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::ReportOptions;
use super::schema::{
    FindingRecord, HostRecord, JsonReport, LinkRecord, REPORT_SCHEMA, RangeRecord,
};
use crate::analysis::{Analysis, Doubt, DoubtKind};
use crate::base::units::{TimeRange, mean_seconds, merge_ranges};
use crate::files;
use crate::formats::{self, CaptureSource};
use crate::game::{Class, HostId};
use crate::rules::Severity;

/// What was given as one side of a comparison.
pub(crate) enum RunInput {
    Saved(Box<JsonReport>),
    Capture(CaptureSource),
}

impl RunInput {
    /// A report may be piped or packed, as a capture may.
    pub(crate) fn open(source: &CaptureSource) -> Result<Self> {
        const MAX_BYTES: u64 = 2 << 30;
        const LEADING_BYTES: u64 = 256;
        let source = formats::unpacked(source)?;
        let mut head = Vec::new();
        encoding_rs_io::DecodeReaderBytesBuilder::new()
            .strip_bom(true)
            .build(source.stream())
            .take(LEADING_BYTES)
            .read_to_end(&mut head)?;
        if source.is_capture() || !matches!(head.trim_ascii_start(), [b'{' | b'[', ..]) {
            return Ok(Self::Capture(source.into()));
        }
        let read =
            || JsonReport::from_report(&files::decode_text(source.stream().take(MAX_BYTES))?);
        Ok(Self::Saved(Box::new(read().with_context(|| {
            format!("cannot read {}", source.name())
        })?)))
    }
}

impl JsonReport {
    /// What reading back its report would give, without the rounding.
    pub(crate) fn of(analysis: &Analysis, fail_on: Severity) -> Self {
        let hosts = analysis.cast().map(|id| HostRecord::new(analysis, id));
        let links = analysis.judged_links().into_iter();
        let links = links.map(|id| LinkRecord::new(analysis, id)).collect();
        let findings = analysis.judgement.findings.iter();
        let findings = findings
            .map(|it| FindingRecord::new(analysis, it))
            .collect();
        let terms = ReportOptions {
            fail_on: Some(fail_on),
            ..ReportOptions::default()
        };
        Self::new(analysis, terms, hosts.collect(), links, findings).over_shared_time()
    }

    fn from_report(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct ReportHeader {
            schema: u32,
        }
        let ReportHeader { schema } =
            serde_json::from_str(json).context("it is not a JSON report of wiregrove")?;
        ensure!(
            schema == REPORT_SCHEMA,
            "the report has schema {schema}, and this wiregrove reads schema {REPORT_SCHEMA}"
        );
        let mut run: Self = serde_json::from_str(json).context("the report is damaged")?;
        run.links.retain(|link| link.class.is_judged());
        run.hosts.retain(|host| host.role.is_in_game());
        if run.doubts.is_empty() && !run.links.iter().any(|link| link.class == Class::Game) {
            let message =
                "The report has no game traffic. Save it again from a capture that has.".to_owned();
            run.doubts.push(Doubt {
                kind: DoubtKind::NoGame,
                message,
            });
        }
        Ok(run.over_shared_time())
    }

    /// A saved report may quote payloads: one from 0.1.0 always does.
    pub(crate) fn forget_quotes(&mut self) {
        for finding in self
            .findings
            .iter_mut()
            .filter(|finding| finding.rule == crate::rules::RuleId::TextPayloads.name())
        {
            const LAST_WORDS: &str = "bytes are text";
            if let Some(at) = finding.message.find(LAST_WORDS) {
                finding.message.replace_range(at + LAST_WORDS.len().., ".");
            }
        }
    }

    /// The seconds at which it was cut, where that is not the capture's own start or end.
    pub(crate) fn cut_at(&self) -> [Option<f64>; 2] {
        /// A report's figures are rounded.
        const ROUNDING: f64 = 1e-5;
        let RangeRecord { start_s, end_s } = self.range;
        [
            (start_s > 0.0).then_some(start_s),
            (end_s + ROUNDING < self.capture.duration_s.unwrap_or(0.0)).then_some(end_s),
        ]
    }

    /// Makes the means of the links between two hosts add up: each becomes its bytes over the time in which any of
    /// them sent. A player who reconnects has links one after another.
    fn over_shared_time(mut self) -> Self {
        let mut spans: BTreeMap<[HostId; 2], Vec<TimeRange>> = BTreeMap::new();
        for link in &self.links {
            spans
                .entry([link.from_host, link.to_host])
                .or_default()
                .push(link.span());
        }
        let seconds: BTreeMap<_, f64> = spans
            .into_iter()
            .map(|(hosts, spans)| (hosts, mean_seconds(&merge_ranges(spans, 0))))
            .collect();
        for link in &mut self.links {
            let weight = link.span().mean_seconds() / seconds[&[link.from_host, link.to_host]];
            for rate in [&mut link.traffic.kbit_s, &mut link.traffic.pkt_s]
                .into_iter()
                .flatten()
            {
                *rate *= weight;
            }
        }
        self
    }
}
