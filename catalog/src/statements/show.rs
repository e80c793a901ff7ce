//! `SHOW TABLES` and the other lists.

use itertools::Itertools;
use regex::RegexBuilder;
use serde_json::json;
use tailrace_engine::connector::Report;
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Kind, Listing, Name};

use crate::desk::Desk;
use crate::information;

pub(super) fn list(
    desk: &Desk<'_>,
    listing: Listing,
    within: Option<&Name>,
    pattern: Option<&str>,
) -> Result<Report> {
    let kind = if let Listing::All(kind) = listing { kind } else { Kind::Function };
    let matches = matcher(pattern.unwrap_or("*"))?;
    let container = match (kind, within) {
        (Kind::Schema, _) => Some((Kind::Catalog, &desk.setting.catalog)),
        (Kind::Table | Kind::View | Kind::Function, _) => Some((Kind::Schema, &desk.setting.schema)),
        (_, None) => None,
        (_, Some(name)) => {
            return Err(Error::invalid(format!("a {kind} is not in anything; remove IN {name}")));
        }
    };
    let container =
        container.map(|(kind, in_use)| (kind, within.cloned().unwrap_or_else(|| Name::new([in_use]))));
    if let Some((Kind::Schema, schema)) = &container
        && kind != Kind::Function
        && information::is_own_schema(schema)
    {
        return Ok(relations(
            kind,
            information::names().filter(|name| matches(name)).map(|name| (schema.last(), name)),
        ));
    }
    let container = container.map(|(kind, name)| desk.enter(kind, &name)).transpose()?;
    let mut objects = desk.visible_in(kind, container.as_ref())?;
    objects.retain(|it| (kind == Kind::Table || it.kind() == Some(kind)) && matches(it.name.last()));
    let names = objects.iter().map(|object| object.name.last());
    let column = |name: &str, values: Vec<String>| {
        Report::new(&format!("{name} STRING"), values.iter().map(|it| json!([it])))
    };
    Ok(match kind {
        Kind::Catalog => column("catalog", names.map(Into::into).collect()),
        Kind::Schema => column("namespace", names.map(Into::into).collect()),
        Kind::User | Kind::Group => column("name", names.map(Into::into).collect()),
        Kind::Table | Kind::View => {
            let (schema, temporary) =
                (container.as_ref().map_or("", |it| it.name.last()), desk.caller.temporary_views());
            let temporary = temporary.iter().filter(|name| matches(name)).map(|name| ("", name.as_str()));
            relations(kind, names.map(|name| (schema, name)).chain(temporary))
        }
        Kind::Function => {
            let built_in =
                tailrace_sql::built_in_names().filter(|_| listing != Listing::UserFunctions).map(Into::into);
            let others =
                desk.caller.temporary_functions().into_iter().chain(built_in).filter(|name| matches(name));
            column(
                "function",
                objects.iter().map(|it| it.name.to_string()).chain(others).sorted().dedup().collect(),
            )
        }
    })
}

/// Each has its schema and its name. A temporary view has no schema.
fn relations<'a>(kind: Kind, relations: impl Iterator<Item = (&'a str, &'a str)>) -> Report {
    let rows = relations.map(|(schema, name)| json!([schema, name, schema.is_empty()]));
    Report::new(&format!("namespace STRING, {kind}Name STRING, isTemporary BOOLEAN"), rows)
}

/// As in Spark, it is regular expressions with `|` between them, in which `*` is any text.
fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool + use<>> {
    let expression = RegexBuilder::new(&format!("^(?:{})$", pattern.trim().replace('*', ".*")))
        .case_insensitive(true)
        .build();
    let expression =
        expression.map_err(|_| Error::invalid(format!("'{pattern}' is not a pattern such as 'a*|b*'")))?;
    Ok(move |name: &str| expression.is_match(name))
}
