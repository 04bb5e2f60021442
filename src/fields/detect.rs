//! Which reader fits a type of message.

use std::sync::Arc;

use super::infer;
use super::readers::Format;
use super::tree::{Key, Tree, ValueType, children};
use crate::base::units::share;
use crate::messages::packed::Packing;
use crate::messages::schemas::{GodotScene, Layout, ProtoMessage, ProtoValue, Schemas};
use crate::messages::{Encoding, WholeMessage};

const PROBES: usize = 16;
const LEAST_FITTING: f64 = 0.85;
/// The most that a game puts before its Protobuf, and before its MessagePack, where that may be the message's name.
const MOST_HEADER: usize = 16;
const MOST_NAMED_HEADER: usize = 48;

/// A format, and whether it is only a guess.
pub(super) struct Detected {
    pub format: Format,
    pub is_inferred: bool,
}

fn spread<'a>(messages: &[&'a WholeMessage], count: usize) -> Vec<&'a WholeMessage> {
    messages
        .iter()
        .step_by(messages.len().div_ceil(count).max(1))
        .copied()
        .collect()
}

fn fits(format: &Format, probes: &[&WholeMessage], test: impl Fn(&Tree) -> bool) -> bool {
    let mut failures = probes
        .iter()
        .filter(|it| !format.read(it).is_some_and(|tree| test(&tree)));
    failures
        .nth((probes.len() as f64 * (1.0 - LEAST_FITTING)) as usize)
        .is_none()
}

pub(super) fn declared<'a>(schemas: &'a Schemas, name: &str) -> Option<&'a Layout> {
    schemas.layouts.iter().find(|it| {
        it.message.eq_ignore_ascii_case(name) || name.strip_prefix("inferred ") == Some(&it.message)
    })
}

/// `of_one_link` are those of the messages that a struct is inferred from. Without any, nothing is inferred.
pub(super) fn format(
    name: &str,
    messages: &[&WholeMessage],
    of_one_link: &[&WholeMessage],
    schemas: &Schemas,
) -> Option<Detected> {
    let probes = spread(messages, PROBES);
    let known = match (declared(schemas, name), probes.first()?.encoding) {
        // A layout that does not fit would give nonsense.
        (Some(layout), _) => {
            let fills = |tree: &Tree| {
                tree.nodes[0].value_end as usize * 2 > tree.text.len()
                    || layout.fields.iter().all(|it| it.scalar.is_some())
            };
            let format =
                Some(Format::Layout(layout.clone())).filter(|it| fits(it, &probes, fills))?;
            return Some(Detected {
                format,
                is_inferred: false,
            });
        }
        (_, Encoding::Unknown) => {
            self_describing(&probes).or_else(|| by_schema(&probes, &schemas.protobuf))
        }
        (_, encoding @ Encoding::Colyseus) => Some(Format::Engine(encoding, Vec::new())),
        (_, encoding) => Some(Format::Engine(
            encoding,
            property_names(name, &probes, &schemas.scenes),
        ))
        .filter(|it| probes.iter().filter_map(|probe| it.read(probe)).count() * 2 >= probes.len()),
    };
    // A game may pack its own struct into an engine's array of bytes.
    let is_blob = |tree: &Tree| {
        tree.nodes
            .iter()
            .any(|it| it.kind == ValueType::Bytes && it.bytes().len() * 4 > tree.text.len() * 3)
    };
    let is_open =
        !of_one_link.is_empty() && known.as_ref().is_none_or(|it| fits(it, &probes, is_blob));
    let as_struct = || {
        infer::layout(name, of_one_link)
            .map(Format::Layout)
            .filter(|it| has_sane_floats(it, messages))
    };
    let inferred = is_open
        .then(|| {
            known
                .is_none()
                .then(|| schemaless(messages))
                .flatten()
                .or_else(as_struct)
        })
        .flatten();
    let is_inferred = inferred.is_some();
    Some(Detected {
        format: inferred.or(known)?,
        is_inferred,
    })
}

/// A layout is inferred from some of one link's records, and must hold for the others too.
fn has_sane_floats(format: &Format, messages: &[&WholeMessage]) -> bool {
    const SAMPLES: usize = 256;
    const MOST_WILD: f64 = 0.002;
    const LARGEST: f64 = 1e9;
    let (mut wild, mut all) = (0, 0);
    for tree in spread(messages, SAMPLES)
        .into_iter()
        .filter_map(|it| format.read(it))
    {
        for node in tree.nodes.iter().filter(|it| it.kind.is_fractional()) {
            (wild, all) = (
                wild + usize::from(
                    node.number(tree.text, 0)
                        .is_none_or(|it| it.abs() > LARGEST),
                ),
                all + 1,
            );
        }
    }
    all == 0 || share(wild, all) <= MOST_WILD
}

fn self_describing(probes: &[&WholeMessage]) -> Option<Format> {
    let packed = (0..=MOST_NAMED_HEADER).flat_map(|offset| {
        [Packing::MessagePack, Packing::Cbor].map(|it| Format::Packed(it, offset))
    });
    // A few bytes at a message's end read as a list by chance.
    let is_most = |tree: &Tree| {
        tree.nodes.len() > 1
            && (tree.nodes[0].value(tree.text).len() * 2 > tree.text.len()
                || tree.keys.iter().any(|it| matches!(it, Key::Sent([_, ..]))))
    };
    std::iter::once(Format::Json)
        .chain(packed)
        .find(|format| fits(format, probes, is_most))
}

fn offsets(probes: &[&WholeMessage]) -> impl Iterator<Item = usize> + Clone {
    let longest = probes.iter().map(|it| it.text.len()).max().unwrap_or(0);
    (0..=MOST_HEADER.min(longest / 2)).chain(probes.first().map(|it| it.body))
}

/// The first type that leaves no field unknown. One that no other holds is likelier to be sent by itself.
fn by_schema(probes: &[&WholeMessage], schema: &[ProtoMessage]) -> Option<Format> {
    let is_held = |root: usize| {
        schema
            .iter()
            .flat_map(|it| &it.fields)
            .any(|it| it.value == ProtoValue::Message(root))
    };
    let is_known = |tree: &Tree| !tree.keys.iter().any(|it| matches!(it, Key::Place(_)));
    let shared: Arc<[ProtoMessage]> = schema.into();
    offsets(probes).find_map(|offset| {
        let format = |root: usize| Format::Protobuf {
            schema: shared.clone(),
            root,
            offset,
        };
        let unsent = |root: usize| {
            let format = format(root);
            let trees = probes.iter().filter_map(|it| format.read(it));
            trees
                .map(|it| {
                    it.nodes
                        .iter()
                        .filter(|node| node.bytes().is_empty())
                        .count()
                })
                .sum::<usize>()
        };
        let fitting = (0..schema.len()).filter(|&root| fits(&format(root), probes, is_known));
        fitting
            .min_by_key(|&root| (is_held(root), unsent(root)))
            .map(format)
    })
}

fn schemaless(messages: &[&WholeMessage]) -> Option<Format> {
    const SAMPLES: usize = 256;
    /// Fewer may parse by chance.
    const FEWEST: usize = 8;
    let samples = spread(messages, SAMPLES);
    offsets(&samples)
        .filter(|_| samples.len() >= FEWEST)
        .find_map(|offset| {
            let bodies: Vec<&[u8]> = samples
                .iter()
                .filter_map(|it| it.text.get(offset..))
                .collect();
            let mut schema = Vec::new();
            let root = infer::protobuf::message(&bodies, &mut schema, 0)?;
            // A type and a length before any bytes make one field.
            let scalars = schema
                .iter()
                .flat_map(|it| &it.fields)
                .filter(|it| matches!(it.value, ProtoValue::Scalar(_)))
                .count();
            (scalars >= 2 && share(bodies.len(), samples.len()) >= LEAST_FITTING).then(|| {
                Format::Protobuf {
                    schema: schema.into(),
                    root,
                    offset,
                }
            })
        })
}

/// From the scene that the message is named after, or else from the only one with so many properties.
fn property_names(name: &str, probes: &[&WholeMessage], scenes: &[GodotScene]) -> Vec<String> {
    let encoding = probes[0].encoding;
    let unnamed = Format::Engine(encoding, Vec::new());
    let last_place = |tree: Tree| {
        children(&tree.nodes, 0)
            .filter_map(|it| {
                if let Key::Place(place) = tree.keys[it] {
                    Some(place as usize)
                } else {
                    None
                }
            })
            .max()
    };
    let count = probes
        .iter()
        .filter_map(|it| last_place(unnamed.read(it)?))
        .max()
        .map_or(0, |it| it + 1);
    let list = |scene: &GodotScene| match encoding {
        Encoding::Godot4Sync => Some(scene.always.clone()).filter(|it| it.len() == count),
        Encoding::Godot4Spawn => Some(scene.at_spawn.clone()).filter(|it| it.len() == count),
        Encoding::Godot4Delta => Some(scene.on_change.clone()).filter(|it| it.len() >= count),
        _ => None,
    };
    let name = name.to_lowercase();
    let is_named = |scene: &&GodotScene| scene.names.iter().any(|it| name.contains(it));
    let mut lists: Vec<Vec<String>> = match scenes.iter().any(|it| is_named(&it)) {
        true => scenes.iter().filter(is_named).filter_map(list).collect(),
        false => scenes.iter().filter_map(list).collect(),
    };
    lists.dedup();
    lists.pop().filter(|_| lists.is_empty()).unwrap_or_default()
}
