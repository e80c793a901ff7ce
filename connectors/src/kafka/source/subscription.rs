//! Which partitions are read, and where they end now.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use regex::Regex;
use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, Result};

use crate::kafka::client::millis;
use crate::kafka::cluster::Cluster;
use crate::kafka::fetch::OnLoss;
use crate::kafka::offsets::{LATEST, Offsets, Partition};
use crate::kafka::topic_name;

/// No pattern matches these.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__share_group_state", "__transaction_state"];

pub(super) enum Subscription {
    Topics(BTreeSet<String>),
    /// As it was given, and made to match whole names.
    Pattern(String, Regex),
    Partitions(BTreeSet<Partition>),
}

impl Subscription {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        let topics = |text: &str| {
            let names = text.split(',').filter(|name| !name.trim().is_empty()).map(topic_name);
            names.collect::<Option<BTreeSet<_>>>().filter(|names| !names.is_empty()).map(Self::Topics)
        };
        let pattern =
            |text: &str| Some(Self::Pattern(text.into(), Regex::new(&format!("^(?:{text})$")).ok()?));
        let partitions = |text: &str| {
            let mut partitions = BTreeSet::new();
            for (topic, numbers) in serde_json::from_str::<BTreeMap<String, Vec<i32>>>(text).ok()? {
                let topic = topic_name(&topic)?;
                partitions
                    .extend(numbers.into_iter().map(|number| Partition { topic: topic.clone(), number }));
            }
            (!partitions.is_empty()).then_some(Self::Partitions(partitions))
        };
        let given = [
            options.parsed("subscribe", "names of topics, with commas between them", topics)?,
            options.parsed("subscribePattern", "a regular expression with no look-around", pattern)?,
            options.parsed("assign", r#"JSON such as {"topic": [0, 1]}"#, partitions)?,
        ];
        given.into_iter().flatten().exactly_one().map_err(|_| {
            Error::invalid(
                "the kafka source needs exactly one of 'subscribe', 'subscribePattern' and 'assign'",
            )
        })
    }

    /// Where its partitions end. With `must_exist`, one that was named and is not there is taken for a mistake.
    pub(super) fn latest(&self, cluster: &Cluster, must_exist: bool) -> Result<Offsets> {
        let of_topics = |topics: Vec<&String>| -> Result<Vec<_>> {
            topics.into_iter().map(|topic| cluster.partitions(Some(topic))).flatten_ok().collect()
        };
        let (found, missing) = match self {
            Self::Topics(topics) => {
                let found = of_topics(topics.iter().collect())?;
                let missing = topics.iter().find(|topic| found.iter().all(|it| it.topic != **topic));
                (found, missing.map(|topic| format!("topic {topic}")))
            }
            Self::Pattern(_, whole) => {
                let matches =
                    |it: &Partition| whole.is_match(&it.topic) && !INTERNAL_TOPICS.contains(&&*it.topic);
                (cluster.partitions(None)?.into_iter().filter(matches).collect(), None)
            }
            Self::Partitions(wanted) => {
                let mut found = of_topics(wanted.iter().map(|it| &it.topic).dedup().collect())?;
                found.retain(|it| wanted.contains(it));
                let missing = wanted.iter().find(|it| !found.contains(it));
                (found, missing.map(|partition| format!("partition {partition}")))
            }
        };
        if let Some(missing) = missing.filter(|_| must_exist) {
            return Err(Error::invalid(format!(
                "Kafka has no {missing}; check the name, or create it first"
            )));
        }
        cluster.offsets_at(&found.iter().map(|partition| (partition, LATEST)).collect())
    }
}

/// A checkpoint knows the source by this.
impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topics(topics) => write!(f, "Subscribe[{}]", topics.iter().join(", ")),
            Self::Pattern(pattern, _) => write!(f, "SubscribePattern[{pattern}]"),
            Self::Partitions(partitions) => write!(f, "Assign[{}]", partitions.iter().join(", ")),
        }
    }
}

/// How often to look again before believing that partitions have gone or shrunk. A broker may be out of date.
pub(super) struct Patience {
    retries: u32,
    pause: Duration,
}

impl Patience {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        let retries =
            options.parsed("fetchOffset.numRetries", "a whole number", |text| text.trim().parse().ok())?;
        let pause = millis(options.count("fetchOffset.retryIntervalMs")?.unwrap_or(1000));
        Ok(Self { retries: retries.unwrap_or(3), pause })
    }

    /// The ends that `look` gives, once they agree with what is `known` or the loss has been reported.
    pub(super) fn settle(
        &self,
        known: &Offsets,
        on_loss: OnLoss,
        mut look: impl FnMut() -> Result<Offsets>,
    ) -> Result<Offsets> {
        let mut latest = look()?;
        for _ in 0..self.retries {
            if losses(known, &latest).is_empty() {
                return Ok(latest);
            }
            std::thread::sleep(self.pause);
            latest = look()?;
        }
        losses(known, &latest).into_iter().try_for_each(|loss| on_loss.report(loss)).map(|()| latest)
    }
}

fn losses(known: &Offsets, latest: &Offsets) -> Vec<String> {
    let losses = known.iter().filter_map(|(partition, read)| match latest.get(partition) {
        None => Some(format!("{partition} was read up to offset {read}, and no longer exists")),
        Some(end) if end < read => Some(format!(
            "{partition} was read up to offset {read}, and now ends at {end}, as if it were made anew"
        )),
        Some(_) => None,
    });
    losses.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn k1_a_listing_that_is_empty_or_stale_for_a_moment_is_not_believed() {
        let offsets = |json: &str| serde_json::from_str::<Offsets>(json).unwrap();
        let (known, grown) = (offsets(r#"{"a": {"0": 5}}"#), offsets(r#"{"a": {"0": 8}}"#));
        let settle = |retries, on_loss| {
            let mut looks = [Offsets::default(), offsets(r#"{"a": {"0": 2}}"#), grown.clone()].into_iter();
            Patience { retries, pause: Duration::ZERO }.settle(&known, on_loss, || Ok(looks.next().unwrap()))
        };
        assert_eq!(settle(3, OnLoss::Fail).unwrap(), grown);
        assert_eq!(settle(3, OnLoss::Warn).unwrap(), grown);
        let refusal = settle(0, OnLoss::Fail).unwrap_err().to_string();
        assert!(refusal.contains("a-0 was read up to offset 5, and no longer exists"), "{refusal}");
    }
}
