//! The operators that follow `|>`.

use super::Parser;
use super::expression::as_key;
use crate::Result;
use crate::column::{Column, Kind};
use crate::functions::col;
use crate::query::Step;
use crate::relation::{Grouping, Select};

impl Parser<'_> {
    pub(super) fn pipe(&mut self) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        while self.eat("|>") {
            steps.extend(self.pipe_operator()?);
        }
        Ok(steps)
    }

    fn pipe_operator(&mut self) -> Result<Vec<Step>> {
        if let Some(steps) = self.table_steps()? {
            return Ok(steps);
        }
        if let Some(operator) = self.set_operator(&["UNION", "EXCEPT", "MINUS", "INTERSECT"]) {
            return Ok(vec![Step::Combine(operator, self.body()?)]);
        }
        let step = match self.eat_any(&["SELECT", "EXTEND", "DROP", "AGGREGATE", "SET", "WHERE", "AS"]) {
            Some("SET") => return self.list(Self::assignment),
            Some("WHERE") => Step::Filter(self.expression()?),
            Some("AS") => Step::Alias(self.identifier()?),
            Some(keyword) => Step::Select(self.piped_select(keyword)?, Vec::new()),
            None if self.eat("ORDER BY") => Step::Select(Box::new(Select::all()), self.sort_keys()?),
            None if self.sees_any(&["LIMIT", "OFFSET"]) => self.slice()?,
            None if self.sees("TABLESAMPLE") => Step::Slice { limit: self.sample()?, offset: None },
            None => {
                self.refuse(&["SORT BY", "CLUSTER BY", "DISTRIBUTE BY"])?;
                return Err(self.expected("an operator such as SELECT, WHERE or AGGREGATE"));
            }
        };
        Ok(vec![step])
    }

    fn piped_select(&mut self, keyword: &str) -> Result<Box<Select>> {
        let mut select = Box::<Select>::default();
        match keyword {
            "SELECT" => {
                select = self.select_list()?;
                self.windows()?.apply(&mut select);
            }
            "EXTEND" => select.items = [vec![col("*")], self.list(Self::named_expression)?].concat(),
            "DROP" => {
                let except = self.list(|parser| Ok(vec![parser.identifier()?]))?;
                select.items = vec![Column::leaf(Kind::Star { qualifier: Vec::new(), except })];
            }
            _ => {
                if !self.sees("GROUP BY") {
                    select.items = self.list(Self::named_expression)?;
                }
                let keys = if self.eat("GROUP BY") { self.list(Self::piped_key)? } else { Vec::new() };
                select.grouping = Some(Grouping::Selected(keys));
            }
        }
        Ok(select)
    }

    /// Here a number is a place among the input's columns.
    fn piped_key(&mut self) -> Result<Column> {
        self.refuse(&["ROLLUP (", "CUBE (", "GROUPING SETS"])?;
        let key = as_key(self.named_expression()?);
        match key.kind() {
            Kind::Ordinal(0) => Err(self.expected("a column's number to be 1 or more")),
            Kind::Ordinal(place) => Ok(Column::located(Kind::Index(place - 1), Vec::new(), key.position())),
            _ => Ok(key),
        }
    }

    fn assignment(&mut self) -> Result<Step> {
        let name = self.identifier()?;
        self.expect("=")?;
        Ok(Step::Assign(name, self.expression()?))
    }
}
