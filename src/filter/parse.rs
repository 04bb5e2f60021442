//! The grammar: `or` of `and` of `not` of comparisons.

use std::ops::Range;

use super::bind;
use super::operator::{FilterComparison, Relation};
use super::tokens::{self, Token, TokenKind};
use super::{FilterCondition, FilterError};
use crate::capture::Capture;
use crate::game::Game;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 5000;

struct Parser<'a> {
    tokens: std::iter::Peekable<std::vec::IntoIter<Token<'a>>>,
    end: Range<usize>,
    capture: &'a Capture,
    game: &'a Game,
}

pub(super) fn parse(
    text: &str,
    capture: &Capture,
    game: &Game,
) -> Result<FilterCondition, FilterError> {
    let tokens = tokens::split(text)?;
    if let Some(token) = tokens.get(MAX_TOKENS) {
        return Err(token.error(format!("a filter has at most {MAX_TOKENS} words")));
    }
    let mut parser = Parser {
        tokens: tokens.into_iter().peekable(),
        end: text.len()..text.len(),
        capture,
        game,
    };
    let node = parser.any(0)?;
    match parser.tokens.next() {
        Some(token) if token.is(")") => Err(token.error("this bracket was never opened")),
        Some(token) if token.is("matches") => {
            Err(token.error("`matches` is not supported. Use `contains`"))
        }
        Some(token) => Err(token.error(format!(
            "expected a comparison, `and` or `or` before `{}`",
            &text[token.span.clone()]
        ))),
        None => Ok(node),
    }
}

impl<'a> Parser<'a> {
    fn take(&mut self, word: &str) -> Option<Token<'a>> {
        self.tokens.next_if(|token| token.is(word))
    }

    fn expected(&mut self, what: &str) -> FilterError {
        let span = self.tokens.peek().map_or(&self.end, |token| &token.span);
        FilterError::new(span, format!("expected {what} here"))
    }

    fn any(&mut self, depth: usize) -> Result<FilterCondition, FilterError> {
        let mut parts = vec![self.all(depth)?];
        while self.take("or").is_some() {
            parts.push(self.all(depth)?);
        }
        Ok(FilterCondition::join(parts, false))
    }

    fn all(&mut self, depth: usize) -> Result<FilterCondition, FilterError> {
        let mut parts = vec![self.term(depth)?];
        while self.take("and").is_some() {
            parts.push(self.term(depth)?);
        }
        Ok(FilterCondition::join(parts, true))
    }

    fn term(&mut self, depth: usize) -> Result<FilterCondition, FilterError> {
        if depth > MAX_DEPTH {
            return Err(self.expected("less nesting"));
        }
        if self.take("not").is_some() {
            return Ok(self.term(depth + 1)?.not());
        }
        if let Some(opening) = self.take("(") {
            let inner = self.any(depth + 1)?;
            return match self.take(")") {
                Some(_) => Ok(inner),
                None if self.tokens.peek().is_some() => Err(self.expected("`and`, `or` or `)`")),
                None => Err(opening.error("this bracket is never closed")),
            };
        }
        let field = self
            .tokens
            .next_if(|token| token.kind == TokenKind::Word)
            .ok_or_else(|| self.expected("a field, such as udp.port,"))?;
        let relations = [
            ("eq", Relation::Equal),
            ("ne", Relation::Unequal),
            ("gt", Relation::Above),
            ("ge", Relation::AtLeast),
            ("lt", Relation::Below),
            ("le", Relation::AtMost),
            ("contains", Relation::Contains),
        ];
        let (relation, values) = if let Some(relation) = relations
            .iter()
            .find_map(|(word, relation)| self.take(word).map(|_| *relation))
        {
            (relation, vec![self.value()?])
        } else if self.take("in").is_some() {
            (Relation::Equal, self.set()?)
        } else if self.take("not").is_some() {
            self.take("in").ok_or_else(|| self.expected("`in`"))?;
            (Relation::Unequal, self.set()?)
        } else {
            (Relation::Exists, Vec::new())
        };
        let comparison = FilterComparison {
            field,
            relation,
            values,
        };
        bind::bind(&comparison, self.capture, self.game)
    }

    fn value(&mut self) -> Result<Token<'a>, FilterError> {
        self.tokens
            .next_if(|token| token.kind != TokenKind::Sign)
            .ok_or_else(|| self.expected("a value"))
    }

    fn set(&mut self) -> Result<Vec<Token<'a>>, FilterError> {
        self.take("{").ok_or_else(|| self.expected("`{`"))?;
        let mut values = vec![self.value()?];
        while self.take("}").is_none() {
            self.take(",");
            values.push(self.value().map_err(|_| self.expected("a value or `}`"))?);
        }
        Ok(values)
    }
}
