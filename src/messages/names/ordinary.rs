//! The words that programmers make types and keys of. They say nothing of a player, so they are never ids.
//!
//! Without them, `ping` and `pong` could not be told from `alice` and `bob`: each pair shares a shape.

use std::sync::LazyLock;

use foldhash::HashSet;

/// In lower case. A word that is also a first name or a likely nickname does not belong here. After the blank line
/// come the rarer ones, with compounds and abbreviations.
const WORDS: &str = include_str!("ordinary.txt");
/// Longer than any of them with an ending.
const LONGEST: usize = 20;

static LISTED: LazyLock<HashSet<&[u8]>> =
    LazyLock::new(|| WORDS.split_ascii_whitespace().map(str::as_bytes).collect());

/// By the first letter, a bit for each second one. Compounds would make nearly every pair usual.
static PAIRS: LazyLock<[u32; 26]> = LazyLock::new(|| {
    let mut pairs = [0; 26];
    let common = WORDS.lines().take_while(|line| !line.is_empty());
    for word in common.flat_map(str::split_ascii_whitespace) {
        for pair in word.as_bytes().windows(2) {
            pairs[usize::from(pair[0] - b'a')] |= 1 << (pair[1] - b'a');
        }
    }
    pairs
});

/// In any case, and with a small number after it, as in `slot12`.
pub(super) fn is_ordinary(word: &str) -> bool {
    const MOST_DIGITS: usize = 3;
    let stem = word.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let mut buffer = [0; LONGEST];
    let Some(lower) = buffer.get_mut(..stem.len()) else {
        return false;
    };
    lower.copy_from_slice(stem.as_bytes());
    lower.make_ascii_lowercase();
    word.len() - stem.len() <= MOST_DIGITS
        && (LISTED.contains(&*lower) || is_inflected(lower) || is_compound(lower))
}

/// As `pingcheck` and `playerjoin` are.
fn is_compound(word: &[u8]) -> bool {
    /// Shorter words also make up first names.
    const SHORTEST_PART: usize = 4;
    (SHORTEST_PART..=word.len().saturating_sub(SHORTEST_PART))
        .map(|at| word.split_at(at))
        .any(|(first, second)| LISTED.contains(first) && LISTED.contains(second))
}

/// As `moves`, `moved`, `stopping` and `enemies` are.
fn is_inflected(word: &[u8]) -> bool {
    /// Each ending, with what it took the place of.
    const ENDINGS: [(&str, &str); 8] = [
        ("s", ""),
        ("es", ""),
        ("ed", ""),
        ("ed", "e"),
        ("ing", ""),
        ("ing", "e"),
        ("ies", "y"),
        ("ied", "y"),
    ];
    ENDINGS.iter().any(|(ending, replaced)| {
        word.strip_suffix(ending.as_bytes()).is_some_and(|stem| {
            let undoubled = match stem {
                [.., a, b] if a == b => &stem[..stem.len() - 1],
                _ => stem,
            };
            LISTED.contains(&[stem, replaced.as_bytes()].concat()[..]) || LISTED.contains(undoubled)
        })
    })
}

/// Whether some common word has these two ASCII letters in a row.
pub(super) fn is_usual_pair(first: u8, second: u8) -> bool {
    let [first, second] = [first, second].map(|letter| letter.to_ascii_lowercase() - b'a');
    PAIRS[usize::from(first)] >> second & 1 == 1
}

/// Whether what is listed under this word goes by people's names or ids, as in `Players/bob`.
pub(crate) fn is_collection(word: &str) -> bool {
    const COLLECTIONS: [&str; 8] = [
        "players", "users", "peers", "clients", "members", "rooms", "sessions", "scores",
    ];
    COLLECTIONS.iter().any(|it| it.eq_ignore_ascii_case(word))
}
