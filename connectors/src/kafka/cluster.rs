//! Asking a cluster for its partitions and their offsets.

use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tailrace_engine::Result;

use super::client::{Connection, Consumer};
use super::offsets::{LATEST, Offsets, Partition};

pub(super) struct Cluster {
    pub(super) connection: Connection,
    /// It reads no records.
    client: Consumer,
}

impl Cluster {
    pub(super) fn connect(connection: Connection) -> Result<Self> {
        Ok(Self { client: connection.clone().with("group.id", None).client(&[])?, connection })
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
        // A poll that only logs gives nothing, though more may wait.
        let listen = || (0..64).for_each(|_| drop(self.client.poll(Duration::ZERO)));
        self.connection.persist(doing, self.client.context(), listen, request)
    }
}
