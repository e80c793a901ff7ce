//! `tailrace stream`: its output, its sinks and how it stops.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Finished, Scratch, assert_same_rows};

const VISITS: &str = "CREATE TABLE visits (page STRING, n INT) USING csv LOCATION 'in'";

fn with_visits(csv: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in/1.csv", csv);
    scratch.write("job.sql", format!("{VISITS}; SELECT * FROM STREAM visits"));
    scratch
}

fn args<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&["stream", "job.sql", "--checkpoint", "checkpoint"], more].concat()
}

fn drain(scratch: &Scratch, more: &[&str]) -> Finished {
    scratch.run(&args(&[&["--trigger", "available-now"], more].concat()))
}

#[test]
fn the_console_has_sparks_layout_and_a_summary_follows() {
    let scratch = with_visits("a page with a very long name,1\nb,2\nc,3\n");
    let run = drain(&scratch, &["--format", "console", "--option", "numRows=2"]).succeeded();
    let expected = "\
-------------------------------------------
Batch: 0
-------------------------------------------
+--------------------+---+
|                page|  n|
+--------------------+---+
|a page with a ver...|  1|
|                   b|  2|
+--------------------+---+
only showing top 2 rows

";
    assert_eq!(run.stdout, expected);
    assert!(run.stderr.contains("1 batch, 3 rows in, 3 out"), "{}", run.stderr);
}

#[test]
fn json_lines_are_progress_with_every_row() {
    let scratch = with_visits("a,1\nb,\n");
    let console = ["--format", "console", "--json", "--name", "visits_copy", "--state-memory", "64MiB"];
    let [batch] = &drain(&scratch, &console).json_lines()[..] else { panic!("one batch should run") };
    assert_eq!(
        (&batch["name"], &batch["batchId"], &batch["numInputRows"]),
        (&json!("visits_copy"), &json!(0), &json!(2))
    );
    assert_eq!(batch["schema"], "page STRING, n INT");
    assert_eq!(batch["rows"], json!([{"page": "a", "n": 1}, {"page": "b", "n": null}]));
    assert_eq!(drain(&scratch, &console).json_lines(), [Value::Null; 0]);
}

#[test]
fn python_reads_a_partitioned_table_and_skips_no_file_wrongly() {
    let scratch = with_visits("a b/c%20=é,1\n../..,2\n,3\n");
    drain(&scratch, &["--format", "delta", "--path", "out", "--partition-by", "page"]).succeeded();
    let rows = [
        json!({"page": "a b/c%20=é", "n": 1}),
        json!({"page": "../..", "n": 2}),
        json!({"page": null, "n": 3}),
    ];
    assert_same_rows(&scratch.query_with_python("out", "SELECT page, n FROM t"), &rows);
    assert_same_rows(&scratch.query_with_python("out", "SELECT page, n FROM t WHERE n >= 2"), &rows[1..]);
}

#[test]
fn a_declared_table_can_be_the_sink() {
    let scratch = with_visits("a,1\n");
    let copy = "CREATE TABLE copied (page STRING, n INT) USING delta PARTITIONED BY (page) LOCATION 'out'";
    scratch.write("job.sql", format!("{VISITS}; {copy}; SELECT * FROM STREAM visits"));
    drain(&scratch, &["--to-table", "copied"]).succeeded();
    assert_eq!(scratch.query("SELECT * FROM delta.`out`"), [json!({"page": "a", "n": 1})]);
    assert!(scratch.path("out/page=a").is_dir());
}

#[test]
fn state_that_can_only_grow_gets_a_warning_at_start() {
    let warns = |query: &str| {
        let scratch = with_visits("a,1\n");
        scratch.write("job.sql", format!("{VISITS}; {query}"));
        let run = drain(&scratch, &["--format", "console", "--output-mode", "update"]).succeeded();
        run.stderr.contains("can only grow")
    };
    assert!(warns("SELECT page, count(*) FROM STREAM visits GROUP BY page"));
    assert!(!warns(
        "SELECT count(*) FROM STREAM visits WATERMARK timestamp_seconds(n) AS ts DELAY OF INTERVAL 1 SECOND \
         GROUP BY window(ts, '1 minute')"
    ));
}

#[test]
fn the_last_statement_must_be_a_streaming_query() {
    let scratch = with_visits("a,1\n");
    for script in [VISITS, &format!("{VISITS}; SELECT * FROM visits")] {
        scratch.write("job.sql", script);
        drain(&scratch, &["--format", "console"]).failed(1, &["last statement", "FROM STREAM"]);
    }
}

#[test]
fn a_signal_stops_the_query_cleanly_and_a_second_run_is_refused_meanwhile() {
    for signal in ["INT", "TERM"] {
        let (scratch, sink) = (with_visits("a,1\n"), ["--format", "delta", "--path", "out", "--json"]);
        let mut child =
            scratch.command(&args(&sink)).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut progress = BufReader::new(child.stdout.take().unwrap()).lines();
        progress.next().unwrap().unwrap();
        drain(&scratch, &sink).failed(1, &["in use by another run"]);

        let kill =
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
        assert!(kill.success());
        let stderr = Finished::from(child.wait_with_output().unwrap()).succeeded().stderr;
        assert!(stderr.contains("Stopped") && stderr.contains("1 batch,"), "{stderr}");

        scratch.write("in/2.csv", "b,2\n");
        drain(&scratch, &sink).succeeded();
        assert_eq!(scratch.query("SELECT n FROM delta.`out` ORDER BY n"), [json!({"n": 1}), json!({"n": 2})]);
    }
}

#[test]
fn a_closed_pipe_stops_the_query_and_loses_no_row() {
    for output in [&["--format", "console"][..], &["--format", "delta", "--path", "out", "--json"]] {
        let (scratch, (reader, writer)) = (with_visits("missed,1\n"), std::io::pipe().unwrap());
        drop(reader);
        let run = scratch.command(&args(output)).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        Finished::from(run).failed(1, &["standard output"]);
        let printed = drain(&scratch, output).succeeded().stdout;
        if output.contains(&"console") {
            assert!(printed.contains("missed"), "{printed}");
        } else {
            assert_eq!(scratch.query("SELECT page FROM delta.`out`"), [json!({"page": "missed"})]);
        }
    }
}

#[test]
fn rejects_guards_and_upserts_have_flags() {
    let scratch = Scratch::new();
    scratch.write("in/1.csv", "2020-01-01 00:00:01\nsoon\n9000-01-01 00:00:00\n2020-01-01 00:00:02\n");
    let job = "CREATE TABLE visits (ts TIMESTAMP) USING csv LOCATION 'in'; SELECT window.end, count(*) AS n \
        FROM STREAM visits WATERMARK ts DELAY OF INTERVAL 1 HOUR GROUP BY window(ts, '1 minute')";
    scratch.write("job.sql", job);
    let sink = ["--format", "delta", "--path", "out", "--output-mode", "update", "--option", "upsert=true"];
    let guards = ["--rejects", "bad", "--max-ahead", "1 day", "--idle-after", "1 hour", "--final-flush"];
    let run = drain(&scratch, &[&sink[..], &guards].concat()).succeeded();
    assert!(run.stderr.contains("2 in the rejects table, 1 too far ahead"), "{}", run.stderr);
    assert!(run.stderr.contains("The watermark is at 2020-01-01T00:01:00.000Z"), "{}", run.stderr);
    assert_eq!(scratch.query("SELECT n FROM delta.`out`"), [json!({"n": 2})]);
    drain(&scratch, &["--format", "console", "--max-ahead", "once"]).failed(2, &["expected an interval"]);
}
