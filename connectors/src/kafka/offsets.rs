//! A number for each of some partitions, and its JSON, which is Spark's: `{"topic": {"0": 23, "1": 7}}`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What to ask for in place of a time, as in Kafka's protocol and Spark's options.
pub(super) const LATEST: i64 = -1;
pub(super) const EARLIEST: i64 = -2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Partition {
    pub(super) topic: String,
    pub(super) number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "ByTopic", into = "ByTopic")]
pub(super) struct Offsets(pub(super) BTreeMap<Partition, i64>);

type ByTopic = BTreeMap<String, BTreeMap<i32, i64>>;

impl Offsets {
    pub(super) fn get(&self, partition: &Partition) -> Option<i64> {
        self.0.get(partition).copied()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Partition, i64)> + Clone {
        self.0.iter().map(|(partition, offset)| (partition, *offset))
    }
}

impl<'a> FromIterator<(&'a Partition, i64)> for Offsets {
    fn from_iter<I: IntoIterator<Item = (&'a Partition, i64)>>(offsets: I) -> Self {
        Self(offsets.into_iter().map(|(partition, offset)| (partition.clone(), offset)).collect())
    }
}

impl From<ByTopic> for Offsets {
    fn from(topics: ByTopic) -> Self {
        let offsets = topics.into_iter().flat_map(|(topic, offsets)| {
            offsets
                .into_iter()
                .map(move |(number, offset)| (Partition { topic: topic.clone(), number }, offset))
        });
        Self(offsets.collect())
    }
}

impl From<Offsets> for ByTopic {
    fn from(offsets: Offsets) -> Self {
        let mut topics = Self::new();
        for (Partition { topic, number }, offset) in offsets.0 {
            topics.entry(topic).or_default().insert(number, offset);
        }
        topics
    }
}
