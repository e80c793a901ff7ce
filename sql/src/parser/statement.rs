//! Statements: queries, and the few that define tables, views and settings.

use arrow::datatypes::Schema;

use super::Parser;
use super::tokens::TokenKind;
use crate::edit::{Edit, Insert, TableName};
use crate::query::Query;
use crate::{Error, Result, nearest, types};

/// One parsed statement.
#[derive(Debug, Clone)]
pub enum Statement {
    /// `SELECT`, `WITH`, `VALUES` or `TABLE`.
    Query(Query),
    /// `EXPLAIN` and a query.
    Explain(Query),
    /// `CREATE TABLE`, or `CREATE TEMPORARY VIEW ... USING`.
    CreateTable {
        /// The table's name, its parts joined by dots.
        name: String,
        /// Whether to leave an existing table as it is.
        if_not_exists: bool,
        /// Whether to replace an existing table.
        or_replace: bool,
        /// The columns, if they were given.
        schema: Option<Schema>,
        /// What follows `USING`.
        format: Option<String>,
        /// What follows `OPTIONS`, in order.
        options: Vec<(String, String)>,
        /// The columns after `PARTITIONED BY`.
        partition_by: Vec<String>,
        /// What follows `LOCATION`.
        location: Option<String>,
    },
    /// `CREATE [TEMPORARY] VIEW`.
    CreateView {
        /// The view's name, its parts joined by dots.
        name: String,
        /// Whether to replace an existing view.
        or_replace: bool,
        /// Whether to leave an existing view as it is.
        if_not_exists: bool,
        /// The view's definition.
        query: Query,
    },
    /// `DROP TABLE` or `DROP VIEW`.
    Drop {
        /// The name, its parts joined by dots.
        name: String,
        /// Whether a missing table is acceptable.
        if_exists: bool,
    },
    /// `INSERT`.
    Insert {
        /// The table that is written.
        table: TableName,
        /// The rest of the statement.
        insert: Insert,
    },
    /// Any other statement about one table.
    Edit {
        /// That table.
        table: TableName,
        /// What is asked of it.
        edit: Edit,
    },
    /// `SET key = value`, or `SET TIME ZONE`, which sets `spark.sql.session.timeZone`.
    Set {
        /// The setting's name.
        key: String,
        /// Its new value.
        value: String,
    },
}

impl Statement {
    /// Whether it does nothing but give rows.
    pub fn is_query(&self) -> bool {
        matches!(self, Self::Query(_) | Self::Explain(_) | Self::Edit { edit: Edit::History(_), .. })
    }
}

/// The first words of Spark's statements, to tell one that we lack from a typing mistake.
const VERBS: &[&str] = &[
    "SELECT", "WITH", "VALUES", "EXPLAIN", "CREATE", "DROP", "SET", "ADD", "ALTER", "ANALYZE", "BEGIN",
    "CACHE", "CALL", "CLEAR", "COMMENT", "DECLARE", "DELETE", "DESC", "DESCRIBE", "EXECUTE", "FROM", "GRANT",
    "INSERT", "LIST", "LOAD", "MERGE", "MSCK", "OPTIMIZE", "REFRESH", "REPAIR", "REPLACE", "RESET",
    "RESTORE", "REVOKE", "SHOW", "TRUNCATE", "UNCACHE", "UPDATE", "USE", "VACUUM",
];

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        if self.sees_query() {
            Ok(Statement::Query(self.query()?))
        } else if self.eat("EXPLAIN") {
            self.refuse(&["EXTENDED", "FORMATTED", "CODEGEN", "COST"])?;
            Ok(Statement::Explain(self.query()?))
        } else if self.eat("CREATE") {
            self.create()
        } else if self.eat_any(&["DROP TABLE", "DROP VIEW"]).is_some() {
            let if_exists = self.eat("IF EXISTS");
            Ok(Statement::Drop { name: self.dotted_name()?.join("."), if_exists })
        } else if self.eat("SET") {
            self.set()
        } else if self.eat("INSERT") {
            self.insert()
        } else if self.eat("UPDATE") {
            self.update()
        } else if self.eat("DELETE") {
            self.delete()
        } else if self.eat("MERGE") {
            self.merge()
        } else if let Some(statement) = self.upkeep()? {
            Ok(statement)
        } else if self.sees_any(VERBS) {
            let words = format!("{} {}", self.peek().text.to_uppercase(), self.peek_at(1).text);
            Err(self.unsupported(&format!("the statement `{} ...`", words.trim_end())))
        } else {
            Err(match nearest(self.peek().text, VERBS.iter().copied()) {
                Some(verb) => self.expected(&format!("a statement (did you mean {verb}?)")),
                None => self.expected("a statement such as SELECT or CREATE TABLE"),
            })
        }
    }

    fn set(&mut self) -> Result<Statement> {
        if self.eat("TIME ZONE") {
            return Ok(Statement::Set {
                key: "spark.sql.session.timeZone".to_owned(),
                value: self.string()?,
            });
        }
        if self.at_end() || self.sees_any(&[";", "-"]) {
            return Err(self.unsupported("listing the settings"));
        }
        let key = self.dotted_name()?.join(".");
        self.expect("=")?;
        let (start, first) = (self.peek(), self.next);
        let mut end = start.offset;
        while !self.at_end() && !self.sees(";") {
            end = self.advance().end();
        }
        let value = match start.kind {
            TokenKind::Text | TokenKind::Quoted if self.next == first + 1 => {
                self.next = first;
                self.string().or_else(|_| self.identifier())?
            }
            _ => self.sql.get(start.offset..end).unwrap_or_default().to_owned(),
        };
        Ok(Statement::Set { key, value })
    }

    fn create(&mut self) -> Result<Statement> {
        let or_replace = self.eat("OR REPLACE");
        self.eat_any(&["TEMPORARY", "TEMP", "EXTERNAL"]);
        let Some(object) = self.eat_any(&["TABLE", "VIEW"]) else {
            return Err(self.unsupported(&format!("the statement `CREATE {} ...`", self.peek().text)));
        };
        if or_replace && self.sees("IF NOT EXISTS") {
            return Err(self.expected("only one of OR REPLACE and IF NOT EXISTS"));
        }
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.dotted_name()?.join(".");
        if object == "VIEW" && self.eat("AS") {
            return Ok(Statement::CreateView { name, or_replace, if_not_exists, query: self.query()? });
        }
        if object == "VIEW" && self.sees("(") && (self.peek_at(2).is(",") || self.peek_at(2).is(")")) {
            return Err(self.unsupported("a list of column names after a view's name"));
        }
        let schema = if self.sees("(") { Some(self.schema()?) } else { None };
        if object == "VIEW" && !self.sees("USING") {
            return Err(self.expected("AS and a query"));
        }
        let format = if self.eat("USING") { Some(self.dotted_name()?.join(".")) } else { None };
        let (mut options, mut partition_by, mut location) = (Vec::new(), Vec::new(), None);
        loop {
            if options.is_empty() && self.eat("OPTIONS") {
                options = self.bracketed(|parser| parser.list(Self::option))?;
            } else if partition_by.is_empty() && self.eat("PARTITIONED BY") {
                partition_by = self.identifiers()?;
            } else if location.is_none() && self.eat("LOCATION") {
                location = Some(self.string()?);
            } else if self.eat("COMMENT") {
                self.string()?;
            } else if self.sees_any(&["AS", "SELECT"]) {
                return Err(self.unsupported("CREATE TABLE ... AS SELECT"));
            } else {
                self.refuse(&[
                    "TBLPROPERTIES",
                    "CLUSTERED BY",
                    "CLUSTER BY",
                    "STORED AS",
                    "ROW FORMAT",
                    "LIKE",
                ])?;
                break;
            }
        }
        Ok(Statement::CreateTable {
            name,
            if_not_exists,
            or_replace,
            schema,
            format,
            options,
            partition_by,
            location,
        })
    }

    fn schema(&mut self) -> Result<Schema> {
        let (first, position) = (self.next, self.peek().position);
        self.skip_group('(', ')')?;
        let text = self.text_since(first);
        let columns =
            text.get(1..text.len() - 1).ok_or_else(|| Error::parse("expected a list of columns"))?;
        types::parse_schema(columns.trim()).map_err(|error| position.locate(error))
    }

    pub(super) fn option_name(&mut self) -> Result<String> {
        if self.peek().kind == TokenKind::Text {
            self.one_string()
        } else {
            Ok(self.dotted_name()?.join("."))
        }
    }

    pub(super) fn option(&mut self) -> Result<(String, String)> {
        let key = self.option_name()?;
        self.eat("=");
        let sign = if self.eat("-") { "-" } else { "" };
        if self.peek().kind == TokenKind::Number || self.sees_any(&["TRUE", "FALSE"]) {
            return Ok((key, format!("{sign}{}", self.advance().text.to_lowercase())));
        }
        if !sign.is_empty() {
            return Err(self.expected("a number"));
        }
        Ok((key, self.string()?))
    }
}
