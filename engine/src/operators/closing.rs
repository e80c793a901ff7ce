//! Whether the watermark must move, and how far, for every open window, session and outer-join row to come out.

use std::sync::Arc;

use tailrace_checkpoint::state::{KEY_GROUPS, NEVER, StateStore, StateTable, StoredRow};
use tailrace_checkpoint::{OperatorRecord, Plan};

use super::{Node, OperatorState, StateCounters, Step};
use crate::Result;

impl Node {
    /// Whether this operator or one below it holds anything that a later watermark may remove.
    pub(crate) fn awaits_watermark(&self, store: &StateStore, records: &[OperatorRecord]) -> Result<bool> {
        if let Step::Stateful(operator, placement) = &self.step
            && placement.lag_millis.is_some()
        {
            let rows = records.get(usize::from(placement.id)).map_or(0, |record| record.rows);
            let counters = Arc::new(StateCounters::starting_from(rows));
            if operator.awaits_watermark(&OperatorState::new(
                *placement,
                store,
                counters,
                &Plan::default(),
                None,
            ))? {
                return Ok(true);
            }
        }
        self.inputs
            .iter()
            .try_fold(false, |found, input| Ok(found || input.awaits_watermark(store, records)?))
    }

    /// The query's earliest watermark at which this operator and those below it hold nothing back, if they do now.
    pub(crate) fn closing_millis(&self, store: &StateStore) -> Result<Option<i64>> {
        let mut latest = None;
        if let Step::Stateful(operator, placement) = &self.step
            && let Some(lag_millis) = placement.lag_millis
        {
            let state = OperatorState::new(*placement, store, Arc::default(), &Plan::default(), None);
            let micros = operator.closing_time(&state)?;
            latest =
                micros.map(|micros| micros.saturating_add(999).div_euclid(1000).saturating_add(lag_millis));
        }
        self.inputs.iter().try_fold(latest, |latest, input| Ok(latest.max(input.closing_millis(store)?)))
    }
}

/// The latest time of a key that can expire.
pub(super) fn latest_key(table: &StateTable) -> Result<Option<i64>> {
    let mut latest = None;
    table.scan(0..KEY_GROUPS, NEVER - 1, |keys, _| -> Result<()> {
        latest = latest.max(keys.times().iter().copied().max());
        Ok(())
    })?;
    Ok(latest)
}

/// The latest time of a row that can expire and is not marked, among those that `scan` visits.
pub(super) fn latest_unmarked(
    scan: impl FnOnce(&mut dyn FnMut(&[StoredRow<'_>]) -> Result<()>) -> Result<()>,
) -> Result<Option<i64>> {
    let mut latest = None;
    scan(&mut |rows| {
        let open = rows.iter().filter(|row| !row.marked && row.time != NEVER);
        latest = latest.max(open.map(|row| row.time).max());
        Ok(())
    })?;
    Ok(latest)
}
