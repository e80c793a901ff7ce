//! Reading a query's state as a table.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use tailrace::processor::{Context, ListState, MapState, Processor, TimeMode, Transform, ValueState};
use tailrace::{DataFrame, Environment, ErrorKind, OutputMode, Result, Session};

use super::support::{Recorder, Scratch, files_below, rows, unordered};

const SNAPSHOT_INTERVAL: &str = "spark.sql.streaming.stateStore.minDeltasForSnapshot";

/// The view `events`, and the checkpoint of one query over it.
struct Fixture {
    scratch: Scratch,
    session: Session,
}

impl Fixture {
    fn new() -> Self {
        let session = Session::with_environment(Environment::default().with_spawner(|job| job())).unwrap();
        let scratch = Scratch::new();
        let events = scratch.stream(&session, "events", "ts TIMESTAMP, k STRING, v INT");
        events.with_watermark("ts", "1 minute").unwrap().create_or_replace_temp_view("events");
        scratch.land(
            "events",
            &[(1, "a", 1), (3, "a", 2), (12, "b", 4)].map(|(ts, k, v)| json!({"ts": ts, "k": k, "v": v})),
        );
        Self { scratch, session }
    }

    fn after(query: &str, mode: OutputMode) -> Self {
        let fixture = Self::new();
        fixture.run(&fixture.session.sql(query).unwrap(), mode);
        fixture
    }

    fn run(&self, frame: &DataFrame, mode: OutputMode) {
        Recorder::run(self.scratch.drain(frame).output_mode(mode)).unwrap();
    }

    fn state(&self, columns: &str, options: &str) -> Result<DataFrame> {
        let checkpoint = self.scratch.path("checkpoint");
        self.session
            .sql(&format!("SELECT {columns} FROM read_statestore('{}'{options})", checkpoint.display()))
    }

    #[track_caller]
    fn expect(&self, columns: &str, options: &str, expected: &[Value]) {
        assert_eq!(unordered(&rows(&self.state(columns, options).unwrap())), unordered(expected));
    }
}

fn at(second: u8) -> String {
    format!("1970-01-01T00:00:{second:02}.000000Z")
}

#[test]
fn an_aggregate_shows_its_keys_and_partial_states() {
    let query = "SELECT count(*), avg(v) FROM events GROUP BY k, window(ts, '10 seconds')";
    let group = |k, start, sum, count| {
        json!({
            "key": {"window": {"start": at(start), "end": at(start + 10)}, "k": k},
            "value": {"avg(v)[sum]": sum, "avg(v)[count]": count, "count(1)": count},
        })
    };
    let fixture = Fixture::after(query, OutputMode::Append);
    fixture.expect("key, value", "", &[group("a", 0, 3.0, 2), group("b", 10, 4.0, 1)]);
    fixture.expect(
        "count(*) AS n, every(partition_id BETWEEN 0 AND 63) AS fits",
        "",
        &[json!({"n": 2, "fits": true})],
    );
}

#[test]
fn every_kind_of_partial_state_can_be_read_with_no_key() {
    let query = "SELECT max(ts), sum(CAST(v AS DECIMAL(38, 2))), avg(CAST(v AS DECIMAL(30, 2))), stddev(v), \
        first(k), max_by(k, v), collect_list(struct(k, v)), collect_set(k), bool_or(v > 1), count_if(v > 1) FROM events";
    let state = rows(&Fixture::after(query, OutputMode::Complete).state("*", "").unwrap());
    assert_eq!(
        (state.len(), &state[0]["key"], &state[0]["value"]["max(ts)"]),
        (1, &json!({}), &json!(at(12)))
    );
}

#[test]
fn sessions_show_their_bounds() {
    let query = "SELECT sum(v) FROM events GROUP BY k, session_window(ts, '5 seconds')";
    let session = |k, start, end, sum| {
        json!({
            "key": {"k": k, "sessionStartTime": at(start)},
            "value": {"session_window": {"start": at(start), "end": at(end)}, "sum(v)": sum},
        })
    };
    Fixture::after(query, OutputMode::Append).expect(
        "key, value",
        "",
        &[session("a", 1, 8, 3), session("b", 12, 17, 4)],
    );
}

#[test]
fn each_operator_of_a_chain_has_its_own_table() {
    let fixture = Fixture::new();
    let events = fixture.session.table("events").unwrap();
    let chain = events.drop_duplicates(["v"]).unwrap().drop_duplicates_within_watermark(["k"]).unwrap();
    fixture.run(&chain.limit(10).unwrap(), OutputMode::Append);
    fixture.expect("key, value", "", &[1, 2, 4].map(|v| json!({"key": {"v": v}, "value": {}})));
    let expiries =
        [("a", 61_000_000), ("b", 72_000_000)].map(|(k, at)| json!({"k": k, "expiresAtMicros": at}));
    fixture.expect("key.*, value.*", ", operatorId => 1", &expiries);
    fixture.expect("value.*", ", OPERATORID => 1 + 1", &[json!({"value": 2})]);
}

#[test]
fn a_join_shows_one_side_at_a_time() {
    let query = "SELECT * FROM (SELECT v, k FROM events WHERE v < 4) JOIN (SELECT k, -v AS w FROM events WHERE v > 1) USING (k)";
    let fixture = Fixture::after(query, OutputMode::Append);
    let left = [1, 2].map(|v| json!({"field0": "a", "k": "a", "v": v}));
    fixture.expect("key.*, value.*", ", joinSide => 'left'", &left);
    let reader = fixture.session.read().format("statestore").option("joinSide", "RIGHT");
    let right = reader.load(fixture.scratch.path("checkpoint")).unwrap().select(["value.w"]).unwrap();
    assert_eq!(unordered(&rows(&right)), unordered(&[json!({"w": -2}), json!({"w": -4})]));
    assert!(fixture.state("*", "").unwrap_err().to_string().contains("set joinSide"));
}

struct Remember;

impl Processor for Remember {
    type Key = String;
    type Input = (i64, String, i32);
    type Output = ();

    fn on_rows(&self, _: &String, rows: Vec<Self::Input>, context: &mut Context<'_, ()>) -> Result<()> {
        for (time, key, value) in rows {
            ValueState::new("last").set(context, &(key, value))?;
            ListState::new("all").push(context, &value)?;
            MapState::new("times").insert(context, &value, &time)?;
            context.set_timer(time)?;
        }
        Ok(())
    }
}

#[test]
fn custom_state_shows_its_variables_as_json_and_its_timers() {
    let fixture = Fixture::new();
    let transform = Transform::new(Remember, "unused INT").time_mode(TimeMode::EventTime);
    let grouped = fixture.session.table("events").unwrap().group_by(["k"]);
    fixture.run(&grouped.transform_with_state(transform).unwrap(), OutputMode::Append);
    fixture.expect("count(*) AS n", "", &[json!({"n": 8})]);
    let last = |k, text| json!({"k": k, "variable": "last", "kind": "value", "map_key": null, "json": text, "expires_at": null});
    fixture.expect(
        "key.*, value.*",
        ", stateVarName => 'last'",
        &[last("a", r#"["a",2]"#), last("b", r#"["b",4]"#)],
    );
    fixture.expect(
        "value.json",
        ", stateVarName => 'all'",
        &["1", "2", "4"].map(|text| json!({"json": text})),
    );
    let times = [("1", "1000000"), ("2", "3000000"), ("4", "12000000")]
        .map(|(key, time)| json!({"map_key": key, "json": time}));
    fixture.expect("value.map_key, value.json", ", stateVarName => 'times'", &times);
    let timers = [1_000_000, 3_000_000, 12_000_000].map(|time| json!({"expiresAtMicros": time}));
    fixture.expect("value.*", ", readRegisteredTimers => true", &timers);
}

#[test]
fn every_retained_batch_can_be_read_within_any_budget_and_nothing_is_written() {
    let fixture = Fixture::new();
    fixture.session.set(SNAPSHOT_INTERVAL, 3).unwrap();
    let count = fixture.session.sql("SELECT count(*) FROM events").unwrap();
    for _ in 0..8 {
        fixture.run(&count, OutputMode::Complete);
        fixture.scratch.land("events", &[json!({})]);
    }
    let contents = || {
        let files = files_below(&fixture.scratch.path("checkpoint"));
        Vec::from_iter(files.into_iter().map(|file| (fs::read(&file).unwrap(), file)))
    };
    let before = contents();
    for memory in [1, 1 << 30] {
        fixture.session.set("tailrace.state.memory", memory).unwrap();
        for batch in 2..8 {
            fixture.expect("value.*", &format!(", batchId => {batch}"), &[json!({"count(1)": 3 + batch})]);
        }
    }
    fixture.expect("value.*", "", &[json!({"count(1)": 10})]);
    for batch in [1, 8] {
        let error = fixture.state("*", &format!(", batchId => {batch}")).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Invalid && error.to_string().contains("batches 2 to 7"),
            "{error}"
        );
    }
    assert!(contents() == before);

    fs::write(fixture.scratch.path("checkpoint/commits/6"), "").unwrap();
    let error = fixture.state("*", "").unwrap().collect().unwrap_err();
    assert!(error.kind() == ErrorKind::Checkpoint && error.to_string().contains("commits/6"), "{error}");
}

#[test]
fn a_running_query_is_not_disturbed_and_shows_whole_batches() {
    let fixture = Fixture::new();
    fixture.session.set(SNAPSHOT_INTERVAL, 2).unwrap();
    let counts =
        fixture.session.sql("SELECT v % 2 AS odd, count(*) FROM events WHERE k = 'c' GROUP BY 1").unwrap();
    let writer = counts.write_stream().output_mode(OutputMode::Complete);
    let query = Recorder::default()
        .attach(writer)
        .checkpoint_location(fixture.scratch.path("checkpoint"))
        .start(None)
        .unwrap();
    let feed = || {
        fixture.scratch.land("events", &[json!({"k": "c", "v": 0}), json!({"k": "c", "v": 1})]);
        query.process_all_available().unwrap();
    };
    feed();
    let (state, done) = (fixture.state("value.`count(1)` AS n", "").unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                let counts = rows(&state);
                assert!(counts.len() == 2 && counts[0] == counts[1], "{counts:?}");
            }
        });
        let fed = scope.spawn(|| (1..20).for_each(|_| feed())).join();
        done.store(true, Relaxed);
        fed.unwrap();
    });
    assert_eq!(rows(&state), [json!({"n": 20}), json!({"n": 20})]);
    query.stop().unwrap();
}

#[test]
fn a_wrong_request_is_named() {
    let fixture = Fixture::after("SELECT count(*) FROM events", OutputMode::Complete);
    for (options, named) in [
        (", operatorId => 1", "0 (stateStoreSave)"),
        (", batchId => -1", "a batch's number"),
        (", batchId => NULL", "constants"),
        (", batchId => 0, BATCHID => 0", "twice"),
        (", batchId => 0, 0", "after a named one"),
        (", 0", "one path"),
        (", bachId => 0", "did you mean 'batchId'"),
        (", joinSide => 'left'", "not a join"),
        (", stateVarName => 'x'", "no state variables"),
        (", readRegisteredTimers => true", "no timers"),
        (", readChangeFeed => true", "not supported"),
    ] {
        let error = fixture.state("*", options).unwrap_err().to_string();
        assert!(error.contains(named), "{options}: {error}");
    }
    let missing = fixture.scratch.path("missing");
    for (source, named) in [
        ("read_statestore", "not a checkpoint"),
        ("STREAM read_statestore", "as a batch"),
        ("read_minds", "not supported"),
    ] {
        let error =
            fixture.session.sql(&format!("SELECT * FROM {source}('{}')", missing.display())).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
    assert!(!missing.exists());
    let stateless = Fixture::after("SELECT * FROM events", OutputMode::Append);
    assert!(stateless.state("*", "").unwrap_err().to_string().contains("no stateful operator"));
}
