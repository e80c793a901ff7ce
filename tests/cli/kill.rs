//! SIGKILL, again and again, in the middle of a job.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::flights::HOURLY_DELAYS;
use super::{Scratch, assert_same_rows};

const KILLS: u64 = 30;
const SIGKILL: i32 = 9;
const FREQUENT_SNAPSHOTS: [&str; 2] = ["--conf", "spark.sql.streaming.stateStore.minDeltasForSnapshot=3"];

#[test]
fn a_delta_table_equals_sparks_after_thirty_kills() {
    let scratch = finish_despite_kills(&["--format", "delta", "--path", "out"]);
    let expected = HOURLY_DELAYS.expected();
    assert_same_rows(&scratch.query("SELECT * FROM delta.`out`"), &expected);
    assert_same_rows(&scratch.query_with_python("out", "SELECT * FROM t"), &expected);
    assert_no_stray_files(&scratch, "_delta_log");
}

#[test]
fn a_parquet_folder_equals_sparks_after_thirty_kills() {
    let scratch = finish_despite_kills(&["--format", "parquet", "--path", "out"]);
    assert_same_rows(&scratch.query("SELECT * FROM parquet.`out`"), &HOURLY_DELAYS.expected());
    assert_no_stray_files(&scratch, "_spark_metadata");
}

/// Even without its log, the folder holds each row once and nothing else.
fn assert_no_stray_files(scratch: &Scratch, log: &str) {
    std::fs::remove_dir_all(scratch.path("out").join(log)).unwrap();
    assert_eq!(scratch.names_in("out").into_iter().find(|name| !name.starts_with("part-")), None);
    assert_same_rows(&scratch.query("SELECT * FROM parquet.`out`"), &HOURLY_DELAYS.expected());
}

fn finish_despite_kills(sink: &[&str]) -> Scratch {
    let seed = std::env::var("TAILRACE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("TAILRACE_TEST_SEED={seed}");
    let scratch = HOURLY_DELAYS.prepare();
    let args = HOURLY_DELAYS.args(&[sink, &FREQUENT_SNAPSHOTS].concat());
    // A batch for each file, and one that only closes windows.
    let batches = HOURLY_DELAYS.files as u64 + 1;
    let entries = |log: &str| {
        let names = scratch.names_in(&format!("checkpoint/{log}"));
        names.iter().filter_map(|name| name.parse::<u64>().ok()).max().map_or(0, |last| last + 1)
    };

    let (mut kills, mut killer) = (0, Killer::default());
    for attempt in 0_u64.. {
        // The kills are spread over the job. A run that is given no batch dies as it recovers, or in its first.
        let allowed = ((kills + 1) * (batches - 8) / KILLS).saturating_sub(entries("commits"));
        let moment = xxh3_64_with_seed(&attempt.to_le_bytes(), seed) as f64 / u64::MAX as f64;
        killer.run_and_kill(&scratch, &args, if attempt % 3 == 2 { 0 } else { allowed }, moment);
        assert!(entries("commits") < batches, "the job ended after only {kills} kills");
        kills += u64::from(entries("offsets") > 0);
        if kills == KILLS {
            break;
        }
    }
    let last = scratch.run(&args).json_lines().pop().unwrap();
    assert_eq!(last["batchId"], batches - 1);
    scratch
}

/// Times what it sees, so that its kills fall all over a batch on a machine of any speed.
#[derive(Default)]
pub(super) struct Killer {
    first_batch: Duration,
    later_batch: Duration,
}

impl Killer {
    /// Lets `batches` finish, and kills the process at `moment`, from 0 to 1, of the next.
    pub(super) fn run_and_kill(&mut self, scratch: &Scratch, args: &[&str], batches: u64, moment: f64) {
        let mut child = scratch.command(args).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, (finished, progress)) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        let reader = thread::spawn(move || lines.for_each(|_| finished.send(()).unwrap()));
        for batch in 0..batches {
            let began = Instant::now();
            progress.recv().expect("the job ended by itself");
            *(if batch == 0 { &mut self.first_batch } else { &mut self.later_batch }) = began.elapsed();
        }
        let usual = if batches == 0 { self.first_batch } else { self.later_batch };
        let _ = progress.recv_timeout(usual.mul_f64(moment));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(SIGKILL), "the job ended by itself");
        reader.join().unwrap();
    }
}
