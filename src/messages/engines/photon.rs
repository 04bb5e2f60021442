//! Photon's operations and events, and what PUN puts into them.

use super::photon_values::{PhotonSerialization, PhotonValue};
use super::{Engine, MessageParts, Unit, name_in};
use crate::base::bytes::ByteReader;
use crate::messages::names::{LayoutHash, MessageLabel, Word, WordPosition};
use crate::messages::{Encoding, MessageKind, Vocabulary};

const MAGIC: u8 = 0xf3;
const IS_ENCRYPTED: u8 = 0x80;
const REQUEST: u8 = 2;
const RESPONSE: u8 = 3;
const EVENT: u8 = 4;
const BODY_AT: usize = 3;
const RAISE_EVENT: u8 = 253;
const EVENT_CODE: u8 = 244;
const EVENT_DATA: u8 = 245;
const PUN_RPC: u8 = 200;
const VOICE_EVENTS: [u8; 2] = [202, 203];
const OPERATIONS: [(u8, &str); 7] = [
    (225, "JoinRandomGame"),
    (226, "JoinGame"),
    (227, "CreateGame"),
    (230, "Authenticate"),
    (252, "SetProperties"),
    (RAISE_EVENT, "RaiseEvent"),
    (254, "Leave"),
];
const EVENTS: [(u8, &str); 8] = [
    (PUN_RPC, "RPC"),
    (201, "view state"),
    (202, "instantiate"),
    (204, "destroy"),
    (206, "reliable view state"),
    (253, "properties changed"),
    (254, "leave"),
    (255, "join"),
];

/// The reader of Photon's operations and events.
pub(crate) struct Photon {
    rpcs: Vec<String>,
}

/// Tries both protocols: only the right one reads to the parameter. The reader is left after the value's first token.
fn parameter(
    bytes: &[u8],
    wanted: u8,
) -> Option<(PhotonSerialization, PhotonValue<'_>, ByteReader<'_>)> {
    let find = |protocol: PhotonSerialization| {
        let mut reader = ByteReader::new(bytes, BODY_AT);
        for _ in 0..protocol.parameters(&mut reader)? {
            let (key, mut inside) = (reader.byte()?, reader);
            protocol.skip(None, &mut reader, 0)?;
            if key == wanted {
                return Some((protocol, protocol.token(None, &mut inside)?, inside));
            }
        }
        None
    };
    find(PhotonSerialization::V18).or_else(|| find(PhotonSerialization::V16))
}

/// An RPC's name, or its index in the game's list.
fn method(bytes: &[u8]) -> Option<Result<&str, u64>> {
    const NAME: i64 = 3;
    const INDEX: i64 = 5;
    let (protocol, PhotonValue::Table(entries, [keys, values]), mut reader) =
        parameter(bytes, EVENT_DATA)?
    else {
        return None;
    };
    for _ in 0..entries {
        match (
            protocol.skip(keys, &mut reader, 0)?,
            protocol.skip(values, &mut reader, 0)?,
        ) {
            (PhotonValue::Number(NAME), PhotonValue::Text(name)) => return name_in(name).map(Ok),
            (PhotonValue::Number(INDEX), PhotonValue::Number(index)) => {
                return Some(Err(index as u64));
            }
            _ => {}
        }
    }
    None
}

fn known(names: &[(u8, &str)], noun: &str, code: u8) -> String {
    names
        .iter()
        .find(|(known, _)| *known == code)
        .map_or_else(|| format!("{noun} {code}"), |(_, name)| (*name).to_owned())
}

impl Photon {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        Self {
            rpcs: vocabulary.pun_rpcs.clone(),
        }
    }

    fn event(&self, code: u8, bytes: &[u8], parts: &mut MessageParts) -> MessageKind {
        // Photon Voice has the codes of two of PUN's events, but never sends a table as PUN's "instantiate" does.
        if VOICE_EVENTS.contains(&code)
            && parameter(bytes, EVENT_DATA)
                .is_some_and(|it| !matches!(it.1, PhotonValue::Table(..)))
        {
            return parts.kinds.named("Photon Voice");
        }
        let method = if code == PUN_RPC { method(bytes) } else { None };
        let key = (EVENT, code, method);
        match method {
            Some(Ok(name)) => {
                let label = || MessageLabel::own("RPC ").then(Word::new(WordPosition::Code, name));
                let kind = parts.kinds.labelled(key, label);
                // The size of its arguments stands for their layout.
                let shape = || LayoutHash::of(bytes.len() - name.len());
                parts.kinds.offer_shape(kind, shape);
                kind
            }
            Some(Err(index)) => parts
                .kinds
                .get(key, || match self.rpcs.get(index as usize) {
                    Some(name) => format!("RPC {name}"),
                    None => format!("RPC {index}"),
                }),
            None => parts.kinds.get(key, || known(&EVENTS, "event", code)),
        }
    }
}

impl Engine for Photon {
    fn layer(&self) -> Option<&'static str> {
        None
    }

    fn split(&mut self, unit: &Unit, parts: &mut MessageParts) -> Option<()> {
        let [MAGIC, form, ..] = *unit.bytes else {
            return None;
        };
        let code = unit.bytes.get(2).copied().unwrap_or(0);
        let raised = || match parameter(unit.bytes, EVENT_CODE)? {
            (_, PhotonValue::Number(code), _) => u8::try_from(code).ok(),
            _ => None,
        };
        let kind = match form {
            IS_ENCRYPTED.. => parts.kinds.named("encrypted"),
            EVENT => self.event(code, unit.bytes, parts),
            REQUEST
                if code == RAISE_EVENT
                    && let Some(code) = raised() =>
            {
                self.event(code, unit.bytes, parts)
            }
            REQUEST => parts
                .kinds
                .get((form, code), || known(&OPERATIONS, "request", code)),
            RESPONSE => parts.kinds.get((form, code), || {
                format!("response to {}", known(&OPERATIONS, "request", code))
            }),
            _ => MessageKind::UPKEEP,
        };
        parts.all(kind, BODY_AT)?;
        parts.encoded(
            if matches!(form, EVENT | REQUEST) {
                Encoding::Photon
            } else {
                Encoding::Unknown
            },
            0,
        )
    }
}
