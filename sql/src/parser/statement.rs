//! Statements, by their first words.

use super::Parser;
use super::tokens::TokenKind;
use crate::catalog::Command;
use crate::edit::{Edit, Insert, TableName};
use crate::pipeline::DatasetStatement;
use crate::query::Query;
use crate::{Result, nearest};

/// One parsed statement.
#[derive(Debug, Clone)]
pub enum Statement {
    /// `SELECT`, `WITH`, `VALUES` or `TABLE`.
    Query(Query),
    /// `EXPLAIN` and a query.
    Explain(Query),
    /// `DESCRIBE` and a query.
    Describe(Query),
    /// A statement that makes, shows or guards something that has a name.
    Catalog(Command),
    /// A statement about a streaming table, a materialized view or a flow.
    Dataset(DatasetStatement),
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
        match self {
            Self::Query(_) | Self::Explain(_) | Self::Describe(_) => true,
            Self::Edit { edit, .. } => matches!(edit, Edit::History(_) | Edit::Detail),
            Self::Catalog(command) => command.is_query(),
            Self::Dataset(statement) => matches!(statement, DatasetStatement::Explain(_)),
            Self::Insert { .. } | Self::Set { .. } => false,
        }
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
        } else if let Some(statement) = self.dataset_statement()? {
            Ok(Statement::Dataset(statement))
        } else if self.eat("EXPLAIN") {
            self.refuse(&["EXTENDED", "FORMATTED", "CODEGEN", "COST"])?;
            Ok(Statement::Explain(self.query()?))
        } else if let Some(command) = self.command()? {
            Ok(Statement::Catalog(command))
        } else if self.eat("ALTER") {
            self.alter()
        } else if self.eat("COMMENT ON") {
            self.comment_on()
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
        } else if self.eat_any(&["DESCRIBE", "DESC"]).is_some() {
            self.describe()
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

    fn command(&mut self) -> Result<Option<Command>> {
        let verbs = [
            "CREATE",
            "DROP",
            "USE",
            "SHOW",
            "GRANT",
            "REVOKE",
            "EXPORT METASTORE TO",
            "IMPORT METASTORE FROM",
        ];
        let command = self.eat_any(&verbs).map(|verb| match verb {
            "CREATE" => self.create(),
            "DROP" => self.drop_object(),
            "USE" => self.use_container(),
            "SHOW" => self.show(),
            "GRANT" | "REVOKE" => self.grant(verb == "REVOKE"),
            "EXPORT METASTORE TO" => self.string().map(Command::Export),
            _ => self.string().map(Command::Import),
        });
        command.transpose()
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
