//! The windowed aggregate against a model too plain to be wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tailrace::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use tailrace::{MemoryStream, OutputMode, Session};

use super::support::{Recorder, Scratch, unordered};

/// A time in seconds, a key and a value.
type Row = (Option<i64>, Option<i64>, Option<i64>);

#[derive(Clone, Debug)]
struct Round {
    rows: Vec<Row>,
    /// The rows arrive in pieces of this many.
    piece: usize,
    threads: usize,
    memory: usize,
}

#[derive(Clone, Copy, Debug)]
struct Shape {
    duration: i64,
    slide: i64,
    delay: i64,
    mode: OutputMode,
    /// `collect_list` shows the order of rows, and makes a sliding window take the other path.
    collects: bool,
}

#[derive(Default)]
struct Model {
    /// The values of each window end and key, in their order of arrival.
    groups: BTreeMap<(i64, Option<i64>), Vec<Option<i64>>>,
    late: i64,
    watermark: i64,
}

impl Model {
    fn batch(&mut self, shape: Shape, rows: &[Row]) -> Vec<Value> {
        let complete = shape.mode == OutputMode::Complete;
        let mut touched = Vec::new();
        for &(time, key, value) in rows {
            let starts = (-30..100).map(|n| n * shape.slide);
            for end in starts
                .filter(|&start| time.is_some_and(|time| start <= time && time < start + shape.duration))
            {
                let group = (end + shape.duration, key);
                if complete || group.0 > self.late {
                    self.groups.entry(group).or_default().push(value);
                    touched.push(group);
                }
            }
        }
        let emitted = self.groups.iter().filter(|(group, _)| match shape.mode {
            OutputMode::Append => group.0 <= self.watermark,
            OutputMode::Update => touched.contains(group),
            OutputMode::Complete => true,
        });
        let output = emitted.map(|((end, key), values)| {
            let present = Vec::from_iter(values.iter().flatten().copied());
            let total = present.iter().copied().reduce(|a, b| a + b);
            let all = Some(&present).filter(|_| shape.collects);
            json!({
                "e": end, "k": key, "n": values.len(), "total": total, "hi": present.iter().max(), "vs": all,
                "millionths": total.map(|total| total * 100_000),
            })
        });
        let output = output.collect();
        self.groups.retain(|group, _| complete || group.0 > self.watermark);
        self.late = self.watermark;
        self.watermark =
            rows.iter().filter_map(|row| row.0).map(|time| time - shape.delay).fold(self.watermark, i64::max);
        output
    }
}

fn batch_of(rows: &[Row]) -> RecordBatch {
    let column =
        |pick: fn(&Row) -> Option<i64>| Arc::new(rows.iter().map(pick).collect::<Int64Array>()) as ArrayRef;
    let columns = [
        ("t", column(|row| row.0), true),
        ("k", column(|row| row.1), true),
        ("v", column(|row| row.2), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

fn shapes() -> impl Strategy<Value = Shape> {
    let modes = prop::sample::select(vec![OutputMode::Append, OutputMode::Update, OutputMode::Complete]);
    let grids = prop::sample::select(vec![(5, 5), (10, 5), (7, 3)]);
    (grids, 0..15_i64, modes, any::<bool>()).prop_map(|((duration, slide), delay, mode, collects)| Shape {
        duration,
        slide,
        delay,
        mode,
        collects,
    })
}

fn rounds() -> impl Strategy<Value = Vec<Round>> {
    let mostly = |range| prop::option::weighted(0.85, range);
    let rows = prop::collection::vec((mostly(-8..22_i64), mostly(0..5), mostly(-9..9)), 1..40);
    let round = (rows, 1..20_usize, 1..5_usize, prop::sample::select(vec![1, 20_000, 1 << 30]));
    prop::collection::vec(round, 1..7).prop_map(|rounds| {
        let later = |(number, (rows, piece, threads, memory)): (i64, (Vec<Row>, _, _, _))| {
            let rows =
                rows.into_iter().map(|(time, key, value)| (time.map(|time| time + 8 * number), key, value));
            Round { rows: rows.collect(), piece, threads, memory }
        };
        (0..).zip(rounds).map(later).collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn windows_equal_the_model_for_any_threads_memory_and_restarts(shape in shapes(), rounds in rounds()) {
        let Shape { duration, slide, delay, mode, collects } = shape;
        let (scratch, session, mut model) = (Scratch::new(), Session::new().unwrap(), Model::default());
        let input = MemoryStream::new("t BIGINT, k BIGINT, v BIGINT").unwrap();
        session.register_table("input", Arc::new(input.clone())).unwrap();
        session.set("spark.sql.streaming.stateStore.minDeltasForSnapshot", 3).unwrap();
        let list = if collects { "collect_list(v)" } else { "NULL" };
        // The order of a float sum is free, so it is compared to six places.
        let frame = session.sql(&format!(
            "SELECT CAST(window.end AS BIGINT) AS e, k, count(*) AS n, sum(v) AS total, max(v) AS hi, {list} AS vs, \
             CAST(round(sum(v * 0.1D) * 1e6) AS BIGINT) AS millionths \
             FROM STREAM input WATERMARK timestamp_seconds(t) AS ts DELAY OF INTERVAL {delay} SECONDS \
             GROUP BY window(ts, '{duration} seconds', '{slide} seconds'), k"
        )).unwrap();

        for round in rounds {
            session.set("tailrace.threads", round.threads).unwrap();
            session.set("tailrace.state.memory", round.memory).unwrap();
            round.rows.chunks(round.piece).for_each(|piece| input.add(batch_of(piece)).unwrap());
            let mut expected = vec![unordered(&model.batch(shape, &round.rows))];
            if mode != OutputMode::Complete && model.watermark > model.late {
                expected.push(unordered(&model.batch(shape, &[])));
            }
            let written = Recorder::run(scratch.drain(&frame).output_mode(mode)).unwrap();
            prop_assert_eq!(Vec::from_iter(written.iter().map(|(_, rows)| unordered(rows))), expected);
        }
    }
}
