//! The rows of the database, within one transaction. Nothing here checks a privilege.

use itertools::Itertools;
use rusqlite::types::{Value as Cell, ValueRef};
use rusqlite::{Connection, Params, Row, params, params_from_iter};
use serde_json::{Map, Value, json};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::{Kind, Name, Privilege};
use uuid::Uuid;

use crate::object::{Naming, Object, Space};
use crate::store::{Store, VERSION};

const OBJECT_COLUMNS: &[&str] = &[
    "id",
    "space",
    "name",
    "owner",
    "created_micros",
    "comment",
    "properties",
    "body",
    "named_by",
    "named_at",
    "defined_at",
];
/// The tables that an export holds, and their columns.
const EXPORTED: [(&str, &[&str]); 4] = [
    ("objects", OBJECT_COLUMNS),
    ("grants", &["object", "principal", "privilege"]),
    ("members", &["member", "of_group"]),
    ("checkpoints", &["location", "holder"]),
];

#[derive(Clone, Copy)]
pub(crate) struct Database<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) store: &'a Store,
}

impl Database<'_> {
    pub(crate) fn execute(self, sql: &str, values: impl Params) -> Result<usize> {
        self.connection.execute(sql, values).map_err(|error| self.store.failed(error))
    }

    pub(crate) fn rows<T>(
        self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows =
            self.connection.prepare(sql).and_then(|mut query| query.query_map(values, read)?.collect());
        rows.map_err(|error| self.store.failed(error))
    }

    fn objects(self, condition: &str, values: impl Params) -> Result<Vec<Object>> {
        let read = |row: &Row<'_>| {
            let (space, name): (String, String) = (row.get(1)?, row.get(2)?);
            let damaged = |error| {
                rusqlite::Error::ToSqlConversionFailure(format!("`{name}` is damaged: {error}").into())
            };
            Ok(Object {
                id: row.get(0)?,
                name: if space == Space::Principal.label() {
                    Name::new([&name])
                } else {
                    Name::new(name.split('.'))
                },
                owner: row.get(3)?,
                created_micros: row.get(4)?,
                comment: row.get(5)?,
                properties: serde_json::from_str(&row.get::<_, String>(6)?).map_err(damaged)?,
                body: serde_json::from_str(&row.get::<_, String>(7)?).map_err(damaged)?,
                naming: Naming { by: row.get(8)?, at: row.get(9)? },
                defined_at: row.get(10)?,
            })
        };
        let columns = OBJECT_COLUMNS.join(", ");
        self.rows(&format!("SELECT {columns} FROM objects WHERE {condition} ORDER BY name"), values, read)
    }

    pub(crate) fn find(self, space: Space, parts: &[String]) -> Result<Option<Object>> {
        let found = self.objects("space = ? AND name = ?", [space.label(), &parts.join(".")])?;
        // A part with a dot in it is not two parts.
        Ok(found.into_iter().find(|object| object.name.parts() == parts))
    }

    /// The objects of a space whose names start with these parts.
    pub(crate) fn within(self, space: Space, parts: &[String]) -> Result<Vec<Object>> {
        let prefix = parts.iter().map(|part| format!("{part}.")).join("");
        self.objects("space = ?1 AND substr(name, 1, length(?2)) = ?2", [space.label(), &prefix])
    }

    pub(crate) fn owned_by(self, principal: &str) -> Result<Vec<Object>> {
        self.objects("owner = ? AND space <> 'principal'", [principal])
    }

    /// Adds an object, or changes the one that has its id.
    pub(crate) fn save(self, object: &Object) -> Result<()> {
        let sql = "WITH next (at) AS (SELECT max(max(named_at, defined_at)) + 1 FROM objects) \
                   INSERT INTO objects SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ifnull(?10, at), ifnull(?11, at) \
                   FROM next WHERE true \
                   ON CONFLICT (id) DO UPDATE SET name = ?3, owner = ?4, comment = ?6, properties = ?7, body = ?8, \
                   named_by = ?9, named_at = excluded.named_at, defined_at = excluded.defined_at";
        let values = params![
            object.id,
            object.kind().map_or(Space::Securable, Space::of).label(),
            object.name.parts().join("."),
            object.owner,
            object.created_micros,
            object.comment,
            json!(object.properties).to_string(),
            json!(object.body).to_string(),
            object.naming.by,
            object.naming.at,
            object.defined_at,
        ];
        self.execute(sql, values).map(drop)
    }

    /// Deletes an object, and the grants on it.
    pub(crate) fn delete(self, object: &Object) -> Result<()> {
        if matches!(object.kind(), Some(Kind::User | Kind::Group)) {
            self.forget_principal(object.name.last())?;
        }
        self.execute("DELETE FROM objects WHERE id = ?", [object.id]).map(drop)
    }

    /// Each principal that has a privilege on the object itself, and that privilege.
    pub(crate) fn grants(self, object: &Object) -> Result<Vec<(String, Privilege)>> {
        let sql = "SELECT principal, privilege FROM grants WHERE object = ? ORDER BY 1, 2";
        let grants: Vec<(String, String)> = self.rows(sql, [object.id], |row| row.try_into())?;
        let known = |(principal, sql): (String, String)| {
            Some((principal, Privilege::EVERY.into_iter().find(|privilege| privilege.sql() == sql)?))
        };
        Ok(grants.into_iter().filter_map(known).collect())
    }

    pub(crate) fn set_grant(
        self,
        object: &Object,
        principal: &str,
        privilege: Privilege,
        is_held: bool,
    ) -> Result<()> {
        let sql = match is_held {
            true => "INSERT OR IGNORE INTO grants VALUES (?, ?, ?)",
            false => "DELETE FROM grants WHERE object = ? AND principal = ? AND privilege = ?",
        };
        self.execute(sql, params![object.id, principal, privilege.sql()]).map(drop)
    }

    pub(crate) fn checkpoint_holder(self, location: &str) -> Result<Option<String>> {
        Ok(self
            .rows("SELECT holder FROM checkpoints WHERE location = ?", [location], |row| row.get(0))?
            .pop())
    }

    pub(crate) fn set_checkpoint_holder(self, location: &str, holder: Option<&str>) -> Result<()> {
        self.execute("DELETE FROM checkpoints WHERE location = ?", [location])?;
        let insert =
            |holder| self.execute("INSERT INTO checkpoints VALUES (?, ?)", [location, holder]).map(drop);
        holder.map_or(Ok(()), insert)
    }

    pub(crate) fn unclaimed(self) -> Result<Vec<Uuid>> {
        let folders: Vec<String> = self.rows("SELECT folder FROM unclaimed", [], |row| row.get(0))?;
        Ok(folders.iter().filter_map(|folder| folder.parse().ok()).collect())
    }

    pub(crate) fn set_unclaimed(self, folder: Uuid, is_unclaimed: bool) -> Result<()> {
        let sql = if is_unclaimed {
            "INSERT OR IGNORE INTO unclaimed VALUES (?)"
        } else {
            "DELETE FROM unclaimed WHERE folder = ?"
        };
        self.execute(sql, [folder.to_string()]).map(drop)
    }

    /// The version, and each table's rows as objects.
    pub(crate) fn export(self) -> Result<Value> {
        let mut contents = json!({"version": VERSION});
        for (table, columns) in EXPORTED {
            let read = |row: &Row<'_>| {
                let cell = |(index, column): (usize, &&str)| {
                    let value = match row.get_ref(index)? {
                        ValueRef::Integer(number) => json!(number),
                        other => json!(other.as_str_or_null()?),
                    };
                    Ok(((*column).to_owned(), value))
                };
                columns.iter().enumerate().map(cell).collect::<rusqlite::Result<Map<_, _>>>()
            };
            contents[table] =
                self.rows(&format!("SELECT {} FROM {table}", columns.join(", ")), [], read)?.into();
        }
        Ok(contents)
    }

    /// Replaces all that an [`export`](Self::export) holds.
    pub(crate) fn import(self, contents: &Value) -> Result<()> {
        if contents["version"] != VERSION {
            return Err(Error::invalid(format!(
                "it is not an export of version {VERSION}; name a file that EXPORT METASTORE wrote, or upgrade Tailrace"
            )));
        }
        for (table, columns) in EXPORTED {
            self.execute(&format!("DELETE FROM {table}"), [])?;
            let insert = format!("INSERT INTO {table} VALUES ({})", columns.iter().map(|_| "?").join(", "));
            let rows = contents[table]
                .as_array()
                .ok_or_else(|| Error::invalid(format!("it has no list '{table}'")))?;
            for row in rows {
                let cells = columns.iter().map(|column| match &row[*column] {
                    Value::String(text) => Cell::Text(text.clone()),
                    other => other.as_i64().map_or(Cell::Null, Cell::Integer),
                });
                self.execute(&insert, params_from_iter(cells))?;
            }
        }
        self.objects("true", []).map(drop)
    }
}
