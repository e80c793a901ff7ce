//! The operator that runs a processor.
//!
//! A batch's rows first go into scratch lists, which may spill, so that each key then gets all of its rows in one call
//! however large the batch is. Cells are tables 0 to 2, timers 3 to 5, and the scratch lists 6 to 8.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;
use tailrace_checkpoint::state::{Keys, ListTable, NEVER, RowCodec, StoredRow};
use tailrace_checkpoint::{Encoding, TableRecord};

use super::keyed::{Grouped, by_key_groups, in_chunks, key_group_ranges, timeless};
use super::watermark::expiry_times;
use super::{
    Batch, Layout, OperatorState, StateSpec, Stateful, batch_of, column_record, concat, default_table,
    nullable,
};
use crate::connector::{Emit, Split};
use crate::exec::Workers;
use crate::processor::{Event, KeyState, Logic, TimeMode, Times, stored};
use crate::{BatchId, Error, ErrorKind, Result};

pub(crate) struct CustomState {
    pub(crate) logic: Arc<dyn Logic>,
    pub(crate) keys: Feed,
    pub(crate) input: Feed,
    pub(crate) initial_state: Option<(LogicalPlan, Feed)>,
    pub(crate) time_mode: TimeMode,
    /// The event time in the input, counting the keys before its own columns.
    pub(crate) late_by: Option<usize>,
    pub(crate) output_event_time: Option<usize>,
    /// The result's columns under the names that the processor writes, and under the plan's.
    pub(crate) written_schema: SchemaRef,
    pub(crate) schema: SchemaRef,
    pub(crate) layout: Layout,
}

/// Columns that a processor reads, under the user's names.
pub(crate) struct Feed {
    schema: SchemaRef,
    codec: RowCodec,
}

impl Feed {
    pub(crate) fn new(schema: &SchemaRef, columns: Range<usize>) -> Result<Self> {
        let schema = Arc::new(schema.project(&Vec::from_iter(columns))?);
        Ok(Self {
            codec: RowCodec::new(schema.fields().iter().map(|field| field.data_type().clone()).collect())?,
            schema,
        })
    }

    fn decode<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<RecordBatch> {
        let count = rows.len();
        batch_of(&self.schema, self.codec.decode(rows)?, count)
    }
}

struct Run {
    operator: Arc<CustomState>,
    cells: ListTable,
    timers: ListTable,
    waiting: ListTable,
    state: OperatorState,
    times: Times,
}

/// The keys that have rows, each with its own.
fn by_key<'a, 'b>(rows: &'a [StoredRow<'b>]) -> (Keys, Vec<&'a [StoredRow<'b>]>) {
    let (mut keys, runs) = (Keys::default(), rows.chunk_by(|a, b| a.key == b.key).collect_vec());
    runs.iter().for_each(|run| keys.push_key(run[0].key));
    (keys, runs)
}

impl Stateful for CustomState {
    fn spec(&self) -> StateSpec {
        let key = self
            .keys
            .schema
            .fields()
            .iter()
            .map(|key| column_record(key.name(), key.data_type()))
            .collect_vec();
        let timers = TableRecord {
            name: TableRecord::TIMERS.into(),
            number: 3,
            encoding: Encoding::Times,
            key: key.clone(),
            value: vec![column_record("expiresAtMicros", &DataType::Int64)],
        };
        StateSpec {
            tables: vec![default_table(Encoding::Variables, key, stored::cell_columns()), timers],
            name: "transformWithStateExec",
            layout: self.layout.clone(),
            follows_watermark: self.time_mode == TimeMode::EventTime,
            bound: Some("keeps what its processor does not clear or give a time to live".into()),
        }
    }

    fn is_due(&self, state: &OperatorState, now_micros: i64) -> Result<bool> {
        Ok(self.time_mode == TimeMode::ProcessingTime && state.lists(3)?.has_due(now_micros)?)
    }

    fn awaits_watermark(&self, state: &OperatorState) -> Result<bool> {
        Ok(self.time_mode == TimeMode::EventTime && state.lists(3)?.has_due(NEVER - 1)?)
    }

    fn run(
        self: Arc<Self>,
        inputs: Vec<Vec<Split>>,
        batch: &mut Batch<'_>,
        state: OperatorState,
    ) -> Result<Vec<Split>> {
        let (workers, times) = (
            batch.workers,
            Times { mode: self.time_mode, now: batch.plan.clock_micros, watermark: state.watermark },
        );
        let initial =
            self.initial_state.as_ref().filter(|_| batch.plan.batch == BatchId(0)).map(|(plan, _)| {
                crate::batch::execute(
                    batch.storage,
                    workers,
                    plan,
                    nullable(plan.schema()),
                    batch.next_bindings(),
                )
            });
        let on_time = |split| state.without_late_rows(split, self.late_by, self.keys.codec.types().len());
        let splits = concat(inputs).into_iter().map(on_time).collect();
        let waiting =
            ListTable::new([state.scratch_table(6)?, state.scratch_table(7)?, state.scratch_table(8)?]);
        let run = Run {
            cells: state.lists(0)?,
            timers: state.lists(3)?.with_exact_alarms(),
            waiting,
            operator: self,
            state,
            times,
        };

        // A mark tells a row of the initial state from a row of the stream.
        let mut count = match initial.zip(run.operator.initial_state.as_ref()) {
            Some((rows, (_, feed))) => run.gather(workers, vec![rows], feed, true)?,
            None => 0,
        };
        count += run.gather(workers, splits, &run.operator.input, false)?;
        let size = count + run.state.counters.rows();
        Ok(by_key_groups(workers, size, move |groups, emit| run.process(groups, emit)).collect())
    }
}

impl Run {
    /// Puts rows into their keys' scratch lists, and gives their number.
    fn gather(&self, workers: Workers, splits: Vec<Split>, feed: &Feed, is_initial: bool) -> Result<u64> {
        let mut count = 0;
        in_chunks(workers, splits, |rows| {
            count += rows.num_rows() as u64;
            let (keys, columns) = rows.columns().split_at(self.operator.keys.codec.types().len());
            let keys = timeless(self.operator.keys.codec.encode(keys, rows.num_rows())?);
            let encoded = feed.codec.encode(columns, rows.num_rows())?;
            let add = |groups| {
                let grouped = Grouped::new(&keys, 0..keys.len() as u32, &groups);
                Ok(self.waiting.append(grouped.keys(), |first_key, lists| {
                    for list in 0..lists.keys().len() {
                        grouped
                            .rows_of(first_key + list)
                            .iter()
                            .for_each(|&row| lists.push(list, 0, is_initial, encoded.row(row as usize)));
                    }
                })?)
            };
            workers.map(key_group_ranges(workers, keys.len() as u64).collect(), add).map(drop)
        })?;
        Ok(count)
    }

    /// Group by group, so that the order of the result does not depend on how the groups are shared out.
    fn process(&self, groups: Range<usize>, emit: &mut Emit<'_>) -> Result<()> {
        let counters = &self.state.counters;
        for group in groups.clone() {
            counters
                .update_micros
                .time(|| self.waiting.expire(group..group + 1, 0, |rows| self.on_rows(rows, emit)))?;
            let due_through = match self.times.mode {
                TimeMode::None => continue,
                TimeMode::ProcessingTime => self.times.now,
                TimeMode::EventTime => self.times.watermark,
            };
            self.call(&self.timers.due(group, due_through)?, emit, |_, state, call| {
                // One that a call sets for the past waits for the next batch, so that this ends.
                for timer in state.timers.range(..=due_through).copied().collect_vec() {
                    if state.timers.remove(&timer) {
                        call(Event::Timer(timer), state)?;
                    }
                }
                Ok(())
            })?;
        }
        counters.removal_micros.time(|| {
            self.cells.expire(groups, self.times.now.min(NEVER - 1), |expired| {
                counters.removed.add(expired.len());
                Ok(())
            })
        })
    }

    fn on_rows(&self, rows: &[StoredRow<'_>], emit: &mut Emit<'_>) -> Result<()> {
        let decode = |feed: &Feed, is_initial: bool| {
            let wanted = rows.iter().filter(|row| row.marked == is_initial).map(|row| row.bytes);
            feed.decode(wanted.collect_vec().into_iter())
        };
        let initial = self.operator.initial_state.as_ref().map(|(_, feed)| decode(feed, true)).transpose()?;
        let (streamed, (keys, runs)) = (decode(&self.operator.input, false)?, by_key(rows));
        let (mut next_initial, mut next_streamed) = (0.., 0..);
        self.call(&keys, emit, |key, state, call| {
            let initial_count = runs[key].iter().filter(|row| row.marked).count();
            if let Some(rows) = initial.as_ref().filter(|_| initial_count > 0) {
                call(Event::InitialRows(rows, next_initial.by_ref().take(initial_count).collect()), state)?;
            }
            match runs[key].len() - initial_count {
                0 => Ok(()),
                count => call(Event::Rows(&streamed, next_streamed.by_ref().take(count).collect()), state),
            }
        })
    }

    /// Loads each key's state in turn, lets `tell` call the processor, stores the state and emits the result.
    fn call(
        &self,
        keys: &Keys,
        emit: &mut Emit<'_>,
        mut tell: impl FnMut(
            usize,
            &mut KeyState<'_>,
            &mut dyn FnMut(Event<'_>, &mut KeyState<'_>) -> Result<()>,
        ) -> Result<()>,
    ) -> Result<()> {
        let CustomState { logic, keys: key_feed, written_schema, .. } = &*self.operator;
        self.cells.update(keys, |first_key, cells| {
            let (piece, mut calls) = (cells.keys().clone(), logic.start());
            let key_rows = key_feed.decode(piece.rows().iter())?;
            self.timers.update(&piece, |first_list, timers| {
                for own_timers in 0..timers.keys().len() {
                    let list = first_list + own_timers;
                    let before: BTreeSet<_> = timers.items(own_timers).iter().map(|item| item.time).collect();
                    let mut state = KeyState::load(cells, list, before.clone(), self.times)?;
                    tell(first_key + list, &mut state, &mut |event, state| {
                        calls.call(&key_rows, list, event, state)
                    })?;
                    let (removed, added, after) = state.store();
                    timers.remove(own_timers, |item| !after.contains(&item.time));
                    after.difference(&before).for_each(|&time| timers.push(own_timers, time, false, &[]));
                    self.state.counters.replaced.add(removed);
                    self.state.counters.added.add(added);
                    self.state.counters.updated.add(added);
                }
                Ok::<(), Error>(())
            })?;
            calls.finish(written_schema)?.map_or(Ok(()), |rows| emit(self.checked(&rows)?))
        })
    }

    fn checked(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if let Some(column) = self.operator.output_event_time
            && expiry_times(rows.column(column))?.into_iter().any(|time| time <= self.state.late_through)
        {
            let name = self.operator.written_schema.field(column).name();
            let message = format!(
                "the processor emitted a row whose `{name}` is behind the watermark, which the next step would drop; use a later time"
            );
            return Err(Error::new(ErrorKind::Data, message));
        }
        let columns = rows.columns().iter().zip(self.operator.schema.fields());
        let columns = columns.map(|(column, field)| tailrace_sql::types::conform(column, field.data_type()));
        batch_of(&self.operator.schema, columns.try_collect()?, rows.num_rows())
    }
}

impl fmt::Display for CustomState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "TransformWithState: by [{}]",
            self.keys.schema.fields().iter().map(|key| key.name()).format(", ")
        )
    }
}
