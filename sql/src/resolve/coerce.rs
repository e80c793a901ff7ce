//! Spark's ANSI rules for the type that several values have in common.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, IntervalUnit};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::{IntervalFields, Typed, same_name};
use crate::datetime::TimeZone;
use crate::types::{self, list_of, map_of, map_types, type_ddl};
use crate::{Error, Result};

/// The type that both convert to, if there is one.
pub(crate) fn wider(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::{Binary, Boolean, Date32, Float64, Int64, List, Map, Null, Struct, Timestamp, Utf8};
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) => match other {
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            Boolean | Binary | Date32 | Timestamp(..) => other.clone(),
            _ => return None,
        },
        _ if left.is_integer() && right.is_integer() => {
            std::cmp::max_by_key(left, right, |integer| integer.primitive_width()).clone()
        }
        _ if left.is_numeric() && right.is_numeric() => match (decimal_digits(left), decimal_digits(right)) {
            (Some((p1, s1)), Some((p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2);
                decimal(whole + s1.max(s2), s1.max(s2).min(MAX_PRECISION - whole))
            }
            _ => Float64,
        },
        (Date32, Timestamp(..)) => right.clone(),
        (Timestamp(..), Date32) => left.clone(),
        (Timestamp(..), Timestamp(..)) => types::timestamp(),
        (List(left), List(right)) => list_of(wider(left.data_type(), right.data_type())?),
        (Map(..), Map(..)) => {
            let ((k1, v1), (k2, v2)) = (map_types(left)?, map_types(right)?);
            map_of(wider(k1, k2)?, wider(v1, v2)?)
        }
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right).map(|(left, right)| {
                let data_type = wider(left.data_type(), right.data_type())?;
                same_name(left.name(), right.name()).then(|| (left.name(), data_type))
            });
            types::struct_of(fields.collect::<Option<Vec<_>>>()?)
        }
        _ => return None,
    })
}

/// The type that all convert to. `place` names what needs it, for the error.
pub(crate) fn common_type<'a>(
    place: &str,
    types: impl IntoIterator<Item = &'a DataType>,
) -> Result<DataType> {
    let types: Vec<&DataType> = types.into_iter().unique().collect();
    types.iter().try_fold(DataType::Null, |common, next| wider(&common, next)).ok_or_else(|| {
        let types = types.iter().map(|data_type| type_ddl(data_type)).join(" and ");
        Error::analysis(format!("{place} needs values of one type, but has {types}; add a cast"))
    })
}

/// Casts all the values to their common type.
pub(crate) fn unify(place: &str, values: Vec<Typed>, zone: &TimeZone) -> Result<(Vec<Typed>, DataType)> {
    let common = common_type(place, values.iter().map(|value| &value.data_type))?;
    let units = common_units(&values);
    let convert = |value: Typed| Ok(value.cast(&common, zone)?.with_units(units));
    Ok((values.into_iter().map(convert).collect::<Result<_>>()?, common))
}

/// The units that span those of all the values, if they are intervals and some units remain unused.
pub(crate) fn common_units(values: &[Typed]) -> Option<IntervalFields> {
    values.iter().filter_map(Typed::interval_fields).reduce(IntervalFields::union).filter(|it| !it.is_full())
}

pub(crate) const MAX_PRECISION: i32 = DECIMAL128_MAX_PRECISION as i32;

/// A decimal type, cut down to the largest there is.
pub(crate) fn decimal(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(precision.clamp(1, MAX_PRECISION) as u8, scale.clamp(0, MAX_PRECISION) as i8)
}

/// The precision and scale of a decimal, or of the decimal that an integer type converts to.
pub(crate) fn decimal_digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        DataType::Int8 => (3, 0),
        DataType::Int16 => (5, 0),
        DataType::Int32 => (10, 0),
        DataType::Int64 => (20, 0),
        DataType::Decimal128(precision, scale) => (i32::from(*precision), i32::from(*scale)),
        _ => return None,
    })
}

/// Like [`decimal_digits`], but an integer literal takes only the digits that it has.
pub(crate) fn operand_digits(value: &Typed) -> Option<(i32, i32)> {
    let is_literal = matches!(value.expr, Expr::Literal(..)) && value.data_type != DataType::Int8;
    match is_literal.then(|| value.constant_integer().ok()).flatten().flatten() {
        Some(integer) => Some((integer.unsigned_abs().checked_ilog10().unwrap_or(0).cast_signed() + 1, 0)),
        None => decimal_digits(&value.data_type),
    }
}

pub(crate) fn is_orderable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) | DataType::Interval(IntervalUnit::MonthDayNano) => false,
        DataType::List(element) => is_orderable(element.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| is_orderable(field.data_type())),
        _ => true,
    }
}
