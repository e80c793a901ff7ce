//! Processors: their variables, timers and initial state, across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use chrono::{DateTime, Utc};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailrace::functions::{col, expr, window};
use tailrace::processor::{Context, ListState, MapState, Processor, TimeMode, Transform, ValueState};
use tailrace::{DataFrame, Environment, ErrorKind, Result, Session};

use super::support::{Recorder, Scratch, files_below, unordered};

const SECOND: i64 = 1_000_000;
const SCHEMA: &str = "ts TIMESTAMP, k STRING, v BIGINT";

#[derive(Deserialize)]
struct Event {
    ts: i64,
    v: i64,
}

fn events(rows: &[(i64, &str, i64)]) -> Vec<Value> {
    rows.iter().map(|(ts, k, v)| json!({"ts": ts, "k": k, "v": v})).collect()
}

/// The rows of each batch of one run.
fn drain(scratch: &Scratch, frame: &DataFrame) -> Result<Vec<Vec<Value>>> {
    Ok(Recorder::run(scratch.drain(frame))?.into_iter().map(|(_, rows)| rows).collect())
}

/// Keeps a total, a list and a count of each value. A negative value clears the list and uncounts its opposite.
struct Tally(Duration);

#[derive(Serialize)]
struct Tallied {
    k: String,
    total: i64,
    list: Vec<i64>,
    counts: Vec<i64>,
}

impl Tally {
    fn total(&self) -> ValueState<i64> {
        ValueState::new("same name").with_ttl(self.0)
    }

    fn transform(ttl: Duration) -> Transform<Self> {
        Transform::new(Self(ttl), "k STRING, total BIGINT, list ARRAY<BIGINT>, counts ARRAY<BIGINT>")
    }
}

impl Processor for Tally {
    type Key = String;
    type Input = Event;
    type Output = Tallied;

    fn on_rows(&self, key: &String, rows: Vec<Event>, context: &mut Context<'_, Tallied>) -> Result<()> {
        let (list, counts) = (
            ListState::new("same name").with_ttl(self.0),
            MapState::<i64, i64>::new("same name").with_ttl(self.0),
        );
        for Event { v, .. } in rows {
            self.total().set(context, &(self.total().get(context)?.unwrap_or(0) + v))?;
            if v < 0 {
                list.clear(context)?;
                counts.remove(context, &-v)?;
            } else {
                list.push(context, &v)?;
                counts.insert(context, &v, &(counts.get(context, &v)?.unwrap_or(0) + 1))?;
            }
        }
        let counts = counts.entries(context)?.into_iter().flat_map(|(value, count)| [value, count]).collect();
        context.emit(Tallied {
            k: key.clone(),
            total: self.total().get(context)?.unwrap_or(0),
            list: list.get(context)?,
            counts,
        });
        Ok(())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn variables_equal_plain_collections_for_any_threads_memory_and_restarts(
        rounds in prop::collection::vec((
            prop::collection::vec((prop::sample::select(vec!["a", "b", "c"]), prop_oneof![200 => 0..9_i64, 1 => -9..0_i64]), 1..400),
            1..4_usize,
            prop::sample::select(vec![1, 1 << 30]),
        ), 1..5)
    ) {
        let (scratch, session) = (Scratch::new(), Session::new().unwrap());
        session.set("spark.sql.streaming.stateStore.minDeltasForSnapshot", 2).unwrap();
        let tallies = scratch.stream(&session, "in", SCHEMA).group_by(["k"]).transform_with_state(Tally::transform(Duration::MAX)).unwrap();
        let mut model = BTreeMap::<&str, (i64, Vec<i64>, BTreeMap<i64, i64>)>::new();
        for (rows, threads, memory) in rounds {
            session.set("tailrace.threads", threads).unwrap();
            session.set("tailrace.state.memory", memory).unwrap();
            scratch.land("in", &events(&Vec::from_iter(rows.iter().map(|&(k, v)| (0, k, v)))));
            let mut expected = BTreeMap::new();
            for (k, v) in rows {
                let (total, list, counts) = model.entry(k).or_default();
                *total += v;
                if v < 0 {
                    list.clear();
                    counts.remove(&-v);
                } else {
                    list.push(v);
                    *counts.entry(v).or_default() += 1;
                }
                let counts = Vec::from_iter(counts.iter().flat_map(|(value, count)| [*value, *count]));
                expected.insert(k, json!({"k": k, "total": total, "list": list, "counts": counts}));
            }
            prop_assert_eq!(unordered(&drain(&scratch, &tallies).unwrap().concat()), unordered(&Vec::from_iter(expected.into_values())));
        }
    }
}

/// A session whose clock is set by hand, in seconds.
fn session_with_clock() -> (Session, impl Fn(i64)) {
    let now = Arc::new(AtomicI64::new(0));
    let clock = now.clone();
    let session =
        Session::with_environment(Environment::default().with_clock(move || clock.load(Relaxed))).unwrap();
    (session, move |seconds| now.store(seconds * SECOND, Relaxed))
}

#[test]
fn each_value_vanishes_its_time_to_live_after_it_was_written() {
    let (scratch, (session, set_clock)) = (Scratch::new(), session_with_clock());
    let tallies = scratch
        .stream(&session, "in", SCHEMA)
        .group_by(["k"])
        .transform_with_state(Tally::transform(Duration::from_secs(10)))
        .unwrap();
    let add = |now, key, value| {
        set_clock(now);
        scratch.land("in", &events(&[(0, key, value)]));
        let recorder = Recorder::default();
        let query = recorder.attach(scratch.drain(&tallies)).start(None).unwrap();
        query.await_termination().unwrap();
        (
            recorder.take().remove(0).1.remove(0),
            query.last_progress().unwrap().state_operators[0].num_rows_total,
        )
    };
    add(0, "a", 1);
    assert_eq!(add(9, "a", 2), (json!({"k": "a", "total": 3, "list": [1, 2], "counts": [1, 1, 2, 1]}), 5));
    assert_eq!(add(10, "a", 3), (json!({"k": "a", "total": 6, "list": [2, 3], "counts": [2, 1, 3, 1]}), 5));
    assert_eq!(add(20, "b", 4).1, 3, "all of a's state has gone, though a had no row");
}

#[test]
fn the_initial_state_is_loaded_once_and_before_the_first_rows() {
    #[derive(Deserialize)]
    struct Balance {
        amount: i64,
    }
    let (scratch, session) = (Scratch::new(), Session::new().unwrap());
    let balances = session
        .sql("SELECT * FROM VALUES ('a', 100), ('b', 200) AS t(name, amount)")
        .unwrap()
        .group_by(["name"]);
    let load = |_: &String, row: Balance, context: &mut Context<'_, Tallied>| {
        Tally(Duration::MAX).total().set(context, &row.amount)
    };
    let transform = Tally::transform(Duration::MAX).initial_state(balances, load);
    let totals = scratch
        .stream(&session, "in", SCHEMA)
        .group_by(["k"])
        .transform_with_state(transform)
        .unwrap()
        .select(["total"])
        .unwrap();
    for (key, expected) in [("a", 101), ("a", 102), ("b", 201)] {
        scratch.land("in", &events(&[(0, key, 1)]));
        assert_eq!(drain(&scratch, &totals).unwrap(), [[json!({"total": expected})]]);
    }
}

/// Reports a key ten seconds after its last row, by event time or by the clock.
struct Silence(TimeMode);

#[derive(Serialize)]
struct Alert {
    k: String,
    at: i64,
}

impl Processor for Silence {
    type Key = (String,);
    type Input = Event;
    type Output = Alert;

    fn on_rows(&self, _: &(String,), rows: Vec<Event>, context: &mut Context<'_, Alert>) -> Result<()> {
        let last = if self.0 == TimeMode::EventTime {
            rows.iter().map(|row| row.ts).max().unwrap()
        } else {
            context.now_micros()
        };
        context.timers().into_iter().for_each(|timer| context.delete_timer(timer));
        context.set_timer(last + 10 * SECOND)
    }

    fn on_timer(&self, (key,): &(String,), timer: i64, context: &mut Context<'_, Alert>) -> Result<()> {
        context.emit(Alert { k: key.clone(), at: timer });
        Ok(())
    }
}

fn silence(mode: TimeMode) -> Transform<Silence> {
    Transform::new(Silence(mode), "k STRING, at TIMESTAMP").time_mode(mode)
}

#[test]
fn a_timer_of_the_clock_runs_a_batch_when_it_is_due_and_none_before() {
    let (scratch, (session, set_clock)) = (Scratch::new(), session_with_clock());
    let alerts = scratch
        .stream(&session, "in", SCHEMA)
        .group_by(["k"])
        .transform_with_state(silence(TimeMode::ProcessingTime))
        .unwrap();
    for now in [0, 5] {
        set_clock(now);
        scratch.land("in", &events(&[(0, "a", 0)]));
        assert_eq!(drain(&scratch, &alerts).unwrap(), [Vec::<Value>::new()]);
    }
    let run_at = |now| {
        set_clock(now);
        drain(&scratch, &alerts).unwrap()
    };
    assert!(run_at(14).is_empty());
    assert_eq!(run_at(15), [[json!({"k": "a", "at": "1970-01-01T00:00:15.000000Z"})]]);
    assert!(run_at(99).is_empty());
}

#[test]
fn timers_of_event_time_follow_the_watermark_and_feed_a_window() {
    let (scratch, session) = (Scratch::new(), Session::new().unwrap());
    let input = scratch.stream(&session, "in", SCHEMA).with_watermark("ts", "0 seconds").unwrap();
    let alerts = input
        .group_by(["k"])
        .transform_with_state(silence(TimeMode::EventTime).event_time_column("at"))
        .unwrap();
    let grouped =
        alerts.group_by([window("at", "20 seconds")]).agg([expr("array_sort(collect_list(k)) AS keys")]);
    let silent = grouped.unwrap().select(["keys"]).unwrap();
    let add = |rows: &[_]| {
        scratch.land("in", &events(rows));
        drain(&scratch, &silent).unwrap().concat()
    };
    assert!(add(&[(1, "a", 0), (2, "b", 0), (3, "c", 0), (11, "c", 0)]).is_empty());
    assert_eq!(add(&[(4, "late", 0), (20, "d", 0)]), [json!({"keys": ["a", "b"]})]);
    assert_eq!(add(&[(40, "e", 0)]), [json!({"keys": ["c", "d"]})]);
}

#[test]
fn idle_input_fires_a_timer_of_event_time_that_is_all_the_state() {
    let (scratch, (session, set_clock)) = (Scratch::new(), session_with_clock());
    let input = scratch.stream(&session, "in", SCHEMA).with_watermark("ts", "0 seconds").unwrap();
    let alerts = input.group_by(["k"]).transform_with_state(silence(TimeMode::EventTime)).unwrap();
    let run_at = |now| {
        set_clock(now);
        let batches = Recorder::run(scratch.drain(&alerts).idle_after(Duration::from_secs(60))).unwrap();
        Vec::from_iter(batches.into_iter().map(|(_, rows)| rows))
    };
    scratch.land("in", &events(&[(1, "a", 0)]));
    assert!(run_at(0).concat().is_empty());
    assert_eq!(run_at(60), [[json!({"k": "a", "at": "1970-01-01T00:00:11.000000Z"})]]);
    assert!(run_at(600).is_empty());
}

#[test]
fn a_late_row_goes_to_the_rejects_table_as_it_came_and_not_to_the_processor() {
    let (scratch, session) = (Scratch::new(), Session::new().unwrap());
    let input = scratch.stream(&session, "in", SCHEMA).with_watermark("ts", "0 seconds").unwrap();
    let alerts =
        input.group_by([expr("upper(k) AS k")]).transform_with_state(silence(TimeMode::EventTime)).unwrap();
    let add = |rows: &[_]| {
        scratch.land("in", &events(rows));
        let writer = scratch.drain(&alerts.select(["k"]).unwrap()).rejects_table(scratch.path("rejects"));
        Vec::from_iter(Recorder::run(writer).unwrap().into_iter().flat_map(|(_, rows)| rows))
    };
    assert!(add(&[(20, "a", 1)]).is_empty());
    assert_eq!(add(&[(20, "late", 2), (30, "b", 3)]), [json!({"k": "A"})]);
    let record = r#"{"ts":"1970-01-01T00:00:20.000000Z","k":"late","v":2}"#;
    assert_eq!(
        scratch.select("rejects", "SELECT batch_id, reason, record FROM t"),
        [json!({"batch_id": 2, "reason": "late", "record": record})]
    );
}

/// Gives each row back.
struct Echo;

#[derive(Deserialize, Serialize)]
struct Rich {
    at: DateTime<Utc>,
    day: chrono::NaiveDate,
    price: String,
    ratio: f64,
    tags: Vec<Option<String>>,
    sizes: BTreeMap<String, i32>,
    who: Option<Who>,
}

#[derive(Deserialize, Serialize)]
struct Who {
    adult: bool,
}

impl Processor for Echo {
    type Key = ();
    type Input = Rich;
    type Output = Rich;

    fn on_rows(&self, (): &(), rows: Vec<Rich>, context: &mut Context<'_, Rich>) -> Result<()> {
        rows.into_iter().for_each(|row| context.emit(row));
        Ok(())
    }
}

#[test]
fn rows_of_every_kind_pass_through_a_processors_types() {
    let schema = "at TIMESTAMP, day DATE, price DECIMAL(20, 2), ratio DOUBLE, tags ARRAY<STRING>, sizes MAP<STRING, INT>, who STRUCT<adult: BOOLEAN>";
    let row = |who| {
        json!({"at": "2024-02-29T01:02:03.000004Z", "day": "2024-02-29", "price": "123456789012345678.91", "ratio": 0.1,
               "tags": ["x", null], "sizes": {"m": 2}, "who": who})
    };
    let (scratch, session, rows) =
        (Scratch::new(), Session::new().unwrap(), [row(json!({"adult": true})), row(Value::Null)]);
    scratch.land("in", &rows);
    let echoed = scratch
        .stream(&session, "in", schema)
        .group_by([col("day")])
        .transform_with_state(Transform::new(Echo, schema))
        .unwrap();
    assert_eq!(drain(&scratch, &echoed).unwrap(), [rows]);
}

#[test]
fn mistakes_are_named_and_commit_nothing() {
    let failure = |row: Value, transform: Transform<Silence>| {
        let (scratch, session) = (Scratch::new(), Session::new().unwrap());
        scratch.land("in", &[row]);
        let alerts =
            scratch.stream(&session, "in", SCHEMA).group_by(["k"]).transform_with_state(transform).unwrap();
        let error = drain(&scratch, &alerts).unwrap_err();
        assert!(files_below(&scratch.path("")).iter().all(|file| !file.ends_with("commits/0")));
        (error.kind(), error.to_string())
    };
    let good = || json!({"ts": 1, "k": "a", "v": 1});
    for ((kind, message), expected_kind, named) in [
        (
            failure(json!({"ts": 1, "k": "a"}), silence(TimeMode::ProcessingTime)),
            ErrorKind::Data,
            "use an Option",
        ),
        (failure(good(), silence(TimeMode::None)), ErrorKind::Invalid, "no time mode"),
        (failure(good(), silence(TimeMode::EventTime)), ErrorKind::Invalid, "with_watermark"),
        (
            failure(good(), silence(TimeMode::ProcessingTime).event_time_column("at")),
            ErrorKind::Invalid,
            "TimeMode::EventTime",
        ),
    ] {
        assert!(kind == expected_kind && message.contains(named), "{kind:?}: {message}");
    }
}

#[test]
fn no_view_keeps_its_session_alive() {
    let held = Arc::new(0);
    let in_clock = held.clone();
    let session = Session::with_environment(Environment::default().with_clock(move || *in_clock));
    let rows = session.unwrap().read_stream().format("rate").load(None).unwrap();
    rows.create_or_replace_temp_view("rate");
    let frame = rows.session().sql("SELECT 'a' AS k, value AS v, `timestamp` AS ts FROM rate").unwrap();
    let alerts = frame.group_by(["k"]).transform_with_state(silence(TimeMode::ProcessingTime));
    alerts.unwrap().create_or_replace_temp_view("alerts");
    drop((rows, frame));
    assert_eq!(Arc::strong_count(&held), 1);
}
