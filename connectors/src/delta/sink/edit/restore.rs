//! `RESTORE`: a new version with the files and the definition of an earlier one.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::json;
use tailrace_engine::connector::Report;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::edit::Moment;

use super::transaction::{Passes, Transaction};
use crate::delta::actions::Identity;
use crate::delta::history::version_as_of;
use crate::delta::log::LiveFile;

pub(super) fn run(transaction: &mut Transaction<'_>, moment: &Moment) -> Result<Report> {
    let (log, request) = (transaction.log, transaction.request);
    let version =
        version_as_of(log, &mut request.as_of(moment)?.reader("RESTORE"), &request.session.time_zone())?;
    let snapshot = log.snapshot(version)?;
    let then = log.live_files(&snapshot)?;
    let restored = only_in(&then, &transaction.files);
    let removed = only_in(&transaction.files, &then).into_iter().map(Identity::of_live).collect_vec();
    for file in &restored {
        for location in log.locations(&Identity::of_live(file))? {
            if location.info()?.is_none() {
                let message = format!(
                    "that version needs {location}, which was vacuumed or deleted; choose a later one"
                );
                return Err(Error::new(ErrorKind::Storage, message));
            }
        }
    }
    if !removed.is_empty() {
        transaction.check_rows_may_go()?;
    }
    transaction.head.definition = transaction.head.definition.with_metadata(json!(snapshot.metadata()))?;
    let info =
        json!({"operation": "RESTORE", "operationParameters": {"version": snapshot.version().to_string()}});
    let entry = transaction.propose(info, &removed, Passes::Nothing);
    restored.iter().for_each(|file| entry.add_again(file));

    let bytes = |file: &LiveFile| file.view.size() as u64;
    Ok(Report::of_counts(&[
        ("table_size_after_restore", then.iter().map(bytes).sum()),
        ("num_of_files_after_restore", then.len() as u64),
        ("num_removed_files", removed.len() as u64),
        ("num_restored_files", restored.len() as u64),
        ("removed_files_size", removed.iter().filter_map(|file| file.size).sum()),
        ("restored_files_size", restored.into_iter().map(bytes).sum()),
    ]))
}

/// With another deletion vector, a file counts as another.
fn only_in<'a>(files: &'a [LiveFile], others: &[LiveFile]) -> Vec<&'a LiveFile> {
    let key =
        |file: &LiveFile| (file.path.clone(), json!(file.view.deletion_vector_descriptor()).to_string());
    let others: HashSet<_> = others.iter().map(key).collect();
    files.iter().filter(|file| !others.contains(&key(file))).collect()
}
