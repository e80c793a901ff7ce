//! Joining two streams.
//!
//! Each side keeps its rows in a [`MatchTable`]. A batch first takes the left input, which meets the right side's
//! stored rows, then the right input, which meets the left side's stored and new rows. So each pair comes out once.
//! Last, rows that can no longer match leave the state, and an outer join emits those that never did.
//!
//! A stored row's time is the one that it expires by, and its mark says that it has matched.

mod probe;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{filter_record_batch, not, prep_null_mask_filter};
use arrow::datatypes::SchemaRef;
use itertools::{Itertools, izip};
use tailrace_checkpoint::state::{MatchTable, NEVER, RowCodec, Rows};
use tailrace_checkpoint::{Encoding, TableRecord};

use super::closing::latest_unmarked;
use super::expression::Evaluator;
use super::keyed::{JoinKeys, by_key_groups, in_chunks, running_ahead, timeless};
use super::watermark::expiry_times;
use super::{
    BATCH_ROWS, Batch, Expressions, Layout, OperatorState, StateSpec, Stateful, batch_of, column_record,
    field_record,
};
use crate::Result;
use crate::connector::{Emit, Split};
use crate::exec::Workers;
use probe::Probe;

/// The number of each side's first table, which is part of the stored format.
const FIRST_TABLES: [u8; 2] = [0, MatchTable::TABLES];
/// A batch of wide unmatched rows ends early.
const UNMATCHED_BYTES: usize = 8 << 20;

pub(crate) struct StreamJoin {
    /// The left side and the right.
    pub(crate) sides: [Side; 2],
    pub(crate) keys: JoinKeys,
    /// What is left of the condition that needs both sides: at most one expression, over `pair_schema`.
    pub(crate) condition: Expressions,
    /// The left side's columns, then the right side's.
    pub(crate) pair_schema: SchemaRef,
}

pub(crate) struct Side {
    pub(crate) role: Role,
    pub(crate) keys: Expressions,
    /// The part of the condition that this side alone decides: at most one expression.
    pub(crate) condition: Expressions,
    pub(crate) late_by: Option<usize>,
    pub(crate) expiry: Option<Expiry>,
    /// The indices of its columns, in the order in which they are stored.
    pub(crate) stored: Vec<usize>,
    pub(crate) codec: RowCodec,
    pub(crate) schema: SchemaRef,
    pub(crate) layout: Layout,
}

/// What becomes of a side's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Each comes out beside each of its matches.
    Matched,
    /// The same, and one with no match comes out beside nulls.
    Preserved,
    /// Each comes out once, at its first match. This is the left side of a semi join.
    Sought,
    /// They only show that the other side's have a match.
    Witness,
}

/// A row can no longer match once the watermark is `lag_millis` past its `time`.
pub(crate) struct Expiry {
    pub(crate) time: Expressions,
    pub(crate) lag_millis: i64,
}

struct Run {
    join: Arc<StreamJoin>,
    sides: [SideRun; 2],
    condition: Evaluator,
    state: OperatorState,
    workers: Workers,
}

struct SideRun {
    rows: MatchTable,
    keys: Evaluator,
    condition: Evaluator,
    time: Option<Evaluator>,
}

/// A chunk of one side's input, ready to be joined.
struct Chunk {
    /// What comes out for the rows that their own side's condition rules out.
    ruled_out: Option<RecordBatch>,
    probe: Probe,
}

impl StreamJoin {
    /// How far behind its input's watermark the rows that it emits may be.
    pub(crate) fn holds_back_millis(&self) -> i64 {
        self.sides.iter().flat_map(|side| &side.expiry).map(|expiry| expiry.lag_millis).fold(0, i64::max)
    }

    /// Rows of one side beside rows of the other.
    fn side_by_side(
        &self,
        side: usize,
        own: Vec<ArrayRef>,
        other: Vec<ArrayRef>,
        count: usize,
    ) -> Result<RecordBatch> {
        batch_of(&self.pair_schema, if side == 0 { [own, other] } else { [other, own] }.concat(), count)
    }

    fn beside_nulls(&self, side: usize, rows: &RecordBatch) -> Result<RecordBatch> {
        let nulls = self.sides[1 - side]
            .schema
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), rows.num_rows()));
        self.side_by_side(side, rows.columns().to_vec(), nulls.collect(), rows.num_rows())
    }
}

impl Side {
    fn decode<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u8]>) -> Result<RecordBatch> {
        let count = rows.len();
        let columns = self.stored.iter().zip(self.codec.decode(rows)?).sorted_by_key(|(index, _)| **index);
        batch_of(&self.schema, columns.map(|(_, column)| column).collect(), count)
    }
}

impl Stateful for StreamJoin {
    fn spec(&self) -> StateSpec {
        let kept = |side: &Side| {
            side.expiry
                .as_ref()
                .map(|it| format!("until the watermark is {}s past {}", it.lag_millis as f64 / 1e3, it.time))
        };
        let [left, right] = self.sides.each_ref().map(kept);
        let mut layout: Layout = self.sides.iter().flat_map(|side| side.layout.clone()).collect();
        layout.insert("join type".into(), vec![self.kind().into()]);
        let key = self.keys.codec.types().iter().enumerate();
        let key =
            key.map(|(index, data_type)| column_record(&format!("field{index}"), data_type)).collect_vec();
        let tables = izip!(&self.sides, ["left", "right"], FIRST_TABLES).map(|(side, name, number)| {
            let value = side.stored.iter().map(|&index| field_record(&side.schema.fields()[index])).collect();
            TableRecord { name: name.into(), number, encoding: Encoding::Matches, key: key.clone(), value }
        });
        StateSpec {
            tables: tables.collect(),
            name: "symmetricHashJoin",
            layout,
            follows_watermark: left.is_some() || right.is_some(),
            bound: left
                .zip(right)
                .map(|(left, right)| format!("keeps a left row {left}, and a right row {right}")),
        }
    }

    fn awaits_watermark(&self, state: &OperatorState) -> Result<bool> {
        let has_due = |found, first| Ok(found || state.match_table(first)?.has_due(NEVER - 1)?);
        FIRST_TABLES.into_iter().try_fold(false, has_due)
    }

    fn closing_time(&self, state: &OperatorState) -> Result<Option<i64>> {
        let mut latest = None;
        for (side, first_table) in self.sides.iter().zip(FIRST_TABLES) {
            if let (Role::Preserved, Some(expiry)) = (side.role, &side.expiry) {
                let time = latest_unmarked(|visit| state.match_table(first_table)?.scan(visit))?;
                latest =
                    latest.max(time.map(|time| time.saturating_add(expiry.lag_millis.saturating_mul(1000))));
            }
        }
        Ok(latest)
    }

    fn run(
        self: Arc<Self>,
        inputs: Vec<Vec<Split>>,
        batch: &mut Batch<'_>,
        state: OperatorState,
    ) -> Result<Vec<Split>> {
        let mut side_run = |number: usize| -> Result<_> {
            let side = &self.sides[number];
            let time = side.expiry.as_ref().map(|expiry| expiry.time.for_split(batch)).transpose()?;
            Ok(SideRun {
                rows: state.match_table(FIRST_TABLES[number])?,
                keys: side.keys.for_split(batch)?,
                condition: side.condition.for_split(batch)?,
                time,
            })
        };
        let sides = [side_run(0)?, side_run(1)?];
        let run = Arc::new(Run {
            sides,
            condition: self.condition.for_split(batch)?,
            join: self,
            state,
            workers: batch.workers,
        });
        let joined = Split::new(move |emit| {
            let prepare = |send: &mut dyn FnMut(Chunk) -> Result<()>| {
                inputs.into_iter().enumerate().try_for_each(|(side, splits)| {
                    let on_time = |split| run.state.without_late_rows(split, run.join.sides[side].late_by, 0);
                    let splits = splits.into_iter().map(on_time).collect();
                    in_chunks(run.workers, splits, |rows| send(run.prepare(side, rows)?))
                })
            };
            run.workers
                .pipeline(prepare, |chunk| run.state.counters.update_micros.time(|| run.add(chunk, emit)))?;
            let (workers, stored) = (run.workers, run.state.counters.rows());
            let evictions = [0, 1].map(|side| {
                let run = run.clone();
                by_key_groups(workers, stored, move |groups, emit| {
                    run.state.counters.removal_micros.time(|| run.evict(side, groups, emit))
                })
            });
            workers.in_order(evictions.into_iter().flatten().collect(), emit)
        });
        Ok(vec![running_ahead(batch.workers, joined)])
    }
}

impl Run {
    /// The work on a chunk that needs no state.
    fn prepare(self: &Arc<Self>, side: usize, mut rows: RecordBatch) -> Result<Chunk> {
        let (spec, own, mut ruled_out) = (&self.join.sides[side], &self.sides[side], None);
        if !spec.condition.is_empty() {
            let holds = own.condition.condition(&rows)?;
            let holds = if holds.nulls().is_some() { prep_null_mask_filter(&holds) } else { holds };
            if spec.role == Role::Preserved {
                ruled_out = Some(self.join.beside_nulls(side, &filter_record_batch(&rows, &not(&holds)?)?)?);
            }
            rows = filter_record_batch(&rows, &holds)?;
        }
        let count = rows.num_rows();
        let keys = own.keys.columns(&rows)?;
        let (keys, usable) =
            (self.join.keys.codec.encode(&keys, count)?, self.join.keys.usable(&keys, count));
        let times = match own
            .time
            .as_ref()
            .map(|time| time.columns(&rows))
            .transpose()?
            .and_then(|mut columns| columns.pop())
        {
            Some(column) => expiry_times(&column)?,
            None => vec![NEVER; count],
        };
        let encoded = spec
            .codec
            .encode(&spec.stored.iter().map(|&index| rows.column(index).clone()).collect_vec(), count)?;
        let probe = Probe { run: self.clone(), side, rows, keys: timeless(keys), usable, times, encoded };
        Ok(Chunk { ruled_out, probe })
    }

    /// Joins a chunk to the other side's stored rows, and stores it.
    fn add(&self, Chunk { ruled_out, probe }: Chunk, emit: &mut Emit<'_>) -> Result<()> {
        ruled_out.into_iter().try_for_each(&mut *emit)?;
        let count = probe.rows.num_rows();
        self.workers.in_order(
            by_key_groups(self.workers, count as u64, move |groups, emit| probe.run(&groups, emit)).collect(),
            emit,
        )
    }

    fn evict(&self, side: usize, groups: Range<usize>, emit: &mut Emit<'_>) -> Result<()> {
        let spec = &self.join.sides[side];
        let Some(expiry) = &spec.expiry else { return Ok(()) };
        let through =
            self.state.watermark.saturating_sub(expiry.lag_millis.saturating_mul(1000)).min(NEVER - 1);
        let mut flush = |rows: &mut Rows| {
            let rows = std::mem::take(rows);
            emit(self.join.beside_nulls(side, &spec.decode(rows.iter())?)?)
        };
        let mut unmatched = Rows::default();
        let removed = self.sides[side].rows.expire(groups, through, |row| {
            if spec.role == Role::Preserved {
                unmatched.push(row);
            }
            let is_full = unmatched.len() >= BATCH_ROWS || unmatched.size() >= UNMATCHED_BYTES;
            if is_full { flush(&mut unmatched) } else { Ok(()) }
        })?;
        self.state.counters.removed.add(removed);
        if unmatched.is_empty() { Ok(()) } else { flush(&mut unmatched) }
    }
}

impl StreamJoin {
    fn kind(&self) -> &'static str {
        match self.sides.each_ref().map(|side| side.role) {
            [Role::Preserved, Role::Preserved] => "full outer",
            [Role::Preserved, _] => "left outer",
            [_, Role::Preserved] => "right outer",
            [Role::Sought, _] => "left semi",
            _ => "inner",
        }
    }
}

impl fmt::Display for StreamJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [left, right] = &self.sides;
        write!(f, "StreamJoin: {}, ({}) = ({})", self.kind(), left.keys, right.keys)?;
        let mut conditions =
            [&left.condition, &right.condition, &self.condition].into_iter().filter(|it| !it.is_empty());
        conditions.try_for_each(|condition| write!(f, " and {condition}"))
    }
}
