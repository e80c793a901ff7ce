//! Numbers, strings, bytes, intervals and type names.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;

use super::Parser;
use super::tokens::{TokenKind, split_suffix};
use crate::cast::CastMode;
use crate::column::Kind;
use crate::interval::Interval;
use crate::resolve::{IntervalFields, IntervalUnit};
use crate::{Error, Result, types};

impl Parser<'_> {
    /// A literal, if one comes next.
    pub(super) fn literal(&mut self) -> Result<Option<Kind>> {
        let (token, following) = (self.peek(), self.peek_at(1));
        let locate = |error| token.position.locate(error);
        let value = match token.kind {
            TokenKind::Number => number(self.advance().text).map_err(locate)?,
            TokenKind::Bytes => bytes(self.advance().text).map_err(locate)?,
            TokenKind::Text => ScalarValue::from(self.string()?),
            // The sign is part of the number, so that -2147483648 is an INT.
            _ if following.kind == TokenKind::Number && self.eat("-") => {
                number(&format!("-{}", self.advance().text)).map_err(locate)?
            }
            _ if self.eat("NULL") => ScalarValue::Null,
            _ if self.eat("TRUE") => ScalarValue::from(true),
            _ if self.eat("FALSE") => ScalarValue::from(false),
            _ if self.sees("INTERVAL") && self.sees_interval_amount(1) => {
                let (interval, fields) = self.interval()?;
                return Ok(Some(Kind::Interval(fields.value(interval).map_err(locate)?, fields)));
            }
            _ if following.kind == TokenKind::Text
                && self.sees_any(&["DATE", "TIMESTAMP", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ"]) =>
            {
                let data_type = self.data_type()?;
                return Ok(Some(Kind::TypedText(self.string()?, data_type)));
            }
            _ if following.kind == TokenKind::Text && self.sees("TIME") => {
                return Err(self.unsupported("the TIME type"));
            }
            _ => return Ok(None),
        };
        Ok(Some(Kind::Literal(value)))
    }

    /// One string, or several in a row, which are joined.
    pub(super) fn string(&mut self) -> Result<String> {
        let mut text = self.one_string()?;
        while self.peek().kind == TokenKind::Text {
            text.push_str(&self.one_string()?);
        }
        Ok(text)
    }

    pub(super) fn one_string(&mut self) -> Result<String> {
        if self.peek().kind != TokenKind::Text {
            return Err(self.expected("a string in quotes"));
        }
        Ok(unquote(self.advance().text))
    }

    /// The type after `AS` in a cast, or after `::`.
    pub(super) fn cast_target(&mut self, mode: CastMode) -> Result<Kind> {
        let Some(start) = self.interval_unit_at(1).filter(|_| self.sees("INTERVAL")) else {
            return Ok(Kind::Cast(self.data_type()?, mode));
        };
        let (first, position) = (self.next, self.peek().position);
        let end = self.interval_unit_at(3).filter(|_| self.peek_at(2).is("TO"));
        self.next += if end.is_some() { 4 } else { 2 };
        // This refuses units that make no type.
        types::parse_type(&self.text_since(first)).map_err(|error| position.locate(error))?;
        Ok(Kind::IntervalCast(IntervalFields { start, end: end.unwrap_or(start) }, mode))
    }

    /// Finds where a type ends, and leaves its meaning to [`types::parse_type`].
    pub(super) fn data_type(&mut self) -> Result<DataType> {
        let (first, position) = (self.next, self.peek().position);
        let is_collection = self.sees_any(&["ARRAY", "MAP", "STRUCT"]);
        if self.eat("INTERVAL") {
            if self.interval_unit_at(0).is_some() {
                return Err(self.unsupported("an interval type with units"));
            }
        } else {
            self.identifier().map_err(|_| self.expected("a type"))?;
        }
        if is_collection && self.sees_any(&["<", "<>"]) {
            self.skip_group('<', '>')?;
        } else if self.sees("(") {
            self.skip_group('(', ')')?;
        }
        types::parse_type(&self.text_since(first)).map_err(|error| position.locate(error))
    }

    fn interval_unit_at(&self, ahead: usize) -> Option<IntervalUnit> {
        let token = self.peek_at(ahead);
        (token.kind == TokenKind::Word).then(|| IntervalUnit::parse(token.text))?
    }

    fn sees_interval_amount(&self, ahead: usize) -> bool {
        let token = self.peek_at(ahead);
        let amount = ahead + usize::from(token.is("-") || token.is("+"));
        match self.peek_at(amount).kind {
            TokenKind::Text if ahead == 1 => true,
            TokenKind::Text | TokenKind::Number => {
                (ahead == 1 && amount == 1) || self.interval_unit_at(amount + 1).is_some()
            }
            _ => false,
        }
    }

    /// `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1 day 2 hours'` or `INTERVAL '1 02' DAY TO HOUR`.
    pub(super) fn interval(&mut self) -> Result<(Interval, IntervalFields)> {
        let position = self.peek().position;
        self.expect("INTERVAL")?;
        let mut phrase = String::new();
        loop {
            let negative = self.eat_any(&["-", "+"]) == Some("-");
            let is_text = self.peek().kind == TokenKind::Text;
            let mut amount = match self.peek().kind {
                TokenKind::Number => self.advance().text.to_owned(),
                _ => self.string()?.trim().to_owned(),
            };
            if negative {
                amount = match amount.strip_prefix('-') {
                    Some(positive) => positive.to_owned(),
                    None => format!("-{}", amount.trim_start_matches('+')),
                };
            }
            match (self.interval_unit_at(0), self.interval_unit_at(2)) {
                (Some(start), Some(end)) if self.peek_at(1).is("TO") => {
                    self.next += 3;
                    phrase = spell_out(&amount, start, end).map_err(|error| position.locate(error))?;
                    break;
                }
                (Some(_), _) => phrase += &format!("{amount} {} ", self.advance().text),
                (None, _) if is_text && !negative => phrase = amount,
                (None, _) => return Err(self.expected("a unit such as SECONDS or DAYS")),
            }
            if !self.sees_interval_amount(0) {
                break;
            }
        }
        let interval = Interval::parse(&phrase).map_err(|error| position.locate(error))?;
        let fields = IntervalFields::spanning(phrase.split_whitespace().filter_map(IntervalUnit::parse));
        Ok((interval, fields.map_err(|error| position.locate(error))?))
    }
}

/// Rewrites `-1 02:03`, from days to minutes, as `-1 DAY -02 HOUR -03 MINUTE`.
fn spell_out(text: &str, start: IntervalUnit, end: IntervalUnit) -> Result<String> {
    let invalid = || Error::parse(format!("'{text}' is not an interval of the form {start} TO {end}"));
    let sign = if text.starts_with('-') { "-" } else { "" };
    let amounts: Vec<&str> = text.strip_prefix(['-', '+']).unwrap_or(text).split([' ', ':', '-']).collect();
    let units: Vec<IntervalUnit> =
        IntervalUnit::ALL.into_iter().filter(|unit| (start..=end).contains(unit)).collect();
    if start >= end || amounts.len() != units.len() {
        return Err(invalid());
    }
    let mut phrase = String::new();
    for (amount, unit) in amounts.into_iter().zip(units) {
        let value: f64 = amount.parse().map_err(|_| invalid())?;
        if unit != start && value >= f64::from(unit.per_larger_unit()) {
            return Err(invalid());
        }
        phrase += &format!("{sign}{amount} {unit} ");
    }
    Ok(phrase)
}

fn number(text: &str) -> Result<ScalarValue> {
    let (digits, suffix) = split_suffix(text);
    let double = || digits.parse().ok().filter(|value: &f64| value.is_finite()).map(ScalarValue::from);
    let value = match suffix.to_ascii_uppercase().as_str() {
        "Y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "S" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "L" => digits.parse::<i64>().ok().map(ScalarValue::from),
        "F" => digits.parse().ok().filter(|value: &f32| value.is_finite()).map(ScalarValue::from),
        "D" => double(),
        "BD" => decimal(digits),
        _ if digits.contains(['e', 'E']) => double(),
        _ => (digits.parse::<i32>().ok().map(ScalarValue::from))
            .or_else(|| digits.parse::<i64>().ok().map(ScalarValue::from))
            .or_else(|| decimal(digits)),
    };
    value.ok_or_else(|| Error::parse(format!("the number {text:.60} does not fit its type")))
}

/// A decimal with just the precision and scale that its digits need.
fn decimal(text: &str) -> Option<ScalarValue> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.parse().ok()?)?;
    let unscaled = format!("{whole}{fraction}").parse::<i128>().ok()?;
    let unscaled = unscaled.checked_mul(10_i128.checked_pow(scale.min(0).unsigned_abs())?)?;
    let scale = i8::try_from(scale.max(0)).ok()?;
    let digits = u8::try_from(unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) + 1).ok()?;
    let precision = digits.max(scale.unsigned_abs());
    (precision <= DECIMAL128_MAX_PRECISION).then_some(ScalarValue::Decimal128(
        Some(unscaled),
        precision,
        scale,
    ))
}

fn bytes(literal: &str) -> Result<ScalarValue> {
    let digits: Option<Vec<u32>> = unquote(&literal[1..]).chars().map(|digit| digit.to_digit(16)).collect();
    let digits = digits.ok_or_else(|| Error::parse("a binary literal takes only hexadecimal digits"))?;
    let bytes =
        digits.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, digit| byte * 16 + *digit as u8));
    Ok(ScalarValue::Binary(Some(bytes.collect())))
}

fn unquote(literal: &str) -> String {
    let quoted = literal.trim_start_matches(['r', 'R']);
    let body = quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default();
    if quoted.len() < literal.len() {
        return body.to_owned();
    }
    // UTF-16, because a character may be written as two \u escapes.
    let mut units: Vec<u16> = Vec::with_capacity(body.len());
    let mut characters = body.chars();
    while let Some(mut character) = characters.next() {
        if quoted.starts_with(character) {
            characters.next();
        } else if character == '\\' {
            let rest = characters.as_str();
            if let Some((code, length)) = numeric_escape(rest) {
                characters = rest[length..].chars();
                if let Ok(unit) = u16::try_from(code) {
                    units.push(unit);
                    continue;
                }
                character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            } else {
                character = match characters.next().unwrap_or('\\') {
                    '0' => '\0',
                    'b' => '\u{8}',
                    'n' => '\n',
                    'r' => '\r',
                    't' => '\t',
                    'Z' => '\u{1a}',
                    // The backslash stays, for LIKE to see.
                    wildcard @ ('%' | '_') => {
                        units.push(u16::from(b'\\'));
                        wildcard
                    }
                    other => other,
                };
            }
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// The code and the length of the `u0041`, `U00000041` or `101` that follows a backslash.
fn numeric_escape(text: &str) -> Option<(u32, usize)> {
    let (digits, radix) = match text.chars().next()? {
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        '0' | '1' => (0..3, 8),
        _ => return None,
    };
    let code = text
        .get(digits.clone())?
        .chars()
        .try_fold(0, |code, digit| Some(code * radix + digit.to_digit(radix)?));
    Some((code?, digits.end))
}
