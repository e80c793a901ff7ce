//! Text columns that hold each distinct string once, and a code for each row.
//!
//! A source may give a `STRING` column in that form, as Parquet stores it. It stays so through the operators that
//! [take dictionaries](super::Operator::takes_dictionaries), which work on each string once and not on each row. Every
//! other operator, and the sink, gets plain strings.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DictionaryArray, Int32Array, RecordBatch, new_null_array,
};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type, Schema, SchemaRef};
use itertools::Itertools;

use super::{BATCH_ROWS, batch_of};
use crate::Result;
use crate::connector::Split;

/// About how much plain text one batch's dictionaries may stand for.
const EXPANDED_BYTES: usize = 16 << 20;

/// A column as a few values, and the position among them of each row's.
pub(super) struct Coded {
    /// A null row has the position of a null here.
    pub(super) values: ArrayRef,
    pub(super) positions: ScalarBuffer<i32>,
}

impl Coded {
    /// `None` unless the column has a dictionary that is smaller than itself.
    pub(super) fn of(column: &ArrayRef) -> Result<Option<Self>> {
        let coded = column.as_dictionary_opt::<Int32Type>().filter(|it| it.values().len() < it.len());
        let Some((codes, values)) = coded.map(|it| (it.keys(), it.values())) else { return Ok(None) };
        if codes.null_count() == 0 {
            return Ok(Some(Self { values: values.clone(), positions: codes.values().clone() }));
        }
        let positions = codes.iter().map(|code| code.unwrap_or(values.len() as i32)).collect();
        Ok(Some(Self { values: concat(&[values, &new_null_array(values.data_type(), 1)])?, positions }))
    }

    /// A result for each row, from one for each value.
    pub(super) fn spread(self, results: ArrayRef) -> Result<ArrayRef> {
        let bit_of_each_row = |bits: &BooleanBuffer| {
            if bits.count_set_bits() == bits.len() {
                return BooleanBuffer::new_set(self.positions.len());
            }
            let (bits, positions) = (bits.iter().collect_vec(), &self.positions[..]);
            BooleanBuffer::collect_bool(positions.len(), |row| bits[positions[row] as usize])
        };
        if let Some(truths) = results.as_boolean_opt() {
            let nulls = truths.nulls().map(|nulls| bit_of_each_row(nulls.inner()).into());
            return Ok(Arc::new(BooleanArray::new(bit_of_each_row(truths.values()), nulls)));
        }
        let positions = Int32Array::new(self.positions, None);
        Ok(match results.data_type() {
            DataType::Utf8 => Arc::new(DictionaryArray::try_new(positions, results)?),
            _ => take(&results, &positions, None)?,
        })
    }
}

/// Whether this is the one type of dictionary that operators pass on.
fn is_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(codes, values) if (&**codes, &**values) == (&DataType::Int32, &DataType::Utf8))
}

/// The column with a dictionary, if it is text.
pub(super) fn with_dictionary(column: &ArrayRef) -> Result<ArrayRef> {
    match column.data_type() {
        DataType::Utf8 => {
            Ok(cast(column, &DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))?)
        }
        _ => Ok(column.clone()),
    }
}

/// The column with plain strings.
pub(super) fn plain(column: &ArrayRef) -> Result<ArrayRef> {
    match column.as_dictionary_opt::<Int32Type>() {
        Some(coded) if coded.values().is_empty() => Ok(new_null_array(&DataType::Utf8, coded.len())),
        Some(coded) => Ok(take(coded.values(), coded.keys(), None)?),
        None => Ok(column.clone()),
    }
}

/// The rows with plain strings.
pub(crate) fn plain_rows(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns: Vec<_> = rows.columns().iter().map(plain).try_collect()?;
    batch_of(&typed_as(rows.schema_ref(), &columns), columns, rows.num_rows())
}

/// The split with plain strings. It gives them in pieces, since they may take far more memory.
pub(super) fn plain_split(split: Split) -> Split {
    let has_dictionary = |rows: &RecordBatch| rows.columns().iter().any(|it| is_dictionary(it.data_type()));
    let pieces = split.in_pieces(move |rows| if has_dictionary(rows) { BATCH_ROWS } else { usize::MAX });
    pieces.then(move |rows, emit| emit(if has_dictionary(&rows) { plain_rows(&rows)? } else { rows }))
}

/// How many of the rows an operator can expand to plain strings at once, which is at least one.
pub(super) fn expandable_rows(rows: &RecordBatch) -> usize {
    let longest_text = |column: &ArrayRef| {
        column.as_any_dictionary_opt()?.values().as_string_opt::<i32>()?.offsets().lengths().max()
    };
    let row_bytes: usize = rows.columns().iter().filter_map(longest_text).sum();
    (EXPANDED_BYTES / row_bytes.max(1)).max(1)
}

/// A batch of `schema`, in which a text column may have a dictionary.
pub(super) fn coded_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    batch_of(&typed_as(schema, &columns), columns, rows)
}

/// The schema with each text column in the form that it has in `columns`.
pub(super) fn typed_as(schema: &SchemaRef, columns: &[ArrayRef]) -> SchemaRef {
    let is_text = |data_type: &DataType| *data_type == DataType::Utf8 || is_dictionary(data_type);
    let other_form = |index: usize, field: &FieldRef| {
        let actual = columns.get(index)?.data_type();
        (is_text(field.data_type()) && is_text(actual) && actual != field.data_type()).then_some(actual)
    };
    let fields = || schema.fields().iter().enumerate();
    if fields().all(|(index, field)| other_form(index, field).is_none()) {
        return schema.clone();
    }
    let retyped = fields().map(|(index, field)| match other_form(index, field) {
        Some(actual) => Arc::new(Field::clone(field).with_data_type(actual.clone())),
        None => field.clone(),
    });
    Arc::new(Schema::new(retyped.collect_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::Workers;

    #[test]
    fn long_text_that_repeats_comes_in_short_pieces() {
        let lengths = |bytes: usize| {
            let column = DictionaryArray::<Int32Type>::from_iter(["x".repeat(bytes).as_str(); 5]);
            let rows = RecordBatch::try_from_iter([("text", Arc::new(column) as ArrayRef)]).unwrap();
            let pieces =
                Workers { threads: 1 }.collect(vec![Split::of(vec![rows]).in_pieces(expandable_rows)]);
            Vec::from_iter(pieces.unwrap().iter().map(RecordBatch::num_rows))
        };
        assert_eq!(lengths(0), [5]);
        assert_eq!(lengths(EXPANDED_BYTES / 2), [2, 2, 1]);
        assert_eq!(lengths(EXPANDED_BYTES + 1), [1; 5]);
    }
}
