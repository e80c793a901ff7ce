//! A dataset's columns: those that it wants, those that its table has, and fitting a flow's rows to them.

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use tailrace_engine::{DataFrame, Error, OutputMode, Result};
use tailrace_sql::Column;
use tailrace_sql::catalog::{ColumnDefinition, Structure};
use tailrace_sql::edit::Alteration;
use tailrace_sql::functions::{col, expr};
use tailrace_sql::types::quote_name;

use super::{Node, NodeFlow};
use crate::folders::GENERATION;

pub(crate) fn column(name: &str) -> Column {
    col(&quote_name(name))
}

/// A list of columns with no types names the query's own, in order.
fn renames(node: &Node) -> bool {
    node.table.structure.columns.iter().any(|column| column.sql_type.is_empty())
}

/// Whether the table has just the columns that were declared.
pub(crate) fn is_fixed(node: &Node) -> bool {
    !node.table.structure.columns.is_empty()
}

/// A flow's rows under the names that its dataset gives them.
pub(crate) fn named(node: &Node, flow: &NodeFlow, rows: DataFrame) -> Result<DataFrame> {
    if !renames(node) || !flow.is_inline || flow.changes.is_some() {
        return Ok(rows);
    }
    let names = node.table.structure.columns.iter().map(|column| column.name.clone()).collect_vec();
    Ok(rows.session().caller().frame(rows.clone().into_relation().with_names(&names)?))
}

/// The columns of all these flows, by name.
pub(crate) fn union(given: &[SchemaRef]) -> Result<Structure> {
    let mut all = Structure::default();
    for columns in given.iter().map(|schema| Structure::of(schema).columns) {
        if let Some(twice) = columns.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
            return Err(Error::invalid(format!(
                "its query has two columns `{}`; rename one with AS",
                twice.name
            )));
        }
        for column in columns {
            match all.position(&column.name).map(|place| &mut all.columns[place]) {
                Err(_) => all.columns.push(column),
                Ok(known) if is_void(known) => *known = column,
                Ok(known) if is_void(&column) || is_same_type(known, &column) => {}
                Ok(known) => {
                    return Err(Error::invalid(format!(
                        "its flows give `{}` as {} and as {}; cast it in one of them",
                        column.name, known.sql_type, column.sql_type
                    )));
                }
            }
        }
    }
    Ok(all)
}

/// The table that the dataset declares, with the columns that it leaves to flows which give these.
pub(crate) fn wanted(node: &Node, given: &[SchemaRef]) -> Result<Structure> {
    let mut table = node.table.structure.clone();
    if !is_fixed(node) {
        table.columns = union(given)?.columns;
    }
    if renames(node) {
        let given = union(given)?;
        for column in table.columns.iter_mut().filter(|column| column.sql_type.is_empty()) {
            column.sql_type.clone_from(&given.columns[given.position(&column.name)?].sql_type);
        }
    }
    for field in given.iter().flat_map(|schema| schema.fields()) {
        table.position(field.name()).map_err(|_| {
            Error::invalid(format!(
                "its query gives `{}`, which it does not declare; add that column",
                field.name()
            ))
        })?;
    }
    if let Some(void) = table.columns.iter().find(|column| is_void(column)) {
        return Err(Error::invalid(format!("`{}` has no type; write CAST(NULL AS type)", void.name)));
    }
    if !given.is_empty() {
        table
            .partition_by
            .iter()
            .chain(&table.cluster_by)
            .try_for_each(|name| table.position(name).map(drop))?;
    }
    Ok(table)
}

/// With the columns that the dataset names and no flow gives, from the table that its `ONCE` flows have filled.
pub(crate) fn with_declared(
    node: &Node,
    mut given: Vec<SchemaRef>,
    filled: Option<&Structure>,
) -> Result<Vec<SchemaRef>> {
    let Some(mut filled) = filled.cloned() else { return Ok(given) };
    let (declared, known) = (&node.table.structure, union(&given)?);
    let names =
        declared.columns.iter().map(|it| &it.name).chain(&declared.partition_by).chain(&declared.cluster_by);
    let lacking =
        names.filter(|name| known.position(name).is_err()).map(|it| it.to_lowercase()).collect_vec();
    filled.columns.retain(|column| lacking.contains(&column.name.to_lowercase()));
    if !filled.columns.is_empty() {
        given.push(filled.schema()?.into());
    }
    Ok(given)
}

/// What a table that keeps its rows becomes, and how. A column that is no longer wanted stays, and gets nulls.
pub(crate) fn evolved(table: &Structure, wanted: &Structure) -> Result<(Structure, Vec<Alteration>)> {
    let needs_refresh =
        |change: String| Error::invalid(format!("{change}; undo that, or run a full refresh of it"));
    let lower = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect_vec();
    if lower(&table.partition_by) != lower(&wanted.partition_by) {
        return Err(needs_refresh("its partition columns have changed".into()));
    }
    let (mut steps, mut added) = (Vec::new(), Vec::new());
    for new in &wanted.columns {
        let Ok(old) = table.position(&new.name).map(|place| &table.columns[place]) else {
            added.push(new.clone());
            continue;
        };
        let column = new.name.clone();
        if !is_same_type(old, new) {
            return Err(needs_refresh(format!(
                "`{column}` was {}, and is now {}",
                old.sql_type, new.sql_type
            )));
        }
        // The table may have put the expression in a cast.
        let is_generated_alike = match (&old.generated, &new.generated) {
            (Some(old), Some(new)) => old == new || old.starts_with(&format!("CAST({new} AS ")),
            (old, new) => old == new,
        };
        if !is_generated_alike {
            return Err(needs_refresh(format!("the expression of `{column}` has changed")));
        }
        if old.is_required != new.is_required {
            steps.push(Alteration::Require { column: column.clone(), is_required: new.is_required });
        }
        steps.extend(
            (old.comment != new.comment)
                .then(|| Alteration::Comment { column, comment: new.comment.clone() }),
        );
    }
    let columns = [&table.columns[..], &added].concat();
    steps.extend((!added.is_empty()).then_some(Alteration::AddColumns(added)));
    if lower(&table.cluster_by) != lower(&wanted.cluster_by) {
        steps.push(Alteration::ClusterBy(wanted.cluster_by.clone()));
    }
    steps.extend(changed_rules(table, wanted));
    Ok((Structure { columns, ..wanted.clone() }, steps))
}

fn changed_rules(table: &Structure, wanted: &Structure) -> Vec<Alteration> {
    let mut steps = Vec::new();
    for (name, _) in table.checks.iter().filter(|(name, sql)| wanted.checks.get(*name) != Some(sql)) {
        steps.push(Alteration::DropConstraint { name: name.clone(), if_exists: true });
    }
    for (name, sql) in wanted.checks.iter().filter(|(name, sql)| table.checks.get(*name) != Some(sql)) {
        steps.push(Alteration::AddCheck { name: name.clone(), sql: sql.clone() });
    }
    let is_wanted =
        |key: &str| key == GENERATION || wanted.properties.keys().any(|it| it.eq_ignore_ascii_case(key));
    let keys = table.properties.keys().filter(|key| !is_wanted(key)).cloned().collect_vec();
    steps.extend((!keys.is_empty()).then_some(Alteration::UnsetProperties { keys, if_exists: true }));
    if wanted.properties.iter().any(|(key, value)| table.properties.get(key) != Some(value)) {
        steps.push(Alteration::SetProperties(wanted.properties.clone()));
    }
    steps
}

/// The rows with each of the table's columns that is not generated, and then any that are new.
pub(crate) fn fitted(node: &Node, rows: &DataFrame, table: &Structure) -> Result<DataFrame> {
    let (given, mut columns) = (Structure::of(&rows.schema()), Vec::new());
    for own in &table.columns {
        let value = match given.position(&own.name).map(|place| &given.columns[place]) {
            Ok(found) if is_same_type(found, own) || !(is_fixed(node) || is_void(found)) => {
                column(&found.name)
            }
            Ok(found) => column(&found.name).cast(&plain_type(own)?),
            Err(_) if own.generated.is_some() => continue,
            Err(_) => expr("NULL").cast(&plain_type(own)?),
        };
        columns.push(value.alias(&own.name));
    }
    let new = given.columns.iter().filter(|it| table.position(&it.name).is_err());
    rows.select(columns.into_iter().chain(new.map(|it| column(&it.name))))
}

/// As in Databricks, a table that is one aggregate with no watermark holds all of its result.
pub(crate) fn output_mode(node: &Node, flow: &NodeFlow, rows: &DataFrame) -> Result<OutputMode> {
    let check = |mode| rows.write_stream().output_mode(mode).check_paths().map(|()| mode);
    let owns_table = flow.is_inline && node.flows.len() == 1 && flow.changes.is_none();
    check(OutputMode::Append).or_else(|refusal| match owns_table {
        true => check(OutputMode::Complete).map_err(|_| refusal),
        false => Err(refusal),
    })
}

/// Without a length, which the table enforces and a cast would not.
fn plain_type(column: &ColumnDefinition) -> Result<String> {
    Ok(ColumnDefinition::of(&column.field()?).sql_type)
}

fn is_same_type(left: &ColumnDefinition, right: &ColumnDefinition) -> bool {
    plain_type(left)
        .ok()
        .zip(plain_type(right).ok())
        .is_some_and(|(left, right)| left.eq_ignore_ascii_case(&right))
}

fn is_void(column: &ColumnDefinition) -> bool {
    column.field().is_ok_and(|field| field.data_type().is_null())
}
