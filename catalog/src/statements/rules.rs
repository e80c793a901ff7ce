//! Keys and policies, which both `CREATE TABLE` and `ALTER TABLE` give a table.

use tailrace_engine::catalog::Caller;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::catalog::{Key, Kind, Policy, PolicyCall, Privilege, Structure};

use crate::database::Database;
use crate::desk::Desk;
use crate::object::{DELTA, Object, Space};

/// Saves `new` in the place of `old`, unless another statement has changed that since it was read.
pub(crate) fn swap(database: Database<'_>, old: Option<&Object>, new: &Object) -> Result<()> {
    let (known, space) = (old.unwrap_or(new), new.kind().map_or(Space::Securable, Space::of));
    if database.find(space, known.name.parts())?.as_ref() != old {
        let message = format!("another statement changed {known} meanwhile; run this one again");
        return Err(Error::new(ErrorKind::Storage, message));
    }
    database.save(new)?;
    new.table().map_or(Ok(()), |_| check_functions_exist(database, new))
}

/// Were one gone, whoever made another of its name would decide what the table shows.
pub(crate) fn check_functions_exist(database: Database<'_>, table: &Object) -> Result<()> {
    for PolicyCall { function, .. } in table.table()?.policy.calls() {
        if database.find(Space::Function, function.parts())?.is_none() {
            return Err(Error::invalid(format!(
                "function {function} is a row filter or a mask of {table}; drop that first, with ALTER TABLE"
            )));
        }
    }
    Ok(())
}

/// The same with each function's full name. The asker must be able to call them.
pub(crate) fn qualified_policy(desk: &Desk<'_>, policy: &Policy) -> Result<Policy> {
    let mut policy = policy.clone();
    for call in policy.row_filter.iter_mut().chain(policy.masks.values_mut()) {
        let function = desk.get(Kind::Function, &call.function)?;
        desk.require(&function, Privilege::Execute)?;
        call.function = function.name;
    }
    Ok(policy)
}

pub(super) fn check_policy(caller: Caller<'_>, object: &Object, structure: &Structure) -> Result<()> {
    let table = object.table()?;
    if table.policy.is_empty() {
        return Ok(());
    }
    if table.format != DELTA {
        // Warnings about records that cannot be parsed, and the columns that rescue them, would show hidden values.
        return Err(needs_delta("a row filter or a mask", &table.format));
    }
    caller.check_policy(&object.origin(&table.setting), &table.policy, structure)
}

pub(super) fn needs_delta(what: &str, format: &str) -> Error {
    Error::unsupported(format!("{what} needs a Delta table, and this one is {format}; load it into one"))
}

pub(super) fn add_key(desk: &Desk<'_>, object: &mut Object, structure: &Structure, key: &Key) -> Result<()> {
    let mut key = key.clone();
    for column in &mut key.columns {
        *column = structure.columns[structure.position(column)?].name.clone();
    }
    let known = &object.table()?.keys;
    if structure.checks.contains_key(&key.name) || known.iter().any(|other| other.name == key.name) {
        let message = format!("the table already has a constraint `{}`; drop it first", key.name);
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }
    match &mut key.references {
        None if primary_key(object).is_some() => {
            return Err(Error::invalid("the table already has a primary key"));
        }
        None => {}
        Some((parent, columns)) => {
            *parent = desk.qualify(Kind::Table, parent)?;
            let other = if *parent == object.name { object.clone() } else { desk.get(Kind::Table, parent)? };
            if other.name != object.name {
                desk.require(&other, Privilege::Select)?;
            }
            let is_named = |primary: &&Key| {
                let mut pairs = columns.iter().zip(&primary.columns);
                primary.columns.len() == key.columns.len()
                    && [0, key.columns.len()].contains(&columns.len())
                    && pairs.all(|(given, own)| given.eq_ignore_ascii_case(own))
            };
            let primary = primary_key(&other).filter(is_named).ok_or_else(|| {
                Error::invalid(format!(
                    "a foreign key refers to a whole primary key, and {other} has none that fits"
                ))
            })?;
            columns.clone_from(&primary.columns);
        }
    }
    object.table_mut()?.keys.push(key);
    Ok(())
}

fn primary_key(object: &Object) -> Option<&Key> {
    object.table().ok()?.keys.iter().find(|key| key.references.is_none())
}
