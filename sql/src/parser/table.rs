//! The `FROM` clause: tables, streams, watermarks, joins and lateral views.

use super::Parser;
use super::expression::CLAUSES;
use crate::Result;
use crate::catalog::Name;
use crate::column::{Column, Kind};
use crate::functions::lit;
use crate::query::{Alias, JoinedTables, Source, Step, Table};
use crate::relation::{JoinOn, JoinType};
use crate::types::quote_name;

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
    "PIVOT",
    "UNPIVOT",
    "TABLESAMPLE",
];

const UNSUPPORTED_AFTER_TABLE: &[&str] = &["WITH"];

impl Parser<'_> {
    pub(super) fn joined_tables(&mut self) -> Result<JoinedTables> {
        let first = self.table()?;
        let mut steps = Vec::new();
        while let Some(more) = self.table_steps()? {
            steps.extend(more);
        }
        self.refuse(UNSUPPORTED_AFTER_TABLE)?;
        Ok(JoinedTables { first, steps })
    }

    /// A join, a lateral view, `PIVOT` or `UNPIVOT`, if one comes next.
    pub(super) fn table_steps(&mut self) -> Result<Option<Vec<Step>>> {
        if self.eat("LATERAL VIEW") {
            return Ok(Some(vec![self.lateral_view()?]));
        }
        let natural = self.eat("NATURAL");
        let Some(&(_, join_type)) = JOINS.iter().find(|(phrase, _)| self.eat(phrase)) else {
            return if natural { Err(self.expected("JOIN")) } else { self.reshaping() };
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
        Ok(Some(vec![Step::Join(table, join_type, on)]))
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
        self.table_before(";")
    }

    /// `next` is no alias.
    pub(super) fn table_before(&mut self, next: &str) -> Result<Box<Table>> {
        let position = Some(self.peek().position);
        let is_lateral = self.eat("LATERAL");
        let (mut source, mut own_name) = (self.source()?, None);
        if let Source::Named { name, streaming } = &source {
            self.tables.push(name.join("."));
            if self.sees("WITH (") {
                (own_name, source) = (name.last().cloned(), self.with_options(name, *streaming)?);
            }
        }
        self.refuse(UNSUPPORTED_AFTER_TABLE)?;
        let sample = self.sample()?;
        let mut watermark = None;
        if self.eat("WATERMARK") {
            let time = self.named_expression()?;
            self.expect("DELAY OF")?;
            watermark = Some((time, self.interval()?.0));
        }
        let name = if self.sees(next) { None } else { self.bare_alias()? };
        let columns = if name.is_some() && self.sees("(") { self.identifiers()? } else { Vec::new() };
        if self.sees("WATERMARK") {
            return Err(self.expected("WATERMARK to come before the table's alias"));
        }
        Ok(Box::new(Table {
            source,
            is_lateral,
            sample,
            watermark,
            alias: Alias { name: name.or(own_name), columns },
            position,
        }))
    }

    /// `WITH (option = value, flag)` after a table's name, as a call of the function `table`.
    fn with_options(&mut self, name: &[String], streaming: bool) -> Result<Source> {
        self.advance();
        let option = |parser: &mut Self| {
            let is_flag = parser.peek_at(1).is(",") || parser.peek_at(1).is(")");
            let (key, value) =
                if is_flag { (parser.option_name()?, "true".to_owned()) } else { parser.option()? };
            Ok((Some(key), lit(value)))
        };
        let table = (None, lit(itertools::join(name.iter().map(|part| quote_name(part)), ".")));
        let arguments = [vec![table], self.bracketed(|parser| parser.list(option))?].concat();
        Ok(Source::Reader { name: "table".to_owned(), arguments, streaming })
    }

    /// The number of rows in `TABLESAMPLE`, if that comes next.
    pub(super) fn sample(&mut self) -> Result<Option<Column>> {
        if !self.eat("TABLESAMPLE (") {
            return Ok(None);
        }
        let rows = self.expression()?;
        if !self.eat("ROWS )") || self.sees("REPEATABLE (") {
            return Err(self.unsupported("TABLESAMPLE other than (n ROWS)"));
        }
        Ok(Some(rows))
    }

    /// `[AS] name`, if that comes next.
    pub(super) fn bare_alias(&mut self) -> Result<Option<String>> {
        (self.eat("AS") || self.sees_alias()).then(|| self.identifier()).transpose()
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
            let source = self.named_source(true)?;
            return self.expect(")").map(|()| source);
        }
        let mut streaming = self.eat("STREAM");
        if streaming && !self.sees_alias() {
            // A table that is itself called "stream".
            (self.next, streaming) = (self.next - 1, false);
        }
        self.named_source(streaming)
    }

    /// A table, or a call of a function.
    fn named_source(&mut self, streaming: bool) -> Result<Source> {
        if !self.sees_call() {
            let name = self.dotted_name()?;
            return match self.moment()? {
                Some(_) if streaming => Err(self.unsupported("AS OF after STREAM")),
                Some(moment) => Ok(Source::Past { name, moment }),
                None => Ok(Source::Named { name, streaming }),
            };
        }
        let name = self.peek().text.to_lowercase();
        if self.eat("event_log ( TABLE") {
            let table = Name::new(self.bracketed(Self::dotted_name)?).to_string();
            let arguments = vec![(Some("table".to_owned()), lit(table))];
            return self.expect(")").map(|()| Source::Reader { name, arguments, streaming });
        }
        if self.eat("cloud_files (") {
            return Ok(Source::Reader { name, arguments: self.cloud_files_arguments()?, streaming: true });
        }
        let is_reader = name.starts_with("read_") || ["event_log", "table_changes"].contains(&&*name);
        if is_reader && self.peek_at(1).is("(") {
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

    /// `path, format [, map(option, value, ...)])`.
    fn cloud_files_arguments(&mut self) -> Result<Vec<(Option<String>, Column)>> {
        let mut arguments = vec![(None, self.expression()?)];
        self.expect(",")?;
        arguments.push((Some("cloudFiles.format".to_owned()), self.expression()?));
        if self.eat(",") {
            let option = |parser: &mut Self| {
                let key = parser.string()?;
                parser.expect(",")?;
                Ok((Some(key), parser.expression()?))
            };
            self.expect("map")?;
            arguments
                .extend(self.bracketed(|it| if it.sees(")") { Ok(Vec::new()) } else { it.list(option) })?);
        }
        self.expect(")").map(|()| arguments)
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
    pub(super) fn row(&mut self) -> Result<Vec<Column>> {
        let row = self.expression()?;
        Ok(match row.kind() {
            Kind::Call { name, .. } if name == "struct" => row.children().to_vec(),
            _ => vec![row],
        })
    }
}
