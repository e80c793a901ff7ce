//! `tailrace verify`.

use super::Scratch;
use super::flights::HOURLY_DELAYS;

const EVENTS: &str = "CREATE TABLE events (ts TIMESTAMP, k INT, v INT) USING csv OPTIONS (maxFilesPerTrigger 1) \
    LOCATION 'in'; CREATE TEMPORARY VIEW e AS SELECT * FROM STREAM events WATERMARK ts DELAY OF INTERVAL 5 SECONDS;";
const WINDOWS: &str = "SELECT window.start, k, sum(v) AS v FROM e GROUP BY window(ts, '10 seconds'), k";

fn landed(files: u32) -> Scratch {
    let scratch = Scratch::new();
    for file in 0..files {
        let row = |n| format!("2024-01-01 00:{:02}:{:02},{},{}\n", file, n * 7 % 60, n % 3, n % 5);
        scratch.write(&format!("in/{file:02}.csv"), (0..20).map(row).collect::<String>());
    }
    scratch
}

fn verify(scratch: &Scratch, query: &str, args: &str) -> super::Finished {
    let sql = format!("{EVENTS} {query}");
    scratch.run(&[&["verify", "-e", &sql], &args.split(' ').collect::<Vec<_>>()[..]].concat())
}

#[test]
fn it_reports_the_faults_and_kills_survived_and_changes_nothing() {
    let scratch = landed(4);
    scratch.write("checkpoint/metadata", "not one");
    let table = "CREATE TABLE sums (start TIMESTAMP, k INT, v BIGINT) USING delta LOCATION 'sums';";
    let args = "--checkpoint checkpoint --to-table sums --rejects bad --faults lost-cache --kills 3 --json";
    let report = verify(&scratch, &format!("{table} {WINDOWS}"), args).json_lines().remove(0);
    assert!(
        report["faults"]["lost-cache"].as_u64() > Some(5) && report["kills"].as_u64() >= Some(3),
        "{report}"
    );
    assert!(report["survived"] == true && report["trialsLeft"] == 0 && report["batches"] == 5, "{report}");
    let mut names = scratch.names_in(".");
    names.sort();
    assert_eq!((names, scratch.names_in("checkpoint").len()), (vec!["checkpoint".into(), "in".into()], 1));
}

#[test]
fn input_that_the_query_would_clean_away_stays_and_an_inferred_schema_goes_to_scratch() {
    let scratch = landed(2);
    let query = "SELECT * FROM STREAM read_files('in', header => false, cleanSource => 'delete', \
                 `cleanSource.retentionDuration` => '0s', maxFilesPerTrigger => 1)";
    let args = "--format delta --path out --faults crash-after --kills 1 --json";
    assert_eq!(verify(&scratch, query, args).json_lines()[0]["survived"], true);
    assert_eq!((scratch.names_in("."), scratch.names_in("in").len()), (vec!["in".into()], 2));
}

#[test]
fn it_says_when_the_time_ran_out_and_replays_a_schedule() {
    let scratch = landed(2);
    let text =
        verify(&scratch, WINDOWS, "--format parquet --path out --time-budget 0\tseconds").succeeded().stdout;
    assert!(text.contains("The query survived") && text.contains("The time ran out"), "{text}");
    let args = "--format delta --path out --replay power-loss@write:out/_delta_log/*.json#2";
    assert!(verify(&scratch, WINDOWS, args).succeeded().stdout.contains("survived all 1 fault in"));
}

#[test]
fn it_refuses_what_it_cannot_judge() {
    let scratch = landed(2);
    verify(&scratch, "SELECT uuid() AS u FROM e", "--format delta --path out")
        .failed(1, &["not deterministic", "+ {"]);
    verify(&scratch, WINDOWS, "--format console").failed(1, &["no path"]);
    verify(&scratch, WINDOWS, "--format delta --faults boom").failed(2, &["crash-before"]);
    verify(&scratch, WINDOWS, "--format delta --path in").failed(1, &["reads"]);
    verify(&scratch, WINDOWS, "--format delta --path s3://bucket/out").failed(1, &["local disk only"]);
    verify(&scratch, WINDOWS, "--format delta --replay=").failed(1, &["empty"]);
    let rate = "CREATE TABLE r USING rate; SELECT * FROM STREAM r";
    verify(&scratch, rate, "--format delta --path out").failed(1, &["read 0 rows"]);
}

#[test]
#[ignore = "takes minutes: `make soak` runs it"]
fn soak_through_a_thousand_real_kills() {
    let sessions =
        "SELECT session_window.start, k, count(*) AS n FROM e GROUP BY session_window(ts, '9 seconds'), k";
    let pairs = "SELECT l.ts, l.k, r.v FROM e l LEFT JOIN e r ON l.v = r.k \
        AND r.ts BETWEEN l.ts AND l.ts + INTERVAL 70 SECONDS";
    let (scratch, common) = (landed(12), "--path out --time-budget 0\tseconds --kills 150 --json");
    let reports = [
        (WINDOWS, "--format delta --rejects bad"),
        (WINDOWS, "--format delta --output-mode update --option upsert=true"),
        (WINDOWS, "--format delta --output-mode complete"),
        (sessions, "--format parquet --partition-by k --state-memory 1k"),
        (pairs, "--format delta"),
        ("SELECT DISTINCT * FROM e", "--format json"),
    ]
    .map(|(query, sink)| verify(&scratch, query, &format!("{sink} {common}")));
    let mut flights = HOURLY_DELAYS.args(&["--format", "delta"]);
    flights.retain(|&word| word != "--json");
    flights.splice(..1, ["verify"].into_iter().chain(common.split(' ')));
    let reports = reports.into_iter().chain([HOURLY_DELAYS.prepare().run(&flights)]);
    let kills: u64 = reports.map(|report| report.json_lines()[0]["kills"].as_u64().unwrap()).sum();
    println!("kills: 7 queries, {kills} SIGKILLs in mid-run");
    assert!(kills >= 1000);
}
