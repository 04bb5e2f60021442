//! What a comparison needs of one run, from a capture or from a saved JSON report.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::ReportOptions;
use super::schema::{
    FindingRecord, HostRecord, JsonReport, LinkRecord, REPORT_SCHEMA, RangeRecord,
};
use crate::analysis::{Analysis, Doubt, DoubtKind};
use crate::base::units::{SECOND, TimeRange};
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
        Self::new(analysis, terms, hosts.collect(), links, findings).with_stints_joined()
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
        Ok(run.with_stints_joined())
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

    fn with_stints_joined(mut self) -> Self {
        let spans: Vec<_> = self
            .links
            .iter()
            .map(|link| ([link.from_host, link.to_host], link.span()))
            .collect();
        for (link, weight) in self.links.iter_mut().zip(stint_weights(&spans)) {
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

/// What each link's mean counts for. A player who reconnects from a new port has links one after another, which are
/// averaged by their lengths where others are added. `links` are their two hosts and their spans.
pub(crate) fn stint_weights(links: &[([HostId; 2], TimeRange)]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..links.len()).collect();
    order.sort_by_key(|&at| (links[at].0, links[at].1.start));
    let mut weights = vec![1.0; links.len()];
    for pair in order.chunk_by(|&a, &b| links[a].0 == links[b].0) {
        let mut chains: Vec<Vec<usize>> = Vec::new();
        for &at in pair {
            let has_ended = |chain: &&mut Vec<usize>| {
                chain.last().is_some_and(|&last| {
                    links[last].1.end < links[at].1.start + SECOND.min(links[at].1.len() / 4)
                })
            };
            match chains.iter_mut().find(has_ended) {
                Some(chain) => chain.push(at),
                None => chains.push(vec![at]),
            }
        }
        for chain in chains {
            let seconds: f64 = chain.iter().map(|&at| links[at].1.mean_seconds()).sum();
            chain
                .into_iter()
                .for_each(|at| weights[at] = links[at].1.mean_seconds() / seconds);
        }
    }
    weights
}
