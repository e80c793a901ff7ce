//! `CREATE`, of anything but a table.

use itertools::Itertools;
use tailrace_engine::catalog::{Caller, DEFAULT_SCHEMA, Origin};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{FunctionDefinition, Kind, Name, NewObject, NewView, OnExisting};

use crate::Metastore;
use crate::desk::Desk;
use crate::object::Body;

pub(super) fn container(desk: &Desk<'_>, kind: Kind, new: &NewObject, members: &[Name]) -> Result<()> {
    let body = match kind {
        Kind::Catalog => Body::Catalog,
        Kind::Schema => Body::Schema,
        Kind::Group => Body::Group,
        _ => Body::User,
    };
    let Some(object) = desk.draft(kind, new, body)? else { return Ok(()) };
    desk.database.save(&object)?;
    if kind == Kind::Catalog {
        let schema = NewObject::named(Name::new([object.name.last(), DEFAULT_SCHEMA]), OnExisting::Fail);
        container(desk, Kind::Schema, &schema, &[])?;
    }
    members.iter().try_for_each(|member| desk.database.set_member(object.name.last(), member.last(), true))
}

pub(super) fn view(metastore: &Metastore, caller: Caller<'_>, new: &NewObject, view: &NewView) -> Result<()> {
    with_sql(metastore, caller, Kind::View, new, |origin| view_body(caller, origin, view))
}

pub(super) fn view_body(caller: Caller<'_>, origin: &Origin, view: &NewView) -> Result<Body> {
    let view = caller.define_view(origin, view)?;
    match view.columns.iter().duplicates_by(|column| column.name.to_lowercase()).next() {
        Some(twice) => {
            Err(Error::invalid(format!("the view has two columns `{}`; rename one with AS", twice.name)))
        }
        None => Ok(Body::View { setting: origin.setting.clone(), view }),
    }
}

pub(super) fn function(
    metastore: &Metastore,
    caller: Caller<'_>,
    new: &NewObject,
    definition: FunctionDefinition,
) -> Result<()> {
    with_sql(metastore, caller, Kind::Function, new, |origin| {
        let result_type = caller.check_function(origin, &definition)?;
        Ok(Body::Function { setting: origin.setting.clone(), definition, result_type })
    })
}

/// Makes an object whose SQL `define` resolves, outside any transaction.
fn with_sql(
    metastore: &Metastore,
    caller: Caller<'_>,
    kind: Kind,
    new: &NewObject,
    define: impl FnOnce(&Origin) -> Result<Body>,
) -> Result<()> {
    let Some(admitted) = metastore.read(caller, |desk| desk.admit(kind, new))? else { return Ok(()) };
    let body = define(&Origin::new(kind, &admitted.name, &admitted.owner, caller.setting()))?;
    metastore.write(caller, |desk| {
        desk.draft(kind, new, body.clone())?.map_or(Ok(()), |it| desk.database.save(&it))
    })
}
