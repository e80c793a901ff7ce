//! `listagg`. The state is the list of the texts, each with its sort keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder};
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::collect::{Collector, Intake};
use super::fold::Definition;
use super::{Aggregation, settle};
use crate::library::lists::Lists;
use crate::library::rows::check_text_size;
use crate::library::{Call, Parameter};
use crate::{Error, Result, types};

pub(super) fn listagg(mut call: Call) -> Result<Aggregation> {
    let (keys, orders): (Vec<_>, Vec<_>) = std::mem::take(&mut call.within_group).into_iter().unzip();
    if call.distinct && keys.iter().any(|key| key.expr != call.arguments[0].expr) {
        return Err(Error::analysis(format!("{} with DISTINCT can be ordered only by its value", call.name)));
    }
    let (call, delimiter) = text_and_delimiter(call)?;
    let (result, needs_whole_partition) = (call.type_of(0), !keys.is_empty());
    let mut call = settle(call, 1, (&delimiter, &orders));
    for key in keys {
        call.arguments.push(key.comparable()?);
    }
    let names = std::iter::once("value".to_owned()).chain((1..).map(|number| format!("key{number}")));
    let element = types::struct_of(names.zip(call.arguments.iter().map(|it| it.data_type.clone())));
    let plain = Collector::new(element, move |lists| join(&lists, &delimiter, &orders));
    let definition = Collector { intake: Intake::Arguments { required: 0 }, ..plain }.define(result);
    let aggregation = Definition { depends_on_row_order: true, ..definition }.apply(call)?;
    Ok(Aggregation { needs_whole_partition, ..aggregation })
}

/// Makes the value text unless it is binary, and reads a delimiter of the same type.
fn text_and_delimiter(mut call: Call) -> Result<(Call, Vec<u8>)> {
    for index in 0..2 {
        let is_null_delimiter = index == 1 && call.type_of(1).is_null();
        if call.type_of(index) != DataType::Binary && !is_null_delimiter {
            call = call.coerce(index, Parameter::Text)?;
        }
    }
    let delimiter = match (call.type_of(0), call.arguments[1].constant()?) {
        (_, None) => {
            return Err(Error::analysis(format!("the delimiter of {} must be a constant", call.name)));
        }
        (_, Some(ScalarValue::Null)) => Vec::new(),
        (DataType::Utf8, Some(ScalarValue::Utf8(text))) => text.unwrap_or_default().into_bytes(),
        (DataType::Binary, Some(ScalarValue::Binary(bytes))) => bytes.unwrap_or_default(),
        _ => return Err(call.mismatch()),
    };
    Ok((call, delimiter))
}

fn join(lists: &Lists, delimiter: &[u8], orders: &[SortOptions]) -> Result<ArrayRef> {
    let values = lists.field(0)?;
    let bytes = cast(&values, &DataType::Binary)?;
    let (bytes, keys) = (bytes.as_binary::<i32>(), ranks(lists, orders)?);
    let (mut joined, mut text) = (BinaryBuilder::new(), Vec::new());
    for range in lists.ranges() {
        let mut order: Vec<usize> = range.unwrap_or_default().collect();
        if let Some(keys) = &keys {
            order.sort_by_key(|at| keys.row(*at));
        }
        text.clear();
        for part in Itertools::intersperse(order.iter().map(|at| bytes.value(*at)), delimiter) {
            check_text_size(joined.values_slice().len() + text.len() + part.len())?;
            text.extend_from_slice(part);
        }
        joined.append_option((!order.is_empty()).then_some(&text));
    }
    let joined: ArrayRef = Arc::new(joined.finish());
    Ok(cast(&joined, values.data_type())?)
}

/// The sort keys, if there are any, as bytes that compare in the order asked for.
fn ranks(lists: &Lists, orders: &[SortOptions]) -> Result<Option<Rows>> {
    if orders.is_empty() {
        return Ok(None);
    }
    let keys = &lists.elements.as_struct().columns()[1..];
    let fields = keys
        .iter()
        .zip(orders)
        .map(|(key, order)| SortField::new_with_options(key.data_type().clone(), *order));
    Ok(Some(RowConverter::new(fields.collect())?.convert_columns(keys)?))
}
