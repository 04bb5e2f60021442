//! Declared messages in the units of a known transport, or in those that a stream was cut into.

use crate::base::side::Side;
use crate::messages::{Engine, MessageParts, Unit};
use crate::transports::Flow;
use crate::transports::declared::{Carrier, Declaration, FieldRole, MessageRun, Sender, TypeField};

/// The reader of a profile's messages.
pub(crate) struct DeclaredEngine {
    pub declaration: Declaration,
    pub server_side: Side,
}

impl DeclaredEngine {
    /// That of the flow's first declaration that lies inside this carrier, or inside none.
    pub(crate) fn of(flow: &Flow, carrier: Option<Carrier>) -> Option<Self> {
        let mut inside = flow.declarations.iter().filter(|it| it.inside == carrier);
        inside.find_map(|it| {
            Some(Self {
                server_side: it.server_side(flow.ends, flow.transport)?,
                declaration: it.clone(),
            })
        })
    }
}

/// The engine that the profile declares inside this carrier, or else the one that is recognised.
pub(crate) fn declared_or(
    flow: &Flow,
    carrier: Carrier,
    recognise: impl FnOnce() -> Box<dyn Engine>,
) -> Box<dyn Engine> {
    DeclaredEngine::of(flow, Some(carrier)).map_or_else(recognise, |it| Box::new(it))
}

/// The run's messages from byte `from` on. They must come to whole bytes.
pub(crate) fn split_run(
    run: &MessageRun,
    from: usize,
    unit: &Unit,
    parts: &mut MessageParts,
) -> Option<()> {
    run.heads(unit.bytes, from, unit.len).try_for_each(|head| {
        let head = head.ok()?;
        let kind = run.kind(&head, parts.kinds);
        parts.add(kind, head.start / 8, head.body / 8, head.end / 8)
    })
}

impl Engine for DeclaredEngine {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn declared_name(&self) -> Option<&str> {
        Some(&self.declaration.name)
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        if let Some(run) = self
            .declaration
            .messages
            .as_ref()
            .filter(|it| it.applies_to(unit.bytes))
        {
            let from = if self.declaration.is_on_stream() {
                0
            } else {
                run.offset
            };
            return split_run(run, from, unit, parts);
        }
        let sender = Sender::of(unit.side, self.server_side);
        let mut fields = self.declaration.fields.iter();
        match fields.find(|it| it.role == Some(FieldRole::Type) && it.is_sent_by(sender)) {
            Some(field) => {
                let types = TypeField {
                    name: &field.name,
                    names: &field.names,
                };
                let kind = types.kind(field.value(unit.bytes)?, parts.kinds);
                parts.all(kind, field.end())
            }
            None => {
                let kind = parts.kinds.named("message");
                parts.all(kind, 0)
            }
        }
    }
}
