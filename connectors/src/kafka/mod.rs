//! Kafka topics as a source and as a sink, through librdkafka. `docs/kafka.md` has the options.
//!
//! [`properties`] turns the Java client's settings into librdkafka's, and [`client`] makes clients of them. A
//! [`cluster`] looks up partitions and [`offsets`], and [`fetch`] reads a range of those. No consumer group is joined
//! and no offset is committed: the checkpoint alone says how far a query has come.

mod client;
mod cluster;
mod fetch;
mod offsets;
mod properties;
mod sink;
mod source;

use std::sync::Arc;

use arrow::datatypes::DataType;
use tailrace_engine::Result;
use tailrace_engine::connector::{Format, OptionRole, Sink, SinkRequest, Table, TableRequest};
use tailrace_sql::types::{list_of, struct_of};

pub(crate) struct KafkaFormat;

impl Format for KafkaFormat {
    fn table(&self, request: &TableRequest<'_>) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(source::KafkaTable::open(request)?))
    }

    fn sink(&self, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(sink::KafkaSink::new(request)?))
    }

    fn role_of(&self, option: &str) -> OptionRole {
        match option {
            "maxoffsetspertrigger" | "startingoffsets" => OptionRole::Paces,
            _ => OptionRole::Other,
        }
    }
}

fn headers_type() -> DataType {
    list_of(struct_of([("key", DataType::Utf8), ("value", DataType::Binary)]))
}

/// The name, if Kafka allows a topic to have it.
fn topic_name(text: &str) -> Option<String> {
    let (name, is_allowed) = (text.trim(), |it: char| it.is_ascii_alphanumeric() || "._-".contains(it));
    ((1..=249).contains(&name.len()) && name.chars().all(is_allowed)).then(|| name.into())
}
