//! Reading values into a column.

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::builder::Builder;
use super::evolve::evolve;
use super::schema::{Schema, Type, Union};
use super::wire::{Input, Problem};
use crate::Result;

/// About the memory of a value, beyond the bytes that it is stored as.
const VALUE_BYTES: usize = 8;

/// Collects values of one schema as a column.
pub struct Decoder {
    written: Type,
    /// The schema that values are converted to, if it is another.
    evolved: Option<Type>,
    converted: Vec<u8>,
    column: Builder,
    size: usize,
}

impl Decoder {
    /// For values that were `written` with one schema, and may be wanted as an `evolved` one.
    pub fn new(written: &Schema, evolved: Option<&Schema>) -> Self {
        Self {
            written: written.0.clone(),
            evolved: evolved.map(|schema| schema.0.clone()).filter(|evolved| *evolved != written.0),
            converted: Vec::new(),
            column: Builder::new(&evolved.unwrap_or(written).data_type()),
            size: 0,
        }
    }

    /// Adds the value at the start of `bytes`, and moves past it. Otherwise it adds nothing, and says what is wrong.
    pub fn push(&mut self, bytes: &mut &[u8]) -> Result<(), String> {
        let (mut input, rows) = (Input::new(bytes), self.column.len());
        let mut add = |kind: &Type, input: &mut Input<'_>| {
            let before = input.bytes.len();
            read(kind, input, &mut self.column)?;
            self.size += before - input.bytes.len() + VALUE_BYTES * input.values_read();
            Ok(())
        };
        let outcome = match &self.evolved {
            None => add(&self.written, &mut input),
            Some(evolved) => {
                self.converted.clear();
                evolve(&self.written, evolved, &mut input, &mut self.converted)
                    .and_then(|()| add(evolved, &mut Input::new(&self.converted)))
            }
        };
        *bytes = input.bytes;
        outcome.inspect_err(|_| self.column.truncate(rows)).map_err(Into::into)
    }

    /// Whether a value that could not be added is whole, and only has no place in the evolved schema.
    pub fn only_misfits(&self, bytes: &[u8]) -> bool {
        self.evolved.is_some() && Input::new(bytes).skip(&self.written).is_ok()
    }

    pub(crate) fn push_null(&mut self) {
        self.column.push_null();
    }

    /// What Spark's permissive mode makes of a damaged value: a struct of nulls, or else null.
    pub(crate) fn push_blank(&mut self) {
        if self.column.is_struct() {
            self.column.children.iter_mut().for_each(Builder::push_null);
            self.column.push_fixed([]);
        } else {
            self.push_null();
        }
    }

    /// How many values it holds.
    pub fn rows(&self) -> usize {
        self.column.len()
    }

    /// About the bytes of memory that they take.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Takes the values out.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        self.size = 0;
        self.column.finish()
    }
}

fn read(kind: &Type, input: &mut Input<'_>, column: &mut Builder) -> Result<(), Problem> {
    match kind {
        Type::Null => push_null(input, column)?,
        Type::Boolean => column.push_fixed([u8::from(input.array()? == [1])]),
        // The narrower branch of a union of two numbers.
        Type::Int if column.width == 8 => column.push_fixed(i64::from(input.int()?).to_ne_bytes()),
        Type::Float if column.width == 8 => {
            column.push_fixed(f64::from(f32::from_le_bytes(input.array()?)).to_ne_bytes());
        }
        Type::Int | Type::Date => column.push_fixed(input.int()?.to_ne_bytes()),
        Type::Long => column.push_fixed(input.long()?.to_ne_bytes()),
        Type::Float => column.push_fixed(f32::from_le_bytes(input.array()?).to_ne_bytes()),
        Type::Double => column.push_fixed(f64::from_le_bytes(input.array()?).to_ne_bytes()),
        Type::Bytes => column.push_sized(input.sized()?)?,
        Type::String => push_text(input.sized()?, column)?,
        Type::Fixed(size) => column.push_sized(input.take(*size)?)?,
        Type::Enum(it) => {
            let (_, symbol) = input.choice(&it.symbols)?;
            // One byte can stand for a long symbol.
            input.count_values(symbol.len() / VALUE_BYTES)?;
            column.push_sized(symbol.as_bytes())?;
        }
        Type::Timestamp { micros_per_unit, .. } => {
            let micros = input.long()?.checked_mul(*micros_per_unit).ok_or("a timestamp is out of range")?;
            column.push_fixed(micros.to_ne_bytes());
        }
        Type::Decimal { precision, size, .. } => {
            let bytes = if let Some(size) = size { input.take(*size) } else { input.sized() }?;
            let value =
                unscaled(bytes).filter(|value| value.unsigned_abs() < 10_u128.pow((*precision).into()));
            let value =
                value.ok_or_else(|| format!("a decimal is not a number of up to {precision} digits"))?;
            column.push_fixed(value.to_ne_bytes());
        }
        Type::Array(item) => {
            input.items(|input| read(item, input, &mut column.children[0]))?;
            column.end_value()?;
        }
        Type::Map(value) => {
            read_entries(value, input, &mut column.children[0])?;
            column.end_value()?;
        }
        Type::Union(union) => read_union(union, input, column)?,
        Type::Record(record) => {
            input.count_values(record.fields.len())?;
            for (field, child) in record.fields.iter().zip(&mut column.children) {
                read(&field.kind, input, child)?;
            }
            column.end_value()?;
        }
    }
    Ok(())
}

fn push_null(input: &mut Input<'_>, column: &mut Builder) -> Result<(), Problem> {
    input.count_values(column.breadth - 1).map(|()| column.push_null())
}

fn push_text(bytes: &[u8], column: &mut Builder) -> Result<(), Problem> {
    if bytes.is_ascii() {
        return column.push_sized(bytes);
    }
    column.push_sized(String::from_utf8_lossy(bytes).as_bytes())
}

fn read_union(union: &Union, input: &mut Input<'_>, column: &mut Builder) -> Result<(), Problem> {
    let (chosen, branch) = input.choice(&union.branches)?;
    if union.common.is_some() || matches!(branch, Type::Null) {
        return read(branch, input, column);
    }
    input.count_values(column.children.len())?;
    for ((index, _), member) in union.members().zip(&mut column.children) {
        if index == chosen { read(branch, input, member) } else { push_null(input, member) }?;
    }
    column.end_value()
}

/// Of the entries that share a key, the last counts.
fn read_entries(kind: &Type, input: &mut Input<'_>, entries: &mut Builder) -> Result<(), Problem> {
    let read_entry = |key: &[u8], input: &mut Input<'_>, entries: &mut Builder| {
        push_text(key, &mut entries.children[0])?;
        read(kind, input, &mut entries.children[1])?;
        entries.end_value()
    };
    let (first, mut found) = (entries.len(), Vec::new());
    input.items(|input| {
        let key = input.sized()?;
        found.push((String::from_utf8_lossy(key), input.bytes));
        read_entry(key, input, entries)
    })?;
    if found.len() < 2 || found.iter().map(|(key, _)| key).all_unique() {
        return Ok(());
    }
    entries.truncate(first);
    for (key, value) in found.iter().rev().unique_by(|(key, _)| key).collect_vec().into_iter().rev() {
        input.count_values(1)?;
        input.revisit(value, |input| read_entry(key.as_bytes(), input, entries))?;
    }
    Ok(())
}

/// A number in two's complement, the highest byte first.
fn unscaled(bytes: &[u8]) -> Option<i128> {
    let (first, rest) = bytes.split_first()?;
    rest.iter()
        .try_fold(i128::from(*first as i8), |high, &low| Some(high.checked_mul(256)? | i128::from(low)))
}
