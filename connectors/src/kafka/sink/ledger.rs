//! Which batches of a query are published: a compacted topic, written in the same transaction as each batch.
//!
//! A consumer group's offsets could hold the number too, but they expire, and a batch would then be written again.

use futures::executor::block_on;
use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::BatchId;
use tailrace_engine::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::TRANSACTIONAL_ID;
use super::sender::{Record, Sender};
use crate::kafka::client::{Connection, ISOLATION, UNCOMMITTED, Witness};
use crate::kafka::cluster::Cluster;
use crate::kafka::fetch::{Fetcher, OnLoss};
use crate::kafka::offsets::{EARLIEST, LATEST, Partition};
use crate::record::read_record;

pub(super) const DEFAULT_TOPIC: &str = "_tailrace_commits";
/// Every start reads the topic, and its last segment is never compacted, so segments are as small as may be.
const SEGMENT_BYTES: &str = "1048576";
const BROKERS_DEFAULT: i32 = -1;

/// A record's value. Its key is the query's id, and the variant's name its format version.
#[derive(Serialize, Deserialize)]
enum Entry {
    #[serde(rename = "kafka/1")]
    V1 { batch: BatchId },
}

pub(super) struct Ledger {
    partition: Partition,
    key: String,
    pub(super) published: Option<BatchId>,
}

impl Ledger {
    pub(super) fn open(connection: &Connection, topic: &str, query_id: Uuid) -> Result<Self> {
        let connection = connection.clone().with(TRANSACTIONAL_ID, None);
        let reader = |level| -> Result<_> {
            let cluster = Cluster::connect(connection.clone().with(ISOLATION, Some(level)))?;
            Ok(Fetcher::new(cluster, OnLoss::Fail, connection.timeout))
        };
        let all = reader(UNCOMMITTED)?;
        if all.cluster.partitions(Some(topic))?.is_empty() {
            create(&connection, topic)?;
        } else {
            check_compacted(&connection, topic)?;
        }
        let (partition, key) = (Partition { topic: topic.into(), number: 0 }, query_id.to_string());
        let last_own = |reader: &Fetcher, range| -> Result<_> {
            let mut last = None;
            reader.fetch(&partition, range, |record| {
                if record.key() == Some(key.as_bytes()) {
                    last = Some((record.offset(), record.payload().unwrap_or_default().to_vec()));
                }
                Ok(())
            })?;
            Ok(last)
        };
        let [start, end] = [EARLIEST, LATEST].map(|time| all.cluster.offset_at(&partition, time));
        let start = start?;
        // Another query's open transaction holds up a committed reader, so that one goes no further than it must.
        let committed = match last_own(&all, start..end?)? {
            Some((offset, _)) => last_own(&reader("read_committed")?, start..offset + 1)?,
            None => None,
        };
        let published = committed.map(|(_, value)| parse(&value, topic)).transpose()?;
        Ok(Self { published, partition, key })
    }

    /// Commits the sender's transaction as `batch`.
    pub(super) fn commit(&mut self, sender: &mut Sender, batch: BatchId) -> Result<()> {
        let (Partition { topic, number }, value) = (&self.partition, json!(Entry::V1 { batch }).to_string());
        sender
            .send(Record::to(topic).partition(*number).key(self.key.as_bytes()).payload(value.as_bytes()))?;
        sender.commit()?;
        self.published = Some(batch);
        Ok(())
    }
}

fn parse(value: &[u8], topic: &str) -> Result<BatchId> {
    let entry = read_record("kafka", &serde_json::from_slice(value).unwrap_or_default())?;
    entry.map(|Entry::V1 { batch }| batch).ok_or_else(|| {
        let message =
            format!("topic {topic} holds something else than commits; name another in 'commitTopic'");
        Error::new(ErrorKind::Checkpoint, message)
    })
}

fn create(connection: &Connection, topic: &str) -> Result<()> {
    let admin: AdminClient<Witness> = connection.client(&[])?;
    let wanted = NewTopic::new(topic, 1, TopicReplication::Fixed(BROKERS_DEFAULT));
    let wanted = wanted.set("cleanup.policy", "compact").set("segment.bytes", SEGMENT_BYTES);
    let options = AdminOptions::new()
        .request_timeout(Some(connection.timeout))
        .operation_timeout(Some(connection.timeout));
    let problem = match block_on(admin.create_topics([&wanted], &options)).as_deref() {
        Ok([Ok(_) | Err((_, Code::TopicAlreadyExists))]) => return Ok(()),
        Ok([Err((_, code))]) => code.to_string(),
        Ok(_) => "no answer came".into(),
        Err(error) => error.to_string(),
    };
    let remedy =
        "create it with one partition and cleanup.policy=compact, or name such a topic in 'commitTopic'";
    Err(Error::new(ErrorKind::Storage, format!("cannot create Kafka topic {topic}: {problem}; {remedy}")))
}

/// Retention would erase what a query at rest has published. A user who may not see the policy is trusted.
fn check_compacted(connection: &Connection, topic: &str) -> Result<()> {
    let admin: AdminClient<Witness> = connection.client(&[])?;
    let options = AdminOptions::new().request_timeout(Some(connection.timeout));
    let found = block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    let policy = found.iter().flatten().flatten().find_map(|it| it.get("cleanup.policy")?.value.as_deref());
    match policy.filter(|policy| *policy != "compact") {
        Some(policy) => Err(Error::invalid(format!(
            "topic {topic} has cleanup.policy={policy}, so Kafka would delete commits; set that to compact, \
             or name another topic in 'commitTopic'"
        ))),
        None => Ok(()),
    }
}
