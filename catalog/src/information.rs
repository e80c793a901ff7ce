//! `information_schema`, which each catalog has of itself, and `system` has of all. It shows what the asker may see.

use serde_json::{Value, json};
use tailrace_engine::catalog::Caller;
use tailrace_engine::connector::Report;
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Kind, Name, Privilege, Structure};
use tailrace_sql::edit::is_path_format;

use crate::Metastore;
use crate::desk::{Desk, qualify};
use crate::object::{Body, Object, Table};

const SCHEMA: &str = "information_schema";
const SYSTEM: &str = "system";

const CATALOG: &str = "catalog_name STRING";
const SCHEMATA: &str = "catalog_name STRING, schema_name STRING";
const TABLE: &str = "table_catalog STRING, table_schema STRING, table_name STRING";
const ROUTINE: &str = "routine_catalog STRING, routine_schema STRING, routine_name STRING";
const GRANT: &str = "grantee STRING, privilege_type STRING, inherited_from STRING";

/// One of its views. Each row starts with the parts of an object's name.
struct View {
    name: &'static str,
    of: Kind,
    name_columns: &'static str,
    columns: &'static str,
    rows: Rows,
}

enum Rows {
    Own(fn(&Object) -> Vec<Value>),
    /// These open each table.
    OfStructure(fn(&Object, &Structure) -> Vec<Value>),
    Grants,
}

const fn view(
    name: &'static str,
    of: Kind,
    name_columns: &'static str,
    columns: &'static str,
    rows: Rows,
) -> View {
    View { name, of, name_columns, columns, rows }
}

const VIEWS: [View; 15] = [
    view("catalog_privileges", Kind::Catalog, CATALOG, GRANT, Rows::Grants),
    view(
        "catalogs",
        Kind::Catalog,
        CATALOG,
        "catalog_owner STRING, comment STRING, created TIMESTAMP",
        Rows::Own(basics),
    ),
    view(
        "check_constraints",
        Kind::Table,
        TABLE,
        "constraint_name STRING, check_clause STRING",
        Rows::OfStructure(checks),
    ),
    view(
        "column_masks",
        Kind::Table,
        TABLE,
        "column_name STRING, mask_name STRING, using_columns STRING",
        Rows::Own(masks),
    ),
    view(
        "columns",
        Kind::Table,
        TABLE,
        "column_name STRING, ordinal_position INT, is_nullable STRING, full_data_type STRING, data_type STRING, \
         is_generated STRING, generation_expression STRING, partition_index INT, comment STRING",
        Rows::OfStructure(columns),
    ),
    view(
        "key_column_usage",
        Kind::Table,
        TABLE,
        "constraint_name STRING, column_name STRING, ordinal_position INT",
        Rows::Own(key_columns),
    ),
    view("routine_privileges", Kind::Function, ROUTINE, GRANT, Rows::Grants),
    view(
        "routines",
        Kind::Function,
        ROUTINE,
        "routine_owner STRING, comment STRING, created TIMESTAMP, full_data_type STRING, routine_definition STRING",
        Rows::Own(routines),
    ),
    view(
        "row_filters",
        Kind::Table,
        TABLE,
        "filter_name STRING, target_columns STRING",
        Rows::Own(row_filters),
    ),
    view("schema_privileges", Kind::Schema, SCHEMATA, GRANT, Rows::Grants),
    view(
        "schemata",
        Kind::Schema,
        SCHEMATA,
        "schema_owner STRING, comment STRING, created TIMESTAMP",
        Rows::Own(basics),
    ),
    view(
        "table_constraints",
        Kind::Table,
        TABLE,
        "constraint_name STRING, constraint_type STRING, enforced STRING",
        Rows::OfStructure(constraints),
    ),
    view("table_privileges", Kind::Table, TABLE, GRANT, Rows::Grants),
    view(
        "tables",
        Kind::Table,
        TABLE,
        "table_type STRING, table_owner STRING, comment STRING, created TIMESTAMP, data_source_format STRING",
        Rows::Own(tables),
    ),
    view("views", Kind::Table, TABLE, "view_definition STRING", Rows::Own(views)),
];

/// Whether no object of this kind may have this name.
pub(crate) fn is_reserved(kind: Kind, name: &str) -> bool {
    (kind == Kind::Catalog && name == SYSTEM)
        || (kind == Kind::Schema && (name == SCHEMA || is_path_format(name)))
}

pub(crate) fn is_own_schema(name: &Name) -> bool {
    name.last() == SCHEMA
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    VIEWS.iter().map(|view| view.name)
}

/// The rows of the view of this name, unless the name is of another schema.
pub(crate) fn read(metastore: &Metastore, caller: Caller<'_>, name: &Name) -> Result<Option<Report>> {
    let name = qualify(&caller.setting(), Kind::Table, name)?;
    let [catalog, schema, name] = name.parts() else { return Ok(None) };
    if schema != SCHEMA {
        return Ok(None);
    }
    let view = VIEWS.iter().find(|view| view.name == name).ok_or_else(|| {
        Error::invalid(format!("{SCHEMA} has no `{name}`; it has {}", itertools::join(names(), ", ")))
    })?;
    let mut rows = Vec::new();
    for object in metastore.read(caller, |desk| objects(desk, catalog, view.of))? {
        let own = match view.rows {
            Rows::Own(rows) => rows(&object),
            Rows::Grants => metastore
                .read(caller, |desk| desk.grants_shown(&object))?
                .iter()
                .map(|it| grant(&object, it))
                .collect(),
            Rows::OfStructure(rows) => match object.structure(caller, &metastore.folders) {
                Ok(structure) => rows(&object, &structure),
                Err(error) => {
                    tracing::warn!("{SCHEMA}.{name} leaves {object} out: {error}");
                    continue;
                }
            },
        };
        let whole = |own: &Value| {
            object
                .name
                .parts()
                .iter()
                .map(|part| json!(part))
                .chain(own.as_array().cloned().unwrap_or_default())
                .collect()
        };
        rows.extend(own.iter().map(whole).collect::<Vec<Value>>());
    }
    Ok(Some(Report::new(&format!("{}, {}", view.name_columns, view.columns), rows)))
}

fn objects(desk: &Desk<'_>, catalog: &str, kind: Kind) -> Result<Vec<Object>> {
    let mut found = match catalog {
        SYSTEM => desk.visible_in(Kind::Catalog, None)?,
        _ => vec![desk.enter(Kind::Catalog, &Name::new([catalog]))?],
    };
    let levels = match kind {
        Kind::Catalog => vec![],
        Kind::Schema => vec![Kind::Schema],
        _ => vec![Kind::Schema, kind],
    };
    for level in levels {
        found = found
            .iter()
            .map(|above| desk.visible_in(level, Some(above)))
            .collect::<Result<Vec<_>>>()?
            .concat();
    }
    Ok(found)
}

fn grant(object: &Object, (holder, principal, privilege): &(Object, String, Privilege)) -> Value {
    let inherited_from = if holder.id == object.id { "NONE".to_owned() } else { holder.securable().0 };
    json!([principal, privilege.sql().replace(' ', "_"), inherited_from])
}

fn basics(object: &Object) -> Vec<Value> {
    vec![json!([object.owner, object.comment, object.created()])]
}

fn tables(object: &Object) -> Vec<Value> {
    let format = object.table().ok().map(|table| table.format.to_uppercase());
    vec![json!([object.table_type(), object.owner, object.comment, object.created(), format])]
}

fn views(object: &Object) -> Vec<Value> {
    if let Body::View { view, .. } = &object.body { vec![json!([view.text])] } else { Vec::new() }
}

fn routines(object: &Object) -> Vec<Value> {
    let Body::Function { definition, result_type, .. } = &object.body else { return Vec::new() };
    let result_type = result_type.as_deref().unwrap_or("TABLE");
    vec![json!([object.owner, object.comment, object.created(), result_type, definition.body])]
}

fn columns(_: &Object, structure: &Structure) -> Vec<Value> {
    let rows = structure.columns.iter().enumerate().map(|(place, it)| {
        let (full_type, nullable) = (it.shown_type(), if it.is_required { "NO" } else { "YES" });
        let bare_type = full_type.split(['(', '<']).next().map(str::to_uppercase);
        let generated = if it.generated.is_some() { "ALWAYS" } else { "NEVER" };
        let partition = structure.partition_by.iter().position(|name| name.eq_ignore_ascii_case(&it.name));
        json!([
            it.name,
            place,
            nullable,
            full_type,
            bare_type,
            generated,
            it.generated,
            partition,
            it.comment
        ])
    });
    rows.collect()
}

fn checks(_: &Object, structure: &Structure) -> Vec<Value> {
    structure.checks.iter().map(|check| json!(check)).collect()
}

fn as_table(object: &Object) -> impl Iterator<Item = &Table> {
    object.table().into_iter()
}

fn constraints(object: &Object, structure: &Structure) -> Vec<Value> {
    let keys = as_table(object).flat_map(|table| &table.keys);
    let keys = keys.map(|key| {
        json!([key.name, if key.references.is_some() { "FOREIGN KEY" } else { "PRIMARY KEY" }, "NO"])
    });
    keys.chain(structure.checks.keys().map(|name| json!([name, "CHECK", "YES"]))).collect()
}

fn key_columns(object: &Object) -> Vec<Value> {
    let keys = as_table(object).flat_map(|table| &table.keys);
    keys.flat_map(|key| key.columns.iter().zip(1..).map(|(column, place)| json!([key.name, column, place])))
        .collect()
}

fn row_filters(object: &Object) -> Vec<Value> {
    let filters = as_table(object).flat_map(|table| &table.policy.row_filter);
    filters.map(|call| json!([call.function.to_string(), call.arguments.join(", ")])).collect()
}

fn masks(object: &Object) -> Vec<Value> {
    let masks = as_table(object).flat_map(|table| &table.policy.masks);
    masks
        .map(|(column, call)| {
            json!([column, call.function.to_string(), itertools::join(call.arguments.iter().skip(1), ", ")])
        })
        .collect()
}
