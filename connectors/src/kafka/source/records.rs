//! Kafka's records as rows, in Spark's columns.

use std::mem::take;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, Int32Array, Int64Array, ListArray, RecordBatch, StringArray,
    StringBuilder, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{Message, Timestamp};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::{list_field, timestamp};

use crate::files::{BATCH_BYTES, BATCH_ROWS, batch_of};
use crate::kafka::headers_type;
use crate::kafka::offsets::Partition;

const KEY: usize = 0;
const VALUE: usize = 1;
const TOPIC: usize = 2;
const PARTITION: usize = 3;
const OFFSET: usize = 4;
const TIMESTAMP: usize = 5;
const TIMESTAMP_TYPE: usize = 6;
const HEADERS: usize = 7;

pub(super) fn schema(has_headers: bool) -> SchemaRef {
    let columns = [
        ("key", DataType::Binary),
        ("value", DataType::Binary),
        ("topic", DataType::Utf8),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        ("timestamp", timestamp()),
        ("timestampType", DataType::Int32),
        ("headers", headers_type()),
    ];
    let shown = columns.into_iter().take(HEADERS + usize::from(has_headers));
    Arc::new(Schema::new(shown.map(|(name, data_type)| Field::new(name, data_type, true)).collect_vec()))
}

/// Collects some of the columns of one partition's records.
pub(super) struct Records<'a> {
    partition: &'a Partition,
    columns: Vec<usize>,
    wants: [bool; HEADERS + 1],
    keys: BinaryBuilder,
    values: BinaryBuilder,
    offsets: Vec<i64>,
    micros: Vec<i64>,
    timestamp_types: Vec<i32>,
    header_counts: Vec<usize>,
    header_keys: StringBuilder,
    header_values: BinaryBuilder,
}

impl<'a> Records<'a> {
    pub(super) fn new(partition: &'a Partition, columns: Vec<usize>) -> Self {
        Self {
            partition,
            wants: std::array::from_fn(|column| columns.contains(&column)),
            columns,
            keys: BinaryBuilder::new(),
            values: BinaryBuilder::new(),
            offsets: Vec::new(),
            micros: Vec::new(),
            timestamp_types: Vec::new(),
            header_counts: Vec::new(),
            header_keys: StringBuilder::new(),
            header_values: BinaryBuilder::new(),
        }
    }

    pub(super) fn push(&mut self, record: &BorrowedMessage<'_>) -> Result<()> {
        self.offsets.push(record.offset());
        if self.wants[KEY] {
            self.keys.append_option(record.key());
        }
        if self.wants[VALUE] {
            self.values.append_option(record.payload());
        }
        let (millis, timestamp_type) = match record.timestamp() {
            Timestamp::NotAvailable => (-1, -1),
            Timestamp::CreateTime(millis) => (millis, 0),
            Timestamp::LogAppendTime(millis) => (millis, 1),
        };
        self.micros.push(millis.saturating_mul(1000));
        self.timestamp_types.push(timestamp_type);
        if self.wants[HEADERS] { self.push_headers(record) } else { Ok(()) }
    }

    fn push_headers(&mut self, record: &BorrowedMessage<'_>) -> Result<()> {
        // The library panics on a name that is not UTF-8.
        let headers = catch_unwind(AssertUnwindSafe(|| {
            record.headers().into_iter().flat_map(Headers::iter).collect_vec()
        }));
        let headers = headers.map_err(|_| {
            let place = format!("offset {} of {}", record.offset(), self.partition);
            Error::new(
                ErrorKind::Data,
                format!("a header's name at {place} is not UTF-8; read it without `headers`"),
            )
        })?;
        self.header_counts.push(headers.len());
        for header in headers {
            self.header_keys.append_value(header.key);
            self.header_values.append_option(header.value);
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes = [&self.keys, &self.values, &self.header_values].map(|column| column.values_slice().len());
        self.offsets.len() >= BATCH_ROWS
            || bytes.iter().sum::<usize>() + self.header_keys.values_slice().len() >= BATCH_BYTES
    }

    /// Takes the rows out.
    pub(super) fn finish(&mut self) -> Result<RecordBatch> {
        let (rows, columns) = (self.offsets.len(), self.columns.clone());
        let mut taken = std::mem::replace(self, Self::new(self.partition, columns));
        let arrays = self.columns.iter().map(|column| taken.column(*column, rows)).try_collect()?;
        batch_of(&Arc::new(schema(true).project(&self.columns)?), arrays, rows)
    }

    fn column(&mut self, column: usize, rows: usize) -> Result<ArrayRef> {
        Ok(match column {
            KEY => Arc::new(self.keys.finish()),
            VALUE => Arc::new(self.values.finish()),
            TOPIC => Arc::new(StringArray::new_repeated(&self.partition.topic, rows)),
            PARTITION => Arc::new(Int32Array::from_value(self.partition.number, rows)),
            OFFSET => Arc::new(Int64Array::from(take(&mut self.offsets))),
            TIMESTAMP => {
                Arc::new(TimestampMicrosecondArray::from(take(&mut self.micros)).with_data_type(timestamp()))
            }
            TIMESTAMP_TYPE => Arc::new(Int32Array::from(take(&mut self.timestamp_types))),
            _ => {
                let fields = vec![
                    Field::new("key", DataType::Utf8, true),
                    Field::new("value", DataType::Binary, true),
                ];
                let parts = vec![
                    ArrayBuilder::finish(&mut self.header_keys),
                    ArrayBuilder::finish(&mut self.header_values),
                ];
                let pairs: ArrayRef = Arc::new(StructArray::try_new(fields.into(), parts, None)?);
                let offsets = OffsetBuffer::from_lengths(self.header_counts.iter().copied());
                // As in Spark, a record with no headers has null.
                let nulls = NullBuffer::from_iter(self.header_counts.iter().map(|count| *count > 0));
                Arc::new(ListArray::try_new(
                    list_field(pairs.data_type().clone()),
                    offsets,
                    pairs,
                    Some(nulls),
                )?)
            }
        })
    }
}
