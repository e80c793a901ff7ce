//! Aggregation by session windows.
//!
//! Each key has a list of its open sessions. An item's time is the session's end, and its bytes are the start, as
//! eight little-endian bytes, and then every function's partial state.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat as concat_arrays, filter_record_batch, take, take_arrays};
use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use tailrace_checkpoint::Encoding;
use tailrace_checkpoint::state::{KEY_GROUPS, ListTable, Lists, RowCodec, StoredRow};

use super::Functions;
use super::emit::windows;
use crate::connector::{Emit, Split};
use crate::operators::closing::latest_unmarked;
use crate::operators::keyed::{Grouped, by_key_groups, in_chunks, key_group_ranges, timeless};
use crate::operators::watermark::expiry_times;
use crate::operators::{
    Batch, Layout, OperatorState, StateSpec, Stateful, batch_of, column_record, concat, default_table,
};
use crate::{Error, ErrorKind, OutputMode, Result};

/// Its input has the keys, then each function's inputs, then the row's own session: its time, and that plus its gap.
/// The user's columns that all those come from are last.
/// Its output has the merged session, then the keys, then each function's result.
pub(crate) struct SessionAggregate {
    pub(crate) keys: RowCodec,
    /// Whether the sessions are of an event time.
    pub(crate) watermarked: bool,
    pub(crate) functions: Functions,
    pub(crate) mode: OutputMode,
    pub(crate) schema: SchemaRef,
    pub(crate) layout: Layout,
    pub(crate) description: String,
}

struct Run {
    operator: Arc<SessionAggregate>,
    sessions: ListTable,
    state: OperatorState,
}

/// A chunk of the input.
struct Arrivals<'a> {
    inputs: &'a [ArrayRef],
    starts: Vec<i64>,
    ends: Vec<i64>,
}

/// A stored session or a new row.
#[derive(Clone, Copy)]
struct Part {
    start: i64,
    end: i64,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    /// A row of the lists.
    Stored(usize),
    /// A row of the chunk.
    Arrived(u32),
}

/// The sessions that new rows have made or changed, and their parts in order of time.
#[derive(Default)]
struct Merges {
    /// The list, start and end of each.
    sessions: Vec<(usize, i64, i64)>,
    parts: Vec<Origin>,
    session_of_part: Vec<usize>,
}

impl Stateful for SessionAggregate {
    fn spec(&self) -> StateSpec {
        let evicts = self.mode == OutputMode::Append;
        let bound = evicts.then(|| "keeps a session until the watermark reaches its end".into());
        // As in Spark, the key ends with the session's start, and the session itself is in the value.
        let (mut key, mut value) = self.functions.stored_columns(&self.schema);
        value.insert(0, key.remove(0));
        if let DataType::Struct(bounds) = self.schema.field(0).data_type() {
            key.extend(bounds.first().map(|start| column_record("sessionStartTime", start.data_type())));
        }
        StateSpec {
            name: "sessionWindowStateStoreSaveExec",
            layout: self.layout.clone(),
            follows_watermark: evicts,
            bound,
            tables: vec![default_table(Encoding::Sessions, key, value)],
        }
    }

    fn closing_time(&self, state: &OperatorState) -> Result<Option<i64>> {
        if self.mode != OutputMode::Append {
            return Ok(None);
        }
        latest_unmarked(|visit| state.lists(0)?.scan(0..KEY_GROUPS, visit))
    }

    fn run(
        self: Arc<Self>,
        inputs: Vec<Vec<Split>>,
        batch: &mut Batch<'_>,
        state: OperatorState,
    ) -> Result<Vec<Split>> {
        let (key_count, workers) = (self.keys.types().len(), batch.workers);
        let own_session = key_count + self.functions.input_count();
        let on_time = |split: Split| {
            let (state, watermarked, used) =
                (state.clone(), self.watermarked, Vec::from_iter(0..=own_session));
            split.then(move |rows, emit| match rows.project(&used)? {
                used if watermarked => {
                    emit(filter_record_batch(&used, &state.on_time(&rows, own_session, own_session + 1)?)?)
                }
                used => emit(used),
            })
        };
        let splits = concat(inputs).into_iter().map(on_time).collect();
        let run = Run { operator: self, sessions: state.lists(0)?, state };
        in_chunks(workers, splits, |rows| {
            let keys = timeless(run.operator.keys.encode(&rows.columns()[..key_count], rows.num_rows())?);
            let session = rows
                .column(own_session)
                .as_struct_opt()
                .ok_or_else(|| Error::internal("a session is not a struct"))?;
            if session.null_count() > 0 {
                let message =
                    "a row's session_window is null, so it has no session to join; filter such rows out";
                return Err(Error::new(ErrorKind::Data, message));
            }
            let inputs = &rows.columns()[key_count..own_session];
            let arrivals =
                Arrivals { inputs, starts: expiry_times(session.column(0))?, ends: expiry_times(session)? };
            let add = |groups| {
                let grouped = Grouped::new(&keys, 0..keys.len() as u32, &groups);
                run.sessions.update(grouped.keys(), |first_key, lists| {
                    run.merge(&arrivals, |list| grouped.rows_of(first_key + list), lists)
                })
            };
            run.state
                .counters
                .update_micros
                .time(|| workers.map(key_group_ranges(workers, keys.len() as u64).collect(), add).map(drop))
        })?;
        Ok(by_key_groups(workers, run.state.counters.rows(), move |groups, emit| run.emit(groups, emit))
            .collect())
    }
}

impl Run {
    fn merge<'a>(
        &self,
        arrivals: &Arrivals<'_>,
        rows_of: impl Fn(usize) -> &'a [u32],
        lists: &mut Lists,
    ) -> Result<()> {
        let (mut merges, mut parts) = (Merges::default(), Vec::new());
        for list in 0..lists.keys().len() {
            for item in lists.items(list) {
                parts.push(Part {
                    start: split_session(lists.rows().row(item.row))?.0,
                    end: item.time,
                    origin: Origin::Stored(item.row),
                });
            }
            let arrived = |&row: &u32| Part {
                start: arrivals.starts[row as usize],
                end: arrivals.ends[row as usize],
                origin: Origin::Arrived(row),
            };
            parts.extend(rows_of(list).iter().map(arrived));
            parts.sort_by_key(|part| part.start);
            merges.add(list, &parts);
            parts.clear();
        }

        let states = self.merged_states(arrivals, lists, &merges)?;
        let states = self.operator.functions.codec.encode(&states, merges.sessions.len())?;
        let mut absorbed = vec![false; lists.rows().len()];
        for origin in &merges.parts {
            if let Origin::Stored(row) = origin {
                absorbed[*row] = true;
            }
        }
        let absorbed: usize =
            (0..lists.keys().len()).map(|list| lists.remove(list, |item| absorbed[item.row])).sum();
        let mut bytes = Vec::new();
        for (&(list, start, end), state) in merges.sessions.iter().zip(states.iter()) {
            bytes.clear();
            bytes.extend_from_slice(&start.to_le_bytes());
            bytes.extend_from_slice(state);
            lists.push(list, end, false, &bytes);
        }
        self.state.counters.added.add(merges.sessions.len());
        self.state.counters.replaced.add(absorbed);
        self.state.counters.updated.add(merges.sessions.len());
        Ok(())
    }

    /// Each row gets a partial state of its own, so that functions see a session's parts in order of time, as in Spark.
    fn merged_states(
        &self,
        arrivals: &Arrivals<'_>,
        lists: &Lists,
        merges: &Merges,
    ) -> Result<Vec<ArrayRef>> {
        let functions = &self.operator.functions;
        let arrived_count = merges.parts.iter().filter(|origin| matches!(origin, Origin::Arrived(_))).count();
        let (mut arrived, mut stored, mut order) = (Vec::new(), Vec::new(), Vec::new());
        for origin in &merges.parts {
            match *origin {
                Origin::Arrived(row) => {
                    order.push(arrived.len() as u32);
                    arrived.push(row);
                }
                Origin::Stored(row) => {
                    order.push((arrived_count + stored.len()) as u32);
                    stored.push(split_session(lists.rows().row(row))?.1);
                }
            }
        }
        let mut own = functions.start()?;
        let inputs = take_arrays(arrivals.inputs, &UInt32Array::from(arrived), None)?;
        own.update(&inputs, &Vec::from_iter(0..arrived_count), arrived_count)?;
        let order = UInt32Array::from(order);
        let both = own.into_states()?.into_iter().zip(functions.codec.decode(stored)?);
        let parts: Vec<_> =
            both.map(|(own, stored)| take(&concat_arrays(&[&own, &stored])?, &order, None)).try_collect()?;
        let mut merged = functions.start()?;
        merged.merge(&parts, &merges.session_of_part, merges.sessions.len())?;
        merged.into_states()
    }

    fn emit(&self, groups: Range<usize>, emit: &mut Emit<'_>) -> Result<()> {
        if self.operator.mode == OutputMode::Complete {
            return self.sessions.scan(groups, |sessions| emit(self.finalize(sessions)?));
        }
        self.state.counters.removal_micros.time(|| {
            self.sessions.expire(groups, self.state.watermark, |sessions| {
                self.state.counters.removed.add(sessions.len());
                emit(self.finalize(sessions)?)
            })
        })
    }

    fn finalize(&self, sessions: &[StoredRow<'_>]) -> Result<RecordBatch> {
        let SessionAggregate { keys, functions, schema, .. } = &*self.operator;
        let (starts, states): (Vec<_>, Vec<_>) =
            sessions.iter().map(|session| split_session(session.bytes)).try_collect()?;
        let ends = sessions.iter().map(|session| session.time).collect();
        let mut columns = vec![windows(schema.field(0).data_type(), starts, ends)?];
        columns.extend(keys.decode(sessions.iter().map(|session| session.key.bytes))?);
        columns.extend(functions.results(&functions.codec.decode(states)?, sessions.len())?);
        batch_of(schema, columns, sessions.len())
    }
}

impl Merges {
    /// Joins the parts of one key, sorted by start, wherever they overlap or touch.
    fn add(&mut self, list: usize, mut parts: &[Part]) {
        while let Some(first) = parts.first() {
            let mut end = first.end;
            let reaches = |part: &&Part| {
                let joins = part.start <= end;
                end = if joins { end.max(part.end) } else { end };
                joins
            };
            let session;
            (session, parts) = parts.split_at(parts.iter().take_while(reaches).count().max(1));
            if session.iter().any(|part| matches!(part.origin, Origin::Arrived(_))) {
                self.parts.extend(session.iter().map(|part| part.origin));
                self.session_of_part.resize(self.parts.len(), self.sessions.len());
                self.sessions.push((list, first.start, end));
            }
        }
    }
}

/// A stored session's start and states.
pub(crate) fn split_session(item: &[u8]) -> Result<(i64, &[u8])> {
    let (start, states) =
        item.split_first_chunk().ok_or_else(|| Error::internal("a stored session has no start"))?;
    Ok((i64::from_le_bytes(*start), states))
}

impl fmt::Display for SessionAggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Aggregate: {}", self.description)
    }
}
