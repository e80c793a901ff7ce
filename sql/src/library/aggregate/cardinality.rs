//! `approx_count_distinct`, by HyperLogLog++ over `xxhash64`.
//!
//! The state is a byte for each register, or no bytes before the first value. The registers are Spark's. So is the
//! estimate, except from 2.5 to 5 values a register, where Spark looks the bias up in a table and we calculate it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::EmitTo;

use super::fold::{Definition, Fold};
use super::{Aggregation, settle, unless_null};
use crate::library::rows::check_text_size;
use crate::library::{Call, Function};
use crate::{Error, Result};

const DEFAULT_DEVIATION: f64 = 0.05;
/// The bits of a hash that choose its register. The most make a group's state 256 KiB.
const MIN_INDEX_BITS: f64 = 4.0;
const MAX_INDEX_BITS: f64 = 18.0;

pub(super) fn approximate(mut call: Call) -> Result<Aggregation> {
    let deviation = match call.arguments.get(1).map(|_| call.constant(1)).transpose()? {
        None => DEFAULT_DEVIATION,
        Some(ScalarValue::Float64(Some(deviation))) => deviation,
        Some(_) => f64::NAN,
    };
    let index_bits = match (2.0 * (1.106 / deviation).ln() / 2_f64.ln()).ceil() {
        bits @ MIN_INDEX_BITS..=MAX_INDEX_BITS => bits as u32,
        MAX_INDEX_BITS.. => return Err(call.unsupported("with a relative deviation below 0.0022")),
        _ => return Err(Error::analysis("approx_count_distinct takes a relative deviation from 0 to 0.39")),
    };
    let value = call.arguments[0].clone();
    call.arguments[0] = unless_null(Function::invoke("xxhash64", vec![value.again()?], call.zone)?, value);
    let new = move || -> Box<dyn Fold> { Box::new(Sketches { groups: Vec::new(), filled: 0, index_bits }) };
    let state = vec![("registers", DataType::Binary)];
    Definition { result: DataType::Int64, state, depends_on_row_order: false, new: Arc::new(new) }
        .apply(settle(call, 1, index_bits))
}

struct Sketches {
    /// A register is the furthest place at which the rest of any of its hashes had its first set bit.
    groups: Vec<Vec<u8>>,
    /// How many groups have their registers.
    filled: usize,
    index_bits: u32,
}

impl Sketches {
    fn registers(&mut self, group: usize) -> &mut [u8] {
        let registers = &mut self.groups[group];
        if registers.is_empty() {
            *registers = vec![0; 1 << self.index_bits];
            self.filled += 1;
        }
        registers
    }

    fn take(&mut self, groups: EmitTo) -> Vec<Vec<u8>> {
        let taken = groups.take_needed(&mut self.groups);
        self.filled -= taken.iter().filter(|registers| !registers.is_empty()).count();
        taken
    }
}

impl Fold for Sketches {
    fn resize(&mut self, groups: usize) {
        self.groups.resize(groups, Vec::new());
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()> {
        let bits = self.index_bits;
        for (hash, group) in arguments[0].as_primitive::<Int64Type>().iter().zip(groups) {
            let Some(hash) = hash.map(i64::cast_unsigned) else { continue };
            let place = (hash << bits).leading_zeros().min(u64::BITS - bits) as u8 + 1;
            let register = &mut self.registers(*group)[(hash >> (u64::BITS - bits)) as usize];
            *register = place.max(*register);
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        for (other, group) in states[0].as_binary::<i32>().iter().zip(groups) {
            let Some(other) = other.filter(|other| !other.is_empty()) else { continue };
            for (register, other) in self.registers(*group).iter_mut().zip(other) {
                *register = (*other).max(*register);
            }
        }
        Ok(())
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        let groups = self.take(groups);
        check_text_size(groups.iter().map(Vec::len).sum())?;
        Ok(vec![Arc::new(BinaryArray::from_iter_values(groups))])
    }

    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        let count =
            |registers: Vec<u8>| if registers.is_empty() { 0 } else { estimate(&registers).round() as i64 };
        Ok(Arc::new(Int64Array::from_iter_values(self.take(groups).into_iter().map(count))))
    }

    fn bytes(&self) -> usize {
        (self.filled << self.index_bits) + self.groups.capacity() * size_of::<Vec<u8>>()
    }
}

fn estimate(registers: &[u8]) -> f64 {
    let size = registers.len() as f64;
    let alpha = match registers.len() {
        16 => 0.673,
        32 => 0.697,
        64 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / size),
    };
    let weight = |place: &u8| 1.0 / 1_u64.wrapping_shl(u32::from(*place)) as f64;
    let raw = alpha * size * size / registers.iter().map(weight).sum::<f64>();
    let untouched = registers.iter().filter(|place| **place == 0).count() as f64;
    if untouched > 0.0 && raw <= 2.5 * size {
        size * (size / untouched).ln()
    } else if raw < 5.0 * size {
        size * unbiased_load(raw / size)
    } else {
        raw
    }
}

/// The number of values a register for which the raw estimate is expected to be `raw` a register.
fn unbiased_load(raw: f64) -> f64 {
    // A register is at most `place` with the probability `exp(-load / 2^place)`.
    let expected_raw = |load: f64| {
        let weights = (0..64).map(|place| 0.5_f64.powi(place));
        let mean_weight: f64 = weights.map(|weight| (-load * weight).exp() * weight / 2.0).sum();
        1.0 / (2.0 * 2_f64.ln() * mean_weight)
    };
    (0..8).fold(raw, |load, _| load + raw - expected_raw(load))
}
