//! What a format is told of a statement that changes one of its tables.

use std::sync::Arc;

use tailrace_sql::catalog::Policy;
use tailrace_sql::edit::{Destination, Edit, Moment, RowEdit};
use uuid::Uuid;

use super::{Location, Options, Output, Table};
use crate::catalog::Origin;
use crate::{DataFrame, Result, Session};

/// A statement, and the table that it is for.
#[non_exhaustive]
pub struct EditRequest<'a> {
    /// The session that asks.
    pub session: &'a Session,
    /// The format's name, in lower case.
    pub format: &'a str,
    /// Where the table is.
    pub path: Location,
    /// What the statement asks.
    pub edit: &'a Edit,
    /// The rows of a new table.
    pub rows: Option<&'a DataFrame>,
    /// What the table hides from the user.
    pub(crate) policy: Option<&'a (Origin, Policy)>,
    /// Whether `VACUUM` refuses to keep less than the table says.
    pub checks_retention: bool,
}

impl EditRequest<'_> {
    /// The rows of [`RowEdit::changes`]. The last column of `target` is each row's id.
    pub fn changes(&self, edit: &RowEdit, target: Arc<dyn Table>) -> Result<Output> {
        let (session, dialect, schema) = (self.session, &self.session.dialect(), target.schema());
        let columns = schema.fields().split_last().map(|(_, own)| own.into()).unwrap_or_default();
        let table = Destination::new(columns, &target.structure());
        let target = session.target(target, self.policy)?;
        let source = session.resolve_with(|tables| edit.source(tables, dialect))?.map(|source| {
            let source = DataFrame::new(session.clone(), source);
            session.create_data_frame(source.schema(), source.collect()?).map(DataFrame::into_relation)
        });
        let source = source.transpose()?;
        let changes =
            session.resolve_with(|tables| edit.changes(&table, &target, source.as_ref(), tables, dialect))?;
        self.output(&DataFrame::new(session.clone(), changes))
    }

    /// The rows of a query, as a sink gets them.
    pub fn output(&self, rows: &DataFrame) -> Result<Output> {
        Ok(Output::new(vec![rows.rows()?], self.session.workers()))
    }

    /// The option with which a reader gets the table as it was then.
    pub fn as_of(&self, moment: &Moment) -> Result<Options> {
        self.session.as_of(moment)
    }

    /// An id for one attempt at the statement.
    pub fn new_id(&self) -> Uuid {
        self.session.environment().new_id()
    }
}
