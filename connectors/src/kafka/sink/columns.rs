//! The columns that make a record. As in Spark, any others are not written.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, Schema};
use itertools::Itertools;
use rdkafka::message::{Header, OwnedHeaders};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::type_ddl;

use super::sender::Record;
use crate::kafka::{headers_type, topic_name};

const NAMES: [&str; 5] = ["value", "key", "topic", "partition", "headers"];

pub(super) struct Columns {
    /// The option, which overrides the column.
    topic: Option<String>,
    /// Where each of [`NAMES`] is.
    places: [Option<usize>; 5],
}

impl Columns {
    pub(super) fn find(schema: &Schema, topic: Option<String>) -> Result<Self> {
        let (bytes, headers) = ([DataType::Utf8, DataType::Binary], [headers_type()]);
        let find = |name: &str, allowed: &[DataType]| {
            let named = schema.fields().iter().positions(|field| field.name().eq_ignore_ascii_case(name));
            let place = named
                .at_most_one()
                .map_err(|_| Error::invalid(format!("the result has `{name}` twice; drop one")))?;
            match place.map(|place| schema.field(place).data_type()).filter(|own| !allowed.contains(own)) {
                None => Ok(place),
                Some(own) => {
                    let (own, allowed) = (type_ddl(own), allowed.iter().map(type_ddl).join(" or "));
                    Err(Error::invalid(format!(
                        "`{name}` is {own}, and the kafka sink needs {allowed}; cast it"
                    )))
                }
            }
        };
        let [value, key, column, partition, header] = NAMES;
        let places = [
            find(value, &bytes)?,
            find(key, &bytes)?,
            if topic.is_some() { None } else { find(column, &[DataType::Utf8])? },
            find(partition, &[DataType::Int32])?,
            find(header, &headers)?,
        ];
        match places {
            [None, ..] => Err(Error::invalid(
                "the kafka sink needs a column `value`; select to_json(struct(*)) AS value",
            )),
            [_, _, None, ..] if topic.is_none() => Err(Error::invalid(
                "the kafka sink needs a topic; set the option 'topic', or select a column `topic`",
            )),
            _ => Ok(Self { topic, places }),
        }
    }

    pub(super) fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }

    pub(super) fn for_each_record(
        &self,
        rows: &RecordBatch,
        mut send: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let columns = self.places.map(|place| place.map(|place| rows.column(place)));
        for row in 0..rows.num_rows() {
            let [value, key, topic, partition, headers] =
                columns.map(|column| column.filter(|it| it.is_valid(row)));
            let topic = match (self.topic(), topic.map(|it| it.as_string::<i32>().value(row))) {
                (Some(topic), _) => topic,
                (_, Some(topic)) if topic_name(topic).as_deref() == Some(topic) => topic,
                (_, other) => {
                    return Err(unwritable(format!("its `topic` is {:.300}", other.unwrap_or("null"))));
                }
            };
            let partition = partition.map(|it| it.as_primitive::<Int32Type>().value(row));
            if partition.is_some_and(i32::is_negative) {
                return Err(unwritable("its `partition` is negative".into()));
            }
            let (key, payload) = (key.map(|it| bytes_at(it, row)), value.map(|it| bytes_at(it, row)));
            let headers = headers.map(|it| headers_at(it, row)).transpose()?;
            send(Record { key, payload, partition, headers, ..Record::to(topic) })?;
        }
        Ok(())
    }
}

fn bytes_at(column: &ArrayRef, row: usize) -> &[u8] {
    column
        .as_binary_opt::<i32>()
        .map_or_else(|| column.as_string::<i32>().value(row).as_bytes(), |it| it.value(row))
}

fn headers_at(column: &ArrayRef, row: usize) -> Result<OwnedHeaders> {
    let pairs = column.as_list::<i32>().value(row);
    let [keys, values] = [0, 1].map(|field| pairs.as_struct().column(field));
    let mut parts = keys.as_string::<i32>().iter().zip(values.as_binary::<i32>()).enumerate();
    parts.try_fold(OwnedHeaders::new_with_capacity(pairs.len()), |headers, (index, (key, value))| {
        let key = key
            .filter(|_| pairs.is_valid(index))
            .ok_or_else(|| unwritable("one of its `headers` has no key".into()))?;
        Ok(headers.insert(Header { key, value }))
    })
}

fn unwritable(problem: String) -> Error {
    Error::new(
        ErrorKind::Data,
        format!("cannot write a row to Kafka: {problem}; change or filter it in the query"),
    )
}
