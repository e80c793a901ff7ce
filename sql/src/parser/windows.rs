//! `WINDOW w AS (...)`. Each `OVER w` is replaced by its definition, so the resolver never sees a name.

use std::collections::HashMap;

use super::Parser;
use crate::column::{Column, Kind};
use crate::functions::lit;
use crate::relation::Select;
use crate::{Error, Result};

/// By lower-case name, an `OVER` clause on a stand-in for the call.
#[derive(Default)]
pub(super) struct Windows(HashMap<String, Column>);

impl Parser<'_> {
    /// The `WINDOW` clause, if one comes next.
    pub(super) fn windows(&mut self) -> Result<Windows> {
        let mut windows = Windows::default();
        if self.eat("WINDOW") {
            self.list(|parser| {
                let (position, name) = (parser.peek().position, parser.identifier()?);
                parser.expect("AS")?;
                let definition = windows.expand(&parser.over(lit(0))?);
                match windows.0.insert(name.to_lowercase(), definition) {
                    Some(_) => {
                        Err(position.locate(Error::parse(format!("the window `{name}` is defined twice"))))
                    }
                    None => Ok(()),
                }
            })?;
        }
        Ok(windows)
    }

    /// The `w` or `(w)` after `OVER`, if a name is what comes next.
    pub(super) fn window_name(&mut self) -> Result<Option<String>> {
        if !self.sees("(") {
            return self.identifier().map(Some);
        }
        let is_name = self.peek_at(1).identifier().is_some() && self.peek_at(2).is(")");
        is_name.then(|| self.bracketed(Self::identifier)).transpose()
    }
}

impl Windows {
    pub(super) fn apply(&self, select: &mut Select) {
        if !self.0.is_empty() {
            select.items.iter_mut().chain(&mut select.qualify).for_each(|it| *it = self.expand(it));
        }
    }

    fn expand(&self, column: &Column) -> Column {
        let mut children: Vec<Column> = column.children().iter().map(|child| self.expand(child)).collect();
        let mut kind = column.kind();
        if let Kind::NamedWindow(name) = kind
            && let Some(definition) = self.0.get(&name.to_lowercase())
        {
            kind = definition.kind();
            children.extend(definition.children().iter().skip(1).cloned());
        } else if children.iter().zip(column.children()).all(|(new, old)| new.is(old)) {
            // A call of a random function is known by its node.
            return column.clone();
        }
        Column::located(kind.clone(), children, column.position())
    }
}
