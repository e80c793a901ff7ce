//! Passing on only the first row of each key.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use itertools::Itertools;
use tailrace_checkpoint::state::{Keys, ListTable, NEVER, RowCodec, StateTable};
use tailrace_checkpoint::{ColumnRecord, Encoding};

use super::keyed::{Grouped, in_chunks, key_group_ranges, running_ahead, timeless};
use super::watermark::expiry_times;
use super::{Batch, Layout, OperatorState, StateSpec, Stateful, column_record, concat, default_table};
use crate::Result;
use crate::connector::Split;
use crate::exec::Workers;

/// Emits a key's first row at once, in the order of its input.
pub(crate) struct Deduplicate {
    /// The indices of the key's columns.
    pub(crate) keys: Vec<usize>,
    pub(crate) key_columns: Vec<ColumnRecord>,
    pub(crate) codec: RowCodec,
    /// The event-time column. Late rows are dropped whether or not it is in the key.
    pub(crate) late_by: Option<usize>,
    pub(crate) forget: Forget,
    pub(crate) layout: Layout,
}

/// When a key leaves the state.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Forget {
    Never,
    /// When the watermark reaches this column, which is part of the key.
    AtEventTime {
        column: usize,
    },
    /// When the watermark reaches this column of the key's first row, plus the watermark's delay.
    AfterDelay {
        column: usize,
        micros: i64,
    },
}

/// The keys that have been seen.
enum Seen {
    /// A set of keys, each at its event time or at 0.
    Set(StateTable),
    /// One empty item for each key, which expires.
    Expiring(ListTable),
}

struct Run {
    operator: Arc<Deduplicate>,
    seen: Seen,
    state: OperatorState,
    workers: Workers,
}

impl Stateful for Deduplicate {
    fn spec(&self) -> StateSpec {
        let (name, bound) = match self.forget {
            Forget::Never => ("dedupe", None),
            Forget::AtEventTime { .. } => {
                ("dedupe", Some("keeps a key until the watermark reaches its time"))
            }
            Forget::AfterDelay { .. } => {
                ("dedupeWithinWatermark", Some("keeps a key for the watermark's delay after its first row"))
            }
        };
        let (encoding, value) = match self.forget {
            Forget::AfterDelay { .. } => {
                (Encoding::Times, vec![column_record("expiresAtMicros", &DataType::Int64)])
            }
            _ => (Encoding::Rows, Vec::new()),
        };
        let tables = vec![default_table(encoding, self.key_columns.clone(), value)];
        // Spark runs a batch for a new watermark whether or not there is anything to evict by it.
        StateSpec {
            name,
            layout: self.layout.clone(),
            follows_watermark: true,
            bound: bound.map(Into::into),
            tables,
        }
    }

    fn run(
        self: Arc<Self>,
        inputs: Vec<Vec<Split>>,
        batch: &mut Batch<'_>,
        state: OperatorState,
    ) -> Result<Vec<Split>> {
        let splits =
            concat(inputs).into_iter().map(|split| state.without_late_rows(split, self.late_by, 0)).collect();
        let seen = match self.forget {
            Forget::AfterDelay { .. } => Seen::Expiring(state.lists(0)?),
            _ => Seen::Set(state.table(0)?),
        };
        let run = Run { operator: self, seen, state, workers: batch.workers };
        let firsts = Split::new(move |emit| {
            let counters = &run.state.counters;
            in_chunks(run.workers, splits, |rows| {
                emit(counters.update_micros.time(|| run.first_rows(&rows))?)
            })?;
            let ranges = key_group_ranges(run.workers, counters.rows()).collect();
            counters.removal_micros.time(|| run.workers.map(ranges, |groups| run.forget(groups)).map(drop))
        });
        Ok(vec![running_ahead(batch.workers, firsts)])
    }
}

impl Run {
    fn first_rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let Deduplicate { keys, codec, forget, .. } = &*self.operator;
        let encoded = codec
            .encode(&keys.iter().map(|&column| rows.column(column).clone()).collect_vec(), rows.num_rows())?;
        let (keys, expiries) = match *forget {
            Forget::Never => (timeless(encoded), Vec::new()),
            Forget::AtEventTime { column } => {
                (Keys::new(expiry_times(rows.column(column))?, encoded), Vec::new())
            }
            Forget::AfterDelay { column, micros } => {
                // Spark reads a null event time as the epoch here.
                let after_delay =
                    |time: i64| if time == NEVER { micros } else { time.saturating_add(micros) };
                (timeless(encoded), expiry_times(rows.column(column))?.into_iter().map(after_delay).collect())
            }
        };
        let ranges = key_group_ranges(self.workers, rows.num_rows() as u64).collect();
        let firsts = self.workers.map(ranges, |groups| self.remember(&keys, groups, &expiries))?;
        let mut is_first = vec![false; rows.num_rows()];
        firsts.iter().flatten().for_each(|&row| is_first[row as usize] = true);
        let kept = filter_record_batch(rows, &is_first.into())?;
        self.state.counters.added.add(kept.num_rows());
        self.state.counters.updated.add(kept.num_rows());
        Ok(kept)
    }

    /// Stores the keys of these key groups that are new, and gives the first row of each.
    fn remember(&self, keys: &Keys, groups: Range<usize>, expiries: &[i64]) -> Result<Vec<u32>> {
        let table = match &self.seen {
            Seen::Set(table) => return Ok(table.add_new(keys, groups)?),
            Seen::Expiring(table) => table,
        };
        let (grouped, mut firsts) = (Grouped::new(keys, 0..keys.len() as u32, &groups), Vec::new());
        table.append(grouped.keys(), |first_key, lists| {
            for list in 0..lists.keys().len() {
                if lists.items(list).is_empty() {
                    let row = grouped.rows_of(first_key + list)[0];
                    lists.push(list, expiries[row as usize], false, &[]);
                    firsts.push(row);
                }
            }
        })?;
        Ok(firsts)
    }

    fn forget(&self, groups: Range<usize>) -> Result<()> {
        let count = |removed: usize| -> Result<()> {
            self.state.counters.removed.add(removed);
            Ok(())
        };
        match (&self.seen, self.operator.forget) {
            (_, Forget::Never) => Ok(()),
            (Seen::Set(table), _) => {
                count(table.count(groups.clone(), self.state.watermark)?)?;
                Ok(table.evict(groups, self.state.watermark)?)
            }
            (Seen::Expiring(table), _) => {
                table.expire(groups, self.state.watermark, |items| count(items.len()))
            }
        }
    }
}

impl fmt::Display for Deduplicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Deduplicate: by [{}]", self.layout.get("keys").into_iter().flatten().format(", "))
    }
}
