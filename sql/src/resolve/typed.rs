//! An expression with its type, and the conversions that apply to any of them.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, cast as widen};

use super::{IntervalFields, IntervalUnit, coerce, relative_times};
use crate::cast::{CastMode, can_cast, cast, spell};
use crate::datetime::TimeZone;
use crate::library::{closure, floats, kernel};
use crate::types::type_ddl;
use crate::{Error, Result, plan};

/// A DataFusion expression that yields exactly `data_type`.
#[derive(Debug, Clone)]
pub(crate) struct Typed {
    pub(crate) expr: Expr,
    pub(crate) data_type: DataType,
    /// Set for an interval such as `INTERVAL DAY`, which Spark tells from `INTERVAL DAY TO SECOND`
    /// and Arrow cannot. Whatever would lose the difference refuses the value.
    pub(crate) narrow_interval: Option<IntervalFields>,
}

impl Typed {
    pub(crate) fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, narrow_interval: None }
    }

    pub(crate) fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub(crate) fn column(field: &str, data_type: DataType) -> Self {
        Self::new(Expr::Column(Column::new_unqualified(field)), data_type)
    }

    pub(crate) fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let data_type = value.data_type();
        Self::new(Expr::Literal(value, None), data_type)
    }

    pub(crate) fn null(data_type: &DataType) -> Result<Self> {
        Ok(Self::literal(ScalarValue::try_new_null(data_type)?))
    }

    pub(crate) fn with_fields(self, fields: IntervalFields) -> Self {
        self.with_units(Some(fields).filter(|fields| !fields.is_full()))
    }

    pub(crate) fn with_units(self, narrow_interval: Option<IntervalFields>) -> Self {
        Self { narrow_interval, ..self }
    }

    /// Refuses an interval whose units would be lost.
    pub(crate) fn require_plain_type(&self) -> Result<()> {
        self.narrow_interval.map_or(Ok(()), |fields| {
            Err(Error::unsupported(format!(
                "a value of type INTERVAL {fields} is not supported here; cast it to a number, or to INTERVAL {}",
                IntervalFields::full(&self.data_type).unwrap_or(fields)
            )))
        })
    }

    /// The value, if it is the same for every row and every run.
    pub(crate) fn constant(&self) -> Result<Option<ScalarValue>> {
        closure::constant(&self.expr)
    }

    pub(crate) fn constant_integer(&self) -> Result<Option<i64>> {
        Ok(match self.constant()? {
            Some(ScalarValue::Int8(value)) => value.map(i64::from),
            Some(ScalarValue::Int16(value)) => value.map(i64::from),
            Some(ScalarValue::Int32(value)) => value.map(i64::from),
            Some(ScalarValue::Int64(value)) => value,
            _ => None,
        })
    }

    pub(crate) fn constant_text(&self) -> Result<Option<String>> {
        Ok(if let Some(ScalarValue::Utf8(text)) = self.constant()? { text } else { None })
    }

    /// A value as `CAST(value AS STRING)` spells it.
    pub(crate) fn text_of(value: &ScalarValue) -> Option<String> {
        Self::literal(value.clone()).cast(&DataType::Utf8, &TimeZone::default()).ok()?.constant_text().ok()?
    }

    /// A second copy of the expression, for a function that reads an argument twice.
    pub(crate) fn again(&self) -> Result<Self> {
        if self.expr.exists(|expr| Ok(plan::is_random(expr)))? {
            return Err(Error::unsupported(
                "a random value would be drawn twice here; compute it first, in a subquery or an earlier select",
            ));
        }
        Ok(self.clone())
    }

    pub(crate) fn cast(self, to: &DataType, zone: &TimeZone) -> Result<Self> {
        self.cast_with(to, CastMode::Ansi, zone)
    }

    pub(crate) fn cast_with(self, to: &DataType, mode: CastMode, zone: &TimeZone) -> Result<Self> {
        if self.data_type == *to {
            return Ok(self);
        }
        if let Some(fields) = self.narrow_interval {
            if *to == DataType::Utf8 {
                return Ok(self.interval_text(fields));
            }
            if to.is_integer() || to.is_decimal() {
                return self.interval_count(fields.end).cast_with(to, mode, zone);
            }
        }
        self.require_plain_type()?;
        if !can_cast(&self.data_type, to) {
            let (from, to) = (type_ddl(&self.data_type), type_ddl(to));
            return Err(Error::analysis(format!("{from} cannot be cast to {to}")));
        }
        if let (Expr::Literal(ScalarValue::Utf8(Some(text)), _), DataType::Date32 | DataType::Timestamp(..)) =
            (&self.expr, to)
            && let Some(time) = relative_times::resolve(text, to, zone)?
        {
            return Ok(time);
        }
        let convert = {
            let (to, zone) = (to.clone(), zone.clone());
            move |array: &ArrayRef| cast(array, &to, mode, &zone)
        };
        // A literal that fails stays a cast, as it may be in a branch that no row takes.
        if let Expr::Literal(value, _) = &self.expr
            && let Ok(converted) = convert(&value.to_array()?)
        {
            return Ok(Self::literal(ScalarValue::try_from_array(&converted, 0)?));
        }
        // DataFusion sees through its own casts when it prunes files, and widening is the same in both.
        if self.data_type.is_integer()
            && to.is_integer()
            && coerce::wider(&self.data_type, to).as_ref() == Some(to)
        {
            return Ok(Self::new(widen(self.expr, to.clone()), to.clone()));
        }
        let name = format!("{}<{}>", if mode == CastMode::Try { "try_cast" } else { "cast" }, type_ddl(to));
        Ok(kernel::call(&name, vec![self], to.clone(), move |arguments| convert(&arguments.array(0)?)))
    }

    /// The units of a day-time or year-month interval.
    pub(crate) fn interval_fields(&self) -> Option<IntervalFields> {
        self.narrow_interval.or_else(|| IntervalFields::full(&self.data_type))
    }

    /// The months or microseconds of an interval, as a `BIGINT`.
    pub(crate) fn interval_amount(self) -> Self {
        if matches!(self.data_type, DataType::Duration(_)) {
            kernel::map::<i64, i64>("microseconds", vec![self], DataType::Int64, |micros| Ok(Some(micros)))
        } else {
            kernel::map::<i32, i64>("months", vec![self], DataType::Int64, |months| Ok(Some(months.into())))
        }
    }

    /// The number of `unit`s in an interval, or the interval itself if they are seconds, which its cast counts.
    pub(crate) fn interval_count(self, unit: IntervalUnit) -> Self {
        if unit == IntervalUnit::Second {
            return self.with_units(None);
        }
        let (name, amount) = (format!("whole<{unit}>"), vec![self.interval_amount()]);
        kernel::map::<i64, i64>(&name, amount, DataType::Int64, move |amount| Ok(Some(amount / unit.size())))
    }

    fn interval_text(self, fields: IntervalFields) -> Self {
        kernel::call(&format!("spell<{fields}>"), vec![self], DataType::Utf8, move |arguments| {
            let intervals = arguments.array(0)?;
            spell::collect_strings(&intervals, &spell::interval_speller(&intervals, fields))
        })
    }

    /// The value in a form whose Arrow order and equality are Spark's.
    pub(crate) fn comparable(self) -> Result<Self> {
        if !coerce::is_orderable(&self.data_type) {
            let data_type = type_ddl(&self.data_type);
            return Err(Error::unsupported(format!(
                "values of type {data_type} cannot be compared, sorted or grouped"
            )));
        }
        if !floats::occur_in(&self.data_type) {
            return Ok(self);
        }
        if let Expr::Literal(value, _) = &self.expr {
            return Ok(Self::literal(ScalarValue::try_from_array(
                &floats::normalize(&value.to_array()?)?,
                0,
            )?));
        }
        let data_type = self.data_type.clone();
        Ok(kernel::call("normalize", vec![self], data_type, |arguments| {
            floats::normalize(&arguments.array(0)?)
        }))
    }
}
