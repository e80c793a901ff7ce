//! `ALTER` and `COMMENT ON`. Each is one commit, of the catalog or of a Delta table.

use std::collections::BTreeMap;

use tailrace_engine::catalog::{ADMIN, Caller};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Change, Kind, Name, Policy, Structure};
use tailrace_sql::edit::{Alteration, Edit};

use super::{create, rules};
use crate::desk::Desk;
use crate::names::already_exists;
use crate::object::{Body, Naming, Object};
use crate::principals::{ADMINS, EVERYONE};
use crate::{Metastore, datasets};

pub(super) fn run(
    metastore: &Metastore,
    caller: Caller<'_>,
    kind: Kind,
    name: &Name,
    change: &Change,
) -> Result<()> {
    let (old, author) = metastore.read(caller, |desk| {
        let object = desk.get(kind, name)?;
        // `ALTER TABLE` and `COMMENT ON TABLE` take a view too.
        let object = if kind == Kind::Table { object } else { object.of_kind(kind)? };
        desk.require_manage(&object).map(|()| (object.clone(), desk.author(Some(&object))))
    })?;
    datasets::check_change(&old, change)?;
    let mut new = old.clone();
    let structure = || old.structure(caller, &metastore.folders);
    match change {
        Change::Comment(comment) => new.comment.clone_from(comment),
        Change::Owner(owner) => {
            owner.last().clone_into(&mut new.owner);
            // Its functions will be called with the new owner's rights.
            if new.table().is_ok_and(|table| !table.policy.is_empty()) {
                rules::check_policy(caller, &new, &structure()?)?;
            }
        }
        Change::Rename(to) => {
            (new.name, new.naming) = metastore.read(caller, |desk| new_name(desk, &old, to))?
        }
        Change::Members { are_added, names } => {
            return metastore.write(caller, |desk| set_members(desk, old.name.last(), names, *are_added));
        }
        Change::Query(view) => {
            (new.owner, new.defined_at) = (author, None);
            new.body = create::view_body(caller, &new.origin(&caller.setting()), view)?;
        }
        Change::AddKey(key) => {
            let structure = structure()?;
            metastore.read(caller, |desk| rules::add_key(desk, &mut new, &structure, key))?;
        }
        Change::DropPrimaryKey { if_exists } => {
            new.table_mut()?.keys.retain(|key| key.references.is_some());
            if new == old && !if_exists {
                return Err(Error::invalid(format!("{old} has no primary key; add IF EXISTS")));
            }
        }
        Change::RowFilter(None) => new.table_mut()?.policy.row_filter = None,
        Change::Mask(column, None) => {
            if new.table_mut()?.policy.masks.remove(column).is_none() {
                structure()?.position(column)?;
            }
        }
        Change::RowFilter(row_filter) => {
            add_policy(
                metastore,
                caller,
                &mut new,
                &Policy { row_filter: row_filter.clone(), ..Policy::default() },
            )?;
        }
        Change::Mask(column, Some(mask)) => {
            structure()?.position(column)?;
            add_policy(
                metastore,
                caller,
                &mut new,
                &Policy { masks: [(column.clone(), mask.clone())].into(), row_filter: None },
            )?;
        }
        Change::Structure(alteration) => {
            if !alter_in_catalog(&mut new, alteration)? {
                let table = old.table()?.definition(&metastore.folders)?;
                return caller.edit(&table, &Edit::Alter(alteration.clone()), None);
            }
        }
    }
    metastore.write(caller, |desk| {
        desk.require_manage(&old)?;
        if new.owner != old.owner {
            check_new_owner(desk, &new)?;
        }
        if new.name != old.name {
            new_name(desk, &old, &new.name)?;
        }
        rules::swap(desk.database, Some(&old), &new)
    })
}

/// A name of one part stays in the object's schema.
fn new_name(desk: &Desk<'_>, object: &Object, to: &Name) -> Result<(Name, Naming)> {
    let beside = |bare| Name::new(object.name.parts().iter().take(2).map(String::as_str).chain([bare]));
    let (name, naming) = desk.take_name(Kind::Table, &to.bare().map_or_else(|| to.clone(), beside))?;
    desk.find(Kind::Table, &name)?.map_or(Ok((name, naming)), |other| Err(already_exists(&other)))
}

fn check_new_owner(desk: &Desk<'_>, object: &Object) -> Result<()> {
    desk.database.principal(&object.owner)?;
    if (matches!(object.body, Body::View { .. } | Body::Function { .. }) || object.statement().is_some())
        && !desk.principals.contains(&object.owner)
    {
        return desk.require_admin("give a view or a function to another, with whose rights it would run");
    }
    Ok(())
}

fn set_members(desk: &Desk<'_>, group: &str, names: &[Name], are_added: bool) -> Result<()> {
    desk.require_admin("change groups")?;
    if group == EVERYONE || (group == ADMINS && !are_added && names.iter().any(|name| name.last() == ADMIN)) {
        return Err(Error::invalid(format!(
            "everyone is in `{EVERYONE}`, and `{ADMIN}` is in `{ADMINS}`; that cannot change"
        )));
    }
    names.iter().try_for_each(|name| desk.database.set_member(group, name.last(), are_added))
}

fn add_policy(metastore: &Metastore, caller: Caller<'_>, object: &mut Object, added: &Policy) -> Result<()> {
    let added = metastore.read(caller, |desk| rules::qualified_policy(desk, added))?;
    object.table_mut()?.policy.add(added);
    rules::check_policy(caller, object, &object.structure(caller, &metastore.folders)?)
}

/// False if it is for a Delta table's log to record.
fn alter_in_catalog(object: &mut Object, alteration: &Alteration) -> Result<bool> {
    let unsupported = Error::unsupported(format!("this change needs a Delta table, and {object} is not one"));
    let table = match &mut object.body {
        Body::Table(table) => table,
        _ => return alter_properties(&mut object.properties, alteration).unwrap_or(Err(unsupported)),
    };
    let named = |name: &str| table.keys.iter().position(|key| key.name == name);
    match (alteration, &mut table.structure) {
        (Alteration::DropConstraint { name, .. }, _) if named(name).is_some() => {
            table.keys.retain(|key| key.name != *name)
        }
        (Alteration::AddCheck { name, .. }, _) if named(name).is_some() => {
            return Err(Error::invalid(format!(
                "the table already has a constraint `{name}`; drop it first"
            )));
        }
        (_, None) => return Ok(false),
        (Alteration::Comment { column, comment }, Some(structure)) => {
            let place = Structure::position(structure, column)?;
            structure.columns[place].comment.clone_from(comment);
        }
        (_, Some(structure)) => {
            return alter_properties(&mut structure.properties, alteration).unwrap_or(Err(unsupported));
        }
    }
    Ok(true)
}

/// `None` if the alteration is not of properties.
fn alter_properties(
    properties: &mut BTreeMap<String, String>,
    alteration: &Alteration,
) -> Option<Result<bool>> {
    match alteration {
        Alteration::SetProperties(given) => properties.extend(given.clone()),
        Alteration::UnsetProperties { keys, if_exists } => {
            if let Some(key) = keys.iter().find(|key| properties.remove(*key).is_none() && !if_exists) {
                return Some(Err(Error::invalid(format!(
                    "it has no '{key}'; check the name, or add IF EXISTS"
                ))));
            }
        }
        _ => return None,
    }
    Some(Ok(true))
}
