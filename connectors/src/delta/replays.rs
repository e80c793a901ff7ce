//! The snapshots that a session built last. One statement asks for the same one several times, and each replays a log.

use std::collections::VecDeque;
use std::sync::Arc;

use deltalake_core::kernel::Snapshot;
use parking_lot::Mutex;

/// Enough for the tables of a statement. A snapshot holds a table's definition and the names of its log's files.
const CAPACITY: usize = 16;

/// What a snapshot was built from.
#[derive(PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) version: u64,
    /// A hash that changes whenever the table's log does.
    pub(super) log: u128,
}

#[derive(Default)]
pub(super) struct Replays(Mutex<VecDeque<(Origin, Arc<Snapshot>)>>);

impl Replays {
    pub(super) fn find(&self, origin: &Origin) -> Option<Arc<Snapshot>> {
        self.0.lock().iter().find(|(known, _)| known == origin).map(|(_, snapshot)| Arc::clone(snapshot))
    }

    pub(super) fn keep(&self, origin: Origin, snapshot: &Arc<Snapshot>) {
        let mut kept = self.0.lock();
        kept.truncate(CAPACITY - 1);
        kept.push_front((origin, Arc::clone(snapshot)));
    }
}
