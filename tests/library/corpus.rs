//! The streaming corpus: what Apache Spark wrote, batch for batch. `tests/corpus/README.md` has the format.

use std::fs;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use serde_json::Value;
use tailrace::{Clock, DataFrame, Environment, Progress, Session, StreamWriter, Trigger};

use super::support::{Recorder, Scratch, files_below, ordered, unordered};

/// How a case is run. Spark's answers come from one unbroken run, and no way may change them.
#[derive(Clone, Copy, Debug)]
enum Way {
    /// One run, which sees each round's file as it lands.
    Unbroken,
    /// A new session for each round, each with another number of threads.
    Restarted,
    /// The same, with all state in RocksDB and a snapshot after every other batch.
    RestartedWithNoMemory,
}

struct Case {
    json: Value,
    scratch: Scratch,
}

/// Holds a running query between two looks for data. It could otherwise see a round's file in only some of its sources.
#[derive(Clone)]
struct Gate(Arc<(AtomicBool, Barrier)>);

impl Gate {
    fn while_held(&self, work: impl FnOnce()) {
        let (is_wanted, meeting) = &*self.0;
        is_wanted.store(true, SeqCst);
        meeting.wait();
        work();
        meeting.wait();
    }
}

impl Clock for Gate {
    fn now_micros(&self) -> i64 {
        chrono::Utc::now().timestamp_micros()
    }

    fn before_trigger(&self, sleep: Duration) -> Duration {
        let (is_wanted, meeting) = &*self.0;
        if is_wanted.swap(false, SeqCst) {
            meeting.wait();
            meeting.wait();
        }
        sleep
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Applies one of the DataFrame calls that an input or the result may carry.
fn call(frame: DataFrame, (name, arguments): (&String, &Value)) -> tailrace::Result<DataFrame> {
    let arguments = Vec::from_iter(arguments.as_array().into_iter().flatten().map(text));
    match name.as_str() {
        "watermark" => frame.with_watermark(arguments[0], arguments[1]),
        "drop_duplicates" => frame.drop_duplicates(arguments),
        "drop_duplicates_within_watermark" => frame.drop_duplicates_within_watermark(arguments),
        other => panic!("unknown call {other}"),
    }
}

impl Case {
    fn new(json: &Value) -> Self {
        let scratch = Scratch::new();
        entries(&json["static"]).for_each(|(name, table)| scratch.land(name, items(&table["rows"])));
        Self { json: json.clone(), scratch }
    }

    fn frame(&self, session: &Session) -> tailrace::Result<DataFrame> {
        for (name, table) in entries(&self.json["inputs"]).chain(entries(&self.json["static"])) {
            let (folder, schema) = (self.scratch.path(name), text(&table["schema"]));
            fs::create_dir_all(&folder).unwrap();
            session
                .sql(&format!("CREATE TABLE {name} ({schema}) USING json LOCATION '{}'", folder.display()))?;
            let mut calls =
                entries(table).filter(|(key, _)| !["schema", "rows"].contains(&key.as_str())).peekable();
            if calls.peek().is_some() {
                calls.try_fold(session.read_stream().table(name)?, call)?.create_or_replace_temp_view(name);
            }
        }
        entries(&self.json["then"]).try_fold(session.sql(text(&self.json["sql"]))?, call)
    }

    fn writer(&self, session: &Session) -> tailrace::Result<StreamWriter> {
        let frame = self.frame(session)?;
        if let Some(expected) = self.json["expect_schema"].as_str() {
            let plain = |ddl: &str| ddl.to_lowercase().replace("not null", "").replace([' ', '`'], "");
            assert_eq!(plain(&tailrace_sql::types::schema_ddl(&frame.schema())), plain(expected));
        }
        Ok(self.scratch.drain(&frame).output_mode(text(&self.json["output_mode"]).parse()?))
    }

    fn run(&self, way: Way) {
        let (recorder, gate) =
            (Recorder::default(), Gate(Arc::new((AtomicBool::new(false), Barrier::new(2)))));
        let start = |round: usize, trigger| {
            let session = Session::with_environment(Environment::default().with_clock(gate.clone())).unwrap();
            session.set("tailrace.threads", [3, 1, 2][round % 3]).unwrap();
            entries(&self.json["conf"]).for_each(|(key, value)| session.set(key, text(value)).unwrap());
            if let Way::RestartedWithNoMemory = way {
                session.set("tailrace.state.memory", 1).unwrap();
                session.set("spark.sql.streaming.stateStore.minDeltasForSnapshot", 2).unwrap();
            }
            recorder.attach(self.writer(&session).unwrap().trigger(trigger)).start(None).unwrap()
        };
        let unbroken = matches!(way, Way::Unbroken).then(|| start(0, Trigger::default()));
        for (number, round) in items(&self.json["rounds"]).iter().enumerate() {
            let land =
                || entries(&round["add"]).for_each(|(name, rows)| self.scratch.land(name, items(rows)));
            if unbroken.is_some() {
                gate.while_held(land)
            } else {
                land()
            }
            let query = unbroken.clone().unwrap_or_else(|| start(number, Trigger::AvailableNow));
            if unbroken.is_some() { query.process_all_available() } else { query.await_termination() }
                .unwrap();

            let (written, expected) = (recorder.take(), items(&round["expect"]["batches"]));
            let ids = expected.iter().map(|batch| batch["batchId"].as_u64().unwrap());
            assert_eq!(
                Vec::from_iter(written.iter().map(|(id, _)| id.0)),
                Vec::from_iter(ids),
                "{way:?}, round {number}"
            );
            let reports = query.recent_progress();
            for ((id, rows), expected) in written.iter().zip(expected) {
                let report = reports.iter().find(|report| report.batch_id == *id).unwrap();
                self.check_batch(rows, report, expected, way);
            }
        }
        unbroken.iter().for_each(|query| query.stop().unwrap());
    }

    fn check_batch(&self, rows: &[Value], report: &Progress, expected: &Value, way: Way) {
        let form = if self.json["ordered"] == true { ordered } else { unordered };
        let place = format!("{way:?}, batch {}", report.batch_id);
        assert_eq!(form(rows), form(items(&expected["rows"])), "{place}");
        assert_eq!(
            report.event_time.as_ref().map(|time| time.watermark.as_str()),
            expected["watermark"].as_str(),
            "{place}"
        );
    }
}

fn corpus(topic: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus/streaming").join(topic)
}

fn load(file: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

/// Runs `check` on every case of a topic, and names all that fail.
fn for_each_case(topic: &str, check: fn(&Value)) {
    let files = files_below(&corpus(topic));
    assert!(!files.is_empty());
    let failed = files.iter().map(|file| (file.file_stem().unwrap().to_str().unwrap(), file)).filter(
        |(name, file)| {
            let case = load(file);
            catch_unwind(|| check(&case)).inspect_err(|_| eprintln!("in case {topic}/{name}\n")).is_err()
        },
    );
    assert_eq!(Vec::from_iter(failed.map(|(name, _)| name)), [""; 0], "these cases failed");
}

fn gives_sparks_batches(case: &Value) {
    Case::new(case).run(Way::Unbroken);
    Case::new(case).run(Way::Restarted);
    Case::new(case).run(Way::RestartedWithNoMemory);
}

macro_rules! topics {
    ($($topic:ident),*) => {$(
        #[test]
        fn $topic() {
            for_each_case(stringify!($topic), gives_sparks_batches);
        }
    )*};
}

topics!(aggregate, chained, dedup, join, session, stateless, watermark, window);

/// The snapshot pairs the reason that Spark has with the message that we give.
#[test]
fn refused() {
    let refusals = files_below(&corpus("refused")).into_iter().map(|file| {
        let (case, session) = (Case::new(&load(&file)), Session::new().unwrap());
        let error = case
            .writer(&session)
            .and_then(|writer| writer.format("console").start(None))
            .expect_err(file.to_str().unwrap());
        assert!(
            error.to_string().contains("stream") && !case.scratch.path("checkpoint").exists(),
            "{file:?}: {error}"
        );
        format!("{}\n    {error}", text(&case.json["expect_error"]["why"]))
    });
    insta::assert_snapshot!(Vec::from_iter(refusals).join("\n"));
}
