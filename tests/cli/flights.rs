//! Jobs over a year of real flights, against the rows that Spark emitted.

use std::fs::{self, File};
use std::io::read_to_string;
use std::time::{Duration, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde_json::Value;

use super::{Scratch, assert_same_rows, in_checkout, rows_of};

const TABLES: &str = "
    CREATE TABLE flights (
        scheduled TIMESTAMP, carrier STRING, flight INT, tailnum STRING, origin STRING,
        dest STRING, dep_delay INT, arr_delay INT, distance INT
    ) USING csv OPTIONS (header 'true', maxFilesPerTrigger '1') LOCATION 'flights';
    CREATE TABLE airlines (carrier STRING, name STRING) USING csv OPTIONS (header 'true') LOCATION 'airlines';";

pub(super) struct Job {
    name: &'static str,
    sql: &'static str,
    output_mode: &'static str,
    pub(super) files: usize,
    rows_per_file: usize,
}

pub(super) const HOURLY_DELAYS: Job = Job {
    name: "hourly_delays",
    sql: "SELECT window.start AS hour, origin, count(*) AS flights, count(dep_delay) AS departed,
                 sum(dep_delay) AS delay_minutes, max(dep_delay) AS worst
          FROM STREAM flights WATERMARK scheduled DELAY OF INTERVAL 2 HOURS
          GROUP BY window(scheduled, '1 hour'), origin",
    output_mode: "append",
    files: 53,
    rows_per_file: 6400,
};

impl Job {
    /// A folder with the job's input files, oldest first, and its statements in `job.sql`.
    pub(super) fn prepare(&self) -> Scratch {
        let (scratch, flights) = (Scratch::new(), unzip("flights.csv.gz"));
        let lines: Vec<_> = flights.split_inclusive('\n').collect();
        for (part, rows) in lines[1..].chunks(self.rows_per_file).take(self.files).enumerate() {
            let name = format!("flights/{part:03}.csv");
            scratch.write(&name, lines[0].to_owned() + &rows.concat());
            let modified = UNIX_EPOCH + Duration::from_secs(1_700_000_000 + part as u64);
            File::open(scratch.path(&name)).unwrap().set_modified(modified).unwrap();
        }
        scratch.write(
            "airlines/airlines.csv",
            fs::read(in_checkout("tests/data/flights/airlines.csv")).unwrap(),
        );
        scratch.write("job.sql", format!("{TABLES}{}", self.sql));
        scratch
    }

    pub(super) fn args<'a>(&'a self, sink: &[&'a str]) -> Vec<&'a str> {
        let run = ["stream", "job.sql", "--checkpoint", "checkpoint", "--trigger", "available-now", "--json"];
        [&run[..], &["--output-mode", self.output_mode], sink].concat()
    }

    pub(super) fn expected(&self) -> Vec<Value> {
        serde_json::from_str(&unzip(&format!("expected/{}.json.gz", self.name))).unwrap()
    }

    fn check(&self) {
        let batches = self.prepare().run(&self.args(&["--format", "console"])).json_lines();
        let skipped = if self.output_mode == "complete" { batches.len() - 1 } else { 0 };
        assert_same_rows(&rows_of(&batches[skipped..]), &self.expected());
    }
}

fn unzip(name: &str) -> String {
    read_to_string(GzDecoder::new(File::open(in_checkout("tests/data/flights").join(name)).unwrap())).unwrap()
}

#[test]
fn hourly_delays() {
    HOURLY_DELAYS.check();
}

#[test]
fn late_rows_dropped() {
    Job {
        name: "late_rows_dropped",
        sql: "SELECT window.start AS slot, name, count(*) AS flights, avg(dep_delay) AS mean_delay
              FROM STREAM flights WATERMARK scheduled DELAY OF INTERVAL 10 MINUTES JOIN airlines USING (carrier)
              GROUP BY window(scheduled, '30 minutes', '15 minutes'), name",
        output_mode: "append",
        files: 50,
        rows_per_file: 40,
    }
    .check();
}

#[test]
fn busiest_routes() {
    Job {
        name: "busiest_routes",
        sql: "SELECT origin, dest, count(*) AS flights, sum(distance) AS miles FROM STREAM flights
              GROUP BY origin, dest ORDER BY flights DESC, origin, dest LIMIT 20",
        output_mode: "complete",
        files: 12,
        rows_per_file: 28100,
    }
    .check();
}

#[test]
fn running_totals() {
    Job {
        name: "running_totals",
        sql: "SELECT carrier, count(*) AS flights, min(arr_delay) AS best FROM STREAM flights GROUP BY carrier",
        output_mode: "update",
        files: 12,
        rows_per_file: 28100,
    }
    .check();
}

#[test]
fn aircraft_shifts() {
    Job {
        name: "aircraft_shifts",
        sql: "SELECT tailnum, session_window.start AS began, session_window.end AS ended, count(*) AS legs
              FROM STREAM flights WATERMARK scheduled DELAY OF INTERVAL 1 HOUR WHERE tailnum IS NOT NULL
              GROUP BY session_window(scheduled, '8 hours'), tailnum",
        output_mode: "append",
        files: 20,
        rows_per_file: 500,
    }
    .check();
}
