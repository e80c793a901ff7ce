//! `ALTER`, `COMMENT ON` and `DROP`.

use super::create_table::Constraint;
use super::{Parser, Statement};
use crate::catalog::{Change, Command, Kind, Name};
use crate::edit::{Alteration, Edit, TableName};
use crate::{Error, Result};

impl Parser<'_> {
    pub(super) fn drop_object(&mut self) -> Result<Command> {
        self.eat_any(&["TEMPORARY", "TEMP"]);
        let kind = self.kind_after("DROP")?;
        let (if_exists, name) = (self.eat("IF EXISTS"), self.name_of(kind)?);
        let cascades = self.eat_any(&["CASCADE", "RESTRICT", "PURGE"]) == Some("CASCADE");
        Ok(Command::Drop { kind, name, if_exists, cascades })
    }

    pub(super) fn alter(&mut self) -> Result<Statement> {
        let kind = self.kind_after("ALTER")?;
        let parts =
            if kind == Kind::Group { self.principal()?.parts().to_vec() } else { self.dotted_name()? };
        let change = self.change(kind, &Name::new(&parts))?;
        self.changing(kind, &parts, change)
    }

    pub(super) fn comment_on(&mut self) -> Result<Statement> {
        let is_column = self.eat("COLUMN");
        let kind = if is_column { Kind::Table } else { self.kind_after("COMMENT ON")? };
        let mut parts = self.dotted_name()?;
        if is_column && parts.len() < 2 {
            return Err(self.expected("`.` and a column's name"));
        }
        let column = parts.pop_if(|_| is_column);
        self.expect("IS")?;
        let comment = (!self.eat("NULL")).then(|| self.string()).transpose()?;
        let change = match column {
            Some(column) => Change::Structure(Alteration::Comment { column, comment }),
            None => Change::Comment(comment),
        };
        self.changing(kind, &parts, change)
    }

    /// A table that is named by its path has only what it records itself.
    fn changing(&self, kind: Kind, parts: &[String], change: Change) -> Result<Statement> {
        match (TableName::of(parts), change) {
            (table @ TableName::Path { .. }, Change::Structure(alteration)) if kind == Kind::Table => {
                Ok(Statement::Edit { table, edit: Edit::Alter(alteration) })
            }
            (TableName::Path { .. }, _) if kind == Kind::Table => Err(Error::analysis(
                "this needs a table of the catalog, and not a path; use CREATE TABLE ... LOCATION",
            )),
            (_, change) => Ok(Statement::Catalog(Command::Alter { kind, name: Name::new(parts), change })),
        }
    }

    fn change(&mut self, kind: Kind, name: &Name) -> Result<Change> {
        if self.eat_any(&["OWNER TO", "SET OWNER TO"]).is_some() {
            self.principal().map(Change::Owner)
        } else if self.eat_any(&["SET TBLPROPERTIES", "SET DBPROPERTIES", "SET PROPERTIES"]).is_some() {
            Ok(Change::Structure(Alteration::SetProperties(self.properties()?)))
        } else if self.eat_any(&["UNSET TBLPROPERTIES", "UNSET DBPROPERTIES", "UNSET PROPERTIES"]).is_some() {
            let if_exists = self.eat("IF EXISTS");
            let keys = self.bracketed(|parser| parser.list(Self::option_name))?;
            Ok(Change::Structure(Alteration::UnsetProperties { keys, if_exists }))
        } else if matches!(kind, Kind::Table | Kind::View) && self.eat("RENAME TO") {
            self.name().map(Change::Rename)
        } else if kind == Kind::View && self.eat("AS") {
            self.view_query(Vec::new()).map(Change::Query)
        } else if kind == Kind::Group && self.sees_any(&["ADD", "DROP", "REMOVE"]) {
            Ok(Change::Members { are_added: self.advance().is("ADD"), names: self.members()? })
        } else if kind == Kind::Table {
            self.table_change(name)
        } else {
            Err(self.unsupported(&format!("this change to a {kind}")))
        }
    }

    fn table_change(&mut self, table: &Name) -> Result<Change> {
        self.refuse(&["RENAME COLUMN", "DROP COLUMN", "DROP COLUMNS", "REPLACE COLUMNS", "ADD PARTITION"])?;
        Ok(if self.eat_any(&["ADD COLUMNS", "ADD COLUMN"]).is_some() {
            let list = |parser: &mut Self| parser.list(Self::column_definition);
            let columns = if self.sees("(") { self.bracketed(list)? } else { list(self)? };
            self.refuse(&["FIRST", "AFTER", "MASK"])?;
            Change::Structure(Alteration::AddColumns(columns))
        } else if self.eat("ADD") {
            match self.constraint(table.last(), None)? {
                Constraint::Check(name, sql) => Change::Structure(Alteration::AddCheck { name, sql }),
                Constraint::Key(key) => Change::AddKey(key),
            }
        } else if self.eat("DROP CONSTRAINT") {
            let if_exists = self.eat("IF EXISTS");
            Change::Structure(Alteration::DropConstraint {
                name: self.identifier()?.to_lowercase(),
                if_exists,
            })
        } else if self.eat("DROP PRIMARY KEY") {
            Change::DropPrimaryKey { if_exists: self.eat("IF EXISTS") }
        } else if self.eat("CLUSTER BY") {
            Change::Structure(Alteration::ClusterBy(self.clustering()?))
        } else if self.eat("SET ROW FILTER") {
            Change::RowFilter(Some(self.row_filter()?))
        } else if self.eat("DROP ROW FILTER") {
            Change::RowFilter(None)
        } else if self.eat_any(&["ALTER COLUMN", "CHANGE COLUMN", "ALTER", "CHANGE"]).is_some() {
            self.column_change()?
        } else {
            return Err(self.unsupported("this change to a table"));
        })
    }

    fn column_change(&mut self) -> Result<Change> {
        let column = self.identifier()?;
        Ok(if let Some(words) = self.eat_any(&["SET NOT NULL", "DROP NOT NULL"]) {
            Change::Structure(Alteration::Require { column, is_required: words.starts_with("SET") })
        } else if self.sees("COMMENT") {
            Change::Structure(Alteration::Comment { column, comment: self.comment()? })
        } else if self.eat("SET MASK") {
            Change::Mask(column.to_lowercase(), Some(self.mask(&column)?))
        } else if self.eat("DROP MASK") {
            Change::Mask(column.to_lowercase(), None)
        } else {
            return Err(
                self.unsupported("a change to a column, other than of its comment, its mask or NOT NULL,")
            );
        })
    }
}
