//! Splits a filter into words, strings and signs.

use std::ops::Range;

use super::FilterError;

/// Whether a token is a word, a string or a sign.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum TokenKind {
    Word,
    /// With its escapes resolved.
    Quoted(Vec<u8>),
    Sign,
}

/// One word, string or sign of a filter.
#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    /// A sign that has a word for it, such as `&&`, goes by the word.
    pub text: &'a str,
    pub span: Range<usize>,
}

impl Token<'_> {
    pub(super) fn is(&self, word: &str) -> bool {
        !matches!(self.kind, TokenKind::Quoted(_)) && self.text.eq_ignore_ascii_case(word)
    }

    /// An error that points at this token.
    pub(super) fn error(&self, message: impl AsRef<str>) -> FilterError {
        FilterError::new(&self.span, message)
    }

    pub(super) fn value(&self) -> String {
        match &self.kind {
            TokenKind::Quoted(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            _ => self.text.to_owned(),
        }
    }
}

const SIGNS: [(&str, &str); 14] = [
    ("&&", "and"),
    ("||", "or"),
    ("==", "eq"),
    ("!=", "ne"),
    (">=", "ge"),
    ("<=", "le"),
    (">", "gt"),
    ("<", "lt"),
    ("!", "not"),
    ("(", "("),
    (")", ")"),
    ("{", "{"),
    ("}", "}"),
    (",", ","),
];

pub(super) fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || "._-:/".contains(character)
}

pub(super) fn split(filter: &str) -> Result<Vec<Token<'_>>, FilterError> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = filter[at..].chars().next() {
        let rest = &filter[at..];
        let (kind, text, len) = if first.is_whitespace() {
            at += first.len_utf8();
            continue;
        } else if let Some((sign, word)) = SIGNS.iter().find(|(sign, _)| rest.starts_with(sign)) {
            (TokenKind::Sign, *word, sign.len())
        } else if is_word_part(first) {
            let len = rest
                .find(|character| !is_word_part(character))
                .unwrap_or(rest.len());
            (TokenKind::Word, &rest[..len], len)
        } else if first == '"' || first == '\'' {
            let (bytes, len) = string(rest).ok_or_else(|| {
                FilterError::new(&(at..filter.len()), "this string has no closing quote")
            })?;
            (TokenKind::Quoted(bytes), &rest[..len], len)
        } else {
            let message = match first {
                '=' => "write `==` to compare".to_owned(),
                '&' | '|' => format!("write `{first}{first}` to join two tests"),
                '[' => {
                    "slices are not supported. Use `contains`, or declare the field in a profile"
                        .to_owned()
                }
                _ => format!("`{first}` has no meaning here"),
            };
            return Err(FilterError::new(&(at..at + first.len_utf8()), message));
        };
        let span = at..at + len;
        tokens.push(Token { kind, text, span });
        at += len;
    }
    Ok(tokens)
}

/// The bytes of the string that `text` starts with, and its length with quotes.
fn string(text: &str) -> Option<(Vec<u8>, usize)> {
    let (source, mut bytes, mut at) = (text.as_bytes(), Vec::new(), 1);
    loop {
        let (byte, len) = match (*source.get(at)?, source.get(at + 1)) {
            (quote, _) if quote == source[0] => return Some((bytes, at + 1)),
            (b'\\', Some(b'x')) => text
                .get(at + 2..at + 4)
                .and_then(|hex| u8::from_str_radix(hex, 16).ok())
                .map_or((b'\\', 1), |byte| (byte, 4)),
            (b'\\', Some(b'n')) => (b'\n', 2),
            (b'\\', Some(b'r')) => (b'\r', 2),
            (b'\\', Some(b't')) => (b'\t', 2),
            (b'\\', Some(b'0')) => (0, 2),
            (b'\\', Some(&escaped)) => (escaped, 2),
            (byte, _) => (byte, 1),
        };
        bytes.push(byte);
        at += len;
    }
}
