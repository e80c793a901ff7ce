//! `CREATE FLOW`, and `AUTO CDC` with its older spelling `APPLY CHANGES`.

use super::Parser;
use crate::catalog::Name;
use crate::pipeline::{Changes, NewFlow, Selection};
use crate::query::{Body, Query, QueryParts};
use crate::{Error, Result};

impl Parser<'_> {
    pub(super) fn create_flow(&mut self) -> Result<Box<NewFlow>> {
        let name = self.name()?;
        self.comment()?;
        self.expect("AS")?;
        self.flow_body(Some(name))
    }

    pub(super) fn flow_body(&mut self, name: Option<Name>) -> Result<Box<NewFlow>> {
        let verb = self.eat_any(&["INSERT", "AUTO CDC", "APPLY CHANGES"]);
        let verb = verb.ok_or_else(|| self.expected("INSERT INTO or AUTO CDC INTO"))?;
        let is_once = self.eat("ONCE");
        self.expect("INTO")?;
        // A table may be called `once`.
        let is_once =
            is_once || (!self.sees_any(&["ONCE BY NAME", "ONCE .", "ONCE FROM"]) && self.eat("ONCE"));
        let target = self.name()?;
        let (query, changes) = if verb == "INSERT" {
            self.expect("BY NAME")?;
            (self.query()?, None)
        } else {
            self.changes().map(|(query, changes)| (query, Some(changes)))?
        };
        Ok(Box::new(NewFlow { name, target, is_once, query, changes }))
    }

    /// From `FROM` on.
    pub(super) fn changes(&mut self) -> Result<(Query, Changes)> {
        self.expect("FROM")?;
        let body = Body::Table(self.table_before("KEYS (")?);
        let (views, order, steps) = Default::default();
        let source = Query::new(QueryParts { views, body, order, steps, expression_depth: self.deepest });
        self.expect("KEYS")?;
        let (mut changes, position) =
            (Changes { keys: self.identifiers()?, ..Changes::default() }, self.peek().position);
        let (mut seen, mut tracked) = (Vec::new(), None);
        let clauses = [
            "WHERE",
            "IGNORE NULL UPDATES",
            "APPLY AS DELETE WHEN",
            "APPLY AS TRUNCATE WHEN",
            "SEQUENCE BY",
            "COLUMNS",
            "STORED AS SCD TYPE",
            "TRACK HISTORY ON",
        ];
        while let Some(clause) = clauses.into_iter().find(|clause| !seen.contains(clause) && self.eat(clause))
        {
            seen.push(clause);
            match clause {
                "WHERE" => changes.filter = Some(self.expression_and_text()?.1),
                "IGNORE NULL UPDATES" if self.eat("ON") => changes.ignores_nulls = Some(self.selection()?),
                "IGNORE NULL UPDATES" => changes.ignores_nulls = Some(Selection::default()),
                "APPLY AS DELETE WHEN" => changes.delete_when = Some(self.expression_and_text()?.1),
                "APPLY AS TRUNCATE WHEN" => changes.truncate_when = Some(self.expression_and_text()?.1),
                "SEQUENCE BY" => changes.sequence = self.expression_and_text()?.1,
                "COLUMNS" => changes.columns = self.selection()?,
                "TRACK HISTORY ON" => tracked = Some(self.selection()?),
                _ if ["1", "2"].contains(&self.peek().text) => {
                    changes.history = (self.advance().text == "2").then(Selection::default);
                }
                _ => return Err(self.expected("1 or 2")),
            }
        }
        if changes.sequence.is_empty() {
            return Err(self.expected("SEQUENCE BY"));
        }
        if tracked.is_some() && changes.history.is_none() {
            return Err(position.locate(Error::analysis("TRACK HISTORY needs STORED AS SCD TYPE 2")));
        }
        changes.history = tracked.or(changes.history);
        Ok((source, changes))
    }

    fn selection(&mut self) -> Result<Selection> {
        if self.eat("* EXCEPT") {
            self.identifiers().map(Selection::AllBut)
        } else if self.eat("*") {
            Ok(Selection::default())
        } else if self.sees("(") {
            self.identifiers().map(Selection::Only)
        } else {
            self.list(Self::identifier).map(Selection::Only)
        }
    }
}
