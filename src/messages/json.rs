//! Finds the members of JSON text without building it. Damaged text gives odd members, and never a fault.

use std::ops::Range;

/// A key with its value.
pub(super) struct Member {
    /// Without its quotes.
    pub key: Range<usize>,
    /// Just after the colon.
    pub value_at: usize,
    /// With the comma after it, and without the members inside it, so that no byte counts twice.
    pub value_len: usize,
    /// 1 in the outermost object.
    pub depth: usize,
    /// Its object holds nothing but objects, as a table of players by their names or ids does.
    pub is_in_table: bool,
    /// The same for the members of one object.
    pub object: usize,
    /// The position of the member whose value it is in.
    pub parent: Option<usize>,
}

impl Member {
    /// With its quotes and its colon.
    pub(super) fn key_len(&self) -> usize {
        self.value_at - self.key.start + 1
    }
}

/// Where the closing quote is, of a string whose text starts at `at`.
pub(super) fn string_end(json: &[u8], mut at: usize) -> Option<usize> {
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
    let mut members: Vec<Member> = Vec::new();
    // The objects that are open, each with the member that it is in.
    let mut open: Vec<(usize, Option<usize>)> = Vec::new();
    let mut is_table = Vec::new();
    let (mut at, mut owner) = (0, None);
    while let Some(&byte) = json.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' => {
                open.push((is_table.len(), owner));
                is_table.push(true);
            }
            b'}' => owner = open.pop().and_then(|(_, outer)| outer),
            b'"' => {
                let Some(end) = string_end(json, at) else {
                    break;
                };
                at = end + 1;
                if let Some(value) = json[at..].trim_ascii_start().strip_prefix(b":")
                    && let Some(&(object, parent)) = open.last()
                {
                    at = json.len() - value.len();
                    is_table[object] &= value.trim_ascii_start().starts_with(b"{");
                    owner = Some(members.len());
                    members.push(Member {
                        key: start + 1..end,
                        value_at: at,
                        value_len: 0,
                        depth: open.len(),
                        is_in_table: false,
                        object,
                        parent,
                    });
                    continue;
                }
            }
            _ => {}
        }
        if let Some(owner) = owner {
            members[owner].value_len += at - start;
        }
    }
    for member in &mut members {
        member.is_in_table = is_table[member.object];
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_counts_twice() {
        let json = r#"42["e",{"a":"x\":{","list":[{"b":1},{"b":22}],"c" : null}]"#;
        let found: Vec<_> = members(json.as_bytes())
            .iter()
            .map(|it| (&json[it.key.clone()], it.key_len(), it.value_len))
            .collect();
        let expected = [
            ("a", 4, 8),
            ("list", 7, 8),
            ("b", 4, 1),
            ("b", 4, 2),
            ("c", 5, 5),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn damaged_text_never_has_more_members_than_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: Vec<u8> = (0..30)
                .map(|_| b"{}[]\"\"\\:,a "[random.usize(..11)])
                .collect();
            let counted: usize = members(&text)
                .iter()
                .map(|it| it.key_len() + it.value_len)
                .sum();
            assert!(counted <= text.len());
        }
    }
}
