//! Splits SQL into slices of its text, following Spark where sqlparser's tokenizer differs.

use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token as Lexeme, Tokenizer};

use super::Position;
use crate::limits::MAX_SQL_BYTES;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A keyword or a bare name.
    Word,
    /// A name in backticks.
    Quoted,
    /// A number with its type suffix.
    Number,
    /// Text in quotes, with its `r` prefix if it is raw.
    Text,
    /// `X'4F4B'`.
    Bytes,
    Symbol,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: TokenKind,
    pub(super) text: &'a str,
    pub(super) offset: usize,
    pub(super) position: Position,
}

impl Token<'_> {
    pub(super) fn is(&self, word: &str) -> bool {
        matches!(self.kind, TokenKind::Word | TokenKind::Symbol) && self.text.eq_ignore_ascii_case(word)
    }

    pub(super) fn end(&self) -> usize {
        self.offset + self.text.len()
    }

    pub(super) fn identifier(&self) -> Option<String> {
        match self.kind {
            TokenKind::Word => Some(self.text.to_owned()),
            TokenKind::Quoted => Some(self.text.get(1..self.text.len() - 1)?.replace("``", "`")),
            _ => None,
        }
    }
}

#[derive(Debug)]
struct SparkTokens;

impl Dialect for SparkTokens {
    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }

    /// Keeps `7S`, `2.5F` and `1st_place` in one piece.
    fn supports_numeric_prefix(&self) -> bool {
        true
    }
}

/// The tokens, without white space, comments and hints, and a marker for the end.
pub(super) fn tokenize(sql: &str) -> Result<(Vec<Token<'_>>, Token<'_>)> {
    if sql.len() > MAX_SQL_BYTES {
        let limit = MAX_SQL_BYTES >> 20;
        return Err(Error::parse(format!(
            "this SQL is too long: the limit is {limit} MiB; put data in files"
        )));
    }
    let lines = with_line_feeds(sql);
    let lexemes = Tokenizer::new(&SparkTokens, &lines).with_unescape(false).tokenize_with_location();
    let lexemes = lexemes.map_err(|error| {
        position(error.location).locate(Error::parse(format!("syntax error: {}", error.message)))
    })?;
    let mut cursor = Cursor { rest: &lines, offset: 0, location: Location::new(1, 1) };
    let mut tokens: Vec<Token> = Vec::new();
    for lexeme in lexemes {
        let (offset, end) = (cursor.seek(lexeme.span.start), cursor.seek(lexeme.span.end));
        let text = sql.get(offset..end).unwrap_or_default();
        let kind = match lexeme.token {
            Lexeme::Whitespace(_) => continue,
            Lexeme::Word(word) if word.quote_style.is_some() => TokenKind::Quoted,
            Lexeme::Word(_) if is_suffixed_number(text) => TokenKind::Number,
            Lexeme::Word(_) => TokenKind::Word,
            Lexeme::Number(..) => TokenKind::Number,
            Lexeme::SingleQuotedString(_) | Lexeme::DoubleQuotedString(_) => TokenKind::Text,
            Lexeme::HexStringLiteral(_) if text.ends_with('\'') => TokenKind::Bytes,
            _ => TokenKind::Symbol,
        };
        // sqlparser splits `r'raw'`, `1e3D` and `>>>` in two.
        if let Some(last) = tokens.last_mut().filter(|last| last.end() == offset) {
            let joined = sql.get(last.offset..end).unwrap_or_default();
            if kind == TokenKind::Text && last.is("r") {
                (last.kind, last.text) = (TokenKind::Text, joined);
                continue;
            }
            if (last.kind == TokenKind::Number && is_suffixed_number(joined)) || joined == ">>>" {
                last.text = joined;
                continue;
            }
        }
        tokens.push(Token { kind, text, offset, position: position(lexeme.span.start) });
    }
    Ok((
        tokens,
        Token { kind: TokenKind::End, text: "", offset: sql.len(), position: position(cursor.location) },
    ))
}

/// A carriage return alone ends a line too, and so a comment. Every offset stays as it is.
pub(crate) fn with_line_feeds(sql: &str) -> String {
    sql.replace("\r\n", " \n").replace('\r', "\n")
}

/// The digits of a number, and the letters after them.
pub(super) fn split_suffix(number: &str) -> (&str, &str) {
    number.split_at(number.trim_end_matches(|character: char| character.is_ascii_alphabetic()).len())
}

fn is_suffixed_number(text: &str) -> bool {
    let (digits, suffix) = split_suffix(text);
    ["Y", "S", "L", "F", "D", "BD"].iter().any(|known| known.eq_ignore_ascii_case(suffix))
        && digits.parse::<f64>().is_ok()
}

fn position(location: Location) -> Position {
    Position { line: location.line, column: location.column }
}

/// Turns sqlparser's lines and columns, which must come in order, into byte offsets.
struct Cursor<'a> {
    rest: &'a str,
    offset: usize,
    location: Location,
}

impl Cursor<'_> {
    fn seek(&mut self, target: Location) -> usize {
        let mut characters = self.rest.chars();
        while self.location < target
            && let Some(character) = characters.next()
        {
            self.offset += character.len_utf8();
            self.location = match character {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.rest = characters.as_str();
        self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_end_of_a_line_ends_a_comment_and_stays_in_a_string() {
        for end in ["\n", "\r\n", "\r"] {
            let sql = format!("1 -- a{end}+ 'b{end}'");
            let tokens = tokenize(&sql).unwrap().0;
            let found = Vec::from_iter(tokens.iter().map(|token| (token.text, token.position.line)));
            assert_eq!(found, [("1", 1), ("+", 2), (&format!("'b{end}'")[..], 2)]);
        }
    }
}
