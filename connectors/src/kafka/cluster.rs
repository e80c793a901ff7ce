//! Asking a cluster for its partitions and their offsets.

use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tailrace_engine::Result;

use super::client::{Connection, Consumer, ISOLATION, UNCOMMITTED};
use super::offsets::{LATEST, Offsets, Partition};

pub(super) struct Cluster {
    pub(super) connection: Connection,
    /// It reads no records.
    client: Consumer,
    /// The same cluster with its open transactions, once that has been needed.
    uncommitted: OnceLock<Box<Self>>,
}

impl Cluster {
    pub(super) fn connect(connection: Connection) -> Result<Self> {
        let client = connection.clone().with("group.id", None).client(&[])?;
        Ok(Self { client, connection, uncommitted: OnceLock::new() })
    }

    /// Whether a partition that seems to end before `offset` reaches it after all, behind an open transaction.
    pub(super) fn holds_back(&self, partition: &Partition, offset: i64) -> Result<bool> {
        if self.connection.get(ISOLATION) == Some(UNCOMMITTED) {
            return Ok(false);
        }
        let uncommitted = match self.uncommitted.get() {
            Some(cluster) => cluster,
            None => {
                let cluster = Self::connect(self.connection.clone().with(ISOLATION, Some(UNCOMMITTED)))?;
                self.uncommitted.get_or_init(|| Box::new(cluster))
            }
        };
        Ok(uncommitted.offset_at(partition, LATEST)? >= offset)
    }

    pub(super) fn warn_of_ignored_properties(&self) {
        self.listen();
        self.client.context().warn_of_ignored_properties();
    }

    /// The partitions of a topic, which has none if it does not exist, or else of all topics.
    pub(super) fn partitions(&self, topic: Option<&str>) -> Result<Vec<Partition>> {
        let doing = topic.map_or("list the topics".into(), |topic| format!("look up topic {topic}"));
        self.ask(&doing, |timeout| {
            let (metadata, mut partitions) = (self.client.fetch_metadata(topic, timeout)?, Vec::new());
            for topic in metadata.topics() {
                if let Some(code) =
                    topic.error().map(Code::from).filter(|it| *it != Code::UnknownTopicOrPartition)
                {
                    return Err(KafkaError::MetadataFetch(code));
                }
                let named = |number| Partition { topic: topic.name().into(), number };
                partitions.extend(topic.partitions().iter().map(|partition| named(partition.id())));
            }
            Ok(partitions)
        })
    }

    /// For each partition, the offset of its first record from a time on, or `LATEST` if it has none.
    ///
    /// In place of a time, `EARLIEST` asks where it starts, and `LATEST` where it ends.
    pub(super) fn offsets_at(&self, times: &Offsets) -> Result<Offsets> {
        if times.0.is_empty() {
            return Ok(Offsets::default());
        }
        self.ask("look up offsets", |timeout| {
            let mut asked = TopicPartitionList::with_capacity(times.0.len());
            for (partition, time) in times.iter() {
                asked.add_partition(&partition.topic, partition.number).set_offset(Offset::from_raw(time))?;
            }
            let (answers, mut offsets) = (self.client.offsets_for_times(asked, timeout)?, Offsets::default());
            for answer in answers.elements() {
                answer.error()?;
                let partition = Partition { topic: answer.topic().into(), number: answer.partition() };
                let offset = match answer.offset() {
                    Offset::Offset(offset) => offset,
                    _ if times.get(&partition) >= Some(0) => LATEST,
                    _ => return Err(KafkaError::OffsetFetch(Code::OffsetNotAvailable)),
                };
                offsets.0.insert(partition, offset);
            }
            Ok(offsets)
        })
    }

    pub(super) fn offset_at(&self, partition: &Partition, time: i64) -> Result<i64> {
        Ok(self.offsets_at(&[(partition, time)].into_iter().collect())?.get(partition).unwrap_or(LATEST))
    }

    fn ask<T>(&self, doing: &str, request: impl FnMut(Duration) -> KafkaResult<T>) -> Result<T> {
        self.connection.persist(doing, self.client.context(), || self.listen(), request)
    }

    /// A poll that only logs gives nothing, though more may wait.
    fn listen(&self) {
        (0..64).for_each(|_| drop(self.client.poll(Duration::ZERO)));
    }
}
