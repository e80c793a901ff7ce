//! The units that are part of the type of an interval in Spark, as in `INTERVAL DAY TO HOUR`.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, IntervalUnit as ArrowUnit};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use crate::datetime::{Fraction, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::interval::Interval;
use crate::{Error, Result};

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
        f.write_str(&format!("{self:?}").to_uppercase())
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
            DataType::Duration(_) => Some(Self { start: IntervalUnit::Day, end: IntervalUnit::Second }),
            DataType::Interval(ArrowUnit::YearMonth) => {
                Some(Self { start: IntervalUnit::Year, end: IntervalUnit::Month })
            }
            _ => None,
        }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub(crate) fn type_ddl(self) -> String {
        format!("INTERVAL {self}")
    }

    /// Whether these are the units that the Arrow type stands for.
    pub(crate) fn is_full(self) -> bool {
        use IntervalUnit::{Day, Month, Second, Year};
        matches!((self.start, self.end), (Year, Month) | (Day, Second))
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
        self.spell_amount(IntervalUnit::amount(value).unwrap_or(0))
    }

    /// A column of intervals as text.
    pub(crate) fn spell_all(self, intervals: &ArrayRef) -> Result<ArrayRef> {
        let spell = |row| {
            let amount = IntervalUnit::amount(&ScalarValue::try_from_array(intervals, row)?);
            Ok(amount.map(|amount| self.spell_amount(amount)))
        };
        Ok(Arc::new((0..intervals.len()).map(spell).collect::<Result<StringArray>>()?))
    }

    fn spell_amount(self, amount: i64) -> String {
        let mut text = String::from(if amount < 0 { "-" } else { "" });
        let mut rest = amount.unsigned_abs();
        for unit in IntervalUnit::ALL.into_iter().filter(|unit| (self.start..=self.end).contains(unit)) {
            let separator = match unit {
                _ if unit == self.start => "",
                IntervalUnit::Month => "-",
                IntervalUnit::Hour => " ",
                _ => ":",
            };
            let width = if unit > IntervalUnit::Day { 2 } else { 1 };
            text += &format!("{separator}{:0width$}", rest / unit.size().unsigned_abs());
            rest %= unit.size().unsigned_abs();
        }
        let fraction = if self.end == IntervalUnit::Second { rest as u32 } else { 0 };
        format!("INTERVAL '{text}{}' {self}", Fraction(fraction))
    }
}

impl fmt::Display for IntervalFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.start == self.end { self.start.fmt(f) } else { write!(f, "{} TO {}", self.start, self.end) }
    }
}
