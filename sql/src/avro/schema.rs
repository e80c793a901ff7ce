//! An Avro schema: its JSON, and the Spark type that it is read as.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use itertools::Itertools;
use serde_json::Value;

use super::MAX_TYPES;
use crate::types::{self, MAX_NESTING};
use crate::{Error, Result};

/// An Avro schema with no recursion, which no column could hold.
#[derive(Clone, Debug)]
pub struct Schema(pub(super) Type);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Arc<Enum>),
    Array(Arc<Type>),
    Map(Arc<Type>),
    Union(Arc<Union>),
    Record(Arc<Record>),
    Date,
    Timestamp {
        micros_per_unit: i64,
        is_local: bool,
    },
    /// Stored as `fixed` if it has a size, and else as `bytes`.
    Decimal {
        precision: u8,
        scale: i8,
        size: Option<usize>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) struct Enum {
    pub(super) symbols: Vec<String>,
    pub(super) default: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Union {
    pub(super) branches: Vec<Type>,
    /// The one type that holds any branch. Without one, the union is a struct with a member for each.
    pub(super) common: Option<Type>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Record {
    /// Without its namespace, as are its aliases.
    pub(super) name: String,
    pub(super) aliases: Vec<String>,
    pub(super) fields: Vec<Field>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) kind: Type,
    pub(super) aliases: Vec<String>,
    pub(super) default: Option<Value>,
}

impl Schema {
    /// Parses a schema's JSON.
    pub fn parse(json: &str) -> Result<Self> {
        let parsed = serde_json::from_str(json).map_err(|error| format!("it is not JSON ({error})"));
        let parsed = parsed.and_then(|json| Parser::default().parse(&json, ""));
        parsed
            .map(|parsed| Self(parsed.kind))
            .map_err(|problem| Error::analysis(format!("cannot use the Avro schema: {problem}")))
    }

    /// The type that Spark reads its values as.
    pub fn data_type(&self) -> DataType {
        self.0.data_type()
    }
}

impl Type {
    pub(super) fn union(branches: Vec<Self>) -> Self {
        let common = match branches.iter().filter(|branch| **branch != Self::Null).collect_vec()[..] {
            [] => Some(Self::Null),
            [only] => Some(only.clone()),
            [Self::Int, Self::Long] | [Self::Long, Self::Int] => Some(Self::Long),
            [Self::Float, Self::Double] | [Self::Double, Self::Float] => Some(Self::Double),
            _ => None,
        };
        Self::Union(Arc::new(Union { branches, common }))
    }

    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Bytes | Self::Fixed(_) => DataType::Binary,
            Self::String | Self::Enum(_) => DataType::Utf8,
            Self::Array(item) => types::list_of(item.data_type()),
            Self::Map(value) => types::map_of(DataType::Utf8, value.data_type()),
            Self::Union(union) => match &union.common {
                Some(common) => common.data_type(),
                None => {
                    let members = union.members().enumerate();
                    types::struct_of(members.map(|(at, (_, it))| (format!("member{at}"), it.data_type())))
                }
            },
            Self::Record(record) => {
                types::struct_of(record.fields.iter().map(|field| (&field.name, field.kind.data_type())))
            }
            Self::Date => DataType::Date32,
            Self::Timestamp { is_local: false, .. } => types::timestamp(),
            Self::Timestamp { is_local: true, .. } => types::timestamp_ntz(),
            Self::Decimal { precision, scale, .. } => DataType::Decimal128(*precision, *scale),
        }
    }

    /// The type that it is stored as.
    pub(super) fn stored(&self) -> Self {
        match self {
            Self::Date => Self::Int,
            Self::Timestamp { .. } => Self::Long,
            Self::Decimal { size, .. } => size.map_or(Self::Bytes, Self::Fixed),
            other => other.clone(),
        }
    }

    /// Its name in Avro, for messages.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Fixed(size) => format!("fixed({size})"),
            Self::Enum(_) => "enum".into(),
            Self::Array(_) => "array".into(),
            Self::Map(_) => "map".into(),
            Self::Union(union) => format!("[{}]", union.branches.iter().map(Self::name).join(", ")),
            Self::Record(record) => format!("record {}", record.name),
            Self::Timestamp { is_local, .. } => {
                if *is_local { "local-timestamp" } else { "timestamp" }.into()
            }
            Self::Decimal { precision, scale, .. } => format!("decimal({precision},{scale})"),
            simple => format!("{simple:?}").to_lowercase(),
        }
    }
}

impl Union {
    /// The branches that are not null, with their indices.
    pub(super) fn members(&self) -> impl Iterator<Item = (usize, &Type)> {
        self.branches.iter().enumerate().filter(|(_, branch)| !matches!(branch, Type::Null))
    }
}

/// A type, and how large it is when each name in it is written out.
#[derive(Clone)]
struct Parsed {
    kind: Type,
    types: usize,
    depth: usize,
}

impl Parsed {
    fn of(kind: Type, parts: &[Self]) -> Result<Self, String> {
        let types = 1 + parts.iter().map(|part| part.types).sum::<usize>();
        let depth = parts.iter().map(|part| part.depth + 1).max().unwrap_or(0);
        if types > MAX_TYPES || depth > MAX_NESTING {
            return Err(format!("it has more than {MAX_TYPES} types, or more than {MAX_NESTING} levels"));
        }
        Ok(Self { kind, types, depth })
    }
}

#[derive(Default)]
struct Parser {
    /// By full name. A type has none while its own definition is being read.
    named: HashMap<String, Option<Parsed>>,
}

impl Parser {
    fn parse(&mut self, json: &Value, namespace: &str) -> Result<Parsed, String> {
        if let Some(branches) = json.as_array() {
            let parts: Vec<_> = branches.iter().map(|branch| self.parse(branch, namespace)).try_collect()?;
            if parts.iter().any(|part| matches!(part.kind, Type::Union(_))) {
                return Err("a union lies directly in another".into());
            }
            return Parsed::of(Type::union(parts.iter().map(|part| part.kind.clone()).collect()), &parts);
        }
        let name = json.as_str().map_or_else(|| text(json, "type"), Ok)?;
        let simple = match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int,
            "long" => Type::Long,
            "float" => Type::Float,
            "double" => Type::Double,
            "bytes" => Type::Bytes,
            "string" => Type::String,
            "array" | "map" => {
                let is_array = name == "array";
                let part = self.parse(member(json, if is_array { "items" } else { "values" })?, namespace)?;
                let wrap = if is_array { Type::Array } else { Type::Map };
                return Parsed::of(wrap(Arc::new(part.kind.clone())), &[part]);
            }
            "record" | "error" | "enum" | "fixed" => return self.define(name, json, namespace),
            _ => return self.look_up(name, namespace),
        };
        Parsed::of(with_logical_type(simple, json)?, &[])
    }

    fn define(&mut self, keyword: &str, json: &Value, outer: &str) -> Result<Parsed, String> {
        let given = text(json, "name")?;
        let (namespace, name) =
            given.rsplit_once('.').unwrap_or((json["namespace"].as_str().unwrap_or(outer), given));
        let full_name = format!("{namespace}.{name}");
        if self.named.insert(full_name.clone(), None).is_some() {
            return Err(format!("`{given}` is defined twice"));
        }
        let parsed = match keyword {
            "enum" => {
                let default = json["default"].as_str().map(Into::into);
                Parsed::of(
                    Type::Enum(Arc::new(Enum { symbols: texts(list(json, "symbols")?)?, default })),
                    &[],
                )
            }
            "fixed" => {
                let size = json["size"].as_u64().and_then(|size| size.try_into().ok());
                let size = size.ok_or_else(|| format!("`{given}` has no size"))?;
                Parsed::of(with_logical_type(Type::Fixed(size), json)?, &[])
            }
            _ => self.record(name, json, namespace),
        }?;
        self.named.insert(full_name, Some(parsed.clone()));
        Ok(parsed)
    }

    fn record(&mut self, name: &str, json: &Value, namespace: &str) -> Result<Parsed, String> {
        let (mut fields, mut parts) = (Vec::new(), Vec::new());
        for field in list(json, "fields")? {
            let part = self.parse(member(field, "type")?, namespace)?;
            fields.push(Field {
                name: text(field, "name")?.into(),
                kind: part.kind.clone(),
                aliases: texts(list(field, "aliases").unwrap_or_default())?,
                default: field.get("default").cloned(),
            });
            parts.push(part);
        }
        if let Some(twice) = fields.iter().map(|field| &field.name).duplicates().next() {
            return Err(format!("`{name}` has two fields called `{twice}`"));
        }
        let aliases = texts(list(json, "aliases").unwrap_or_default())?;
        let aliases = aliases.iter().filter_map(|alias| alias.rsplit('.').next()).map(Into::into).collect();
        Parsed::of(Type::Record(Arc::new(Record { name: name.into(), aliases, fields })), &parts)
    }

    fn look_up(&self, name: &str, namespace: &str) -> Result<Parsed, String> {
        let spellings = [name.to_owned(), format!("{namespace}.{name}"), format!(".{name}")];
        match spellings.iter().find_map(|full_name| self.named.get(full_name)) {
            Some(Some(parsed)) => Ok(parsed.clone()),
            Some(None) => Err(format!("`{name}` holds itself, which no column can")),
            None => Err(format!("there is no type `{name}`")),
        }
    }
}

/// As Avro prescribes, a logical type that is unknown, or does not fit, is passed over.
fn with_logical_type(stored: Type, json: &Value) -> Result<Type, String> {
    let timestamp = |micros_per_unit, is_local| Type::Timestamp { micros_per_unit, is_local };
    Ok(match (&stored, json["logicalType"].as_str().unwrap_or_default()) {
        (Type::Int, "date") => Type::Date,
        (Type::Long, "timestamp-millis") => timestamp(1000, false),
        (Type::Long, "timestamp-micros") => timestamp(1, false),
        (Type::Long, "local-timestamp-millis") => timestamp(1000, true),
        (Type::Long, "local-timestamp-micros") => timestamp(1, true),
        (Type::Bytes | Type::Fixed(_), "decimal") => {
            let size = if let Type::Fixed(size) = stored { Some(size) } else { None };
            let (precision, scale) =
                (json["precision"].as_u64().unwrap_or(0), json["scale"].as_i64().unwrap_or(0));
            if precision > DECIMAL128_MAX_PRECISION.into() {
                return Err(format!("a decimal has {precision} digits, and a column holds at most 38"));
            }
            let fits = size.is_none_or(|size| size >= decimal_bytes(precision as u8));
            if precision == 0 || !(0..=precision as i64).contains(&scale) || !fits {
                return Ok(stored);
            }
            Type::Decimal { precision: precision as u8, scale: scale as i8, size }
        }
        _ => stored,
    })
}

/// The fewest bytes that hold every decimal of so many digits.
pub(super) fn decimal_bytes(precision: u8) -> usize {
    let largest = 10_u128.pow(precision.into()) - 1;
    (u128::BITS - largest.leading_zeros() + 1).div_ceil(8) as usize
}

fn member<'a>(json: &'a Value, name: &str) -> Result<&'a Value, String> {
    json.get(name).ok_or_else(|| format!("\"{name}\" is missing from {:.80}", json.to_string()))
}

fn text<'a>(json: &'a Value, name: &str) -> Result<&'a str, String> {
    member(json, name)?.as_str().ok_or_else(|| format!("a \"{name}\" is not a string"))
}

fn list<'a>(json: &'a Value, name: &str) -> Result<&'a [Value], String> {
    Ok(member(json, name)?.as_array().ok_or_else(|| format!("\"{name}\" is not a list"))?)
}

fn texts(items: &[Value]) -> Result<Vec<String>, String> {
    let text = |item: &Value| item.as_str().map(Into::into).ok_or_else(|| format!("{item} is not a name"));
    items.iter().map(text).collect()
}
