//! Finds the structure of messages that do not describe themselves.

mod columns;
mod floats;
pub(super) mod protobuf;
mod records;

use crate::base::units::{Nanos, share};
use crate::game::BURST_GAP;
use crate::messages::WholeMessage;
use crate::messages::schemas::{Amount, ByteOrder, Layout, LayoutField, Scalar};
use columns::{Columns, Row};

/// A layout must account for this share of a type's bytes. Each doubtful one that was tried stayed under 65%.
const LEAST_COVER: f64 = 0.9;
/// A few thousand records are enough, and fewer than some dozens show nothing.
const MOST_ROWS: usize = 4000;
const FEWEST_ROWS: usize = 40;

/// The layout of a plain struct, from one link's messages. `None` for packed bits and noise, which show no float and no id.
pub(super) fn layout(name: &str, messages: &[&WholeMessage]) -> Option<Layout> {
    let offset = messages.first()?.body;
    let (mut send, mut last) = (0, Nanos::MIN / 2);
    let mut bodies = Vec::new();
    for message in messages {
        send += u32::from(message.time - std::mem::replace(&mut last, message.time) > BURST_GAP);
        bodies.push(Row {
            bytes: message.text.get(offset..).unwrap_or_default(),
            send,
        });
    }
    let (fields, byte_order) = match as_one_record(&bodies) {
        Some(whole) if whole.0.iter().any(|it| it.role.is_some()) => whole,
        whole => with_records(&bodies, whole.is_some()).or(whole)?,
    };
    Some(Layout {
        message: name.to_owned(),
        offset: Some(offset),
        byte_order,
        fields,
    })
}

/// From the middle, since a match starts with all at rest.
fn middle<T>(rows: &[T]) -> &[T] {
    let margin = rows.len().saturating_sub(MOST_ROWS) / 2;
    &rows[margin..rows.len() - margin]
}

fn as_one_record(bodies: &[Row]) -> Option<(Vec<LayoutField>, ByteOrder)> {
    let len = crate::base::units::median(
        &mut bodies.iter().map(|it| it.bytes.len()).collect::<Vec<_>>(),
    )?;
    let rows: Vec<Row> = bodies
        .iter()
        .copied()
        .filter(|it| it.bytes.len() == len)
        .collect();
    let covers = share(
        rows.len() * len,
        bodies.iter().map(|it| it.bytes.len()).sum(),
    ) >= LEAST_COVER;
    let columns = (covers && rows.len() >= FEWEST_ROWS).then(|| Columns::of(middle(&rows)))??;
    let order = columns.likelier_order();
    columns
        .shows_structure(order)
        .then(|| (columns.fields(order, None), order))
}

/// A run of doubles repeats too, so a message that makes sense as a whole is split only into records with an id.
fn with_records(bodies: &[Row], needs_id: bool) -> Option<(Vec<LayoutField>, ByteOrder)> {
    // A wrong start cuts a float in two.
    let floats = |(fields, _): &(Vec<LayoutField>, ByteOrder)| {
        let members = fields.iter().flat_map(|it| &it.fields);
        members
            .filter(|it| matches!(it.scalar, Some(Scalar::F32 | Scalar::F64)))
            .count()
    };
    let places = records::find(&middle(bodies).iter().map(|it| it.bytes).collect::<Vec<_>>());
    places
        .into_iter()
        .filter_map(|found| of_records(bodies, found, needs_id))
        .max_by_key(floats)
}

fn of_records(
    bodies: &[Row],
    found: records::Records,
    needs_id: bool,
) -> Option<(Vec<LayoutField>, ByteOrder)> {
    let (mut rows, mut headers) = (Vec::new(), Vec::new());
    for body in bodies {
        if let Some(records) = found.of(body.bytes) {
            rows.extend(records.map(|bytes| Row { bytes, ..*body }));
            headers.push(Row {
                bytes: &body.bytes[..found.start],
                send: headers.len() as u32,
            });
        }
    }
    let covered = rows.len() * found.stride + headers.len() * (found.start + found.trailer);
    let covers = share(covered, bodies.iter().map(|it| it.bytes.len()).sum()) >= LEAST_COVER;
    let columns = (covers && rows.len().min(2 * headers.len()) >= FEWEST_ROWS)
        .then(|| Columns::of(middle(&rows)))??;
    let order = Some(columns.likelier_order())
        .filter(|&it| columns.shows_structure(it) && (columns.has_id() || !needs_id))?;
    let mut fields =
        Columns::of(middle(&headers)).map_or_else(Vec::new, |it| it.fields(order, found.count_at));
    fields.push(LayoutField {
        name: "records".to_owned(),
        count: found
            .count_at
            .map(|_| Amount::Field(columns::COUNT.to_owned())),
        fields: columns.fields(order, None),
        ..LayoutField::default()
    });
    Some((fields, order))
}
