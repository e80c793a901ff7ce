//! Functions that are written in SQL, and what else an expression can ask of a catalog.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ColumnDefinition, Name};
use crate::Result;
pub use crate::resolve::Routine;

/// The rest of `CREATE FUNCTION`. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionDefinition {
    /// In their order.
    pub parameters: Vec<Parameter>,
    /// What follows `RETURNS`.
    pub returns: Returns,
    /// The text after `RETURN`.
    pub body: String,
}

/// A parameter of a function. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    /// What the body calls it.
    pub name: String,
    /// As SQL.
    pub sql_type: String,
    /// The text after `DEFAULT`.
    pub default: Option<String>,
}

/// What a function gives. Whatever is left out is that of its body. Catalogs store this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Returns {
    /// One value, of this type.
    Value(Option<String>),
    /// Rows, with these columns.
    Table(Vec<ColumnDefinition>),
}

/// Who asks, and from where.
#[derive(Debug, Clone)]
pub struct Standing {
    /// The session's user, also inside another's view.
    pub user: String,
    /// The catalog in use.
    pub catalog: String,
    /// The schema in use.
    pub schema: String,
}

/// What a session adds to the library of functions.
pub trait Namespace: fmt::Debug + Send + Sync {
    /// For `current_user()` and its like.
    fn standing(&self) -> Result<Standing>;

    /// The groups that the user is in, directly or not, in lower case.
    fn groups(&self) -> Result<Vec<String>>;

    /// The SQL function of this name, [resolved](FunctionDefinition::resolve) with `first_id`.
    fn routine(&self, name: &Name, first_id: u32) -> Result<Option<Routine>>;
}
