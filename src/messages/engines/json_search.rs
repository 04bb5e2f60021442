//! Finds one member of a JSON message without reading all of it.

use crate::messages::json;
use crate::messages::names::as_word;

/// Keys that hold a message's type, in JSON or MessagePack.
pub(super) const TYPE_KEYS: [&[u8]; 10] = [
    b"type",
    b"t",
    b"op",
    b"event",
    b"e",
    b"cmd",
    b"kind",
    b"action",
    b"method",
    b"msg_type",
];

/// The string or number at the start of some JSON.
pub(super) fn json_word(json: &[u8]) -> Option<&str> {
    match json.trim_ascii_start() {
        [b'"', rest @ ..] => as_word(&rest[..memchr::memchr(b'"', rest)?]),
        json => as_word(&json[..json.iter().position(|byte| !byte.is_ascii_digit())?]),
    }
}

/// What follows a top-level key that `is_wanted`. Only the start of the message is searched, and what comes after
/// its last nested value. A type's key is at one end or the other, and the data between is most of a capture.
pub(super) fn json_field(json: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
    /// Room for an id, a time and a token before the key.
    const SEARCHED_BYTES: usize = 192;
    json_field_within(json, SEARCHED_BYTES, 0, &is_wanted).or_else(|| {
        let inside = json.trim_ascii_end().strip_suffix(b"}")?;
        let tail = &inside[memchr::memrchr2(b']', b'}', inside)? + 1..];
        json_field_within(tail, SEARCHED_BYTES, 1, &is_wanted)
    })
}

/// Searches the keys that start before `limit`, in text that starts inside `depth` brackets.
pub(super) fn json_field_within(
    json: &[u8],
    limit: usize,
    mut depth: i32,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> Option<&[u8]> {
    let mut at = 0;
    while let Some(&byte) = json.get(at).filter(|_| at < limit) {
        at += 1;
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => {
                let start = at;
                at = json::string_end(json, at)? + 1;
                if depth == 1
                    && is_wanted(&json[start..at - 1])
                    && let Some(value) = json[at..].trim_ascii_start().strip_prefix(b":")
                {
                    return Some(value);
                }
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_found_at_either_end_of_long_json_and_never_inside_its_data() {
        let data = r#"{"type":"inner","x":1},"#.repeat(50);
        let type_of = |json: String| {
            json_field(json.as_bytes(), |key| key == b"type")
                .and_then(json_word)
                .map(str::to_owned)
        };
        assert_eq!(
            type_of(format!(r#"{{"type":"state","all":[{data}0]}}"#)).as_deref(),
            Some("state")
        );
        assert_eq!(
            type_of(format!(r#"{{"all":[{data}0],"tick":7,"type":"state"}}"#)).as_deref(),
            Some("state")
        );
        assert_eq!(
            type_of(format!(r#"{{"all":[{data}0],"last":{{"type":"inner"}}}}"#)),
            None
        );
    }
}
