//! `DESCRIBE`, and the forms of `SHOW` that are about one object.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};
use tailrace_engine::Result;
use tailrace_engine::catalog::Caller;
use tailrace_engine::connector::Report;
use tailrace_sql::catalog::{Kind, Name, Privilege, Returns, Structure};
use tailrace_sql::edit::TableName;
use tailrace_sql::types::parse_schema;

use super::spell;
use crate::desk::Desk;
use crate::object::{Body, Object};
use crate::{Metastore, information};

/// A table's structure, and its entry if it has one.
fn look_up(
    metastore: &Metastore,
    caller: Caller<'_>,
    table: &TableName,
) -> Result<(Structure, Option<Object>)> {
    let name = match (caller.structure_outside(table)?, table) {
        (None, TableName::Named(name)) => name,
        (outside, _) => return Ok((outside.unwrap_or_default(), None)),
    };
    if let Some(report) = information::read(metastore, caller, name)? {
        return Ok((Structure::of(&parse_schema(&report.columns)?), None));
    }
    let object = metastore.read(caller, |desk| seen(desk, Kind::Table, name))?;
    Ok((object.structure(caller, &metastore.folders)?, Some(object)))
}

fn seen(desk: &Desk<'_>, kind: Kind, name: &Name) -> Result<Object> {
    if matches!(kind, Kind::Catalog | Kind::Schema) {
        return desk.enter(kind, name);
    }
    let object = desk.get(kind, name)?;
    if !desk.sees(&object)? {
        desk.require(&object, if kind == Kind::Function { Privilege::Execute } else { Privilege::Select })?;
    }
    Ok(object)
}

pub(super) fn columns(metastore: &Metastore, caller: Caller<'_>, table: &TableName) -> Result<Report> {
    let (structure, _) = look_up(metastore, caller, table)?;
    Ok(Report::new("col_name STRING", structure.columns.iter().map(|column| json!([column.name]))))
}

pub(super) fn properties(
    metastore: &Metastore,
    caller: Caller<'_>,
    table: &TableName,
    key: Option<&str>,
) -> Result<Report> {
    let (Structure { mut properties, checks, .. }, _) = look_up(metastore, caller, table)?;
    properties.extend(checks.into_iter().map(|(name, sql)| (format!("delta.constraints.{name}"), sql)));
    if let Some(key) = key {
        let value =
            properties.remove(key).unwrap_or_else(|| format!("Table {table} does not have property: {key}"));
        properties = [(key.to_owned(), value)].into();
    }
    Ok(Report::new("key STRING, value STRING", properties.iter().map(|pair| json!(pair))))
}

pub(super) fn statement(metastore: &Metastore, caller: Caller<'_>, name: &Name) -> Result<Report> {
    let object = metastore.read(caller, |desk| seen(desk, Kind::Table, name))?;
    let sql = match object.statement() {
        Some(text) => text.to_owned(),
        None => spell::create(&object, &object.structure(caller, &metastore.folders)?),
    };
    Ok(Report::new("createtab_stmt STRING", [json!([sql])]))
}

pub(super) fn table(
    metastore: &Metastore,
    caller: Caller<'_>,
    table: &TableName,
    is_extended: bool,
) -> Result<Report> {
    let (structure, object) = look_up(metastore, caller, table)?;
    let mut report = Report::of_columns(&structure.columns);
    for (title, names) in [("Partition", &structure.partition_by), ("Clustering", &structure.cluster_by)] {
        if !names.is_empty() {
            let columns = names.iter().map(|name| Ok(structure.columns[structure.position(name)?].clone()));
            report.rows.extend([
                json!([format!("# {title} Information"), "", ""]),
                json!(["# col_name", "data_type", "comment"]),
            ]);
            report.rows.extend(Report::of_columns(&columns.collect::<Result<Vec<_>>>()?).rows);
        }
    }
    if let Some(object) = object.filter(|_| is_extended) {
        report.rows.extend(section("Detailed Table Information", details(metastore, &object, &structure)?));
        if let Body::Table(table) = &object.body {
            report.rows.extend(section("Constraints", spell::constraints(table, &structure)));
            let masks = table.policy.masks.iter().map(|(column, mask)| (column.clone(), mask.sql()));
            report.rows.extend(section("Column Masks", masks.collect()));
        }
    }
    Ok(report)
}

fn section(title: &str, lines: Vec<(String, String)>) -> Vec<Value> {
    let heading = [json!(["", "", ""]), json!([format!("# {title}"), "", ""])]
        .into_iter()
        .filter(|_| !lines.is_empty());
    heading.chain(lines.iter().map(|(name, value)| json!([name, value, ""]))).collect()
}

fn details(metastore: &Metastore, object: &Object, structure: &Structure) -> Result<Vec<(String, String)>> {
    let table = object.table().ok();
    let text = if let Body::View { view, .. } = &object.body { Some(view.text.clone()) } else { None };
    let options =
        table.iter().flat_map(|table| table.shown_options()).map(|(name, value)| (name.into(), value.into()));
    let parts =
        ["Catalog", "Database", "Table"].into_iter().zip(object.name.parts().iter().cloned().map(Some));
    let lines = parts.chain([
        ("Owner", Some(object.owner.clone())),
        ("Created Time", object.created().map(|time| time.format("%a %b %d %T UTC %Y").to_string())),
        ("Type", Some(object.table_type().to_owned())),
        ("Provider", table.map(|table| table.format.clone())),
        ("Comment", object.comment.clone()),
        ("View Text", text),
        ("Location", table.map(|table| table.path(&metastore.folders)).transpose()?.flatten()),
        ("Table Properties", listed(&structure.properties)),
        ("Storage Properties", listed(&options.collect())),
        ("Row Filter", table.and_then(|table| Some(table.policy.row_filter.as_ref()?.sql()))),
    ]);
    Ok(lines.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect())
}

fn listed(properties: &BTreeMap<String, String>) -> Option<String> {
    (!properties.is_empty())
        .then(|| format!("[{}]", properties.iter().map(|(key, value)| format!("{key}={value}")).join(", ")))
}

/// A catalog, a schema or a function.
pub(super) fn other(desk: &Desk<'_>, kind: Kind, name: &Name, is_extended: bool) -> Result<Report> {
    let (object, extended) = (seen(desk, kind, name)?, |value: Option<String>| value.filter(|_| is_extended));
    let Body::Function { definition, result_type, .. } = &object.body else {
        let parts =
            ["Catalog Name", "Namespace Name"].into_iter().zip(object.name.parts().iter().cloned().map(Some));
        let lines = parts.chain([
            ("Comment", Some(object.comment.clone().unwrap_or_default())),
            ("Owner", Some(object.owner.clone())),
            ("Properties", extended(listed(&object.properties))),
        ]);
        let rows = lines.filter_map(|(name, value)| Some(json!([name, value?])));
        return Ok(Report::new("info_name STRING, info_value STRING", rows));
    };
    let input = definition.parameters.iter().map(|it| {
        format!(
            "{} {}{}",
            it.name,
            it.sql_type,
            it.default.iter().map(|sql| format!(" DEFAULT {sql}")).join("")
        )
    });
    let (sort, returns) = match &definition.returns {
        Returns::Value(_) => ("SCALAR", result_type.clone()),
        Returns::Table(columns) => ("TABLE", Some(columns.iter().map(spell::column).join(", "))),
    };
    let lines = [
        ("Function", Some(object.name.to_string())),
        ("Type", Some(sort.to_owned())),
        ("Input", Some(input.format(", ").to_string())),
        ("Returns", returns),
        ("Comment", extended(object.comment.clone())),
        ("Owner", extended(Some(object.owner.clone()))),
        ("Body", extended(Some(definition.body.clone()))),
    ];
    let rows = lines
        .into_iter()
        .filter_map(|(name, value)| Some(json!([format!("{:<10}{}", format!("{name}:"), value?)])));
    Ok(Report::new("function_desc STRING", rows))
}
