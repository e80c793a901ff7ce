//! The Kafka source and sink, against a real broker.

mod faults;
mod options;
mod security;
mod sink;
mod source;

use serde_json::Value;
use tailrace::functions::expr;
use tailrace::{DataFrame, Reader, Result, Session};

use super::delta::Options;
use super::support::{Recorder, Scratch, rows};
use crate::services::{Broker, Topic};

const EARLIEST: (&str, &str) = ("startingOffsets", "earliest");
const COMMITTED: (&str, &str) = ("kafka.isolation.level", "read_committed");

/// A topic, and a query of it with a checkpoint.
struct Feed {
    topic: Topic,
    scratch: Scratch,
    session: Session,
}

impl Feed {
    fn new(partitions: i32) -> Self {
        Self::of(Broker::shared().new_topic(partitions, &[]))
    }

    fn of(topic: Topic) -> Self {
        Self { topic, scratch: Scratch::new(), session: Session::new().unwrap() }
    }

    /// It subscribes to the topic unless the options say what to read. In those, `TOPIC` stands for its name.
    fn describe(&self, reader: Reader, options: Options<'_>) -> Reader {
        let mut reader = reader.format("kafka").option("kafka.bootstrap.servers", &self.topic.servers);
        if !options.iter().any(|(name, _)| ["subscribe", "subscribePattern", "assign"].contains(name)) {
            reader = reader.option("subscribe", &self.topic.name);
        }
        options
            .iter()
            .fold(reader, |it, (name, value)| it.option(name, value.replace("TOPIC", &self.topic.name)))
    }

    fn table(&self, options: Options<'_>) -> Result<DataFrame> {
        self.describe(self.session.read(), options).load(None)
    }

    fn stream(&self, options: Options<'_>) -> Result<DataFrame> {
        self.describe(self.session.read_stream(), options).load(None)
    }

    /// The values of a batch read, with spaces between them.
    fn read(&self, options: Options<'_>) -> Result<String> {
        let words = as_words(self.table(options)?)?;
        Ok(joined(&rows(&self.session.create_data_frame(words.schema(), words.collect()?)?)))
    }

    /// The values of each batch of one run.
    fn drain(&self, options: Options<'_>) -> Result<Vec<String>> {
        let batches = Recorder::run(self.scratch.drain(&as_words(self.stream(options)?)?))?;
        Ok(batches.iter().map(|(_, rows)| joined(rows)).collect())
    }

    /// Logs the plan of a batch, and fails before it is committed.
    fn crash(&self, options: Options<'_>) {
        let writer = self.scratch.drain(&self.stream(options).unwrap());
        let query = writer.foreach_batch(|_, _| Err(tailrace::Error::external("crash"))).start(None).unwrap();
        assert!(query.await_termination().unwrap_err().to_string().contains("crash"));
    }
}

fn as_words(records: DataFrame) -> Result<DataFrame> {
    records.select(["CAST(value AS STRING) AS word"].map(expr))
}

fn joined(rows: &[Value]) -> String {
    Vec::from_iter(rows.iter().map(|row| row["word"].as_str().unwrap_or("null"))).join(" ")
}
