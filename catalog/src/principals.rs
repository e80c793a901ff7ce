//! Users and groups.

use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::Kind;

use crate::database::Database;
use crate::object::{Object, Space};

/// Its members may do everything.
pub(crate) const ADMINS: &str = "admins";
/// Everyone is in it.
pub(crate) const EVERYONE: &str = "account users";

impl Database<'_> {
    /// The user or the group of this name.
    pub(crate) fn principal(self, name: &str) -> Result<Object> {
        self.find(Space::Principal, &[name.to_owned()])?.ok_or_else(|| {
            Error::invalid(format!(
                "there is no user or group `{name}`; an admin can add one with CREATE USER or CREATE GROUP"
            ))
        })
    }

    pub(crate) fn principal_of(self, kind: Kind, name: &str) -> Result<Object> {
        self.principal(name)?.of_kind(kind)
    }

    /// The groups that a user or a group is in, directly or not.
    pub(crate) fn groups_of(self, member: &str) -> Result<Vec<String>> {
        let sql = "WITH RECURSIVE above (name) AS (
                       VALUES (?1), (?2) UNION SELECT of_group FROM members JOIN above ON member = name
                   ) SELECT name FROM above WHERE name <> ?1 ORDER BY 1";
        self.rows(sql, [member, EVERYONE], |row| row.get(0))
    }

    pub(crate) fn set_member(self, group: &str, member: &str, is_member: bool) -> Result<()> {
        self.principal(member)?;
        if !is_member {
            return self
                .execute("DELETE FROM members WHERE member = ? AND of_group = ?", [member, group])
                .map(drop);
        }
        if member == group || self.groups_of(group)?.iter().any(|above| above == member) {
            return Err(Error::invalid(format!("`{member}` holds `{group}`, so it cannot also be in it")));
        }
        self.execute("INSERT OR IGNORE INTO members VALUES (?, ?)", [member, group]).map(drop)
    }

    /// So that a later namesake inherits nothing.
    pub(crate) fn forget_principal(self, name: &str) -> Result<()> {
        self.execute("DELETE FROM members WHERE ? IN (member, of_group)", [name])?;
        self.execute("DELETE FROM grants WHERE principal = ?", [name])?;
        self.execute("DELETE FROM checkpoints WHERE holder = ?", [name]).map(drop)
    }
}
