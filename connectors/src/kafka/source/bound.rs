//! Where reading starts, and where a batch read ends.

use itertools::Itertools;
use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, Result};

use crate::kafka::fetch::Fetcher;
use crate::kafka::offsets::{EARLIEST, LATEST, Offsets};

pub(super) struct Bound {
    /// The option that set it.
    option: &'static str,
    place: Place,
    /// Whether a partition with no record from the time on is taken from its end, and is no error.
    falls_back_to_end: bool,
}

enum Place {
    /// A time, `EARLIEST` or `LATEST` for all partitions.
    Everywhere(i64),
    Times(Offsets),
    /// Each may also be `EARLIEST` or `LATEST`.
    Offsets(Offsets),
}

impl Bound {
    pub(super) fn start(options: &mut OptionReader<'_>, streaming: bool) -> Result<Self> {
        let names = ["startingTimestamp", "startingOffsetsByTimestamp", "startingOffsets"];
        let strategy =
            |text: &str| ["error", "latest"].iter().position(|it| it.eq_ignore_ascii_case(text.trim()));
        let strategy = options.parsed("startingOffsetsByTimestampStrategy", "error or latest", strategy)?;
        let default = (names[2], Place::Everywhere(if streaming { LATEST } else { EARLIEST }));
        let (option, place) = Place::new(options, names)?.unwrap_or(default);
        if !streaming && place.has(LATEST) {
            return Err(Error::invalid(
                "a batch read that starts at the latest offset has no rows; use earliest",
            ));
        }
        Ok(Self { option, place, falls_back_to_end: strategy == Some(1) })
    }

    pub(super) fn end(options: &mut OptionReader<'_>, streaming: bool) -> Result<Self> {
        let names = ["endingTimestamp", "endingOffsetsByTimestamp", "endingOffsets"];
        let given = Place::new(options, names)?;
        if let Some((option, _)) = given.as_ref().filter(|_| streaming) {
            return Err(Error::invalid(format!(
                "a stream has no end; remove '{option}', or read the topic as a batch"
            )));
        }
        let (option, place) = given.unwrap_or((names[2], Place::Everywhere(LATEST)));
        if place.has(EARLIEST) {
            return Err(Error::invalid("a read that ends at the earliest offset has no rows; use latest"));
        }
        Ok(Self { option, place, falls_back_to_end: true })
    }

    /// Its offset in each of the partitions, which end at `latest`.
    pub(super) fn resolve(&self, fetcher: &Fetcher, latest: &Offsets) -> Result<Offsets> {
        let option = self.option;
        let asked = match &self.place {
            Place::Everywhere(time) => latest.iter().map(|(partition, _)| (partition, *time)).collect(),
            Place::Times(each) | Place::Offsets(each) if each.0.keys().eq(latest.0.keys()) => each.clone(),
            _ => {
                let partitions = latest.0.keys().join(", ");
                return Err(Error::invalid(format!(
                    "'{option}' must name these partitions and no others: {partitions}"
                )));
            }
        };
        let is_offset = |number: i64| number >= 0 && matches!(self.place, Place::Offsets(_));
        let to_look_up = asked.iter().filter(|(_, number)| *number != LATEST && !is_offset(*number));
        let found = fetcher.cluster.offsets_at(&to_look_up.collect())?;
        let offsets = asked.iter().zip(latest.iter()).map(|((partition, number), (_, end))| {
            match found.get(partition) {
                Some(LATEST) if !self.falls_back_to_end => Err(Error::invalid(format!(
                    "{partition} has no record at or after the time in '{option}'; \
                 set 'startingOffsetsByTimestampStrategy' to latest to start at its end"
                ))),
                Some(offset @ 0..) => Ok((partition, offset)),
                None if number > end && !fetcher.cluster.holds_back(partition, number)? => {
                    let loss =
                        format!("'{option}' names offset {number} of {partition}, which ends at {end}");
                    fetcher.on_loss.report(loss).map(|()| (partition, end))
                }
                None if is_offset(number) => Ok((partition, number)),
                _ => Ok((partition, end)),
            }
        });
        offsets.collect()
    }
}

impl Place {
    /// Of several options the first counts, as in Spark.
    fn new(options: &mut OptionReader<'_>, names: [&'static str; 3]) -> Result<Option<(&'static str, Self)>> {
        let each = |text: &str, least: i64| {
            serde_json::from_str(text)
                .ok()
                .filter(|each: &Offsets| each.iter().all(|(_, number)| number >= least))
        };
        let time = |text: &str| text.trim().parse().ok().filter(|time| *time >= 0).map(Self::Everywhere);
        let offsets = |text: &str| match text.trim().to_lowercase().as_str() {
            "earliest" => Some(Self::Everywhere(EARLIEST)),
            "latest" => Some(Self::Everywhere(LATEST)),
            _ => each(text, EARLIEST).map(Self::Offsets),
        };
        let given = [
            options.parsed(names[0], "milliseconds since 1970", time)?,
            options.parsed(names[1], r#"JSON such as {"topic": {"0": 1700000000000}}"#, |it| {
                each(it, 0).map(Self::Times)
            })?,
            options.parsed(
                names[2],
                r#"earliest, latest or JSON such as {"topic": {"0": 23, "1": -2}}"#,
                offsets,
            )?,
        ];
        let mut given = names.into_iter().zip(given).filter_map(|(name, place)| Some((name, place?)));
        Ok(given.next().inspect(|(first, _)| {
            given.for_each(|(other, _)| tracing::warn!("'{first}' overrides '{other}'"))
        }))
    }

    fn has(&self, number: i64) -> bool {
        match self {
            Self::Everywhere(own) => *own == number,
            Self::Times(each) | Self::Offsets(each) => each.0.values().contains(&number),
        }
    }
}
