//! `CREATE TABLE`. The files come first and the name last, so a name always stands for a whole table. Where the files
//! can be seen before that, the statement is [`pending`](crate::pending) in between.

use itertools::Itertools;
use tailrace_engine::catalog::{Caller, DEFAULT_FORMAT, FirstRows};
use tailrace_engine::connector::{Home, OptionRole};
use tailrace_engine::{Error, Result, SaveMode};
use tailrace_sql::catalog::{Kind, NewTable, OnExisting, Structure};
use tailrace_sql::edit::Edit;
use tailrace_sql::is_secret;

use super::rules;
use crate::names::already_exists;
use crate::object::{Body, DELTA, Object, Table};
use crate::{Metastore, datasets};

pub(crate) fn create_table(
    metastore: &Metastore,
    caller: Caller<'_>,
    mut new: NewTable,
    rows: Option<&FirstRows>,
) -> Result<()> {
    let old = metastore.read(caller, |desk| desk.find(Kind::Table, &new.object.name))?;
    if old.is_some() && new.object.on_existing == OnExisting::Keep {
        return Ok(());
    }
    if let Some(rows) = rows {
        new.structure.columns = Structure::of(&rows.frame.schema()).columns;
    }
    if new.object.on_existing == OnExisting::Replace {
        old.iter().try_for_each(|old| datasets::refuse(old, "replaced by an ordinary table"))?;
    }
    let table = declared(metastore, caller, &new, old.as_ref())?;
    if let Some(old) = old.as_ref().filter(|_| new.object.on_existing == OnExisting::Fail) {
        // A stream's script declares its tables at every start.
        let has_comment = new.object.comment.is_none() || new.object.comment == old.comment;
        let is_same =
            rows.is_none() && has_comment && old.table().is_ok_and(|old| is_declared_again(old, &table));
        return if is_same {
            make_files(metastore, caller, &new, &table, None)
        } else {
            Err(already_exists(old))
        };
    }
    let body = Body::Table(Box::new(table));
    let Some(object) = metastore.read(caller, |desk| desk.draft(Kind::Table, &new.object, body))? else {
        return Ok(());
    };
    let object = with_rules(metastore, caller, &new, object)?;
    let created = make(metastore, caller, &new, &object, old.as_ref(), rows);
    if !metastore.is_rehearsal {
        metastore.folders.sweep(&metastore.store, &[]);
    }
    created
}

/// What the catalog is to hold of the table.
fn declared(
    metastore: &Metastore,
    caller: Caller<'_>,
    new: &NewTable,
    old: Option<&Object>,
) -> Result<Table> {
    let format = new.format.clone().unwrap_or_else(|| DEFAULT_FORMAT.to_owned());
    let connector = caller.format(&format)?;
    let (paths, mut options): (Vec<_>, Vec<_>) =
        new.options.iter().cloned().partition(|(name, _)| name.eq_ignore_ascii_case("path"));
    let is_managed = paths.is_empty() && connector.home().is_folder();
    let leads_elsewhere = |(name, _): &(String, String)| {
        matches!(
            connector.role_of(&name.to_lowercase()),
            OptionRole::ReadsElsewhere | OptionRole::WritesFiles
        )
    };
    if !(is_managed || connector.home() == Home::Session) || options.iter().any(leads_elsewhere) {
        caller.require_any_file()?;
    }
    if let Some((_, path)) = paths.last() {
        // A URL and a mounted path are kept as they are.
        let path = if path.contains(":/") {
            path.into()
        } else {
            std::path::absolute(path).map_err(|_| no_path())?
        };
        let path = path.to_string_lossy().into_owned();
        metastore.folders.check_outside(&caller.session().locate(&path)?)?;
        options.push(("path".to_owned(), path));
    }
    check_declaration(new, &format, is_managed)?;
    let old = old.and_then(|old| old.table().ok()).filter(|_| new.object.on_existing == OnExisting::Replace);
    // A Delta table is replaced where it is, and so keeps its history.
    let kept = old.filter(|old| old.format == DELTA && format == DELTA).and_then(|old| old.folder);
    let mut policy = old.map(|old| old.policy.clone()).unwrap_or_default();
    policy.add(metastore.read(caller, |desk| rules::qualified_policy(desk, &new.policy))?);
    if old.is_some_and(|old| old.folder.is_some() && (!is_managed || old.format != format)) {
        return Err(Error::invalid(
            "another format or a LOCATION would delete this managed table's files and history; keep those, or drop it first",
        ));
    }
    Ok(Table {
        folder: is_managed.then(|| kept.unwrap_or_else(|| caller.new_id())),
        structure: (format != DELTA || metastore.is_rehearsal).then(|| new.structure.clone()),
        keys: new.keys.clone(),
        setting: caller.setting(),
        upkeep: new.upkeep.clone(),
        format,
        options,
        policy,
    })
}

fn no_path() -> Error {
    Error::invalid("the LOCATION is empty; name a folder, or leave it out for a managed table")
}

fn check_declaration(new: &NewTable, format: &str, is_managed: bool) -> Result<()> {
    let Structure { columns, cluster_by, checks, .. } = &new.structure;
    if let Some(twice) = columns.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
        return Err(Error::invalid(format!("the table has two columns `{}`; rename one", twice.name)));
    }
    if is_managed && columns.is_empty() {
        return Err(Error::invalid(
            "a managed table needs columns; list them, or add AS and a query, or a LOCATION",
        ));
    }
    if format == DELTA {
        return Ok(());
    }
    if !(checks.is_empty()
        && cluster_by.is_empty()
        && columns.iter().all(|column| column.generated.is_none()))
    {
        return Err(rules::needs_delta("CHECK, CLUSTER BY or a generated column", format));
    }
    if columns.iter().any(|column| column.is_required || column.sql_type.to_lowercase().contains("char(")) {
        tracing::warn!("NOT NULL and the lengths of CHAR and VARCHAR are enforced only in a Delta table");
    }
    Ok(())
}

fn is_declared_again(old: &Table, new: &Table) -> bool {
    let has_policy = new.policy.is_empty() || new.policy == old.policy;
    let has_keys = new.keys.iter().all(|key| old.keys.iter().any(|known| known.name == key.name));
    let has_structure = new.format == DELTA || old.structure == new.structure;
    (old.folder.is_none() && old.upkeep.is_none() && new.upkeep.is_none())
        && (&old.format, &old.options) == (&new.format, &new.options)
        && has_structure
        && has_policy
        && has_keys
}

/// The object with its keys and its policy checked against its columns.
pub(crate) fn with_rules(
    metastore: &Metastore,
    caller: Caller<'_>,
    new: &NewTable,
    mut object: Object,
) -> Result<Object> {
    let table = object.table()?;
    if table.keys.is_empty() && table.policy.is_empty() {
        return Ok(object);
    }
    let structure = match new.structure.columns.is_empty() {
        true => table.structure(caller, &metastore.folders)?,
        false => new.structure.clone(),
    };
    new.policy.masks.keys().try_for_each(|column| structure.position(column).map(drop))?;
    rules::check_policy(caller, &object, &structure)?;
    // A foreign key may refer to the table's own primary key.
    for key in
        std::mem::take(&mut object.table_mut()?.keys).iter().sorted_by_key(|key| key.references.is_some())
    {
        metastore.read(caller, |desk| rules::add_key(desk, &mut object, &structure, key))?;
    }
    Ok(object)
}

fn make(
    metastore: &Metastore,
    caller: Caller<'_>,
    new: &NewTable,
    object: &Object,
    old: Option<&Object>,
    rows: Option<&FirstRows>,
) -> Result<()> {
    let table = object.table()?;
    let old_folder = old.map(Object::table).transpose()?.and_then(|old| old.folder);
    let fresh = table.folder.filter(|_| table.folder != old_folder && !metastore.is_rehearsal);
    // With no columns, it only names a table that is there.
    let commits_in_sight = table.format == DELTA && fresh.is_none() && !new.structure.columns.is_empty();
    if commits_in_sight && !metastore.is_rehearsal {
        metastore.commit_twice(caller, old, object, |statement| {
            let structure = Structure { statement_id: Some(statement.to_string()), ..new.structure.clone() };
            make_files(metastore, caller, &NewTable { structure, ..new.clone() }, table, rows)
        })?;
    } else {
        let _reserved =
            fresh.map(|folder| metastore.folders.reserve(&metastore.store, folder)).transpose()?;
        make_files(metastore, caller, new, table, rows)?;
        metastore.write(caller, |desk| {
            if old.is_none() && desk.admit(Kind::Table, &new.object)?.is_none() {
                return Ok(());
            }
            rules::swap(desk.database, old, object)?;
            old_folder.iter().try_for_each(|folder| desk.database.set_unclaimed(*folder, true))?;
            table.folder.iter().try_for_each(|folder| desk.database.set_unclaimed(*folder, false))
        })?;
    }
    if table.options.iter().any(|(name, _)| is_secret(name)) && metastore.folders.database().is_some() {
        tracing::warn!(
            "the catalog stores a secret option of {object}; use CREATE TEMPORARY VIEW ... USING to avoid that"
        );
    }
    Ok(())
}

fn make_files(
    metastore: &Metastore,
    caller: Caller<'_>,
    new: &NewTable,
    table: &Table,
    rows: Option<&FirstRows>,
) -> Result<()> {
    let (mut definition, on_existing) = (table.definition(&metastore.folders)?, new.object.on_existing);
    match rows {
        Some(_) if metastore.is_rehearsal => {
            Err(Error::unsupported("a test writes no table; run CREATE TABLE ... AS beforehand"))
        }
        _ if metastore.is_rehearsal => Ok(()),
        // Only the sink knows the options of a write.
        _ if table.format == DELTA && rows.is_none_or(|rows| rows.options.is_empty()) => caller.edit(
            &definition,
            &Edit::Create(new.structure.clone(), on_existing),
            rows.map(|rows| &rows.frame),
        ),
        Some(FirstRows { frame, options }) => {
            options.iter().for_each(|(name, value)| definition.options.set(name, value));
            definition.partition_by.clone_from(&new.structure.partition_by);
            let replaces = on_existing == OnExisting::Replace;
            caller.write(
                definition,
                frame,
                if replaces { SaveMode::Overwrite } else { SaveMode::ErrorIfExists },
            )
        }
        // This checks its options.
        None if table.folder.is_some() => caller.structure(&definition).map(drop),
        None => Ok(()),
    }
}
