//! Statements that look after a table: its versions and its files.

use std::str::FromStr;

use super::{Parser, Statement};
use crate::Result;
use crate::edit::{Edit, Moment, TableName};

type Rest<'a> = fn(&mut Parser<'a>) -> Result<Edit>;

impl<'a> Parser<'a> {
    /// Each has some words, a table, and then the rest.
    pub(super) fn upkeep(&mut self) -> Result<Option<Statement>> {
        let statements: [(&[&str], Rest<'a>); 6] = [
            (&["DESCRIBE DETAIL", "DESC DETAIL"], |_| Ok(Edit::Detail)),
            (&["DESCRIBE HISTORY", "DESC HISTORY"], |parser| {
                parser.eat("LIMIT").then(|| parser.plain_number()).transpose().map(Edit::History)
            }),
            (&["OPTIMIZE"], Self::optimize),
            (&["RESTORE TABLE", "RESTORE"], Self::restore),
            (&["TRUNCATE TABLE"], |parser| parser.refuse(&["PARTITION"]).map(|()| Edit::Truncate)),
            (&["VACUUM"], Self::vacuum),
        ];
        let Some((_, rest)) = statements.iter().find(|(words, _)| self.eat_any(words).is_some()) else {
            return Ok(None);
        };
        Ok(Some(Statement::Edit { table: self.table_name()?, edit: rest(self)? }))
    }

    pub(super) fn table_name(&mut self) -> Result<TableName> {
        self.dotted_name().map(|parts| TableName::of(&parts))
    }

    pub(super) fn moment(&mut self) -> Result<Option<Moment>> {
        if self.eat_any(&["VERSION AS OF", "FOR VERSION AS OF", "FOR SYSTEM_VERSION AS OF"]).is_some() {
            self.value().map(Moment::version).map(Some)
        } else if self.eat_any(&["TIMESTAMP AS OF", "FOR TIMESTAMP AS OF", "FOR SYSTEM_TIME AS OF"]).is_some()
        {
            self.value().map(Moment::timestamp).map(Some)
        } else {
            Ok(None)
        }
    }

    fn restore(&mut self) -> Result<Edit> {
        self.eat("TO");
        self.moment()?.map(Edit::Restore).ok_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"))
    }

    fn vacuum(&mut self) -> Result<Edit> {
        self.refuse(&["LITE", "USING INVENTORY"])?;
        self.eat("FULL");
        let hours = self.eat("RETAIN").then(|| self.plain_number()).transpose()?;
        if hours.is_some() {
            self.expect("HOURS")?;
        }
        Ok(Edit::Vacuum { hours, is_dry_run: self.eat("DRY RUN") })
    }

    fn optimize(&mut self) -> Result<Edit> {
        self.refuse(&["WHERE", "FULL"])?;
        let order_by = match self.eat("ZORDER BY") {
            true if self.sees("(") => self.identifiers()?,
            true => self.list(Self::identifier)?,
            false => Vec::new(),
        };
        Ok(Edit::Optimize { order_by })
    }

    /// A number with no sign.
    fn plain_number<T: FromStr>(&mut self) -> Result<T> {
        let text = Some(self.peek().text).filter(|text| text.starts_with(|it: char| it.is_ascii_digit()));
        let number = text.and_then(|text| text.parse().ok()).ok_or_else(|| self.expected("a number"))?;
        self.next += 1;
        Ok(number)
    }
}
