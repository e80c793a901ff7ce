//! Avro's schema resolution: a value that was written with one schema, encoded again in another.

use std::mem::discriminant;

use serde_json::Value;

use super::schema::{Record, Type};
use super::wire::{Input, Problem, write_items, write_long, write_sized};

pub(super) fn evolve(
    from: &Type,
    to: &Type,
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Problem> {
    let misfit = || format!("a value of type {} cannot become {}", from.name(), to.name());
    match (&from.stored(), &to.stored()) {
        (Type::Union(union), _) => return evolve(input.choice(&union.branches)?.1, to, input, out),
        (from, Type::Union(union)) => {
            let find = |fits: fn(&Type, &Type) -> bool| {
                union.branches.iter().position(|it| fits(from, &it.stored()))
            };
            let index = find(is_same_kind).or_else(|| find(is_promoted)).ok_or_else(misfit)?;
            write_long(out, index as i64);
            evolve(from, &union.branches[index], input, out)?;
        }
        (Type::Record(from), Type::Record(to)) => evolve_record(from, to, input, out)?,
        (Type::Array(from), Type::Array(to)) => {
            each_item(input, out, |input, out| evolve(from, to, input, out))?
        }
        (Type::Map(from), Type::Map(to)) => each_item(input, out, |input, out| {
            write_sized(out, input.sized()?);
            evolve(from, to, input, out)
        })?,
        (Type::Enum(from), Type::Enum(to)) => {
            let (_, symbol) = input.choice(&from.symbols)?;
            let index_of = |symbol: &String| to.symbols.iter().position(|other| other == symbol);
            let index = index_of(symbol).or_else(|| index_of(to.default.as_ref()?));
            write_long(out, index.ok_or_else(|| format!("the evolved enum lacks `{symbol}`"))? as i64);
        }
        (Type::Int | Type::Long, Type::Float) => out.extend((input.long()? as f32).to_le_bytes()),
        (Type::Int | Type::Long, Type::Double) => out.extend((input.long()? as f64).to_le_bytes()),
        (Type::Float, Type::Double) => {
            out.extend(f64::from(f32::from_le_bytes(input.array()?)).to_le_bytes())
        }
        (from, to) if from == to || is_promoted(from, to) => {
            let start = input.bytes;
            input.skip(from)?;
            out.extend_from_slice(&start[..start.len() - input.bytes.len()]);
        }
        _ => return Err(misfit().into()),
    }
    Ok(())
}

fn is_same_kind(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Record(from), Type::Record(to)) => from.name == to.name || to.aliases.contains(&from.name),
        (Type::Fixed(from), Type::Fixed(to)) => from == to,
        _ => discriminant(from) == discriminant(to),
    }
}

fn is_promoted(from: &Type, to: &Type) -> bool {
    use Type::*;
    matches!(
        (from, to),
        (Int, Long | Float | Double)
            | (Long, Float | Double)
            | (Float, Double)
            | (String, Bytes)
            | (Bytes, String)
    )
}

/// Gives each item a block of its own, since their number is not known beforehand.
fn each_item(
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Input<'_>, &mut Vec<u8>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    input.items(|input| {
        write_long(out, 1);
        item(input, out)
    })?;
    write_long(out, 0);
    Ok(())
}

fn evolve_record(
    from: &Record,
    to: &Record,
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Problem> {
    input.count_values(to.fields.len())?;
    let mut starts = Vec::with_capacity(from.fields.len());
    for field in &from.fields {
        starts.push(input.bytes);
        input.skip(&field.kind)?;
    }
    for field in &to.fields {
        let index_of = |name: &String| from.fields.iter().position(|written| written.name == *name);
        match std::iter::once(&field.name).chain(&field.aliases).find_map(index_of) {
            Some(at) => {
                input.revisit(starts[at], |input| evolve(&from.fields[at].kind, &field.kind, input, out))?
            }
            None => field
                .default
                .as_ref()
                .and_then(|value| write_default(&field.kind, value, out))
                .ok_or_else(|| {
                    format!("it has no field `{}`, and the evolved schema has no fitting default", field.name)
                })?,
        }
    }
    Ok(())
}

/// Gives `None` if the JSON is not a value of the type.
fn write_default(kind: &Type, value: &Value, out: &mut Vec<u8>) -> Option<()> {
    // JSON spells a byte as the character with its number.
    let bytes = || value.as_str()?.chars().map(|it| u8::try_from(it).ok()).collect::<Option<Vec<_>>>();
    match kind.stored() {
        Type::Null => value.as_null()?,
        Type::Boolean => out.push(value.as_bool()?.into()),
        Type::Float => out.extend((value.as_f64()? as f32).to_le_bytes()),
        Type::Double => out.extend(value.as_f64()?.to_le_bytes()),
        Type::String => write_sized(out, value.as_str()?.as_bytes()),
        Type::Bytes | Type::Decimal { .. } => write_sized(out, &bytes()?),
        Type::Fixed(size) => out.extend(bytes().filter(|bytes| bytes.len() == size)?),
        Type::Int | Type::Long | Type::Date | Type::Timestamp { .. } => write_long(out, value.as_i64()?),
        Type::Enum(it) => write_long(out, it.symbols.iter().position(|symbol| value == symbol)? as i64),
        Type::Array(kind) => {
            write_items(out, value.as_array()?.iter(), |item, out| write_default(&kind, item, out).ok_or(()))
                .ok()?;
        }
        Type::Map(kind) => write_items(out, value.as_object()?.iter(), |(key, value), out| {
            write_sized(out, key.as_bytes());
            write_default(&kind, value, out).ok_or(())
        })
        .ok()?,
        Type::Union(union) => {
            let start = out.len();
            union.branches.iter().zip(0..).find_map(|(branch, index)| {
                out.truncate(start);
                write_long(out, index);
                write_default(branch, value, out)
            })?;
        }
        Type::Record(record) => {
            for field in &record.fields {
                write_default(
                    &field.kind,
                    value.as_object()?.get(&field.name).or(field.default.as_ref())?,
                    out,
                )?;
            }
        }
    }
    Some(())
}
