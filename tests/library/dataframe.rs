//! One DataFrame for batches and streams.

use serde_json::{Value, json};
use tailrace::functions::{col, count, expr, lit, sliding_window, sum};
use tailrace::{DataFrame, ErrorKind, JoinType, OutputMode, SaveMode, Session};

use super::support::{Recorder, Scratch, files_below, rows, unordered};

const SCHEMA: &str = "ts TIMESTAMP, k STRING, v INT, xs ARRAY<INT>";

/// A session with the tables `events` and `dim`.
fn setup() -> (Scratch, Session) {
    let (scratch, session) = (Scratch::new(), Session::new().unwrap());
    let event = |n: i64| json!({"ts": n, "k": (["a", "b", "c"].get(n as usize % 4)), "v": n, "xs": vec![n; n as usize % 3]});
    [0..7, 7..15, 15..20]
        .into_iter()
        .for_each(|numbers| scratch.land("events", &Vec::from_iter(numbers.map(event))));
    scratch.land(
        "dim",
        &[json!({"k": "a", "floor": 5}), json!({"k": "a", "floor": 10}), json!({"k": "b", "floor": null})],
    );
    for (name, schema) in [("events", SCHEMA), ("dim", "k STRING, floor INT")] {
        let folder = scratch.path(name);
        session
            .sql(&format!("CREATE TABLE {name} ({schema}) USING json LOCATION '{}'", folder.display()))
            .unwrap();
    }
    (scratch, session)
}

/// The rows that a stream has written in the end.
fn streamed(frame: &DataFrame, mode: OutputMode) -> Vec<Value> {
    let scratch = Scratch::new();
    let mut batches = Recorder::run(scratch.drain(frame).output_mode(mode)).unwrap();
    if mode == OutputMode::Complete {
        batches.pop().unwrap().1
    } else {
        batches.into_iter().flat_map(|(_, rows)| rows).collect()
    }
}

#[test]
fn the_same_calls_give_the_same_rows_as_a_batch_and_as_a_stream() {
    let (_scratch, session) = setup();
    let report = |events: DataFrame| {
        let doubled =
            events.union(&events.with_column("v", col("v") * lit(2))?)?.with_watermark("ts", "1 second")?;
        let joined =
            doubled.filter(col("v").gt(lit(1)))?.join_using(&session.table("dim")?, ["k"], JoinType::Left)?;
        let grouped = joined.group_by([sliding_window("ts", "10 seconds", "5 seconds"), col("k")]);
        let totals =
            grouped.agg([sum("v").alias("total"), count("floor")])?.with_column_renamed("k", "key")?;
        totals.order_by([col("total").desc(), col("window"), col("key")])?.limit(9)?.drop(["window"])
    };
    let once = rows(&report(session.table("events").unwrap()).unwrap());
    assert_eq!((once.len(), &once[0]), (9, &json!({"key": "a", "total": 168, "count(floor)": 8})));
    let stream = session.read_stream().option("maxFilesPerTrigger", 1).table("events").unwrap();
    assert_eq!(streamed(&report(stream).unwrap(), OutputMode::Complete), once);
}

#[test]
fn stateless_sql_gives_the_same_rows_as_a_batch_and_as_a_stream() {
    let (_scratch, session) = setup();
    for query in [
        "SELECT v, floor FROM dim d RIGHT JOIN {} e ON e.k = d.k AND e.v > d.floor",
        "SELECT v, floor FROM {} e JOIN dim d ON e.k <=> nullif(d.k, 'b')",
        "SELECT v, floor FROM {} e CROSS JOIN dim WHERE v < floor",
        "SELECT v FROM {} e, dim d WHERE e.k = d.k",
        "SELECT v FROM {} e LEFT ANTI JOIN dim d ON e.k = d.k AND e.v > d.floor",
        "SELECT v FROM {} e WHERE k IN (SELECT k FROM dim)",
        "SELECT v FROM {} e WHERE k NOT IN (SELECT k FROM dim)",
        "SELECT v FROM {} e WHERE v NOT IN (SELECT floor FROM dim) UNION ALL SELECT -1 FROM {} f",
        "SELECT v FROM {} e WHERE v = 3 OR EXISTS (SELECT 1 FROM dim d WHERE d.k = e.k)",
        "SELECT v - (SELECT max(floor) FROM dim) AS above FROM {} e",
        "SELECT v, top FROM {} e JOIN (SELECT k, max(floor) AS top FROM dim GROUP BY k) USING (k)",
        "SELECT v, explode_outer(xs) AS x FROM {} e",
        "SELECT v, window(ts, '4 seconds', '2 seconds') AS w FROM {} e",
        "SELECT 1 AS one FROM {} e WHERE v <> 0 AND 10 / v > 1",
        "SELECT 1 AS one FROM {} e WHERE nullif(v, 3) >= 0 AND 10 / (v - 3) > 1",
    ] {
        let once = rows(&session.sql(&query.replace("{}", "events")).unwrap());
        let stream = session.sql(&query.replace("{}", "STREAM events")).unwrap();
        assert!(!once.is_empty(), "{query}");
        assert_eq!(unordered(&streamed(&stream, OutputMode::Append)), unordered(&once), "{query}");
    }
}

#[test]
fn an_aggregate_gives_the_same_rows_as_a_batch_and_as_a_stream() {
    let (_scratch, session) = setup();
    session
        .read_stream()
        .option("maxFilesPerTrigger", 1)
        .table("events")
        .unwrap()
        .create_or_replace_temp_view("arriving");
    for (query, expected) in [
        ("SELECT count(*) AS n FROM (SELECT k FROM {} LIMIT 2)", vec![2]),
        ("SELECT count(*) AS n FROM {} HAVING 1 = 0", vec![]),
        ("SELECT n FROM (SELECT 1 AS one, count(*) AS n FROM {}) WHERE one = 2", vec![]),
        ("SELECT count(*) AS n FROM {} HAVING (SELECT max(floor) FROM dim) > 99", vec![]),
        ("SELECT sum(v + (SELECT max(floor) FROM dim)) AS n FROM {}", vec![390]),
        ("SELECT count(*) AS n FROM {} WHERE v < (SELECT floor FROM dim WHERE floor > 5)", vec![10]),
    ] {
        let expected = Vec::from_iter(expected.into_iter().map(|n| json!({"n": n})));
        assert_eq!(rows(&session.sql(&query.replace("{}", "events")).unwrap()), expected, "{query}");
        assert_eq!(
            streamed(&session.sql(&query.replace("{}", "arriving")).unwrap(), OutputMode::Complete),
            expected,
            "{query}"
        );
    }
}

#[test]
fn a_subquery_for_one_value_fails_if_it_has_several() {
    let (scratch, session) = setup();
    let query =
        |from| session.sql(&format!("SELECT v FROM {from} WHERE v > (SELECT floor FROM dim)")).unwrap();
    for error in [
        query("events").collect().unwrap_err(),
        Recorder::run(scratch.drain(&query("STREAM events"))).unwrap_err(),
    ] {
        assert!(error.to_string().contains("more than one row"), "{error}");
    }
}

#[test]
fn the_longest_chain_of_calls_that_is_allowed_runs_as_a_stream() {
    let (_scratch, session) = setup();
    let first = session.sql("SELECT v, 0 AS steps FROM STREAM events WHERE v = 1").unwrap();
    let chain =
        std::iter::successors(Some(first), |frame| frame.with_column("steps", col("steps") + lit(1)).ok());
    let (steps, longest) = chain.enumerate().last().unwrap();
    assert!(steps > 30);
    assert_eq!(streamed(&longest, OutputMode::Append), [json!({"v": 1, "steps": steps})]);
}

#[test]
fn a_random_filter_on_an_aggregate_drops_groups_and_not_their_rows() {
    let (_scratch, session) = setup();
    let counts =
        session.sql("SELECT v, count(*) AS n FROM STREAM events CROSS JOIN range(50) GROUP BY v").unwrap();
    let kept = streamed(&counts.filter(expr("rand() < 0.9")).unwrap(), OutputMode::Complete);
    assert!(!kept.is_empty() && kept.iter().all(|row| row["n"] == 50), "{kept:?}");
}

#[test]
fn a_stream_sees_each_new_version_of_a_static_delta_table() {
    let (scratch, session) = setup();
    let set_rate = |rate: i32| {
        let rates = session.sql(&format!("SELECT {rate} AS rate")).unwrap();
        rates.write().format("delta").mode(SaveMode::Overwrite).save(scratch.path("rates")).unwrap();
    };
    set_rate(2);
    let rates = session.read().format("delta").load(scratch.path("rates")).unwrap();
    let priced = scratch.stream(&session, "in", "v INT").join(&rates, lit(true), JoinType::Inner).unwrap();
    let recorder = Recorder::default();
    let query = recorder.attach(priced.write_stream()).start(None).unwrap();
    for rate in [2, 3] {
        set_rate(rate);
        scratch.land("in", &[json!({"v": 1})]);
        query.process_all_available().unwrap();
        assert_eq!(recorder.take()[0].1, [json!({"v": 1, "rate": rate})]);
    }
    query.stop().unwrap();
}

#[test]
fn a_stream_goes_to_a_declared_table_by_its_column_names() {
    let (scratch, session) = setup();
    session
        .sql(&format!("CREATE TABLE out (v INT, k STRING) LOCATION '{}'", scratch.path("out").display()))
        .unwrap();
    let write = |columns: &str| {
        scratch
            .drain(&session.sql(&format!("SELECT {columns} FROM STREAM events WHERE v = 1")).unwrap())
            .to_table("out")
    };
    assert!(write("k, ts").unwrap_err().to_string().contains("it has no column 'ts'"));
    write("K, v").unwrap().await_termination().unwrap();
    assert_eq!(rows(&session.table("out").unwrap())[0].to_string(), r#"{"v":1,"k":"b"}"#);
}

#[test]
fn save_modes_decide_what_a_second_write_does() {
    let (scratch, session) = setup();
    let dim = session.table("dim").unwrap();
    for format in ["delta", "parquet", "json"] {
        let save = |mode| dim.write().format(format).mode(mode).save(scratch.path(format));
        let count = || session.read().format(format).load(scratch.path(format)).unwrap().count().unwrap();
        save(SaveMode::ErrorIfExists).unwrap();
        assert_eq!(save(SaveMode::ErrorIfExists).unwrap_err().kind(), ErrorKind::AlreadyExists);
        let counts = [SaveMode::Ignore, SaveMode::Append, SaveMode::Overwrite]
            .map(|mode| save(mode).map(|()| count()).unwrap());
        assert_eq!(counts, [3, 6, 3], "{format}");
    }
}

#[test]
fn a_refusal_gives_the_reason_and_the_remedy_and_touches_nothing() {
    let (scratch, session) = setup();
    let before = files_below(&scratch.path(""));
    let start = |query: &str, mode, format: &str| {
        scratch.drain(&session.sql(query)?).output_mode(mode).format(format).start(scratch.path("out"))
    };
    let (plain, counted) =
        ("SELECT k FROM STREAM events", "SELECT k, count(*) AS n FROM STREAM events GROUP BY k");
    let stream = session.sql(plain).unwrap();
    let refusals = [
        start(counted, OutputMode::Append, "delta").map(drop),
        start(plain, OutputMode::Complete, "delta").map(drop),
        start(counted, OutputMode::Update, "delta").map(drop),
        start(counted, OutputMode::Complete, "parquet").map(drop),
        start(plain, OutputMode::Append, "detla").map(drop),
        start("SELECT k FROM events", OutputMode::Append, "delta").map(drop),
        start("SELECT k FROM STREAM event", OutputMode::Append, "delta").map(drop),
        stream.write_stream().format("delta").start(scratch.path("out")).map(drop),
        scratch.drain(&stream).partition_by(["kk"]).start(scratch.path("out")).map(drop),
        scratch.drain(&stream).option("numRows", 5).foreach_batch(|_, _| Ok(())).start(None).map(drop),
        start(
            "SELECT k, 1L FROM STREAM events UNION ALL SELECT k, count(*) FROM STREAM events GROUP BY k",
            OutputMode::Complete,
            "delta",
        )
        .map(drop),
        scratch.drain(&stream).start(scratch.path("events")).map(drop),
        stream
            .write_stream()
            .checkpoint_location(scratch.path("events/day=1"))
            .start(scratch.path("out"))
            .map(drop),
        scratch.drain(&stream).format("delta").start(scratch.path("a%20b")).map(drop),
        stream.collect().map(drop),
        stream.select(["kay"]).map(drop),
        session.set("spark.sql.session.timezon", "UTC"),
        session.set("tailrace.threads", 0),
    ];
    let messages = refusals
        .map(|refusal| refusal.unwrap_err().to_string().replace(scratch.path("").to_str().unwrap(), ""));
    insta::assert_snapshot!(messages.join("\n"));
    assert_eq!(files_below(&scratch.path("")), before);
}
