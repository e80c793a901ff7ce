//! The bits and digits of whole numbers.

use arrow::datatypes::DataType::{self, Int8, Int32, Int64};

use super::Parameter::{Any, Int, Long, Number, Text, Whole};
use super::arithmetic::by_type;
use super::entry::scalar;
use super::rows::{self, Str};
use super::{Call, Function};
use crate::resolve::Typed;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("shiftleft, shiftright, shiftrightunsigned", &[Number, Int], shift),
    scalar("<<, >>, >>>", &[Number, Int], shift).infix(),
    scalar("bit_count", &[Any], |call| {
        if !call.type_of(0).is_integer() && !matches!(call.type_of(0), DataType::Boolean | DataType::Null) {
            return Err(call.mismatch());
        }
        // Spark too widens first, so -1 has 64 bits set whatever its type.
        call.cast(0, &Int64)?.map::<i64, i32>(Int32, |value| Ok(Some(value.count_ones().cast_signed())))
    }),
    scalar("bit_get, getbit", &[Whole, Int], |call| {
        by_type!(call, integers, T => call.map::<(T, i32), i8>(Int8, |(value, place)| {
            let shifted = value.checked_shr(place.cast_unsigned()).ok_or_else(|| {
                Error::runtime(format!("there is no bit {place}; this type has bits 0 to {}", T::BITS - 1))
            })?;
            Ok(Some(i8::from(shifted & 1 == 1)))
        }))
    }),
    scalar("bin", &[Long], |call| call.text::<i64>(|value, out| push_digits(value.cast_unsigned(), 2, out))),
    scalar("conv", &[Text, Int, Int], |call| {
        call.kernel(DataType::Utf8, |arguments| {
            rows::text::<(Str, i32, i32)>(arguments, |(digits, from, to), out| convert(digits, from, to, out))
        })
    }),
];

fn shift(call: Call) -> Result<Typed> {
    let result = if call.type_of(0) == Int64 { Int64 } else { Int32 };
    let left = matches!(call.name.as_str(), "shiftleft" | "<<");
    let unsigned = matches!(call.name.as_str(), "shiftrightunsigned" | ">>>");
    let call = call.cast(0, &result)?;
    by_type!(call, [Int32 i32, Int64 i64], T => call.map::<(T, i32), T>(result, move |(value, bits)| {
        let bits = bits.cast_unsigned();
        Ok(Some(match (left, unsigned) {
            (true, _) => value.wrapping_shl(bits),
            (_, true) => value.cast_unsigned().wrapping_shr(bits).cast_signed(),
            _ => value.wrapping_shr(bits),
        }))
    }))
}

fn push_digits(value: u64, base: u32, out: &mut String) {
    let wide_base = u64::from(base);
    if value >= wide_base {
        push_digits(value / wide_base, base, out);
    }
    out.extend(char::from_digit((value % wide_base) as u32, base).map(|digit| digit.to_ascii_uppercase()));
}

/// Rewrites the leading digits of `text` in another base, as 64 bits that have a sign only if `to` is negative.
fn convert(text: &str, from: i32, to: i32, out: &mut String) -> Result<bool> {
    let (text, from, base) = (text.trim_matches(' '), from.cast_unsigned(), to.unsigned_abs());
    if text.is_empty() || ![from, base].iter().all(|base| (2..=36).contains(base)) {
        return Ok(false);
    }
    let (has_minus, digits) = text.strip_prefix('-').map_or((false, text), |digits| (true, digits));
    let mut digits = digits.chars().map_while(|digit| digit.to_digit(from));
    let value =
        digits.try_fold(0_u64, |value, digit| value.checked_mul(from.into())?.checked_add(digit.into()));
    let value = value.ok_or_else(|| Error::runtime("overflow: conv takes numbers of at most 64 bits"))?;
    let signed = value.cast_signed();
    if to < 0 && (has_minus || signed < 0) {
        out.push('-');
    }
    let magnitude = match (to < 0, has_minus) {
        (true, _) => signed.unsigned_abs(),
        (false, true) if signed < 0 => u64::MAX,
        (false, true) => value.wrapping_neg(),
        (false, false) => value,
    };
    push_digits(magnitude, base, out);
    Ok(true)
}
