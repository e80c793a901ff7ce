//! Statements that change a table: each reads one version, writes files, and commits one entry.

mod alter;
mod feed;
mod numbered;
mod optimize;
mod restore;
mod rows;
mod transaction;
mod vacuum;

use serde_json::Value;
use tailrace_engine::connector::EditRequest;
use tailrace_engine::{DataFrame, Error, ErrorKind, Result, Session};
use tailrace_sql::edit::Edit;
use tailrace_sql::json::{Decoder, ReadOptions};
use tailrace_sql::types::parse_schema;

use crate::delta::history;
use crate::delta::log::Log;
use transaction::Transaction;

/// How often a statement is worked out, while other writers keep changing what it has read.
const MAX_ATTEMPTS: usize = 10;

/// What a statement reports.
#[derive(Default)]
pub(in crate::delta) struct Report {
    /// As DDL.
    pub(in crate::delta) columns: String,
    pub(in crate::delta) rows: Vec<Value>,
}

pub(in crate::delta) fn run(request: &EditRequest<'_>) -> Result<DataFrame> {
    let log = Log::of(&request.path)?;
    log.latest_version()?.ok_or_else(|| log.missing())?;
    let report = match request.edit {
        Edit::History(limit) => history::describe(&log, *limit),
        Edit::Vacuum { hours, is_dry_run } => {
            vacuum::run(&Transaction::begin(request, &log)?, *hours, *is_dry_run)
        }
        Edit::Rows(edit) => commit(request, &log, |it| rows::change(it, edit)),
        Edit::Truncate => commit(request, &log, rows::truncate),
        Edit::Alter(alteration) => commit(request, &log, |it| alter::run(it, alteration)),
        Edit::Restore(moment) => commit(request, &log, |it| restore::run(it, moment)),
        Edit::Optimize => commit(request, &log, optimize::run),
    };
    report?.into_frame(request.session)
}

fn commit(
    request: &EditRequest<'_>,
    log: &Log,
    prepare: impl Fn(&mut Transaction<'_>) -> Result<Report>,
) -> Result<Report> {
    log.table.require_conditional_writes()?;
    for _ in 0..MAX_ATTEMPTS {
        let mut transaction = Transaction::begin(request, log)?;
        let report = prepare(&mut transaction).inspect_err(|_| transaction.abandon())?;
        if transaction.commit()? {
            return Ok(report);
        }
    }
    let message = format!(
        "other writers changed Delta table {} under this statement {MAX_ATTEMPTS} times, and it has had no effect; \
         run it again when the table is less busy",
        log.table
    );
    Err(Error::new(ErrorKind::Storage, message))
}

impl Report {
    /// One row of `BIGINT`s.
    fn of_counts(counts: &[(&str, u64)]) -> Self {
        let columns = itertools::join(counts.iter().map(|(name, _)| format!("{name} BIGINT")), ", ");
        Self { columns, rows: vec![counts.iter().copied().collect()] }
    }

    fn into_frame(self, session: &Session) -> Result<DataFrame> {
        if self.columns.is_empty() {
            return session.create_data_frame(arrow::datatypes::Schema::empty().into(), Vec::new());
        }
        let options = ReadOptions::new(|_| None, &session.time_zone())?;
        let mut decoder = Decoder::new(parse_schema(&self.columns)?.into(), &options)?;
        // What another writer logged in an unforeseen type is null.
        self.rows.iter().for_each(|row| drop(decoder.push(&row.to_string())));
        let rows = decoder.finish()?;
        session.create_data_frame(rows.schema(), vec![rows])
    }
}
