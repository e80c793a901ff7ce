//! `tailrace bench`, at scales so small that only what it counts and checks means anything.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{Finished, Scratch};

impl Scratch {
    /// Runs `tailrace bench` with these arguments, separated by spaces.
    fn bench(&self, arguments: &str) -> Finished {
        self.run(&Vec::from_iter(["bench"].into_iter().chain(arguments.split_whitespace())))
    }
}

/// Runs benchmarks, each of which checks its own output, and makes sure that none had nothing to check.
fn measure(arguments: &str) -> Vec<Value> {
    let scratch = Scratch::new();
    let lines = scratch.bench(&format!("{arguments} --json")).json_lines();
    for line in &lines {
        assert!(line["setup"]["twin"]["rows"].as_u64().unwrap() > 0, "{line}");
    }
    assert_eq!(scratch.names_in(""), [""; 0]);
    lines
}

fn column(lines: &[Value], name: &str) -> Value {
    lines.iter().map(|line| line[name].clone()).collect()
}

fn number(line: &Value, name: &str) -> f64 {
    line[name].as_f64().unwrap_or_else(|| panic!("no {name} in {line}"))
}

#[track_caller]
fn assert_ratio(ratio: f64, above: f64, below: f64) {
    assert!((ratio * below / above - 1.0).abs() < 1e-9, "{ratio} is not {above} / {below}");
}

fn input_folder(line: &Value) -> PathBuf {
    line["setup"]["tables"][0]["path"].as_str().unwrap().into()
}

#[test]
fn the_list_and_the_manual_have_every_benchmark() {
    let scratch = Scratch::new();
    let (lines, text) = (scratch.bench("--json").json_lines(), scratch.bench("").succeeded().stdout);
    let manual = fs::read_to_string(super::in_checkout("docs/benchmarks.md")).unwrap();
    let names = Vec::from_iter(lines.iter().map(|line| line["name"].as_str().unwrap()));
    assert_eq!(Vec::from_iter(text.lines().map(|line| line.split(' ').next().unwrap())), names);
    assert!((0..=23).all(|number| names.contains(&format!("nexmark/q{number}").as_str())));
    for name in names {
        let last_word = name.trim_end_matches("_one_file").rsplit('/').next().unwrap();
        assert!(manual.contains(&format!("{last_word}`")), "{name} is not in the manual");
    }
}

#[test]
fn wrong_usage_is_named() {
    let scratch = Scratch::new();
    scratch.bench("slidng").failed(2, &["slidng", "did you mean 'sliding'"]);
    scratch.bench("q5").failed(2, &["did you mean 'nexmark/q5'"]);
    scratch.bench("ysb --scale 0").failed(2, &["--scale", "0.0001 to 100"]);
    scratch.bench("ysb --scale NaN").failed(2, &["--scale", "0.0001 to 100"]);
    scratch.bench("ysb --repeats 0").failed(2, &["--repeats"]);
    scratch.bench("--seed 1").failed(2, &["NAME"]);
    scratch.bench("threads --threads 1").failed(1, &["threads/ysb", "--threads 2"]);
    scratch.bench("nexmark/q6").failed(1, &["nexmark/q6", "OVER"]);
    assert_eq!(scratch.names_in(""), [""; 0]);
    scratch.write("file", "");
    scratch.bench("ysb --data file").failed(1, &["file", "--data"]);
}

#[test]
fn the_aggregates_read_their_rows_and_match_their_twins() {
    let lines = measure("ysb many_keys sliding sessions --scale 0.0002");
    assert_eq!(column(&lines, "rows"), json!([8000, 2000, 1000, 600]));
    for line in &lines {
        // The last batch has no input, and writes what the watermark has closed. Later windows wait for the check.
        assert_eq!(line["batches"], 21);
        assert!(number(&line["setup"]["output"], "rows") < number(&line["setup"]["twin"], "rows"));
        assert!(number(line, "batchP50Ms") <= number(line, "batchP99Ms"));
        assert!(
            ["stateRows", "stateMemoryBytes", "checkpointBytes"].iter().all(|size| number(line, size) > 0.0)
        );
        assert_ratio(number(line, "rowsPerSecond"), number(line, "rows"), number(line, "seconds"));
        assert_eq!(line["peakMemoryBytes"].as_u64() > Some(1 << 20), cfg!(target_os = "linux"));
    }
    let counted = |line: &Value| number(&line["setup"]["twin"]["sums"], "n");
    assert!((2500.0..2850.0).contains(&counted(&lines[0])), "a third of the events are views");
    assert_eq!(Vec::from_iter(lines[1..].iter().map(counted)), [2000.0, 10_000.0, 600.0]);
}

#[test]
fn the_other_workloads_read_their_rows_and_match_their_twins() {
    let lines = measure("dedup interval_join ingest_json small_batches --scale 0.0005");
    assert_eq!(column(&lines, "rows"), json!([3000, 1500, 2500, 100]));
    let kept = Vec::from_iter(lines.iter().map(|line| number(&line["setup"]["twin"], "rows")));
    assert!((2400.0..2560.0).contains(&kept[0]), "most of every fifth row are repeats: {kept:?}");
    assert!((400.0..490.0).contains(&kept[1]), "most clicks are within the bound: {kept:?}");
    assert!((2440.0..2500.0).contains(&kept[2]), "the filter drops one row in ninety: {kept:?}");
}

#[test]
fn input_is_a_function_of_the_seed_and_is_reused() {
    let scratch = Scratch::new();
    let run = |more: &str| {
        scratch.bench(&format!("ingest_json --scale 0.0001 --json {more}")).json_lines().remove(0)
    };
    let first = run("--data it's");
    let marker = input_folder(&first).join("_marker");
    fs::write(&marker, "").unwrap();
    let (again, elsewhere, other) =
        (run("--data it's --repeats 2"), run("--data b"), run("--data it's --seed 1"));
    assert!(marker.exists());
    assert_eq!(input_folder(&again), input_folder(&first));
    assert_eq!(elsewhere["setup"]["twin"], first["setup"]["twin"]);
    assert_ne!(other["setup"]["twin"], first["setup"]["twin"]);
    assert_eq!(scratch.names_in("it's").len(), 2);
}

#[test]
fn a_stream_that_loses_rows_fails_the_check_and_gives_no_figures() {
    let scratch = Scratch::new();
    let arguments = "dedup --scale 0.0001 --data data --json";
    let folder = input_folder(&scratch.bench(arguments).json_lines()[0]);
    // The first file is now read last, so its rows are late.
    File::open(folder.join("0000000.parquet")).unwrap().set_modified(SystemTime::now()).unwrap();
    let failure = scratch.bench(arguments);
    assert_eq!(failure.stdout, "");
    failure.failed(1, &["dedup", "differs from its batch twin's"]);
}

#[test]
fn the_memory_budget_reaches_the_query() {
    let hot =
        |more: &str| number(&measure(&format!("many_keys --scale 0.0001 {more}"))[0], "stateMemoryBytes");
    assert!(hot("--state-memory 4k") < hot("") / 2.0);
}

#[test]
fn threads_are_compared_also_on_one_file() {
    let lines = measure("threads/ingest_json_one_file --scale 0.0002 --threads 3");
    assert_eq!(
        column(&lines, "name"),
        json!(["threads/ingest_json_one_file:1", "threads/ingest_json_one_file:3"])
    );
    assert_eq!((column(&lines, "rows"), column(&lines, "batches")), (json!([1000, 1000]), json!([1, 1])));
    assert_ratio(number(&lines[1], "speedRatio"), number(&lines[0], "seconds"), number(&lines[1], "seconds"));
}

#[test]
fn growth_compares_rows_batches_keys_and_files() {
    let lines = measure("growth --scale 0.0002");
    let names = [
        "growth/rows:1x",
        "growth/rows:10x",
        "growth/batches",
        "growth/keys:1x",
        "growth/keys:100x",
        "growth/files",
        "growth/json_file:1x",
        "growth/json_file:10x",
        "growth/parquet_file:1x",
        "growth/parquet_file:10x",
    ];
    assert_eq!(column(&lines, "name"), json!(names));
    assert_eq!(column(&lines, "rows"), json!([800, 8000, 1000, 30, 2010, 35, 400, 4000, 800, 8000]));
    assert_eq!(column(&lines[3..5], "stateRows"), json!([20, 2000]));
    assert_ratio(number(&lines[1], "timeRatio"), number(&lines[1], "seconds"), number(&lines[0], "seconds"));
    assert_ratio(
        number(&lines[2], "meanRatio"),
        number(&lines[2], "lateMeanMs"),
        number(&lines[2], "earlyMeanMs"),
    );
    assert_ratio(
        number(&lines[4], "p50Ratio"),
        number(&lines[4], "touchP50Ms"),
        number(&lines[3], "touchP50Ms"),
    );
    assert_ratio(
        number(&lines[5], "p50Ratio"),
        number(&lines[5], "lateP50Ms"),
        number(&lines[5], "listingP50Ms"),
    );
}

#[test]
fn latency_is_measured_for_all_that_arrives() {
    let line = measure("latency --scale 0.005").remove(0);
    assert_eq!((&line["rows"], &line["setup"]["twin"]["sums"]["n"]), (&json!(15_000), &json!(15_000)));
    assert!([0.001, number(&line, "latencyP50Ms"), number(&line, "latencyP99Ms")].is_sorted());
    assert!(number(&line, "latencyMaxMs") < 1000.0 * number(&line, "seconds"));
}

#[test]
fn a_restart_runs_only_what_is_left() {
    let lines = measure("startup recovery --scale 0.0001");
    assert_eq!(column(&lines, "rows"), json!([0, 500]));
    assert_eq!(lines[0]["batches"], 0);
    assert!(number(&lines[1], "recoveredRows") > 0.0);
    assert!(number(&lines[1], "recoveryMs") < 1000.0 * number(&lines[1], "seconds"));
}

#[test]
fn the_table_has_one_heading_and_a_line_for_further_figures() {
    let text =
        Scratch::new().bench("threads/ingest_json_one_file --scale 0.0001 --threads 2").succeeded().stdout;
    let starts = text.lines().map(|line| Vec::from_iter(line.split_whitespace().take(2)).join(" "));
    let starts = Vec::from_iter(starts);
    assert_eq!(
        starts[..3],
        ["benchmark rows", "threads/ingest_json_one_file:1 500", "threads/ingest_json_one_file:2 500"]
    );
    assert!(starts[3].starts_with("speedRatio "), "{text}");
}

#[test]
fn a_signal_ends_the_run_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["bench", "ingest_json", "latency", "--scale", "0.001", "--json"]);
    // With this many more to run, it cannot finish before the signal comes.
    let mut child =
        command.args(["latency"; 1000]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut results = BufReader::new(child.stdout.take().unwrap()).lines();
    results.next().unwrap().unwrap();
    assert_eq!(scratch.names_in("").len(), 1);
    assert!(
        Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success()
    );
    Finished::from(child.wait_with_output().unwrap()).failed(1, &["stopped by a signal"]);
    assert_eq!(scratch.names_in(""), [""; 0]);
}

fn nexmark(queries: &[u8]) -> Vec<Value> {
    let names: String = queries.iter().map(|number| format!("nexmark/q{number} ")).collect();
    let lines = measure(&(names + "--scale 0.0003"));
    assert_eq!(lines.len(), queries.len());
    lines
}

#[test]
fn nexmark_projections_match_their_twins() {
    let lines = nexmark(&[0, 1, 2, 10, 13, 14, 21, 22]);
    assert!(lines.iter().all(|line| line["rows"] == 60 * 46));
}

#[test]
fn nexmark_joins_match_their_twins() {
    assert_eq!(
        column(&nexmark(&[3, 4, 9, 20, 23]), "rows"),
        json!([4, 49, 49, 49, 50].map(|events| 60 * events))
    );
}

#[test]
fn nexmark_windows_match_their_twins() {
    assert_eq!(column(&nexmark(&[5, 7, 8, 11]), "rows"), json!([46, 46, 4, 46].map(|events| 60 * events)));
}

#[test]
fn nexmark_reports_match_their_twins() {
    nexmark(&[15, 16, 17]);
}

#[test]
fn nexmark_rankings_and_clock_windows_match_their_twins() {
    nexmark(&[12, 18, 19]);
}
