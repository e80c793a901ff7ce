//! `CREATE TABLE` and `CREATE OR REPLACE TABLE`: the definition and the first rows, in one commit.

use itertools::Itertools;
use serde_json::json;
use tailrace_engine::connector::{EditRequest, Report};
use tailrace_engine::{Error, ErrorKind, Result, Session};
use tailrace_sql::catalog::{ColumnDefinition, Structure};
use tailrace_sql::functions::expr;
use tailrace_sql::types::{schema_ddl, type_ddl};

use super::alter::checked_properties;
use super::transaction::{Passes, Transaction};
use crate::data_files::{Attempt, DataFile, discard};
use crate::delta::actions::Identity;
use crate::delta::columns::canonical_schema;
use crate::delta::log::Log;
use crate::delta::shape::Shape;
use crate::delta::sink::definition::Definition;
use crate::delta::sink::head::Head;
use crate::delta::sink::settings::Settings;
use crate::delta::structure::{
    CONSTRAINT_PREFIX, STATEMENT_ID, column_json, own_names, set_clustering, shown_key,
};

/// The same, with a cast in each generated column whose expression has another type. Spark adds none, and would write
/// files that it cannot read.
pub(super) fn with_casts(session: &Session, structure: &Structure) -> Result<Structure> {
    let (mut structure, rows) =
        (structure.clone(), session.create_data_frame(structure.schema()?.into(), Vec::new())?);
    for column in &mut structure.columns {
        let Some(sql) = &column.generated else { continue };
        let (own, value) = (column.field()?, rows.select([expr(sql)]));
        let value =
            value.map_err(|error| error.context(format_args!("in generated column `{}`", column.name)))?;
        if value.schema().fields().iter().any(|field| field.data_type() != own.data_type()) {
            column.generated = Some(format!("CAST({sql} AS {})", type_ddl(own.data_type())));
        }
    }
    Ok(structure)
}

/// Says whether it made the table. It leaves nothing behind if another writer was first.
pub(super) fn create(request: &EditRequest<'_>, log: &Log, structure: &Structure) -> Result<bool> {
    if structure.columns.is_empty() {
        return Err(log.missing().context("the table is given no columns"));
    }
    log.table.require_conditional_writes()?;
    let attempt = Attempt { query_id: request.new_id(), ..Attempt::default() };
    let settings = Settings::for_statement(request.session, log, canonical_schema(&structure.schema()?)?)?;
    let mut head = Head::before_first_commit(&settings, attempt.query_id)?;
    let mut definition = declared(&head.definition, structure)?;
    definition.log_all();
    head.redefine(&settings, definition)?;
    let files = write_rows(request, &head, &attempt)?;
    let mut entry = head.entry(json!({"operation": operation("CREATE", request), "operationParameters": {}}));
    files.iter().for_each(|file| entry.add(file, &head.definition.partition_columns));
    let is_committed = head.commit(log, entry)?;
    if !is_committed {
        discard(&log.table, &files);
    }
    Ok(is_committed)
}

pub(super) fn replace(transaction: &mut Transaction<'_>, structure: &Structure) -> Result<Report> {
    transaction.check_rows_may_go()?;
    transaction.settings.schema = canonical_schema(&structure.schema()?)?;
    let definition = declared(&transaction.head.definition, structure)?;
    transaction.head.redefine(&transaction.settings, definition)?;
    transaction.written = write_rows(transaction.request, &transaction.head, &transaction.attempt)?;
    let removed = transaction.files.iter().map(Identity::of_live).collect_vec();
    let info =
        json!({"operation": operation("CREATE OR REPLACE", transaction.request), "operationParameters": {}});
    transaction.propose(info, &removed, Passes::Nothing);
    Ok(Report::default())
}

/// Gives a name to a table that is there. Nothing that the statement declares would otherwise be kept.
pub(super) fn adopt(request: &EditRequest<'_>, log: &Log, declared: &Structure) -> Result<Report> {
    if request.rows.is_some() {
        let message = format!(
            "there is already a Delta table at {}; choose another place, or add OR REPLACE",
            log.table
        );
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    let found = Shape::of_snapshot(&*log.snapshot(None)?)?.structure();
    let has_column = |wanted: &ColumnDefinition| {
        found.position(&wanted.name).map(|place| &found.columns[place]).is_ok_and(|it| {
            it.shown_type() == wanted.shown_type()
                && it.is_required >= wanted.is_required
                && (wanted.generated.is_none() || it.generated == wanted.generated)
        })
    };
    let has_names = |wanted: &[String], own: &[String]| {
        wanted.is_empty() || own_names(&found, wanted).is_ok_and(|wanted| wanted == own)
    };
    let properties = checked_properties(&declared.properties)?;
    let agreements = [
        ("columns", declared.columns.iter().all(has_column)),
        ("partitions", has_names(&declared.partition_by, &found.partition_by)),
        ("clustering", has_names(&declared.cluster_by, &found.cluster_by)),
        ("constraints", declared.checks.iter().all(|(name, sql)| found.checks.get(name) == Some(sql))),
        (
            "properties",
            properties.iter().all(|(key, value)| found.properties.get(shown_key(key)) == Some(value)),
        ),
    ];
    match agreements.into_iter().find(|(_, agrees)| !agrees) {
        None => Ok(Report::default()),
        Some((part, _)) => Err(Error::invalid(format!(
            "Delta table {} exists, with the columns ({}), and lacks the {part} that are declared; \
             leave those out, and use ALTER TABLE",
            log.table,
            schema_ddl(&found.schema()?)
        ))),
    }
}

/// The same table, with nothing but what `structure` declares.
pub(super) fn declared(table: &Definition, structure: &Structure) -> Result<Definition> {
    let mut properties = checked_properties(&structure.properties)?;
    properties.extend(
        structure.checks.iter().map(|(name, sql)| (format!("{CONSTRAINT_PREFIX}{name}"), sql.clone())),
    );
    properties.extend(structure.statement_id.clone().map(|id| (STATEMENT_ID.to_owned(), id)));
    set_clustering(&mut properties, structure, &structure.cluster_by)?;
    let columns = structure.columns.iter().map(column_json).collect::<Result<Vec<_>>>()?;
    table.with_all(columns, own_names(structure, &structure.partition_by)?, &properties)
}

fn write_rows(request: &EditRequest<'_>, head: &Head, attempt: &Attempt) -> Result<Vec<DataFile>> {
    let Some(rows) = request.rows else { return Ok(Vec::new()) };
    let files = head.layout.write(attempt, &mut request.output(rows)?, &|rows| head.conformer.apply(rows))?;
    head.check_partition_values(&files).inspect_err(|_| discard(&head.layout.folder, &files)).map(|()| files)
}

fn operation(verb: &str, request: &EditRequest<'_>) -> String {
    format!("{verb} TABLE{}", if request.rows.is_some() { " AS SELECT" } else { "" })
}
