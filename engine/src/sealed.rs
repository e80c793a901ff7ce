//! A query that others read as a table, so that nothing of theirs comes near the rows that it hides.
//!
//! It runs as a plan of its own. So no optimiser can move a reader's predicate below its filters, a stream counts only
//! the rows that come out, and a failure inside it can be told from the reader's own.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use tailrace_sql::Relation;
use tailrace_sql::catalog::Structure;

use crate::batch::{Executor, tables_of, with_tables};
use crate::catalog::Origin;
use crate::connector::{Location, Offset, Position, RateLimit, Slice, Source, Split, Table};
use crate::session::RowsTable;
use crate::{Error, ErrorKind, Result, Session};

#[derive(Clone)]
pub(crate) struct Sealed {
    origin: Arc<Origin>,
    rows: Relation,
    /// The table that the query filters and masks row by row, if that is all that it does. Then it can be a stream.
    base: Option<Arc<dyn Table>>,
    executor: Executor,
}

impl Sealed {
    pub(crate) fn new(
        session: &Session,
        origin: &Origin,
        rows: Relation,
        base: Option<Arc<dyn Table>>,
    ) -> Self {
        Self { origin: Arc::new(origin.clone()), rows, base, executor: Executor::of(session) }
    }

    fn concealing(&self, rows: Split) -> Split {
        let origin = Arc::clone(&self.origin);
        Split::new(move |emit| {
            let mut readers_own = None;
            let outcome =
                rows.run(&mut |rows| emit(rows).inspect_err(|error| readers_own = Some(error.clone())));
            outcome.map_err(|error| readers_own.unwrap_or_else(|| conceal(error, &origin)))
        })
    }
}

/// An error about a value may quote it.
pub(crate) fn conceal(error: Error, origin: &Origin) -> Error {
    if origin.is_users || !matches!(error.kind(), ErrorKind::Data | ErrorKind::External) {
        return error;
    }
    let title = origin.title();
    let message = format!(
        "a row of {title} caused an error, which is not shown since it could reveal what is hidden; ask its owner"
    );
    Error::new(error.kind(), message)
}

impl Table for Sealed {
    fn description(&self) -> String {
        self.base.as_ref().map_or_else(|| self.origin.title(), |base| base.description())
    }

    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    fn structure(&self) -> Structure {
        self.base.as_ref().map_or_else(|| Structure::of(&self.schema()), |base| base.structure())
    }

    fn version(&self) -> Result<String> {
        Ok(tables_of(self.rows.plan())?
            .iter()
            .map(|table| table.version())
            .collect::<Result<Vec<_>>>()?
            .join(" "))
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        let rows = self.rows.select_at(columns)?;
        Ok(vec![self.concealing(self.executor.run(rows.plan(), rows.schema()))])
    }

    fn reads_below(&self, folder: &Location) -> bool {
        tables_of(self.rows.plan()).is_ok_and(|tables| tables.iter().any(|table| table.reads_below(folder)))
    }

    fn stream(&self) -> Result<Box<dyn Source>> {
        let base = self.base.clone().ok_or_else(|| Error::internal("a view was read as a stream"))?;
        // The splits already run side by side, and one thread keeps the order of a split's rows.
        let sealed = Self { executor: self.executor.on_one_thread(), ..self.clone() };
        Ok(Box::new(SealedSource { source: base.stream()?, base, sealed }))
    }
}

/// It gives no metrics, since they tell of hidden rows.
struct SealedSource {
    sealed: Sealed,
    base: Arc<dyn Table>,
    source: Box<dyn Source>,
}

impl Source for SealedSource {
    fn fix_end(&mut self, position: &Position<'_>) -> Result<()> {
        self.source.fix_end(position)
    }

    fn plan(&mut self, position: &Position<'_>, limit: RateLimit) -> Result<Option<Slice>> {
        self.source.plan(position, limit)
    }

    fn read(&mut self, position: &Position<'_>, slice: &Slice, columns: &[usize]) -> Result<Vec<Split>> {
        let (shown, all) =
            (self.sealed.rows.select_at(columns)?, Vec::from_iter(0..self.base.schema().fields().len()));
        let filtered = |stored: Split| {
            let (shown, base, executor) =
                (shown.clone(), Arc::clone(&self.base), self.sealed.executor.clone());
            self.sealed.concealing(Split::new(move |emit| {
                // A filter with a subquery may read its rows twice.
                let part: Arc<dyn Table> = Arc::new(RowsTable::new(&base.schema(), &stored.collect()?)?);
                let plan = with_tables(shown.plan(), |it| {
                    Ok(if Arc::ptr_eq(&it, &base) { part.clone() } else { it })
                })?;
                executor.run(&plan, shown.schema()).run(emit)
            }))
        };
        Ok(self.source.read(position, slice, &all)?.into_iter().map(filtered).collect())
    }

    fn release(&mut self, offset: &Offset) -> Result<()> {
        self.source.release(offset)
    }
}
