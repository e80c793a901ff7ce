//! Topics as a table, read once or as a stream.

mod bound;
mod options;
mod pace;
mod records;
mod subscription;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::{Position, RateLimit, Slice, Source, Split, Table, TableRequest};
use tailrace_engine::{Error, ErrorKind, Result};

use super::cluster::Cluster;
use super::fetch::Fetcher;
use super::offsets::{EARLIEST, Offsets};
use crate::record::read_record;
use options::Settings;
use records::Records;

/// A long range is cut up, so that one partition keeps several threads busy.
const SPLIT_OFFSETS: i64 = 1 << 19;

pub(super) struct KafkaTable(Arc<Settings>);

impl KafkaTable {
    pub(super) fn open(request: &TableRequest<'_>) -> Result<Self> {
        Ok(Self(Arc::new(Settings::new(request)?)))
    }

    fn connect(&self) -> Result<KafkaSource> {
        let Settings { connection, on_loss, poll_timeout, .. } = &*self.0;
        let fetcher = Arc::new(Fetcher::new(Cluster::connect(connection.clone())?, *on_loss, *poll_timeout));
        fetcher.cluster.warn_of_ignored_properties();
        Ok(KafkaSource {
            settings: self.0.clone(),
            fetcher,
            fixed_end: None,
            last_batch_micros: None,
            behind: Vec::new(),
        })
    }
}

impl Table for KafkaTable {
    fn description(&self) -> String {
        format!("KafkaV2[{}]", self.0.subscription)
    }

    fn schema(&self) -> SchemaRef {
        records::schema(self.0.has_headers)
    }

    fn version(&self) -> Result<String> {
        Ok(json!(self.connect()?.latest(None)?).to_string())
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        let source = self.connect()?;
        let latest = source.latest(None)?;
        let [from, to] = [&self.0.start, &self.0.end].map(|bound| bound.resolve(&source.fetcher, &latest));
        let (from, to) = (from?, to?);
        if let Some((partition, _)) = from.iter().find(|(partition, start)| to.get(partition) < Some(*start))
        {
            return Err(Error::invalid(format!(
                "{partition} would end before it starts; check the starting and ending options"
            )));
        }
        Ok(source.splits(&from, &to, columns))
    }

    fn stream(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.connect()?))
    }
}

/// Where a slice starts, which for a new partition no earlier offset says. The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Contents {
    #[serde(rename = "kafka/1")]
    V1(Offsets),
}

struct KafkaSource {
    settings: Arc<Settings>,
    fetcher: Arc<Fetcher>,
    fixed_end: Option<Offsets>,
    last_batch_micros: Option<i64>,
    /// For each partition, the offsets that follow the last slice.
    behind: Vec<i64>,
}

impl KafkaSource {
    /// Where each partition ends. If that goes against what is `known`, the loss has been reported.
    fn latest(&self, known: Option<&Offsets>) -> Result<Offsets> {
        let Settings { subscription, patience, on_loss, .. } = &*self.settings;
        let cluster = &self.fetcher.cluster;
        let Some(known) = known else { return subscription.latest(cluster, true) };
        patience.settle(known, *on_loss, || {
            let mut latest = subscription.latest(cluster, false)?;
            for (partition, end) in &mut latest.0 {
                if let Some(read) = known.get(partition).filter(|read| read > end)
                    && cluster.holds_back(partition, read)?
                {
                    *end = read;
                }
            }
            Ok(latest)
        })
    }

    /// Where to go on. A new partition is read from its start, and one that has shrunk from its end, as in Spark.
    fn starts(&self, known: &Offsets, latest: &Offsets) -> Result<Offsets> {
        let new = latest.iter().filter(|(it, _)| known.get(it).is_none()).map(|(it, _)| (it, EARLIEST));
        let mut starts = self.fetcher.cluster.offsets_at(&new.collect())?;
        for (partition, first) in starts.iter().filter(|(_, first)| *first > 0) {
            self.settings
                .on_loss
                .report(format!("{partition} is new, and its offsets before {first} have gone"))?;
        }
        starts.0.extend(latest.iter().filter_map(|(it, end)| Some((it.clone(), known.get(it)?.min(end)))));
        Ok(starts)
    }

    fn splits(&self, from: &Offsets, to: &Offsets, columns: &[usize]) -> Vec<Split> {
        let ranges = from.iter().flat_map(|(partition, start)| {
            let end = to.get(partition).unwrap_or(start);
            let firsts = (start..end).step_by(SPLIT_OFFSETS as usize);
            firsts.map(move |first| (partition.clone(), first..end.min(first.saturating_add(SPLIT_OFFSETS))))
        });
        let split = |(partition, range)| {
            let (fetcher, columns) = (self.fetcher.clone(), columns.to_vec());
            Split::new(move |emit| {
                let mut records = Records::new(&partition, columns);
                fetcher.fetch(&partition, range, |record| {
                    records.push(record)?;
                    if records.is_full() { emit(records.finish()?) } else { Ok(()) }
                })?;
                emit(records.finish()?)
            })
        };
        ranges.map(split).collect()
    }
}

impl Source for KafkaSource {
    fn fix_end(&mut self, position: &Position<'_>) -> Result<()> {
        self.fixed_end = Some(self.latest(position.offset.map(parse).transpose()?.as_ref())?);
        Ok(())
    }

    fn plan(&mut self, position: &Position<'_>, limit: RateLimit) -> Result<Option<Slice>> {
        let known = position.offset.map(parse).transpose()?;
        let latest = self.fixed_end.clone().map_or_else(|| self.latest(known.as_ref()), Ok)?;
        let from = match &known {
            // With no partition left there is nothing to read, and the offsets are kept in case they come back.
            Some(_) if latest.0.is_empty() => return Ok(None),
            Some(known) => self.starts(known, &latest)?,
            None => self.settings.start.resolve(&self.fetcher, &latest)?,
        };
        // A start that was looked up after the end may lie past it.
        let latest: Offsets =
            from.iter().map(|(it, start)| (it, latest.get(it).unwrap_or(0).max(start))).collect();
        self.fixed_end.iter_mut().for_each(|end| end.clone_from(&latest));

        let pace = &self.settings.pace;
        let to = if limit == RateLimit::Honour { pace.end(&from, &latest) } else { latest.clone() };
        // The first slice counts even if it is empty, since it makes the start durable.
        if let Some(known) = &known {
            let waited = position.now_micros - *self.last_batch_micros.get_or_insert(position.now_micros);
            let may_wait = limit == RateLimit::Honour && self.fixed_end.is_none() && from == *known;
            if to == *known || (may_wait && pace.waits_for_more(&from, &latest, waited)) {
                return Ok(None);
            }
        }
        self.last_batch_micros = Some(position.now_micros);
        self.behind = pace::lags(&to, &latest).collect();
        Ok(Some(Slice::to(json!(to)).with_contents(json!(Contents::V1(from)))))
    }

    fn read(&mut self, _: &Position<'_>, slice: &Slice, columns: &[usize]) -> Result<Vec<Split>> {
        let Contents::V1(from) =
            read_record("kafka", &slice.contents)?.ok_or_else(|| foreign(&slice.contents))?;
        Ok(self.splits(&from, &parse(&slice.end)?, columns))
    }

    fn metrics(&self) -> BTreeMap<String, String> {
        let Some((least, most)) = self.behind.iter().minmax().into_option() else { return BTreeMap::new() };
        let mean = self.behind.iter().sum::<i64>() as f64 / self.behind.len() as f64;
        let figures = [("min", least.to_string()), ("max", most.to_string()), ("avg", format!("{mean:?}"))];
        figures.map(|(name, figure)| (format!("{name}OffsetsBehindLatest"), figure)).into()
    }
}

fn parse(offset: &serde_json::Value) -> Result<Offsets> {
    Offsets::deserialize(offset).map_err(|_| foreign(offset))
}

fn foreign(logged: &serde_json::Value) -> Error {
    Error::new(ErrorKind::Checkpoint, format!("{logged} is not an offset of the Kafka source"))
}
