//! The statements that a catalog runs.

use std::collections::BTreeMap;
use std::fmt;

use super::{FunctionDefinition, Key, Name, NewTable, PolicyCall, Privilege, Securable};
use crate::Query;
use crate::edit::{Alteration, TableName};

/// The sorts of thing that have a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is its SQL")]
pub enum Kind {
    Catalog,
    Schema,
    Table,
    View,
    Function,
    User,
    Group,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What `CREATE` does if the name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnExisting {
    /// It fails.
    Fail,
    /// `IF NOT EXISTS`.
    Keep,
    /// `OR REPLACE`.
    Replace,
}

/// What every `CREATE` says.
#[derive(Debug, Clone)]
pub struct NewObject {
    /// As it was written.
    pub name: Name,
    /// What to do if that is taken.
    pub on_existing: OnExisting,
    /// Whether it lasts only as long as the session.
    pub is_temporary: bool,
    /// What follows `COMMENT`.
    pub comment: Option<String>,
    /// Its properties, unless it is a table.
    pub properties: BTreeMap<String, String>,
}

impl NewObject {
    /// One that is stored, and has nothing but a name.
    pub fn named(name: Name, on_existing: OnExisting) -> Self {
        Self { name, on_existing, is_temporary: false, comment: None, properties: BTreeMap::new() }
    }
}

/// The rest of `CREATE VIEW`.
#[derive(Debug, Clone)]
pub struct NewView {
    /// The names of its columns and their comments, if they were given.
    pub columns: Vec<(String, Option<String>)>,
    /// The text of its query.
    pub text: String,
    /// The same, parsed where it stands in its script, to which errors point.
    pub query: Query,
}

/// A statement about a catalog.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the fields are the statements' clauses")]
pub enum Command {
    /// `CREATE TABLE`, or `CREATE TEMPORARY VIEW ... USING`.
    CreateTable(Box<NewTable>),
    CreateView(NewObject, NewView),
    CreateFunction(NewObject, FunctionDefinition),
    /// `CREATE CATALOG`, `SCHEMA`, `USER` or `GROUP`. Only a group has members.
    Create {
        kind: Kind,
        object: NewObject,
        members: Vec<Name>,
    },
    Alter {
        kind: Kind,
        name: Name,
        change: Change,
    },
    Drop {
        kind: Kind,
        name: Name,
        if_exists: bool,
        cascades: bool,
    },
    /// `USE CATALOG` or `USE SCHEMA`.
    Use(Kind, Name),
    /// `SHOW TABLES IN schema LIKE 'pattern'`, and its like.
    Show {
        listing: Listing,
        within: Option<Name>,
        pattern: Option<String>,
    },
    ShowColumns(TableName),
    ShowCreate(Name),
    ShowProperties {
        table: TableName,
        key: Option<String>,
    },
    ShowGrants {
        principal: Option<Name>,
        on: Securable,
    },
    DescribeTable {
        table: TableName,
        is_extended: bool,
    },
    /// `DESCRIBE CATALOG`, `SCHEMA` or `FUNCTION`.
    Describe {
        kind: Kind,
        name: Name,
        is_extended: bool,
    },
    Grant {
        is_revoke: bool,
        privileges: Vec<Privilege>,
        on: Securable,
        principals: Vec<Name>,
    },
    /// `EXPORT METASTORE TO 'path'`.
    Export(String),
    /// `IMPORT METASTORE FROM 'path'`.
    Import(String),
}

/// What `SHOW` lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    /// The objects of a kind. Views are among the tables, and built-in functions among the functions.
    All(Kind),
    /// The functions that are not built in.
    UserFunctions,
}

/// What `ALTER` or `COMMENT ON` changes.
#[derive(Debug, Clone)]
pub enum Change {
    /// `RENAME TO`.
    Rename(Name),
    /// `OWNER TO`.
    Owner(Name),
    /// `COMMENT ON ... IS`.
    Comment(Option<String>),
    /// What a Delta table would record itself. Other objects have some of it too.
    Structure(Alteration),
    /// `ALTER VIEW ... AS`.
    Query(NewView),
    /// `ADD PRIMARY KEY` or `ADD FOREIGN KEY`.
    AddKey(Key),
    /// `DROP PRIMARY KEY`.
    DropPrimaryKey {
        /// Whether it is acceptable that there is none.
        if_exists: bool,
    },
    /// `SET ROW FILTER` or `DROP ROW FILTER`.
    RowFilter(Option<PolicyCall>),
    /// `SET MASK` or `DROP MASK`, of a column.
    Mask(String, Option<PolicyCall>),
    /// `ADD` or `DROP`, of a group's users and groups.
    Members {
        /// Whether they join it.
        are_added: bool,
        /// Their names.
        names: Vec<Name>,
    },
}

impl Command {
    /// Whether it does nothing but give rows.
    pub(crate) fn is_query(&self) -> bool {
        matches!(
            self,
            Self::Show { .. }
                | Self::ShowColumns(_)
                | Self::ShowCreate(_)
                | Self::ShowProperties { .. }
                | Self::ShowGrants { .. }
                | Self::DescribeTable { .. }
                | Self::Describe { .. }
        )
    }
}
