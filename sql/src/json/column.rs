//! Columns that fill themselves from a scanner. Unlike Arrow's builders they can take values back, so a record
//! needs only one pass even if it turns out to be malformed at its last byte.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array, ListArray,
    MapArray, NullArray, StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, IntervalUnit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::ReadOptions;
use super::encode::push_quoted;
use super::scanner::{NON_NUMERIC_NUMBERS, Scan, Scanner, Token};
use crate::cast::{parse_day_time, parse_decimal, parse_year_month};
use crate::datetime::MICROS_PER_SECOND;
use crate::types::{map_types, type_ddl};
use crate::{Error, Result};

/// How many members of an object have their names remembered for the next one.
const REMEMBERED_MEMBERS: usize = 1024;

/// What the columns of one decoder share.
pub(super) struct Context {
    pub(super) options: ReadOptions,
    /// If so, a value read into a `STRING` keeps its own text, which `from_json` rewrites, and near misses are noted.
    pub(super) reads_a_file: bool,
    /// The first value in this record that did not fit its column.
    pub(super) mismatch: Option<Mismatch>,
    /// Whether a member was passed over because no column has its name.
    pub(super) has_skipped: bool,
    /// A column's name, and that of a member which differs from it only in letter case or punctuation.
    pub(super) near_miss: Option<(String, String)>,
    pub(super) scratch: String,
}

impl Context {
    /// Whether a value has been passed over, or has not fitted, since the last call.
    pub(super) fn take_losses(&mut self) -> bool {
        self.mismatch.take().is_some() | take(&mut self.has_skipped)
    }
}

#[derive(Debug)]
pub(super) struct Mismatch {
    pub(super) column: Arc<Field>,
    pub(super) span: std::ops::Range<usize>,
}

pub(super) struct Column {
    /// Named by its path from the record.
    field: Arc<Field>,
    valid: Vec<bool>,
    values: Values,
}

/// One entry a row. The `ends` are where each row stops in the data below.
enum Values {
    Null,
    Boolean(Vec<bool>),
    /// Integers, dates, timestamps and intervals, narrowed when the column is finished.
    Integer(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal {
        values: Vec<i128>,
        precision: u8,
        scale: i8,
    },
    String {
        ends: Vec<usize>,
        text: String,
    },
    Binary {
        ends: Vec<usize>,
        bytes: Vec<u8>,
    },
    List {
        ends: Vec<usize>,
        elements: Box<Column>,
    },
    Map {
        ends: Vec<usize>,
        keys: Box<Column>,
        values: Box<Column>,
    },
    Struct(Members),
}

struct Members {
    columns: Vec<Column>,
    by_name: HashMap<String, usize>,
    /// The text up to the colon of each member of the last object, and the column that it led to. Records
    /// nearly always repeat it, which spares scanning and hashing their names.
    expected: Vec<(String, Option<usize>)>,
}

impl Column {
    pub(super) fn new(path: &str, data_type: &DataType) -> Result<Self> {
        let unsupported = || {
            let type_ddl = type_ddl(data_type);
            Error::analysis(format!(
                "JSON cannot hold {type_ddl}; read it as STRING, or MAP<STRING, ...> for a map"
            ))
        };
        let child = |data_type| Self::new(path, data_type).map(Box::new);
        let values = match data_type {
            DataType::Null => Values::Null,
            DataType::Boolean => Values::Boolean(Vec::new()),
            DataType::Float32 => Values::Float(Vec::new()),
            DataType::Float64 => Values::Double(Vec::new()),
            &DataType::Decimal128(precision, scale) => {
                Values::Decimal { values: Vec::new(), precision, scale }
            }
            DataType::Utf8 => Values::String { ends: Vec::new(), text: String::new() },
            DataType::Binary => Values::Binary { ends: Vec::new(), bytes: Vec::new() },
            DataType::List(item) => Values::List { ends: Vec::new(), elements: child(item.data_type())? },
            DataType::Map(..) => {
                let (key, value) =
                    map_types(data_type).filter(|(key, _)| key.is_string()).ok_or_else(unsupported)?;
                Values::Map { ends: Vec::new(), keys: child(key)?, values: child(value)? }
            }
            DataType::Struct(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                let columns =
                    fields.iter().map(|f| Self::new(&format!("{path}{dot}{}", f.name()), f.data_type()));
                Values::Struct(Members {
                    columns: columns.collect::<Result<_>>()?,
                    by_name: fields.iter().map(|field| field.name().clone()).zip(0..).collect(),
                    expected: Vec::new(),
                })
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => return Err(unsupported()),
            _ if data_type.is_signed_integer() || data_type.is_temporal() => Values::Integer(Vec::new()),
            _ => return Err(unsupported()),
        };
        Ok(Self { field: Arc::new(Field::new(path, data_type.clone(), true)), valid: Vec::new(), values })
    }

    pub(super) fn len(&self) -> usize {
        self.valid.len()
    }

    /// Reads the next value as one more row. A value that does not fit gives a null, and false.
    /// After a syntax error the column is half written, and must be truncated.
    pub(super) fn read(&mut self, scanner: &mut Scanner, context: &mut Context) -> Scan<bool> {
        scanner.peek();
        let start = scanner.position();
        let token = scanner.token()?;
        let fits = match (&mut self.values, token) {
            (_, Token::Null) => {
                self.push_null();
                return Ok(true);
            }
            (Values::String { ends, text }, _) => {
                match token {
                    Token::String(string) => string.append_to(text),
                    _ if context.reads_a_file => {
                        scanner.skip_rest(token)?;
                        text.push_str(scanner.since(start));
                    }
                    _ => scanner.copy_rest(token, text)?,
                }
                ends.push(text.len());
                true
            }
            (Values::Struct(members), Token::Object) => {
                members.read(self.valid.len(), scanner, context)?;
                true
            }
            (Values::List { ends, elements }, Token::Array) => {
                let mut fits = true;
                while scanner.next_element()? {
                    fits &= elements.read(scanner, context)?;
                }
                ends.push(elements.len());
                fits
            }
            (Values::Map { ends, keys, values }, Token::Object) => {
                let mut fits = true;
                while scanner.next_member()? {
                    keys.push_text(scanner.name()?.text(&mut context.scratch));
                    fits &= values.read(scanner, context)?;
                }
                ends.push(keys.len());
                fits
            }
            (_, Token::Array | Token::Object) => {
                scanner.skip_rest(token)?;
                false
            }
            _ => self.push_scalar(token, context).is_some(),
        };
        if fits {
            self.valid.push(true);
        } else {
            self.truncate(self.len());
            self.push_null();
            let span = start..scanner.position();
            context.mismatch.get_or_insert_with(|| Mismatch { column: Arc::clone(&self.field), span });
        }
        Ok(fits)
    }

    #[inline]
    fn push_scalar(&mut self, token: Token, context: &mut Context) -> Option<()> {
        let scratch = &mut context.scratch;
        match (&mut self.values, token) {
            (Values::Integer(values), _) => values.push(integer(self.field.data_type(), token, context)?),
            (Values::Double(values), _) => values.push(float_text(token, context)?.parse().ok()?),
            (Values::Float(values), _) => values.push(float_text(token, context)?.parse().ok()?),
            (Values::Boolean(values), Token::Boolean(value)) => values.push(value),
            (Values::Decimal { values, precision, scale }, Token::Integer(text) | Token::Float(text)) => {
                values.push(parse_decimal(text, *precision, *scale)?);
            }
            (Values::Decimal { values, precision, scale }, Token::String(string)) => {
                scratch.clear();
                string.append_to(scratch);
                scratch.retain(|c| c != ',');
                values.push(parse_decimal(scratch, *precision, *scale)?);
            }
            (Values::Binary { ends, bytes }, Token::String(string)) => {
                BASE64_STANDARD.decode_vec(string.text(scratch), bytes).ok()?;
                ends.push(bytes.len());
            }
            _ => return None,
        }
        Some(())
    }

    /// Appends, as JSON, whatever [`read`](Self::read) loses of the next value, and says whether that is anything.
    ///
    /// Of an object read as a struct, that is an object of its lost members. Any other value is appended whole.
    pub(super) fn rescue(
        &mut self,
        scanner: &mut Scanner,
        context: &mut Context,
        out: &mut String,
    ) -> Scan<bool> {
        let (mut again, rows) = (*scanner, self.len());
        let (Values::Struct(members), Some(b'{')) = (&mut self.values, scanner.peek()) else {
            context.take_losses();
            let outcome = self.read(scanner, context);
            self.truncate(rows);
            let is_lost = outcome.map(|_| context.take_losses())?;
            return if is_lost { again.copy_value(out).map(|()| true) } else { Ok(false) };
        };
        scanner.token()?;
        let start = out.len();
        while scanner.next_member()? {
            let (before, name) = (out.len(), scanner.name()?.text(&mut context.scratch).to_owned());
            out.push(if before == start { '{' } else { ',' });
            push_quoted(out, &name);
            out.push(':');
            match members.by_name.get(&name).and_then(|&index| members.columns.get_mut(index)) {
                Some(column) => {
                    if !column.rescue(scanner, context, out)? {
                        out.truncate(before);
                    }
                }
                None => scanner.copy_value(out)?,
            }
        }
        out.extend((out.len() > start).then_some('}'));
        Ok(out.len() > start)
    }

    /// Adds a row to a `STRING` column.
    pub(super) fn push_text(&mut self, value: &str) {
        if let Values::String { ends, text } = &mut self.values {
            text.push_str(value);
            ends.push(text.len());
            self.valid.push(true);
        }
    }

    pub(super) fn push_null(&mut self) {
        self.valid.push(false);
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(values) => values.push(false),
            Values::Integer(values) => values.push(0),
            Values::Float(values) => values.push(0.0),
            Values::Double(values) => values.push(0.0),
            Values::Decimal { values, .. } => values.push(0),
            Values::String { ends, .. }
            | Values::Binary { ends, .. }
            | Values::List { ends, .. }
            | Values::Map { ends, .. } => ends.push(ends.last().copied().unwrap_or(0)),
            Values::Struct(members) => members.columns.iter_mut().for_each(Self::push_null),
        }
    }

    /// Adds the row that stands for a malformed record: a struct of nulls, or else a null.
    pub(super) fn push_blank(&mut self) {
        self.push_null();
        if let (Values::Struct(_), Some(valid)) = (&self.values, self.valid.last_mut()) {
            *valid = true;
        }
    }

    /// Takes the field at `index` of a struct out of reach of the data, and gives it to the caller to fill.
    pub(super) fn reserved_member(&mut self, index: usize) -> Option<&mut Self> {
        let Values::Struct(members) = &mut self.values else { return None };
        let column = members.columns.get_mut(index)?;
        members.by_name.remove(column.field.name());
        Some(column)
    }

    /// Keeps the first `rows` rows, and drops whatever was written after them.
    pub(super) fn truncate(&mut self, rows: usize) {
        let end = |ends: &mut Vec<usize>| {
            ends.truncate(rows);
            ends.last().copied().unwrap_or(0)
        };
        self.valid.truncate(rows);
        match &mut self.values {
            Values::Null => {}
            Values::Boolean(values) => values.truncate(rows),
            Values::Integer(values) => values.truncate(rows),
            Values::Float(values) => values.truncate(rows),
            Values::Double(values) => values.truncate(rows),
            Values::Decimal { values, .. } => values.truncate(rows),
            Values::String { ends, text } => text.truncate(end(ends)),
            Values::Binary { ends, bytes } => bytes.truncate(end(ends)),
            Values::List { ends, elements } => elements.truncate(end(ends)),
            Values::Map { ends, keys, values } => {
                keys.truncate(end(ends));
                values.truncate(keys.len());
            }
            Values::Struct(members) => members.columns.iter_mut().for_each(|column| column.truncate(rows)),
        }
    }

    /// Hands over the rows, leaving the column empty.
    pub(super) fn finish(&mut self) -> Result<ArrayRef> {
        let (data_type, rows) = (self.field.data_type(), self.valid.len());
        let nulls = self.valid.contains(&false).then(|| NullBuffer::new(bits(&self.valid)));
        self.valid.clear();
        Ok(match (&mut self.values, data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(bits(&take(values)), nulls)),
            (Values::Integer(values), DataType::Timestamp(_, zone)) => Arc::new(
                TimestampMicrosecondArray::new(renew(values).into(), nulls).with_timezone_opt(zone.clone()),
            ),
            (Values::Integer(values), DataType::Date32 | DataType::Interval(_)) => {
                cast(&cast(&Int64Array::new(renew(values).into(), nulls), &DataType::Int32)?, data_type)?
            }
            (Values::Integer(values), _) => cast(&Int64Array::new(renew(values).into(), nulls), data_type)?,
            (Values::Float(values), _) => Arc::new(Float32Array::new(renew(values).into(), nulls)),
            (Values::Double(values), _) => Arc::new(Float64Array::new(renew(values).into(), nulls)),
            (Values::Decimal { values, .. }, _) => {
                Arc::new(Decimal128Array::new(renew(values).into(), nulls).with_data_type(data_type.clone()))
            }
            (Values::String { ends, text }, _) => {
                let bytes = std::mem::replace(text, String::with_capacity(text.len() * 9 / 8)).into_bytes();
                Arc::new(StringArray::try_new(offsets(ends)?, bytes.into(), nulls)?)
            }
            (Values::Binary { ends, bytes }, _) => {
                Arc::new(BinaryArray::try_new(offsets(ends)?, renew(bytes).into(), nulls)?)
            }
            (Values::List { ends, elements }, DataType::List(item)) => {
                Arc::new(ListArray::try_new(Arc::clone(item), offsets(ends)?, elements.finish()?, nulls)?)
            }
            (Values::Map { ends, keys, values }, DataType::Map(entry, sorted))
                if let DataType::Struct(pair) = entry.data_type() =>
            {
                let entries =
                    StructArray::try_new(pair.clone(), vec![keys.finish()?, values.finish()?], None)?;
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets(ends)?, entries, nulls, *sorted)?)
            }
            (Values::Struct(members), DataType::Struct(fields)) => {
                let columns = members.columns.iter_mut().map(Self::finish).collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
            }
            _ => Arc::new(NullArray::new(rows)),
        })
    }
}

impl Members {
    /// Reads the members of an opened object into row `row`. One that does not fit leaves the others intact.
    #[inline]
    fn read(&mut self, row: usize, scanner: &mut Scanner, context: &mut Context) -> Scan<()> {
        let (mut place, mut filled) = (0, 0);
        while scanner.next_member()? {
            let index = match self.expected.get(place) {
                Some((text, index)) if scanner.eat(text) => *index,
                _ => self.look_up_name(place, scanner, context)?,
            };
            place += 1;
            let Some(column) = index.and_then(|index| self.columns.get_mut(index)) else {
                context.has_skipped = true;
                scanner.skip_value()?;
                continue;
            };
            // Of two members with one name, the last counts.
            if column.len() > row {
                column.truncate(row);
            } else {
                filled += 1;
            }
            column.read(scanner, context)?;
        }
        // A column that got a value was not missed, whatever other member resembles it.
        context.near_miss.take_if(|(name, _)| {
            self.by_name.get(name).is_some_and(|index| self.columns[*index].len() > row)
        });
        if filled < self.columns.len() {
            self.columns.iter_mut().filter(|column| column.len() == row).for_each(Column::push_null);
        }
        Ok(())
    }

    fn look_up_name(
        &mut self,
        place: usize,
        scanner: &mut Scanner,
        context: &mut Context,
    ) -> Scan<Option<usize>> {
        let start = scanner.position();
        let key = scanner.name()?.text(&mut context.scratch);
        let index = self.by_name.get(key).copied();
        if index.is_none() && context.reads_a_file && context.near_miss.is_none() {
            let name = self.by_name.keys().find(|name| letters(name).eq(letters(key)));
            context.near_miss = name.map(|name| (name.clone(), key.into()));
        }
        if let Some(expected) = self.expected.get_mut(place) {
            scanner.since(start).clone_into(&mut expected.0);
            expected.1 = index;
        } else if place < REMEMBERED_MEMBERS {
            self.expected.push((scanner.since(start).to_owned(), index));
        }
        Ok(index)
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase)
}

#[inline]
fn integer(data_type: &DataType, token: Token, context: &mut Context) -> Option<i64> {
    let formats = &context.options.formats;
    match token {
        Token::Integer(digits) => {
            let value: i64 = digits.parse().ok()?;
            match data_type {
                DataType::Int64 => Some(value),
                DataType::Int32 => i32::try_from(value).ok().map(i64::from),
                DataType::Int16 => i16::try_from(value).ok().map(i64::from),
                DataType::Int8 => i8::try_from(value).ok().map(i64::from),
                DataType::Timestamp(_, Some(_)) => value.checked_mul(MICROS_PER_SECOND),
                _ => None,
            }
        }
        Token::String(string) => {
            let text = string.text(&mut context.scratch);
            match data_type {
                DataType::Timestamp(_, Some(_)) => formats.parse_timestamp(text),
                DataType::Timestamp(_, None) => formats.parse_timestamp_ntz(text),
                DataType::Date32 => formats.parse_date(text).map(i64::from),
                DataType::Duration(_) => parse_day_time(text),
                DataType::Interval(_) => parse_year_month(text).map(i64::from),
                _ => None,
            }
        }
        _ => None,
    }
}

#[inline]
fn float_text<'a>(token: Token<'a>, context: &'a mut Context) -> Option<&'a str> {
    match token {
        Token::Integer(text) | Token::Float(text) => Some(text),
        Token::String(string) if context.options.syntax.non_numeric_numbers => {
            Some(string.text(&mut context.scratch)).filter(|text| NON_NUMERIC_NUMBERS.contains(text))
        }
        _ => None,
    }
}

/// Takes the values, leaving room for as many again.
fn renew<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len()))
}

fn bits(flags: &[bool]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |index| flags[index])
}

fn offsets(ends: &mut Vec<usize>) -> Result<OffsetBuffer<i32>> {
    if ends.last().is_some_and(|end| i32::try_from(*end).is_err()) {
        return Err(Error::runtime("the values of one batch of JSON exceed 2 GiB; use smaller records"));
    }
    Ok(OffsetBuffer::new(std::iter::once(0).chain(ends.drain(..).map(|end| end as i32)).collect()))
}
