//! `schemaHints`: types that the user sets for some columns, such as `day DATE, user.tags.element INT`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use tailrace_engine::{Error, Result};
use tailrace_sql::types::{list_of, map_of, map_types, parse_type, type_ddl};

#[derive(Clone)]
pub(super) struct Hints(Vec<(Vec<String>, DataType)>);

impl Hints {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let hint = |text: &str| {
            let path = split_outside_brackets(text, char::is_whitespace)[0];
            let names = split_outside_brackets(path, |c| c == '.')
                .into_iter()
                .map(|name| name.trim_matches('`').into());
            let data_type = parse_type(&text[path.len()..]).map_err(|error| {
                Error::invalid(format!("'{text}' in 'schemaHints' is not a column's name and type: {error}"))
            })?;
            Ok((names.collect(), data_type))
        };
        let hints = split_outside_brackets(text, |c| c == ',')
            .into_iter()
            .map(str::trim)
            .filter(|hint| !hint.is_empty());
        hints.map(hint).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The columns with the hinted types, and with the hinted fields that they lack.
    pub(super) fn apply(&self, columns: &Fields) -> Result<Fields> {
        self.0.iter().try_fold(columns.clone(), |columns, (path, to)| in_fields(&columns, path, to))
    }
}

fn in_fields(fields: &Fields, path: &[String], to: &DataType) -> Result<Fields> {
    let Some((name, rest)) = path.split_first() else { return Ok(fields.clone()) };
    let mut fields = fields.to_vec();
    let index = fields
        .iter()
        .position(|field| field.name().to_lowercase() == name.to_lowercase())
        .unwrap_or_else(|| {
            fields.push(Arc::new(Field::new_struct(name, Fields::empty(), true)));
            fields.len() - 1
        });
    let data_type = in_type(fields[index].data_type(), rest, to)
        .map_err(|error| error.context(format_args!("`{name}`")))?;
    fields[index] = Arc::new(Field::new(fields[index].name(), data_type, true));
    Ok(fields.into())
}

fn in_type(data_type: &DataType, path: &[String], to: &DataType) -> Result<DataType> {
    let Some((name, rest)) = path.split_first() else { return Ok(to.clone()) };
    Ok(match (data_type, map_types(data_type), name.as_str()) {
        (DataType::Struct(fields), ..) => DataType::Struct(in_fields(fields, path, to)?),
        (DataType::List(item), _, "element") => list_of(in_type(item.data_type(), rest, to)?),
        (_, Some((key, value)), "key") => map_of(in_type(key, rest, to)?, value.clone()),
        (_, Some((key, value)), "value") => map_of(key.clone(), in_type(value, rest, to)?),
        _ => {
            return Err(Error::invalid(format!(
                "it is {}, so 'schemaHints' cannot name `{name}` in it; hint its whole type, or set 'inferColumnTypes' to true",
                type_ddl(data_type)
            )));
        }
    })
}

/// The text cut at each separator that is outside brackets and backticks. There is always a piece.
fn split_outside_brackets(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0_i32, false);
    let cuts = |c: char| {
        is_quoted ^= c == '`';
        depth +=
            if is_quoted { 0 } else { i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')')) };
        depth == 0 && !is_quoted && is_separator(c)
    };
    text.split(cuts).collect()
}
