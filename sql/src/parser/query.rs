//! `WITH`, set operations, `SELECT` and its clauses.

use super::Parser;
use crate::Result;
use crate::column::Column;
use crate::limits::DEFAULT_RECURSION_LEVELS;
use crate::query::{Body, Query, QueryParts, Source, Step, Table, View};
use crate::relation::{Select, SetOperator};
use crate::resolve::same_name;

impl Parser<'_> {
    pub(super) fn sees_query(&self) -> bool {
        self.sees_any(&["SELECT", "WITH", "VALUES", "TABLE", "FROM", "("])
    }

    pub(super) fn query(&mut self) -> Result<Query> {
        let enclosing = std::mem::take(&mut self.deepest);
        let query = self.nested(Self::query_parts);
        self.deepest = self.deepest.max(enclosing);
        query
    }

    fn query_parts(&mut self) -> Result<Query> {
        let views = match self.eat_any(&["WITH RECURSIVE", "WITH"]) {
            Some(keyword) => self.list(|parser| parser.view(keyword != "WITH"))?,
            None => Vec::new(),
        };
        let body = self.set_operations(false)?;
        let (mut body, order) = self.arrangement(body)?;
        let windows = self.windows()?;
        if let Body::Select { select, .. } = &mut body {
            windows.apply(select);
        }
        let mut steps =
            Vec::from_iter(self.sees_any(&["LIMIT", "OFFSET"]).then(|| self.slice()).transpose()?);
        steps.extend(self.pipe()?);
        Ok(Query::new(QueryParts { views, body, order, steps, expression_depth: self.deepest }))
    }

    /// The clauses that sort and partition `body`. The result is one partition, so `SORT BY` orders all of it.
    fn arrangement(&mut self, mut body: Body) -> Result<(Body, Vec<Column>)> {
        let mut order = if self.eat("ORDER BY") { self.sort_keys()? } else { Vec::new() };
        if self.eat("DISTRIBUTE BY") {
            let distribution = self.list(Self::expression)?;
            if let Body::Select { select, .. } = &mut body {
                select.distribution = distribution;
            } else {
                let step = Step::Select(Box::new(Select { distribution, ..Select::all() }), Vec::new());
                body = Body::Steps(Box::new(body), vec![step]);
            }
        } else if order.is_empty() && self.eat("CLUSTER BY") {
            order = self.list(Self::expression)?;
        }
        if order.is_empty() && self.eat("SORT BY") {
            order = self.sort_keys()?;
        }
        Ok((body, order))
    }

    pub(super) fn sort_keys(&mut self) -> Result<Vec<Column>> {
        self.list(|parser| parser.key().map(|key| parser.direction(key)))
    }

    pub(super) fn slice(&mut self) -> Result<Step> {
        let limit = if self.eat("LIMIT ALL") { None } else { self.clause("LIMIT")? };
        Ok(Step::Slice { limit, offset: self.clause("OFFSET")? })
    }

    fn clause(&mut self, keyword: &str) -> Result<Option<Column>> {
        if self.eat(keyword) { self.expression().map(Some) } else { Ok(None) }
    }

    fn view(&mut self, may_recurse: bool) -> Result<View> {
        let name = self.identifier()?;
        let has_columns = self.sees("(") && !self.sees_any(&["( SELECT", "( WITH", "( VALUES", "( FROM"]);
        let columns = if has_columns { self.identifiers()? } else { Vec::new() };
        let mut levels = DEFAULT_RECURSION_LEVELS;
        if self.eat("MAX RECURSION LEVEL") {
            levels = self.peek().text.parse().map_err(|_| self.expected("a number of levels"))?;
            self.advance();
        }
        self.eat("AS");
        let earlier = self.tables.len();
        let query = self.bracketed(Self::query)?;
        let recurses = may_recurse && self.tables[earlier..].iter().any(|table| same_name(table, &name));
        Ok(View { name, columns, query, max_levels: recurses.then_some(levels) })
    }

    /// A chain of `UNION` and `EXCEPT`, or of `INTERSECT`, which binds tighter.
    fn set_operations(&mut self, intersections: bool) -> Result<Body> {
        let operand =
            |parser: &mut Self| if intersections { parser.body() } else { parser.set_operations(true) };
        let keywords: &[&str] = if intersections { &["INTERSECT"] } else { &["UNION", "EXCEPT", "MINUS"] };
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(operator) = self.set_operator(keywords) {
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() { first } else { Body::Set(Box::new(first), rest) })
    }

    pub(super) fn set_operator(&mut self, keywords: &[&str]) -> Option<SetOperator> {
        let keyword = self.eat_any(keywords)?;
        Some(match (keyword, self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL")) {
            ("UNION", true) => SetOperator::UnionAll,
            ("UNION", false) => SetOperator::Union,
            ("INTERSECT", true) => SetOperator::IntersectAll,
            ("INTERSECT", false) => SetOperator::Intersect,
            (_, true) => SetOperator::ExceptAll,
            (_, false) => SetOperator::Except,
        })
    }

    pub(super) fn body(&mut self) -> Result<Body> {
        if self.sees("(") {
            let source = Source::Query(self.bracketed(Self::query)?);
            Ok(Body::Table(Box::new(Table::bare(source))))
        } else if self.eat("TABLE") || self.sees("VALUES") {
            Ok(Body::Table(self.table()?))
        } else if self.eat("SELECT") {
            self.select()
        } else if self.eat("FROM") {
            let from = self.list(Self::joined_tables)?;
            if self.sees("SELECT") {
                return Err(self.unsupported("FROM before SELECT, without `|>` between them,"));
            }
            Ok(Body::From(from))
        } else {
            Err(self.expected("SELECT"))
        }
    }

    pub(super) fn select_list(&mut self) -> Result<Box<Select>> {
        let mut select = Box::<Select>::default();
        select.distinct = self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        select.items = self.list(Self::named_expression)?;
        Ok(select)
    }

    fn select(&mut self) -> Result<Body> {
        let mut select = self.select_list()?;
        let from = if self.eat("FROM") { self.list(Self::joined_tables)? } else { Vec::new() };
        let filter = self.clause("WHERE")?;
        if self.eat("GROUP BY") {
            select.grouping = Some(self.grouping()?);
        }
        select.having = self.clause("HAVING")?;
        let windows = self.windows()?;
        select.qualify = self.clause("QUALIFY")?;
        windows.apply(&mut select);
        Ok(Body::Select { from, filter, select })
    }
}
