//! Cuts JSON text into tokens, without allocating, under the lenient syntax that Spark's options allow.

use super::MAX_DEPTH;
use super::encode::push_quoted;
use crate::cast::spell::push_float;

/// Departures from standard JSON, each switched by the option `allow...` of a like name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Syntax {
    pub(super) comments: bool,
    pub(super) unquoted_names: bool,
    pub(super) single_quotes: bool,
    pub(super) leading_zeros: bool,
    pub(super) non_numeric_numbers: bool,
    pub(super) any_escape: bool,
    pub(super) control_characters: bool,
}

/// Why text is not JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum SyntaxError {
    #[error("expected a value")]
    Value,
    #[error("expected a name in quotes and a colon")]
    Name,
    #[error("expected a comma or a closing bracket")]
    Separator,
    #[error("the number is malformed")]
    Number,
    #[error("the string is not closed")]
    OpenString,
    #[error("the string has an unknown escape (see the option `allowBackslashEscapingAnyCharacter`)")]
    Escape,
    #[error("the string has a raw control character (see the option `allowUnquotedControlChars`)")]
    Control,
    #[error("it is nested more than {MAX_DEPTH} deep")]
    Depth,
}

pub(super) type Scan<T> = Result<T, SyntaxError>;

/// A whole scalar, or the opening bracket of a container.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    Null,
    Boolean(bool),
    Integer(&'a str),
    Float(&'a str),
    String(Quoted<'a>),
    Array,
    Object,
}

/// What stands between a string's quotes. Its escapes are known to be valid.
#[derive(Clone, Copy)]
pub(super) struct Quoted<'a> {
    raw: &'a str,
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    /// The string's value, which is built in `scratch` only if it has escapes.
    #[inline]
    pub(super) fn text<'s>(self, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if !self.has_escapes {
            return self.raw;
        }
        scratch.clear();
        self.unescape(scratch);
        scratch
    }

    #[inline]
    pub(super) fn append_to(self, out: &mut String) {
        if self.has_escapes { self.unescape(out) } else { out.push_str(self.raw) }
    }

    fn unescape(self, out: &mut String) {
        let mut rest = self.raw;
        while let Some(backslash) = rest.find('\\') {
            out.push_str(&rest[..backslash]);
            rest = &rest[backslash..];
            if rest.starts_with("\\u") {
                let units = std::iter::from_fn(|| {
                    let (digits, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
                    rest = after;
                    u16::from_str_radix(digits, 16).ok()
                });
                // Java writes half a surrogate pair as a question mark.
                out.extend(char::decode_utf16(units).map(|c| c.unwrap_or('?')));
                continue;
            }
            let mut chars = rest[1..].chars();
            out.extend(chars.next().map(|c| match c {
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            }));
            rest = chars.as_str();
        }
        out.push_str(rest);
    }
}

/// A position in a document. After an opening token, call [`Self::next_element`] or [`Self::next_member`]
/// before each item, until it returns false.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
    depth: usize,
    /// Whether the last thing read was an opening bracket, after which no comma is due.
    just_opened: bool,
    syntax: Syntax,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, position: 0, depth: 0, just_opened: false, syntax }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// The text from an earlier position up to this one.
    pub(super) fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.position]
    }

    /// Moves past white space and comments, and gives the next byte.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte()? {
                b' ' | b'\t' | b'\r' | b'\n' => self.position += 1,
                b'/' if self.syntax.comments && self.skip_comment() => {}
                byte => return Some(byte),
            }
        }
    }

    /// Moves past `expected` if the text goes on with exactly that.
    #[inline]
    pub(super) fn eat(&mut self, expected: &str) -> bool {
        let found = self.text.as_bytes()[self.position..].starts_with(expected.as_bytes());
        if found {
            self.position += expected.len();
        }
        found
    }

    #[inline(always)]
    pub(super) fn token(&mut self) -> Scan<Token<'a>> {
        match self.peek() {
            Some(b'"') => self.string(b'"').map(Token::String),
            Some(b'0'..=b'9' | b'-') => self.number(),
            Some(b'{') => self.open(Token::Object),
            Some(b'[') => self.open(Token::Array),
            Some(b'n') if self.eat("null") => Ok(Token::Null),
            Some(b't') if self.eat("true") => Ok(Token::Boolean(true)),
            Some(b'f') if self.eat("false") => Ok(Token::Boolean(false)),
            _ => self.lenient_token(),
        }
    }

    #[inline]
    pub(super) fn next_element(&mut self) -> Scan<bool> {
        self.next_item(b']')
    }

    #[inline]
    pub(super) fn next_member(&mut self) -> Scan<bool> {
        self.next_item(b'}')
    }

    /// Reads a member's name and the colon after it.
    pub(super) fn name(&mut self) -> Scan<Quoted<'a>> {
        let name = match self.peek() {
            Some(b'"') => self.string(b'"')?,
            Some(b'\'') if self.syntax.single_quotes => self.string(b'\'')?,
            _ => {
                let rest = &self.text[self.position..];
                let length = rest.find(|c: char| !c.is_alphanumeric() && !"_$@#*+-".contains(c)).unwrap_or(0);
                if !self.syntax.unquoted_names || length == 0 {
                    return Err(SyntaxError::Name);
                }
                self.position += length;
                Quoted { raw: &rest[..length], has_escapes: false }
            }
        };
        self.peek();
        if self.eat(":") { Ok(name) } else { Err(SyntaxError::Name) }
    }

    /// Moves past the next value, checking its syntax.
    pub(super) fn skip_value(&mut self) -> Scan<()> {
        let token = self.token()?;
        self.skip_rest(token)
    }

    /// Moves past the rest of the value that starts with `token`.
    #[inline]
    pub(super) fn skip_rest(&mut self, token: Token) -> Scan<()> {
        match token {
            Token::Array => {
                while self.next_element()? {
                    self.skip_value()?;
                }
            }
            Token::Object => {
                while self.next_member()? {
                    self.name()?;
                    self.skip_value()?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Appends the next value as strict JSON: its own text, unless that needs a lenient option.
    pub(super) fn copy_value(&mut self, out: &mut String) -> Scan<()> {
        let (mut strictly, start) = (Self { syntax: Syntax::default(), ..*self }, self.position);
        if strictly.skip_value().is_ok() {
            self.skip_value()?;
            out.push_str(self.since(start).trim_start());
            return Ok(());
        }
        let token = self.token()?;
        self.copy_rest(token, out)
    }

    /// Appends the value that starts with `token` as Spark rewrites it: with no white space, and with numbers
    /// and escapes in their usual spelling.
    pub(super) fn copy_rest(&mut self, token: Token, out: &mut String) -> Scan<()> {
        match token {
            Token::Null => out.push_str("null"),
            Token::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
            Token::Integer(digits) => out.push_str(digits),
            Token::Float(text) => {
                let value: f64 = text.parse().map_err(|_| SyntaxError::Number)?;
                let quote = if value.is_finite() { "" } else { "\"" };
                out.push_str(quote);
                push_float(out, value);
                out.push_str(quote);
            }
            Token::String(string) => push_quoted(out, string.text(&mut String::new())),
            Token::Array | Token::Object => {
                let is_object = matches!(token, Token::Object);
                let (opening, closing) = if is_object { (b'{', b'}') } else { (b'[', b']') };
                out.push(opening.into());
                let first = out.len();
                while self.next_item(closing)? {
                    if out.len() > first {
                        out.push(',');
                    }
                    if is_object {
                        push_quoted(out, self.name()?.text(&mut String::new()));
                        out.push(':');
                    }
                    let token = self.token()?;
                    self.copy_rest(token, out)?;
                }
                out.push(closing.into());
            }
        }
        Ok(())
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.position).copied()
    }

    #[inline]
    fn open(&mut self, token: Token<'a>) -> Scan<Token<'a>> {
        if self.depth == MAX_DEPTH {
            return Err(SyntaxError::Depth);
        }
        (self.position, self.depth, self.just_opened) = (self.position + 1, self.depth + 1, true);
        Ok(token)
    }

    #[inline]
    fn next_item(&mut self, closing: u8) -> Scan<bool> {
        let is_first = std::mem::take(&mut self.just_opened);
        match self.peek() {
            Some(b',') if !is_first => self.position += 1,
            Some(byte) if byte == closing => {
                (self.position, self.depth) = (self.position + 1, self.depth - 1);
                return Ok(false);
            }
            _ if is_first => {}
            _ => return Err(SyntaxError::Separator),
        }
        Ok(true)
    }

    #[inline]
    fn string(&mut self, quote: u8) -> Scan<Quoted<'a>> {
        let (start, mut has_escapes) = (self.position + 1, false);
        self.position = start;
        loop {
            self.position += plain_length(&self.text.as_bytes()[self.position..], quote);
            match self.byte() {
                Some(byte) if byte == quote => break,
                Some(b'\\') => {
                    has_escapes = true;
                    self.skip_escape()?;
                }
                Some(_) if self.syntax.control_characters => self.position += 1,
                Some(_) => return Err(SyntaxError::Control),
                None => return Err(SyntaxError::OpenString),
            }
        }
        let raw = self.since(start);
        self.position += 1;
        Ok(Quoted { raw, has_escapes })
    }

    fn skip_escape(&mut self) -> Scan<()> {
        self.position += match &self.text.as_bytes()[self.position + 1..] {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'u', rest @ ..] if rest.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) => 6,
            [b'\'', ..] if self.syntax.single_quotes => 2,
            [byte, ..] if self.syntax.any_escape && *byte != b'u' => 2,
            _ => return Err(SyntaxError::Escape),
        };
        Ok(())
    }

    #[inline]
    fn number(&mut self) -> Scan<Token<'a>> {
        let start = self.position;
        self.position += usize::from(self.byte() == Some(b'-'));
        let starts_with_zero = self.byte() == Some(b'0');
        match self.digits() {
            Err(_) => {
                self.position = start;
                return self.lenient_token();
            }
            Ok(2..) if starts_with_zero && !self.syntax.leading_zeros => return Err(SyntaxError::Number),
            Ok(_) => {}
        }
        let end_of_whole = self.position;
        if self.byte() == Some(b'.') {
            self.position += 1;
            self.digits()?;
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.position += 1;
            self.position += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits()?;
        }
        let text = self.since(start);
        Ok(if self.position == end_of_whole { Token::Integer(text) } else { Token::Float(text) })
    }

    #[inline]
    fn digits(&mut self) -> Scan<usize> {
        let count = self.text.as_bytes()[self.position..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.position += count;
        if count > 0 { Ok(count) } else { Err(SyntaxError::Number) }
    }

    #[cold]
    fn lenient_token(&mut self) -> Scan<Token<'a>> {
        if self.syntax.single_quotes && self.byte() == Some(b'\'') {
            return self.string(b'\'').map(Token::String);
        }
        let word =
            NON_NUMERIC_NUMBERS.into_iter().find(|word| self.syntax.non_numeric_numbers && self.eat(word));
        word.map(Token::Float).ok_or(SyntaxError::Value)
    }

    #[cold]
    fn skip_comment(&mut self) -> bool {
        let rest = &self.text[self.position..];
        let length = match rest.as_bytes().get(1) {
            Some(b'/') => Some(rest.find('\n').unwrap_or(rest.len())),
            Some(b'*') => rest[2..].find("*/").map(|end| end + 4),
            _ => None,
        };
        length.map(|length| self.position += length).is_some()
    }
}

/// The words that the option `allowNonNumericNumbers` lets stand for a number, with or without quotes.
pub(super) const NON_NUMERIC_NUMBERS: [&str; 6] =
    ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];

/// How many bytes come before the first quote, backslash or control character. It tests eight at a time, which
/// for strings of the usual length beats setting up a vector search.
#[inline]
pub(super) fn plain_length(bytes: &[u8], quote: u8) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // Sets the top bit of the first byte that is below the limit. Later bytes may be marked wrongly.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = equal(word, quote) | equal(word, b'\\') | below(word, b' ');
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte != quote && byte != b'\\' && byte >= b' ').count()
}
