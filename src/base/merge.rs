//! Joins two sets of changes to one stored value, so that saving ours loses none of theirs.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The fields that say what an entry of a list is about.
const IDENTITIES: [&[&str]; 5] = [
    &["rule", "host"],
    &["port", "address", "peer"],
    &["address"],
    &["name"],
    &["filter"],
];

/// `ours` and `theirs` both began as `base`. Where both changed the same thing, ours stands.
pub(crate) fn three_way<T: Serialize + DeserializeOwned>(
    base: &T,
    ours: &T,
    theirs: &T,
) -> serde_json::Result<T> {
    serde_json::from_value(merged(
        &serde_json::to_value(base)?,
        &serde_json::to_value(ours)?,
        &serde_json::to_value(theirs)?,
    ))
}

fn merged(base: &Value, ours: &Value, theirs: &Value) -> Value {
    match (ours, theirs) {
        _ if ours == base => theirs.clone(),
        _ if theirs == base => ours.clone(),
        (Value::Object(own), Value::Object(other)) => {
            let keys = other
                .keys()
                .chain(own.keys().filter(|key| !other.contains_key(*key)));
            let entries =
                keys.map(|key| (key.clone(), merged(&base[key], &ours[key], &theirs[key])));
            Value::Object(entries.filter(|(_, value)| !value.is_null()).collect())
        }
        (Value::Array(own), Value::Array(other))
            if own.iter().chain(other).all(Value::is_object) =>
        {
            merged_list(base.as_array().map_or(&[], Vec::as_slice), own, other)
        }
        _ => ours.clone(),
    }
}

fn merged_list(base: &[Value], ours: &[Value], theirs: &[Value]) -> Value {
    let is_same = |a: &Value, b: &Value| match IDENTITIES
        .iter()
        .find(|keys| keys.iter().all(|key| a.get(key).is_some()))
    {
        Some(keys) => keys.iter().all(|key| a[key] == b[key]),
        None => a == b,
    };
    let mut list = Vec::new();
    for entry in theirs.iter().chain(
        ours.iter()
            .filter(|own| !theirs.iter().any(|other| is_same(own, other))),
    ) {
        let [base, ours, theirs] = [base, ours, theirs].map(|list| {
            let same = || list.iter().filter(|other| is_same(entry, other));
            same()
                .find(|other| *other == entry)
                .or(same().next())
                .unwrap_or(&Value::Null)
        });
        list.push(merged(base, ours, theirs));
    }
    list.retain(|entry| !entry.is_null());
    Value::Array(list)
}
