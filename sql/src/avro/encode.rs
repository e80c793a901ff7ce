//! Writing the values of a column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryBuilder, StructArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use itertools::Itertools;

use super::schema::{Record, Schema, Type, Union};
use super::wire::{write_items, write_long, write_sized};
use crate::types::type_ddl;
use crate::{Error, Result};

/// Writes the value in one row.
type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// Each value's bytes, or null. It refuses a column that does not fit the schema, even one with no rows.
pub(crate) fn to_avro(values: &ArrayRef, schema: &Schema) -> Result<ArrayRef> {
    let (write, nulls) = (writer(&schema.0, values, "the value")?, values.logical_nulls());
    let (mut column, mut bytes) = (BinaryBuilder::new(), Vec::new());
    for row in 0..values.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            column.append_null();
            continue;
        }
        bytes.clear();
        write(row, &mut bytes)?;
        if column.values_slice().len() + bytes.len() > i32::MAX as usize {
            return Err(Error::runtime(
                "to_avro would make more than 2 GiB of one batch; use smaller values",
            ));
        }
        column.append_value(&bytes);
    }
    Ok(Arc::new(column.finish()))
}

/// `name` is what errors call the column.
fn writer<'a>(kind: &'a Type, values: &'a ArrayRef, name: &'a str) -> Result<Writer<'a>> {
    let (nulls, null) = (values.logical_nulls(), null_writer(kind));
    let write = match kind {
        _ if values.data_type().is_null() && null.is_some() => Box::new(|_, _: &mut Vec<u8>| Ok(())),
        Type::Union(union) => union_writer(union, values, name)?.ok_or_else(|| misfit(kind, values, name))?,
        _ => value_writer(kind, values, name)?.ok_or_else(|| misfit(kind, values, name))?,
    };
    Ok(Box::new(move |row, out| match &nulls {
        Some(nulls) if nulls.is_null(row) => null.as_ref().ok_or_else(|| not_nullable(name))?(row, out),
        _ => write(row, out),
    }))
}

fn null_writer<'a>(kind: &Type) -> Option<Writer<'a>> {
    let index = match kind {
        Type::Null => None,
        Type::Union(union) => Some(union.branches.iter().position(|branch| *branch == Type::Null)?),
        _ => return None,
    };
    Some(always(move |_, out| index.into_iter().for_each(|index| write_long(out, index as i64))))
}

/// For values that are not null. Gives `None` if the types do not go together.
fn value_writer<'a>(kind: &'a Type, values: &'a ArrayRef, name: &'a str) -> Result<Option<Writer<'a>>> {
    Ok(Some(match (values.data_type(), kind) {
        (DataType::Boolean, Type::Boolean) => {
            always(|row, out| out.push(values.as_boolean().value(row).into()))
        }
        (DataType::Int8, Type::Int) => whole::<Int8Type>(values, 1),
        (DataType::Int16, Type::Int) => whole::<Int16Type>(values, 1),
        (DataType::Int32, Type::Int | Type::Date) => whole::<Int32Type>(values, 1),
        (DataType::Date32, Type::Int | Type::Date) => whole::<Date32Type>(values, 1),
        (DataType::Int64, Type::Long | Type::Timestamp { .. }) => whole::<Int64Type>(values, 1),
        (DataType::Timestamp(..), Type::Long) => whole::<TimestampMicrosecondType>(values, 1000),
        (DataType::Timestamp(_, zone), Type::Timestamp { micros_per_unit, is_local })
            if zone.is_none() == *is_local =>
        {
            whole::<TimestampMicrosecondType>(values, *micros_per_unit)
        }
        (DataType::Float32, Type::Float) => {
            always(|row, out| out.extend(values.as_primitive::<Float32Type>().value(row).to_le_bytes()))
        }
        (DataType::Float64, Type::Double) => {
            always(|row, out| out.extend(values.as_primitive::<Float64Type>().value(row).to_le_bytes()))
        }
        (DataType::Utf8, Type::String) => {
            always(|row, out| write_sized(out, values.as_string::<i32>().value(row).as_bytes()))
        }
        (DataType::Binary, Type::Bytes) => {
            always(|row, out| write_sized(out, values.as_binary::<i32>().value(row)))
        }
        (DataType::Binary, Type::Fixed(size)) => Box::new(move |row, out| {
            let bytes = values.as_binary::<i32>().value(row);
            if bytes.len() != *size {
                return Err(unwritable(
                    name,
                    format!("it has {} bytes, and its Avro type {size}", bytes.len()),
                ));
            }
            out.extend_from_slice(bytes);
            Ok(())
        }),
        (DataType::Utf8, Type::Enum(it)) => Box::new(move |row, out| {
            let symbol = values.as_string::<i32>().value(row);
            let index = it.symbols.iter().position(|known| known == symbol);
            let index = index.ok_or_else(|| unwritable(name, format!("its Avro enum lacks '{symbol}'")))?;
            write_long(out, index as i64);
            Ok(())
        }),
        (own @ DataType::Decimal128(..), Type::Decimal { size, .. }) if *own == kind.data_type() => {
            always(|row, out| write_decimal(out, values.as_primitive::<Decimal128Type>().value(row), *size))
        }
        (DataType::List(_), Type::Array(item)) => {
            let lists = values.as_list::<i32>();
            let write = writer(item, lists.values(), name)?;
            Box::new(move |row, out| write_items(out, span(lists.value_offsets(), row), &write))
        }
        (DataType::Map(..), Type::Map(value)) => {
            let maps = values.as_map();
            let (key, value) =
                (writer(&Type::String, maps.keys(), name)?, writer(value, maps.values(), name)?);
            Box::new(move |row, out| {
                write_items(out, span(maps.value_offsets(), row), |at, out| {
                    key(at, out).and_then(|()| value(at, out))
                })
            })
        }
        (DataType::Struct(_), Type::Record(record)) => record_writer(record, values.as_struct())?,
        _ => return Ok(None),
    }))
}

/// Fields are matched by name, in any letter case.
fn record_writer<'a>(record: &'a Record, structs: &'a StructArray) -> Result<Writer<'a>> {
    let own = || structs.fields().iter().map(|field| field.name());
    if let Some(extra) = own().find(|own| !record.fields.iter().any(|it| it.name.eq_ignore_ascii_case(own))) {
        return Err(Error::analysis(format!(
            "the Avro schema has no field `{extra}`; add it, or leave it out"
        )));
    }
    let writers = record.fields.iter().map(|field| {
        let name = &field.name;
        match own()
            .position(|own| own == name)
            .or_else(|| own().position(|own| own.eq_ignore_ascii_case(name)))
        {
            Some(index) => writer(&field.kind, structs.column(index), name),
            None => null_writer(&field.kind).ok_or_else(|| {
                Error::analysis(format!("the struct lacks `{name}`, which its Avro schema requires; add it"))
            }),
        }
    });
    let writers: Vec<_> = writers.try_collect()?;
    Ok(Box::new(move |row, out| writers.iter().try_for_each(|write| write(row, out))))
}

fn union_writer<'a>(union: &'a Union, values: &'a ArrayRef, name: &'a str) -> Result<Option<Writer<'a>>> {
    let tagged = |index: usize, write: Writer<'a>| -> Writer<'a> {
        Box::new(move |row, out| {
            write_long(out, index as i64);
            write(row, out)
        })
    };
    if union.common.is_some() {
        let mut fitting = union.members().filter_map(|(index, branch)| {
            Some(value_writer(branch, values, name).transpose()?.map(|write| tagged(index, write)))
        });
        return fitting.next().transpose();
    }
    let Some(members) = values.as_struct_opt().filter(|it| it.num_columns() == union.members().count())
    else {
        return Ok(None);
    };
    let writers = union.members().zip(members.columns()).map(|((index, branch), member)| {
        writer(branch, member, name).map(|write| (member, tagged(index, write)))
    });
    let writers: Vec<_> = writers.try_collect()?;
    let null = union.branches.iter().position(|branch| *branch == Type::Null);
    Ok(Some(Box::new(move |row, out| match writers.iter().find(|(member, _)| member.is_valid(row)) {
        Some((_, write)) => write(row, out),
        None => null.map(|index| write_long(out, index as i64)).ok_or_else(|| not_nullable(name)),
    })))
}

fn always<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> Writer<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

fn whole<T: ArrowPrimitiveType<Native: Into<i64>>>(values: &ArrayRef, unit: i64) -> Writer<'_> {
    let values = values.as_primitive::<T>();
    always(move |row, out| write_long(out, values.value(row).into().div_euclid(unit)))
}

fn write_decimal(out: &mut Vec<u8>, unscaled: i128, size: Option<usize>) {
    let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
    let bytes = &unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..];
    let Some(size) = size else { return write_sized(out, bytes) };
    out.extend(std::iter::repeat_n(if unscaled < 0 { 0xff } else { 0 }, size.saturating_sub(bytes.len())));
    out.extend_from_slice(bytes);
}

fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn misfit(kind: &Type, values: &ArrayRef, name: &str) -> Error {
    let (own, wanted) = (type_ddl(values.data_type()), kind.name());
    Error::analysis(format!(
        "to_avro cannot write {name}: it is {own}, and its Avro type is {wanted}; cast it"
    ))
}

fn not_nullable(name: &str) -> Error {
    unwritable(name, "it is null, and its Avro type is not a union with \"null\"".into())
}

fn unwritable(name: &str, problem: String) -> Error {
    Error::runtime(format!("to_avro cannot write {name}: {problem}; change the value or the schema"))
}
