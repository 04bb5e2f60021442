//! Finds the members of JSON text without building it. Damaged text gives odd members, and never a fault.

use std::ops::Range;

/// A key with its value.
pub(super) struct Member {
    /// Without its quotes.
    pub key: Range<usize>,
    /// Just after the colon.
    pub value_at: usize,
    /// 1 in the outermost object.
    pub depth: usize,
}

/// Where the closing quote is, of a string whose text starts at `at`.
pub(crate) fn string_end(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        let rest = json.get(at..)?;
        at += rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// In the order of the text. Anything may stand before and after the JSON, such as Socket.IO's digits.
pub(super) fn members(json: &[u8]) -> Vec<Member> {
    let (mut members, mut at, mut depth) = (Vec::new(), 0, 0_usize);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            b'"' => {
                let Some(end) = string_end(json, at) else {
                    break;
                };
                let key = std::mem::replace(&mut at, end + 1)..end;
                if let Some(value) = json[at..]
                    .trim_ascii_start()
                    .strip_prefix(b":")
                    .filter(|_| depth > 0)
                {
                    at = json.len() - value.len();
                    members.push(Member {
                        key,
                        value_at: at,
                        depth,
                    });
                }
            }
            _ => {}
        }
    }
    members
}
