//! The units that are part of the type of an interval in Spark, as in `INTERVAL DAY TO HOUR`.

use std::collections::HashMap;
use std::fmt;

use arrow::datatypes::{DataType, Field, IntervalUnit as ArrowUnit, TimeUnit};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use crate::cast::push;
use crate::datetime::{Fraction, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::interval::Interval;
use crate::{Error, Result};

const METADATA_KEY: &str = "tailrace.interval";

/// From the largest to the smallest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IntervalUnit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl IntervalUnit {
    pub(crate) const ALL: [Self; 6] =
        [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    /// The unit that a word of an interval literal counts towards.
    pub(crate) fn parse(word: &str) -> Option<Self> {
        let word = word.to_ascii_lowercase();
        Some(match word.strip_suffix('s').unwrap_or(&word) {
            "year" => Self::Year,
            "month" => Self::Month,
            "week" | "day" => Self::Day,
            "hour" => Self::Hour,
            "minute" => Self::Minute,
            "second" | "millisecond" | "microsecond" => Self::Second,
            _ => return None,
        })
    }

    /// In months for years and months, otherwise in microseconds.
    pub(crate) fn size(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Month => 1,
            Self::Day => MICROS_PER_DAY,
            Self::Hour => MICROS_PER_HOUR,
            Self::Minute => MICROS_PER_MINUTE,
            Self::Second => MICROS_PER_SECOND,
        }
    }

    /// The months or microseconds of an interval, unless it is null.
    pub(crate) fn amount(interval: &ScalarValue) -> Option<i64> {
        match interval {
            ScalarValue::IntervalYearMonth(months) => months.map(i64::from),
            ScalarValue::DurationMicrosecond(micros) => *micros,
            _ => None,
        }
    }

    pub(crate) fn per_larger_unit(self) -> u32 {
        match self {
            Self::Year | Self::Day => u32::MAX,
            Self::Month => 12,
            Self::Hour => 24,
            Self::Minute | Self::Second => 60,
        }
    }
}

impl fmt::Display for IntervalUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"][*self as usize])
    }
}

/// The largest and the smallest unit of an interval type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct IntervalFields {
    pub(crate) start: IntervalUnit,
    pub(crate) end: IntervalUnit,
}

impl IntervalFields {
    pub(crate) const DAYS: Self = Self { start: IntervalUnit::Day, end: IntervalUnit::Day };
    pub(crate) const DAY_TIME: Self = Self { start: IntervalUnit::Day, end: IntervalUnit::Second };
    pub(crate) const YEAR_MONTH: Self = Self { start: IntervalUnit::Year, end: IntervalUnit::Month };

    pub(crate) fn spanning(units: impl Iterator<Item = IntervalUnit>) -> Result<Self> {
        match units.minmax().into_option() {
            Some((start, end)) if end <= IntervalUnit::Month || start >= IntervalUnit::Day => {
                Ok(Self { start, end })
            }
            _ => Err(Error::parse(
                "an interval cannot mix years or months with smaller units; add two intervals",
            )),
        }
    }

    /// The units that an Arrow type stands for, if it is a day-time or a year-month interval.
    pub(crate) fn full(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Duration(TimeUnit::Microsecond) => Some(Self::DAY_TIME),
            DataType::Interval(ArrowUnit::YearMonth) => Some(Self::YEAR_MONTH),
            _ => None,
        }
    }

    /// The units of a column whose type has fewer than its Arrow type stands for.
    pub(crate) fn of_column(column: &Field) -> Option<Self> {
        let units = column.metadata().get(METADATA_KEY)?.split(" TO ").filter_map(IntervalUnit::parse);
        let (own, full) = (Self::spanning(units).ok()?, Self::full(column.data_type())?);
        (own.union(full) == full && own != full).then_some(own)
    }

    /// The metadata that [`of_column`](Self::of_column) reads.
    pub(crate) fn metadata(self) -> HashMap<String, String> {
        HashMap::from([(METADATA_KEY.to_owned(), self.to_string())])
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub(crate) fn type_ddl(self) -> String {
        format!("INTERVAL {self}")
    }

    /// Whether these are the units that the Arrow type stands for.
    pub(crate) fn is_full(self) -> bool {
        matches!(self, Self::DAY_TIME | Self::YEAR_MONTH)
    }

    pub(crate) fn value(self, interval: Interval) -> Result<ScalarValue> {
        if self.end <= IntervalUnit::Month {
            return Ok(ScalarValue::IntervalYearMonth(Some(interval.months)));
        }
        let micros = interval.total_micros().ok_or_else(|| Error::parse("this interval is too long"))?;
        Ok(ScalarValue::DurationMicrosecond(Some(micros)))
    }

    /// A literal as Spark spells it: `INTERVAL '1 02' DAY TO HOUR`.
    pub(crate) fn spell(self, value: &ScalarValue) -> String {
        let mut text = String::new();
        self.push_literal(&mut text, IntervalUnit::amount(value).unwrap_or(0));
        text
    }

    pub(crate) fn push_literal(self, out: &mut String, amount: i64) {
        out.push_str(if amount < 0 { "INTERVAL '-" } else { "INTERVAL '" });
        let mut rest = amount.unsigned_abs();
        for unit in IntervalUnit::ALL.into_iter().filter(|unit| (self.start..=self.end).contains(unit)) {
            let separator = match unit {
                _ if unit == self.start => "",
                IntervalUnit::Month => "-",
                IntervalUnit::Hour => " ",
                _ => ":",
            };
            let width = if unit > IntervalUnit::Day { 2 } else { 1 };
            push(out, format_args!("{separator}{:0width$}", rest / unit.size().unsigned_abs()));
            rest %= unit.size().unsigned_abs();
        }
        let fraction = if self.end == IntervalUnit::Second { rest as u32 } else { 0 };
        push(out, format_args!("{}' {self}", Fraction(fraction)));
    }
}

impl fmt::Display for IntervalFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.start == self.end { self.start.fmt(f) } else { write!(f, "{} TO {}", self.start, self.end) }
    }
}
