//! `GRANT`, `REVOKE` and `SHOW GRANTS`.

use itertools::Itertools;
use serde_json::json;
use tailrace_engine::connector::Report;
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Name, Privilege, Securable};

use crate::desk::Desk;
use crate::rights::applies;

pub(super) fn change(
    desk: &Desk<'_>,
    on: &Securable,
    privileges: &[Privilege],
    principals: &[Name],
    are_held: bool,
) -> Result<()> {
    let object = desk.securable(on)?;
    desk.require_manage(&object)?;
    if let Some(unfit) = privileges.iter().find(|privilege| !applies(**privilege, &object)) {
        let fit =
            Privilege::EVERY.into_iter().filter(|it| applies(*it, &object)).map(Privilege::sql).join(", ");
        return Err(Error::invalid(format!("{} does not apply to {object}; these do: {fit}", unfit.sql())));
    }
    let takes_all = !are_held && privileges.contains(&Privilege::All);
    for principal in principals.iter().map(Name::last) {
        desk.database.principal(principal)?;
        for privilege in if takes_all { &Privilege::EVERY[..] } else { privileges } {
            desk.database.set_grant(&object, principal, *privilege, are_held)?;
        }
    }
    Ok(())
}

/// With those that the object inherits. Whoever does not manage it sees only their own.
pub(super) fn show(desk: &Desk<'_>, on: &Securable, of: Option<&Name>) -> Result<Report> {
    let object = desk.securable(on)?;
    let wanted = match of.map(Name::last) {
        Some(name) => Some(
            [desk.database.groups_of(desk.database.principal(name)?.name.last())?, vec![name.into()]]
                .concat(),
        ),
        None => None,
    };
    let mut rows = Vec::new();
    for (holder, principal, privilege) in desk.grants_shown(&object)? {
        if wanted.as_ref().is_none_or(|wanted| wanted.contains(&principal)) {
            let (kind, name) = holder.securable();
            rows.push(json!([principal, privilege.sql(), kind, name]));
        }
    }
    Ok(Report::new("Principal STRING, ActionType STRING, ObjectType STRING, ObjectKey STRING", rows))
}
