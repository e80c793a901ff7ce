//! Rows as Kafka's records: at least once, or exactly once in a transaction for each batch.
//!
//! A transaction is staged output that dies with its process. So a batch that was committed to the checkpoint, and
//! that the [`ledger`] lacks, runs again.

mod columns;
mod ledger;
mod sender;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::{
    BatchId, Output, Resume, Run, SaveMode, Sink, SinkRequest, Staged, WriteMode,
};
use tailrace_engine::{Error, ErrorKind, Result};

use super::client::Connection;
use super::topic_name;
use crate::record::read_record;
use columns::Columns;
use ledger::Ledger;
use sender::Sender;

const TRANSACTIONAL_ID: &str = "transactional.id";

pub(super) struct KafkaSink {
    connection: Connection,
    columns: Columns,
    exactly_once: Option<ExactlyOnce>,
    is_stream: bool,
    sender: Option<Sender>,
    ledger: Option<Ledger>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct ExactlyOnce {
    commit_topic: String,
    /// If the user gave one.
    transactional_id: Option<String>,
}

/// The record of a batch that was sent. The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Record {
    #[serde(rename = "kafka/1")]
    V1 { exactly_once: Option<ExactlyOnce> },
}

impl KafkaSink {
    pub(super) fn new(request: &SinkRequest<'_>) -> Result<Self> {
        crate::refuse_storage_settings(request)?;
        if matches!(request.mode, WriteMode::Batch(SaveMode::Overwrite | SaveMode::Ignore)) {
            return Err(Error::invalid("a Kafka topic can only be added to; use the append mode"));
        }
        let mut options = request.options.reader("the kafka sink");
        let connection = Connection::new(&mut options)?;
        let topic = options.parsed("topic", "the name of a topic", topic_name)?;
        let commit_topic = options.parsed("commitTopic", "the name of a topic", topic_name)?;
        let is_exact = options.flag("exactlyOnce")?.unwrap_or(false);
        options.finish()?;
        if !is_exact && (commit_topic.is_some() || connection.get(TRANSACTIONAL_ID).is_some()) {
            return Err(Error::invalid(
                "'commitTopic' and 'kafka.transactional.id' need 'exactlyOnce'; set it to true",
            ));
        }
        let exactly_once = is_exact.then(|| ExactlyOnce {
            commit_topic: commit_topic.unwrap_or_else(|| ledger::DEFAULT_TOPIC.into()),
            transactional_id: connection.get(TRANSACTIONAL_ID).map(Into::into),
        });
        if exactly_once.as_ref().is_some_and(|it| Some(&it.commit_topic) == topic.as_ref()) {
            return Err(Error::invalid(
                "'commitTopic' is the topic of the rows; name another, or leave it out",
            ));
        }
        Ok(Self {
            connection,
            columns: Columns::find(&request.schema, topic)?,
            exactly_once,
            is_stream: matches!(request.mode, WriteMode::Stream(_)),
            sender: None,
            ledger: None,
        })
    }

    /// Only its own ledger can tell whether a batch in a transaction was published, and no ledger knows of other batches.
    fn check_last_commit(&self, run: &Run<'_>) -> Result<()> {
        let record = run.last_commit.map(|(_, staged)| read_record("kafka", staged)).transpose()?.flatten();
        let before = match record {
            Some(Record::V1 { exactly_once }) if exactly_once != self.exactly_once => match exactly_once {
                None => "without 'exactlyOnce'".into(),
                Some(ExactlyOnce { commit_topic, transactional_id }) => format!(
                    "with 'exactlyOnce', the 'commitTopic' {commit_topic} and the 'kafka.transactional.id' {}",
                    transactional_id.as_deref().unwrap_or("not set")
                ),
            },
            _ => return Ok(()),
        };
        let remedy = "keep it so, or start again with a new checkpoint location";
        Err(Error::new(ErrorKind::Checkpoint, format!("the checkpoint was written {before}; {remedy}")))
    }
}

impl Sink for KafkaSink {
    fn description(&self) -> String {
        format!("KafkaSink[{}]", self.columns.topic().unwrap_or("the topic of each row"))
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        self.check_last_commit(run)?;
        let Some(ExactlyOnce { commit_topic, transactional_id }) = &self.exactly_once else {
            self.sender = Some(Sender::new(self.connection.clone())?);
            return Ok(Resume::Publish);
        };
        let own_id = format!("tailrace-{}", run.query_id);
        let id = transactional_id.as_ref().unwrap_or(&own_id);
        // This shuts out earlier runs and ends their transactions, so the ledger then has its last word.
        self.sender = Some(Sender::new(self.connection.clone().with(TRANSACTIONAL_ID, Some(id)))?);
        if !self.is_stream {
            return Ok(Resume::Publish);
        }
        let ledger = self.ledger.insert(Ledger::open(&self.connection, commit_topic, run.query_id)?);
        run.resume_from(&format!("Kafka, by its topic {commit_topic},"), ledger.published, |_| Ok(false))
    }

    fn stage(&mut self, _: BatchId, output: &mut Output) -> Result<Staged> {
        let sender = self.sender.as_mut().ok_or_else(not_open)?;
        sender.begin()?;
        output.for_each(|rows| self.columns.for_each_record(&rows, |record| sender.send(record)))?;
        sender.flush()?;
        Ok(json!(Record::V1 { exactly_once: self.exactly_once.clone() }))
    }

    fn publish(&mut self, batch: BatchId, _: &Staged) -> Result<()> {
        let sender = self.sender.as_mut().ok_or_else(not_open)?;
        match &mut self.ledger {
            Some(ledger) if ledger.published >= Some(batch) => Ok(()),
            Some(ledger) => ledger.commit(sender, batch),
            None => sender.commit(),
        }
    }
}

fn not_open() -> Error {
    Error::new(ErrorKind::Internal, "the kafka sink was used before it was opened")
}
