//! Statements that change a table: each reads one version, writes files, and commits one entry.

mod alter;
mod create;
mod feed;
mod numbered;
mod optimize;
mod restore;
pub(in crate::delta) mod rewrite;
mod rows;
mod transaction;
mod vacuum;

use tailrace_engine::connector::{EditRequest, Report};
use tailrace_engine::{DataFrame, Error, ErrorKind, Result};
use tailrace_sql::catalog::OnExisting;
use tailrace_sql::edit::Edit;

use crate::delta::history;
use crate::delta::log::Log;
use transaction::Transaction;

/// How often a statement is worked out, while other writers keep changing what it has read.
const MAX_ATTEMPTS: usize = 10;

pub(in crate::delta) fn run(request: &EditRequest<'_>, log: &Log) -> Result<DataFrame> {
    let exists = log.latest_version()?.is_some();
    let report = match request.edit {
        Edit::Create(structure, on_existing) => {
            let structure = &create::with_casts(request.session, structure)?;
            if !exists && create::create(request, log, structure)? {
                Ok(Report::default())
            } else if *on_existing == OnExisting::Replace && !structure.columns.is_empty() {
                commit(request, log, |it| create::replace(it, structure))
            } else {
                create::adopt(request, log, structure)
            }
        }
        _ if !exists => Err(log.missing()),
        Edit::Detail => history::detail(log),
        Edit::History(limit) => history::describe(log, *limit),
        Edit::Vacuum { hours, is_dry_run } => {
            vacuum::run(&Transaction::begin(request, log)?, *hours, *is_dry_run)
        }
        Edit::Rows(edit) => commit(request, log, |it| rows::change(it, edit)),
        Edit::Truncate => commit(request, log, rows::truncate),
        Edit::Alter(alteration) => commit(request, log, |it| alter::run(it, alteration)),
        Edit::Restore(moment) => commit(request, log, |it| restore::run(it, moment)),
        Edit::Optimize { order_by } => commit(request, log, |it| optimize::run(it, order_by)),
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
