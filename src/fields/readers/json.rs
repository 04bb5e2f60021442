//! JSON, with the place of every value.

use crate::fields::tree::{Key, Leaf, Tree, ValueType};
use crate::messages::string_end;

/// What may stand before the JSON: Socket.IO's digits and namespace, or a header of the game's.
const MOST_PREFIX: usize = 96;
/// And after it: a separator or a line's end.
const MOST_SUFFIX: usize = 2;

pub(super) fn read(text: &[u8]) -> Option<Tree<'_>> {
    let from = |start: usize| {
        let mut tree = Tree::new(text);
        let end = value(&mut tree, Key::Name(""), start, start)?;
        (text.len() - end <= MOST_SUFFIX).then_some(tree)
    };
    // A header of bytes may hold a bracket by chance.
    memchr::memchr2_iter(b'{', b'[', &text[..text.len().min(MOST_PREFIX)])
        .take(3)
        .find_map(from)
}

#[inline]
fn after_space(text: &[u8], at: usize) -> usize {
    text.len() - text[at..].trim_ascii_start().len()
}

/// Returns where it ends.
fn value<'a>(tree: &mut Tree<'a>, key: Key<'a>, start: usize, at: usize) -> Option<usize> {
    let text = tree.text;
    let (leaf, end) = match &text[at..] {
        [b'{' | b'[', ..] => return container(tree, key, start, at),
        [b'"', ..] => {
            let end = string_end(text, at + 1)?;
            (Leaf::Text(&text[at + 1..end]), end + 1)
        }
        [b't', b'r', b'u', b'e', ..] => (Leaf::bool(true), at + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => (Leaf::bool(false), at + 5),
        [b'n', b'u', b'l', b'l', ..] => (Leaf::NULL, at + 4),
        rest => {
            // Letters are those of an exponent, or of the NaN and Infinity that Python writes.
            let len = rest
                .iter()
                .position(|it| !it.is_ascii_alphanumeric() && !matches!(it, b'.' | b'-' | b'+'))?;
            let digits = &rest[..len];
            let is_whole = digits.iter().all(|it| it.is_ascii_digit() || *it == b'-');
            let kind = if is_whole {
                ValueType::Int
            } else {
                ValueType::Decimal
            };
            (
                Leaf::Number(kind, std::str::from_utf8(digits).ok()?.parse().ok()?),
                at + len,
            )
        }
    };
    tree.leaf(key, start, at..end, leaf).map(|()| end)
}

fn container<'a>(tree: &mut Tree<'a>, key: Key<'a>, start: usize, at: usize) -> Option<usize> {
    let text = tree.text;
    let (kind, closer) = if text[at] == b'{' {
        (ValueType::Record, b'}')
    } else {
        (ValueType::List, b']')
    };
    tree.open(key, start, at, kind)?;
    let (mut at, mut count) = (after_space(text, at + 1), 0);
    while *text.get(at)? != closer {
        let (key, value_at) = if kind == ValueType::List {
            (Key::Item(count), at)
        } else {
            let end = string_end(text, at + 1).filter(|_| text[at] == b'"')?;
            let colon =
                Some(after_space(text, end + 1)).filter(|&it| text.get(it) == Some(&b':'))?;
            (Key::Sent(&text[at + 1..end]), after_space(text, colon + 1))
        };
        let member = tree.nodes.len();
        at = after_space(text, value(tree, key, at, value_at)?);
        match *text.get(at)? {
            b',' => at = after_space(text, at + 1),
            last if last == closer => {}
            _ => return None,
        }
        tree.nodes[member].end = at as u32;
        count += 1;
    }
    tree.close(at + 1).map(|()| at + 1)
}
