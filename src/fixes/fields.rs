//! Carries what levers on fields leave of each message over to the spans of a link's packets.

use super::Fix;
use crate::capture::LinkId;
use crate::fields::RowCut;
use crate::messages::{MessageKind, Span};
use crate::metrics::Scope;

struct KindCut {
    row: RowCut,
    /// Of the message that is under way: its bits that are still to come, and those that are still to be sent. What a
    /// message grows by goes with the next.
    old_bits: usize,
    new_bits: f64,
}

/// By kind.
#[derive(Default)]
pub(super) struct FieldCuts(Vec<Option<KindCut>>);

impl FieldCuts {
    pub(super) fn new(scope: Scope, link: LinkId, fix: &Fix) -> Self {
        if fix.fields.is_empty() {
            return Self::default();
        }
        let (sample, heading) = (scope.field_sample(), scope.game.heading(link));
        let cut = |row: &str| {
            Some(KindCut {
                row: sample.cut((heading, link), row, &fix.fields, fix.compression)?,
                old_bits: 0,
                new_bits: 0.0,
            })
        };
        Self(match scope.capture.ledger(link) {
            Some(ledger) => ledger
                .kinds
                .all_names()
                .map(|name| (!name.starts_with('(')).then(|| cut(name))?)
                .collect(),
            None if scope.capture.is_shut(link) => Vec::new(),
            None => vec![cut(MessageKind::UNKNOWN_NAME)],
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(super) fn prices(&self, kind: MessageKind) -> bool {
        self.0.get(kind.index()).is_some_and(Option::is_some)
    }

    pub(super) fn is_inferred(&self) -> bool {
        self.0.iter().flatten().any(|it| it.row.is_inferred)
    }

    /// The bits that are left of a span. A message that is split fills its first packets, so that the last ones go.
    pub(super) fn kept_bits(&mut self, span: &Span) -> usize {
        let bits = span.bits.len();
        let Some(cut) = self.0.get_mut(span.kind.index()).and_then(Option::as_mut) else {
            return bits;
        };
        if span.message_bits > 0 {
            let share = cut.row.kept_share(span.packet, span.bits.start);
            cut.old_bits = span.message_bits as usize;
            cut.new_bits += f64::from(span.message_bits) * share;
        } else if cut.old_bits == 0 {
            // It is sent again.
            return (bits as f64 * cut.row.mean) as usize;
        }
        let kept = bits.min((cut.new_bits / 8.0).round() as usize * 8);
        (cut.old_bits, cut.new_bits) = (
            cut.old_bits.saturating_sub(bits),
            cut.new_bits - kept as f64,
        );
        kept
    }
}
