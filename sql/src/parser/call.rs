//! Function calls: the ordinary form, the forms with keywords, `WITHIN GROUP`, `FILTER` and `OVER`.

use datafusion::logical_expr::WindowFrameUnits;

use super::Parser;
use super::expression::call_at;
use super::tokens::TokenKind;
use crate::Result;
use crate::cast::CastMode;
use crate::column::{Bound, Column, Frame, Kind};
use crate::functions::lit;

impl Parser<'_> {
    pub(super) fn function_call(&mut self) -> Result<Column> {
        let position = self.peek().position;
        let name = self.name()?;
        let name = name.bare().map_or_else(|| name.to_string(), str::to_owned);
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
        let order = self.bracketed_after("WITHIN GROUP ( ORDER BY", Self::ordering)?;
        let filter = self.bracketed_after("FILTER ( WHERE", Self::expression)?;
        if matches!(name.as_str(), "collect_list" | "array_agg" | "collect_set" | "collect_union") {
            // These ignore nulls unless they are told otherwise.
            self.refuse(&["RESPECT NULLS"])?;
            self.eat("IGNORE NULLS");
        }
        ignore_nulls |= self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]) == Some("IGNORE NULLS");
        let mut call =
            Column::located(Kind::Call { name, distinct, ignore_nulls }, arguments, Some(position));
        if let Some(keys) = order {
            call = Column::located(Kind::WithinGroup, [vec![call], keys].concat(), Some(position));
        }
        if let Some(condition) = filter {
            call = Column::located(Kind::Filter, vec![call, condition], Some(position));
        }
        if self.eat("OVER") { self.over(call) } else { Ok(call) }
    }

    /// What stands between `opening` and a closing bracket, if `opening` is next.
    fn bracketed_after<T>(&mut self, opening: &str, inside: fn(&mut Self) -> Result<T>) -> Result<Option<T>> {
        if !self.eat(opening) {
            return Ok(None);
        }
        let parsed = inside(self)?;
        self.expect(")")?;
        Ok(Some(parsed))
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

    pub(super) fn over(&mut self, call: Column) -> Result<Column> {
        let position = call.position();
        if let Some(name) = self.window_name()? {
            return Ok(Column::located(Kind::NamedWindow(name), vec![call], position));
        }
        self.expect("(")?;
        let mut children = vec![call];
        if self.eat("PARTITION BY") {
            children.extend(self.list(Self::expression)?);
        }
        let partition_keys = children.len() - 1;
        if self.eat("ORDER BY") {
            children.extend(self.ordering()?);
        }
        let frame = match self.eat_any(&["ROWS", "RANGE"]) {
            Some("ROWS") => Some(self.frame(WindowFrameUnits::Rows, &mut children)?),
            Some(_) => Some(self.frame(WindowFrameUnits::Range, &mut children)?),
            None => None,
        };
        self.expect(")")?;
        Ok(Column::located(Kind::Over { partition_keys, frame }, children, position))
    }

    fn ordering(&mut self) -> Result<Vec<Column>> {
        self.list(|parser| parser.expression().map(|key| parser.direction(key)))
    }

    /// Appends the frame's offsets to `offsets`.
    fn frame(&mut self, units: WindowFrameUnits, offsets: &mut Vec<Column>) -> Result<Frame> {
        let between = self.eat("BETWEEN");
        let mut bounds = [self.frame_bound("PRECEDING", offsets)?, Bound::CurrentRow];
        if between {
            self.expect("AND")?;
            bounds[1] = self.frame_bound("FOLLOWING", offsets)?;
        }
        Ok(Frame { units, bounds })
    }

    fn frame_bound(&mut self, unbounded_side: &'static str, offsets: &mut Vec<Column>) -> Result<Bound> {
        if self.eat("CURRENT ROW") {
            return Ok(Bound::CurrentRow);
        }
        if self.eat("UNBOUNDED") {
            self.expect(unbounded_side)?;
            return Ok(Bound::Unbounded);
        }
        offsets.push(self.expression()?);
        match self.eat_any(&["PRECEDING", "FOLLOWING"]) {
            Some("PRECEDING") => Ok(Bound::Preceding),
            Some(_) => Ok(Bound::Following),
            None => Err(self.expected("PRECEDING or FOLLOWING")),
        }
    }
}
