//! Reading a view's own logs on a spare thread, while its query is planned. They take much of a small refresh's time.

use std::thread;

use tailrace_engine::catalog::{Caller, Definition};
use tailrace_engine::{Result, threads};

use crate::folders::{Folders, table_at};

/// The session remembers what is read. A failure there is dropped, since `refresh` meets it too if it matters.
pub(crate) fn with_logs_read_ahead<T>(
    caller: Caller<'_>,
    view: &Definition,
    refresh: impl FnOnce() -> T,
) -> T {
    thread::scope(|scope| {
        if caller.resources().0 > 1 {
            threads::spawn_in(scope, || Caller::with_deep_stack(|| read_logs(caller, view)));
        }
        refresh()
    })
}

/// In the order in which a refresh needs them: each table's definition, and then the files, the view's last.
fn read_logs(caller: Caller<'_>, view: &Definition) -> Result<()> {
    let mut snapshots = Vec::from_iter(caller.snapshot(view)?);
    for stage in Folders::of(caller, view)?.stages()?.list()?.folders {
        snapshots.extend(caller.snapshot(&table_at(&stage))?);
    }
    snapshots.iter().rev().try_for_each(|snapshot| snapshot.rows().stored_bytes().map(drop))
}
