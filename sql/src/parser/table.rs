//! The `FROM` clause: tables, streams, watermarks, joins and lateral views.

use super::Parser;
use super::expression::CLAUSES;
use crate::Result;
use crate::column::{Column, Kind};
use crate::query::{Alias, JoinedTables, Source, Step, Table};
use crate::relation::{JoinOn, JoinType};

const JOINS: &[(&str, JoinType)] = &[
    ("JOIN", JoinType::Inner),
    ("INNER JOIN", JoinType::Inner),
    ("CROSS JOIN", JoinType::Cross),
    ("LEFT JOIN", JoinType::Left),
    ("LEFT OUTER JOIN", JoinType::Left),
    ("RIGHT JOIN", JoinType::Right),
    ("RIGHT OUTER JOIN", JoinType::Right),
    ("FULL JOIN", JoinType::Full),
    ("FULL OUTER JOIN", JoinType::Full),
    ("SEMI JOIN", JoinType::LeftSemi),
    ("LEFT SEMI JOIN", JoinType::LeftSemi),
    ("ANTI JOIN", JoinType::LeftAnti),
    ("LEFT ANTI JOIN", JoinType::LeftAnti),
];

/// Words that may follow a table, and so are no alias.
const AFTER_TABLE: &[&str] = &[
    "JOIN",
    "INNER",
    "CROSS",
    "LEFT",
    "RIGHT",
    "FULL",
    "SEMI",
    "ANTI",
    "NATURAL",
    "ON",
    "USING",
    "WATERMARK",
];

const UNSUPPORTED_AFTER_TABLE: &[&str] = &["PIVOT", "UNPIVOT", "TABLESAMPLE", "WITH"];

impl Parser<'_> {
    pub(super) fn joined_tables(&mut self) -> Result<JoinedTables> {
        let first = self.table()?;
        let mut steps = Vec::new();
        loop {
            if self.eat("LATERAL VIEW") {
                steps.push(self.lateral_view()?);
                continue;
            }
            let natural = self.eat("NATURAL");
            let Some(&(_, join_type)) = JOINS.iter().find(|(phrase, _)| self.eat(phrase)) else {
                self.refuse(UNSUPPORTED_AFTER_TABLE)?;
                return if natural { Err(self.expected("JOIN")) } else { Ok(JoinedTables { first, steps }) };
            };
            let table = self.table()?;
            let on = if natural {
                JoinOn::Natural
            } else if self.eat("ON") {
                JoinOn::Condition(self.expression()?)
            } else if self.eat("USING") {
                JoinOn::Using(self.identifiers()?)
            } else {
                JoinOn::None
            };
            steps.push(Step::Join(table, join_type, on));
        }
    }

    fn lateral_view(&mut self) -> Result<Step> {
        let outer = self.eat("OUTER");
        let generator = self.function_call()?;
        let name = if self.sees_alias() && !self.sees("AS") { Some(self.identifier()?) } else { None };
        let columns =
            if self.eat("AS") || self.sees_alias() { self.list(Self::identifier)? } else { Vec::new() };
        Ok(Step::LateralView { generator, outer, alias: Alias { name, columns } })
    }

    pub(super) fn table(&mut self) -> Result<Box<Table>> {
        let position = Some(self.peek().position);
        self.refuse(&["LATERAL"])?;
        let source = self.source()?;
        self.refuse(UNSUPPORTED_AFTER_TABLE)?;
        let mut watermark = None;
        if self.eat("WATERMARK") {
            let time = self.named_expression()?;
            self.expect("DELAY OF")?;
            watermark = Some((time, self.interval()?.0));
        }
        let mut alias = Alias::default();
        if self.eat("AS") || self.sees_alias() {
            alias.name = Some(self.identifier()?);
            if self.sees("(") {
                alias.columns = self.identifiers()?;
            }
        }
        if self.sees("WATERMARK") {
            return Err(self.expected("WATERMARK to come before the table's alias"));
        }
        Ok(Box::new(Table { source, watermark, alias, position }))
    }

    fn sees_alias(&self) -> bool {
        self.peek().identifier().is_some()
            && ![CLAUSES, AFTER_TABLE, UNSUPPORTED_AFTER_TABLE].iter().any(|words| self.sees_any(words))
    }

    fn source(&mut self) -> Result<Source> {
        if self.eat("VALUES") {
            return Ok(Source::Values(self.list(Self::row)?));
        }
        if self.eat("(") {
            let source = if self.sees_query() {
                Source::Query(self.query()?)
            } else {
                Source::Joined(self.nested(Self::joined_tables)?)
            };
            self.expect(")")?;
            return Ok(source);
        }
        if self.eat("STREAM (") {
            let name = self.dotted_name()?;
            self.expect(")")?;
            return Ok(Source::Named { name, streaming: true });
        }
        let mut streaming = self.eat("STREAM");
        if streaming && !self.sees_alias() {
            // A table that is itself called "stream".
            (self.next, streaming) = (self.next - 1, false);
        }
        if !self.peek_at(1).is("(") {
            let name = self.dotted_name()?;
            return match self.moment()? {
                Some(_) if streaming => Err(self.unsupported("AS OF after STREAM")),
                Some(moment) => Ok(Source::Past { name, moment }),
                None => Ok(Source::Named { name, streaming }),
            };
        }
        let name = self.peek().text.to_lowercase();
        if name.starts_with("read_") || name == "table_changes" {
            self.advance();
            let arguments = self.bracketed(|parser| {
                if parser.sees(")") { Ok(Vec::new()) } else { parser.list(Self::table_argument) }
            })?;
            return Ok(Source::Reader { name, arguments, streaming });
        }
        if streaming {
            return Err(self.unsupported(&format!("reading from the table function {}", self.peek().text)));
        }
        Ok(Source::Function(self.function_call()?))
    }

    /// `value`, or `name => value`.
    fn table_argument(&mut self) -> Result<(Option<String>, Column)> {
        let mut name = None;
        if self.peek_at(1).is("=>") {
            name = Some(self.identifier()?);
            self.advance();
        }
        Ok((name, self.expression()?))
    }

    /// A row of `VALUES`. Brackets make a struct, whose fields are the columns.
    fn row(&mut self) -> Result<Vec<Column>> {
        let row = self.expression()?;
        Ok(match row.kind() {
            Kind::Call { name, .. } if name == "struct" => row.children().to_vec(),
            _ => vec![row],
        })
    }
}
