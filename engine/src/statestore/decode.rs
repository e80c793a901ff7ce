//! From stored bytes to rows of `key`, `value` and `partition_id`, by what a commit says of a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StructArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use itertools::Itertools;
use tailrace_checkpoint::state::{KEY_GROUPS, ListTable, MatchTable, RowCodec, StoredRow, TableId};
use tailrace_checkpoint::{ColumnRecord, Encoding, StateCopy, TableRecord};
use tailrace_sql::types::parse_type;

use crate::connector::Emit;
use crate::operators::aggregate::{split_session, windows};
use crate::operators::batch_of;
use crate::processor::stored;
use crate::{Error, Result};

pub(super) struct Decoder {
    operator: u16,
    number: u8,
    encoding: Encoding,
    key: Fields,
    value: Fields,
    /// The only state variable to show.
    variable: Option<String>,
}

impl Decoder {
    pub(super) fn new(record: &TableRecord, operator: u16, variable: Option<String>) -> Result<Self> {
        let fields = |columns: &[ColumnRecord]| -> Result<Fields> {
            columns
                .iter()
                .map(|column| Ok(Field::new(&column.name, parse_type(&column.sql_type)?, true)))
                .collect()
        };
        let (key, value) = (fields(&record.key)?, fields(&record.value)?);
        Ok(Self { operator, number: record.number, encoding: record.encoding, key, value, variable })
    }

    pub(super) fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(vec![
            Field::new_struct("key", self.key.clone(), true),
            Field::new_struct("value", self.value.clone(), true),
            Field::new("partition_id", DataType::Int32, true),
        ]))
    }

    pub(super) fn scan(&self, state: &StateCopy, emit: &mut Emit<'_>) -> Result<()> {
        let table =
            |offset| state.table(TableId::operator(self.operator, self.number.saturating_add(offset)));
        if matches!(self.encoding, Encoding::Rows | Encoding::Windows { .. } | Encoding::Count) {
            return table(0)?.scan(0..KEY_GROUPS, i64::MAX, |keys, values| {
                let entries = keys.iter().zip(values.iter()).map(|(key, bytes)| StoredRow {
                    key,
                    time: key.time,
                    marked: false,
                    bytes,
                });
                emit(self.rows(&entries.collect_vec())?)
            });
        }
        if self.encoding == Encoding::Matches {
            return MatchTable::open(table)?.scan(|rows| emit(self.rows(rows)?));
        }
        ListTable::new([table(0)?, table(1)?, table(2)?]).scan(0..KEY_GROUPS, |rows| {
            let is_wanted = |row: &StoredRow<'_>| {
                self.variable.as_ref().is_none_or(|name| stored::is_of(row.bytes, name))
            };
            emit(self.rows(&rows.iter().copied().filter(is_wanted).collect_vec())?)
        })
    }

    fn rows(&self, entries: &[StoredRow<'_>]) -> Result<RecordBatch> {
        let in_struct = |fields: &Fields, columns| -> Result<ArrayRef> {
            Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, entries.len())?))
        };
        let groups = Int32Array::from_iter_values(entries.iter().map(|entry| entry.key.group() as i32));
        let columns = vec![
            in_struct(&self.key, self.keys(entries)?)?,
            in_struct(&self.value, self.values(entries)?)?,
            Arc::new(groups),
        ];
        batch_of(&self.schema(), columns, entries.len())
    }

    fn keys(&self, entries: &[StoredRow<'_>]) -> Result<Vec<ArrayRef>> {
        let encoded = entries.iter().map(|entry| entry.key.bytes);
        match (self.encoding, &self.key[..]) {
            (Encoding::Windows { duration_micros }, [window, keys @ ..]) => {
                let (starts, ends) =
                    entries.iter().map(|entry| (entry.time - duration_micros, entry.time)).unzip();
                Ok([vec![windows(window.data_type(), starts, ends)?], decode(keys, encoded)?].concat())
            }
            (Encoding::Sessions, [keys @ .., start]) => {
                let starts: Vec<_> = entries
                    .iter()
                    .map(|entry| split_session(entry.bytes).map(|(start, _)| start))
                    .try_collect()?;
                let starts =
                    TimestampMicrosecondArray::from(starts).with_data_type(start.data_type().clone());
                Ok([decode(keys, encoded)?, vec![Arc::new(starts)]].concat())
            }
            (_, keys) => decode(keys, encoded),
        }
    }

    fn values(&self, entries: &[StoredRow<'_>]) -> Result<Vec<ArrayRef>> {
        let numbers = |numbers: Vec<i64>| Ok(vec![Arc::new(Int64Array::from(numbers)) as ArrayRef]);
        let times = entries.iter().map(|entry| entry.time);
        match (self.encoding, &self.value[..]) {
            (Encoding::Sessions, [session, states @ ..]) => {
                let (starts, encoded): (Vec<_>, Vec<_>) =
                    entries.iter().map(|entry| split_session(entry.bytes)).try_collect()?;
                Ok([vec![windows(session.data_type(), starts, times.collect())?], decode(states, encoded)?]
                    .concat())
            }
            (Encoding::Count, _) => {
                let counts = entries.iter().map(|entry| entry.bytes.try_into().map(i64::from_le_bytes));
                numbers(counts.try_collect().map_err(|_| Error::internal("a stored count is not 8 bytes"))?)
            }
            (Encoding::Times, _) => numbers(times.collect()),
            (Encoding::Variables, _) => stored::cells(entries.iter().map(|entry| (entry.time, entry.bytes))),
            (_, values) => decode(values, entries.iter().map(|entry| entry.bytes)),
        }
    }
}

fn decode<'a>(fields: &[Arc<Field>], rows: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<ArrayRef>> {
    Ok(RowCodec::new(fields.iter().map(|field| field.data_type().clone()).collect())?.decode(rows)?)
}
