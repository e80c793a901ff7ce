//! Function calls: the ordinary form, the forms with keywords, `FILTER` and `OVER`.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::Parser;
use super::expression::call_at;
use super::tokens::TokenKind;
use crate::Result;
use crate::cast::CastMode;
use crate::column::{Column, Kind};
use crate::functions::lit;

impl Parser<'_> {
    pub(super) fn function_call(&mut self) -> Result<Column> {
        let position = self.peek().position;
        let name = self.identifier()?.to_lowercase();
        self.expect("(")?;
        let call = match name.as_str() {
            "cast" | "try_cast" => {
                let value = self.expression()?;
                self.expect("AS")?;
                let mode = if name == "cast" { CastMode::Ansi } else { CastMode::Try };
                Column::located(self.cast_target(mode)?, vec![value], Some(position))
            }
            "extract" => {
                let field =
                    if self.peek().kind == TokenKind::Text { self.string()? } else { self.identifier()? };
                self.expect("FROM")?;
                call_at(position, "extract", vec![lit(field), self.value()?])
            }
            "trim" => {
                let (name, arguments) = self.trim_arguments()?;
                call_at(position, name, arguments)
            }
            _ => return self.ordinary_call(name, position),
        };
        self.expect(")")?;
        Ok(call)
    }

    fn trim_arguments(&mut self) -> Result<(&'static str, Vec<Column>)> {
        let name = match self.eat_any(&["BOTH", "LEADING", "TRAILING"]) {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            _ => "trim",
        };
        self.eat("FROM");
        let mut arguments = vec![self.expression()?];
        if self.eat_any(&["FROM", ","]).is_some() {
            arguments.push(self.expression()?);
        }
        Ok((name, arguments))
    }

    fn ordinary_call(&mut self, mut name: String, position: super::Position) -> Result<Column> {
        let distinct = !self.peek_at(1).is(")") && self.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        let mut arguments = if self.sees(")") { Vec::new() } else { self.arguments(&mut name)? };
        // The three-argument forms take a bare unit first.
        if let (
            "timestampadd" | "dateadd" | "date_add" | "timestampdiff" | "datediff" | "date_diff",
            [unit, _, _],
        ) = (name.as_str(), arguments.as_mut_slice())
            && let Kind::Name(parts) = unit.kind()
        {
            *unit = lit(parts.join("."));
            name = if name.ends_with("add") { "timestampadd" } else { "timestampdiff" }.to_owned();
        }
        let mut ignore_nulls = self.eat("IGNORE NULLS");
        self.expect(")")?;
        self.refuse(&["WITHIN GROUP"])?;
        let filter = if self.eat("FILTER ( WHERE") { Some(self.expression()?) } else { None };
        if filter.is_some() {
            self.expect(")")?;
        }
        ignore_nulls |= self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]) == Some("IGNORE NULLS");
        let mut call =
            Column::located(Kind::Call { name, distinct, ignore_nulls }, arguments, Some(position));
        if let Some(condition) = filter {
            call = Column::located(Kind::Filter, vec![call, condition], Some(position));
        }
        if self.eat("OVER") { self.over(call) } else { Ok(call) }
    }

    fn arguments(&mut self, function: &mut String) -> Result<Vec<Column>> {
        // The keywords that may stand in for the first commas.
        let keywords: &[&str] = match function.as_str() {
            "substring" | "substr" => &["FROM", "FOR"],
            "position" => &["IN"],
            "overlay" => &["PLACING", "FROM", "FOR"],
            _ => &[],
        };
        let mut arguments = Vec::new();
        loop {
            if self.peek_at(1).is("=>") {
                return Err(self.unsupported("passing an argument by name"));
            }
            arguments.push(match function.as_str() {
                "struct" => self.named_expression()?,
                "position" => self.value()?,
                _ => self.expression()?,
            });
            if function == "position" && self.sees("IN") {
                "locate".clone_into(function);
            }
            if !self.eat(",") && !keywords.get(arguments.len() - 1).is_some_and(|keyword| self.eat(keyword)) {
                return Ok(arguments);
            }
        }
    }

    fn over(&mut self, call: Column) -> Result<Column> {
        if !self.eat("(") {
            return Err(self.unsupported("a named window"));
        }
        let position = call.position();
        let mut children = vec![call];
        if self.eat("PARTITION BY") {
            children.extend(self.list(Self::expression)?);
        }
        let partition_keys = children.len() - 1;
        if self.eat("ORDER BY") {
            children.extend(self.list(|parser| parser.expression().map(|key| parser.direction(key)))?);
        }
        let frame = match self.eat_any(&["ROWS", "RANGE"]) {
            Some("ROWS") => Some(self.frame(WindowFrameUnits::Rows)?),
            Some(_) => Some(self.frame(WindowFrameUnits::Range)?),
            None => None,
        };
        self.expect(")")?;
        Ok(Column::located(Kind::Over { partition_keys, frame }, children, position))
    }

    fn frame(&mut self, units: WindowFrameUnits) -> Result<Box<WindowFrame>> {
        let between = self.eat("BETWEEN");
        let start = self.frame_bound(units)?;
        let mut end = WindowFrameBound::CurrentRow;
        if between {
            self.expect("AND")?;
            end = self.frame_bound(units)?;
        }
        let place = |bound: &WindowFrameBound| match bound {
            WindowFrameBound::Preceding(ScalarValue::UInt64(rows)) => -rows.map_or(i128::MAX, i128::from),
            WindowFrameBound::Following(ScalarValue::UInt64(rows)) => rows.map_or(i128::MAX, i128::from),
            _ => 0,
        };
        if place(&start) > place(&end) || place(&start) == i128::MAX || place(&end) == -i128::MAX {
            return Err(self.expected("a frame that starts no later than it ends"));
        }
        Ok(Box::new(WindowFrame::new_bounds(units, start, end)))
    }

    fn frame_bound(&mut self, units: WindowFrameUnits) -> Result<WindowFrameBound> {
        if self.eat("CURRENT ROW") {
            return Ok(WindowFrameBound::CurrentRow);
        }
        let rows = if self.eat("UNBOUNDED") {
            None
        } else if units == WindowFrameUnits::Range {
            return Err(self.unsupported("a RANGE frame with an offset"));
        } else {
            let rows: u32 = self.peek().text.parse().map_err(|_| self.expected("a number of rows"))?;
            self.advance();
            Some(u64::from(rows))
        };
        match self.eat_any(&["PRECEDING", "FOLLOWING"]) {
            Some("PRECEDING") => Ok(WindowFrameBound::Preceding(ScalarValue::UInt64(rows))),
            Some(_) => Ok(WindowFrameBound::Following(ScalarValue::UInt64(rows))),
            None => Err(self.expected("PRECEDING or FOLLOWING")),
        }
    }
}
