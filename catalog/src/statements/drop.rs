//! `DROP`. The name goes first, and then a managed table's files.

use tailrace_engine::catalog::{ADMIN, Caller, DEFAULT_CATALOG, DEFAULT_SCHEMA};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Kind, Name};
use uuid::Uuid;

use super::rules::check_functions_exist;
use crate::Metastore;
use crate::desk::Desk;
use crate::object::{Object, Space};
use crate::principals::{ADMINS, EVERYONE};

pub(super) fn run(
    metastore: &Metastore,
    caller: Caller<'_>,
    kind: Kind,
    name: &Name,
    if_exists: bool,
    cascades: bool,
) -> Result<()> {
    let folders = metastore.write(caller, |desk| {
        if if_exists && desk.find(kind, name)?.is_none() {
            return Ok(Vec::new());
        }
        remove(desk, &desk.get(kind, name)?.of_kind(kind)?, cascades)
    })?;
    if !metastore.is_rehearsal {
        metastore.folders.sweep(&metastore.store, &folders);
    }
    Ok(())
}

/// Gives the folders of the managed tables that have gone.
fn remove(desk: &Desk<'_>, object: &Object, cascades: bool) -> Result<Vec<Uuid>> {
    desk.require_manage(object)?;
    check_may_go(desk, object)?;
    let mut gone = Vec::new();
    if matches!(object.kind(), Some(Kind::Catalog | Kind::Schema)) {
        for space in [Space::Relation, Space::Function, Space::Schema] {
            gone.extend(desk.database.within(space, object.name.parts())?);
        }
    }
    let is_own = |inner: &&Object| inner.kind() == Some(Kind::Schema) && inner.name.last() == DEFAULT_SCHEMA;
    if let Some(inner) = gone.iter().find(|inner| !cascades && !is_own(inner)) {
        return Err(Error::invalid(format!("{object} holds {inner}; drop what it holds, or add CASCADE")));
    }
    gone.push(object.clone());
    gone.iter().try_for_each(|object| desk.database.delete(object))?;
    if gone.iter().any(|object| object.kind() == Some(Kind::Function)) {
        let relations = desk.database.within(Space::Relation, &[])?;
        relations
            .iter()
            .filter(|it| it.table().is_ok())
            .try_for_each(|table| check_functions_exist(desk.database, table))?;
    }
    let folders = Vec::from_iter(gone.iter().filter_map(|object| object.table().ok()?.folder));
    folders.iter().try_for_each(|folder| desk.database.set_unclaimed(*folder, true)).map(|()| folders)
}

fn check_may_go(desk: &Desk<'_>, object: &Object) -> Result<()> {
    let is_principal = matches!(object.kind(), Some(Kind::User | Kind::Group));
    let is_built_in = match Vec::from_iter(object.name.parts().iter().map(String::as_str))[..] {
        [ADMIN | ADMINS | EVERYONE] => is_principal,
        [DEFAULT_CATALOG] | [DEFAULT_CATALOG, DEFAULT_SCHEMA] => !is_principal,
        _ => false,
    };
    if is_built_in {
        return Err(Error::invalid(format!("{object} is built in, and cannot be dropped")));
    }
    match desk.database.owned_by(object.name.last())?.first().filter(|_| is_principal) {
        Some(owned) => {
            Err(Error::invalid(format!("{object} owns {owned}; give that away with ALTER ... OWNER TO")))
        }
        None => Ok(()),
    }
}
