//! Checkpoints of other releases: an older one's opens, and a newer one's is refused.

use std::fs;
use std::path::{Path, PathBuf};

use tailrace::{BatchId, Error, ErrorKind, Session, StreamWriter};

use super::damage::LONG_CHANGELOG;
use super::delta::{copy_fixture, ids_of};
use super::job::{ALL_FILES, DEDUPLICATION, Files, Job, Query, STATEFUL, Stop};
use super::support::{Recorder, files_below, unordered};

/// The folder in `tests/data/checkpoints` for what this release writes. See `docs/checkpoint-format.md`.
const CURRENT: &str = "1";
/// What a fixture has in place of the folder in which it was written.
const FOLDER: &str = "$FOLDER/";
/// How many input files the fixture of an operator has read.
const FILES_READ: usize = 4;
const SINKS: [&str; 2] = ["delta", "parquet"];

/// A checkpoint file as its header's words, its line of JSON and its payload.
fn unseal(contents: &[u8]) -> (Vec<&str>, &str, &[u8]) {
    let mut parts = contents.splitn(3, |&byte| byte == b'\n');
    let mut line = || str::from_utf8(parts.next().unwrap()).unwrap();
    (line().split(' ').collect(), line(), parts.next().unwrap())
}

/// The files, with `old` replaced in the JSON of plans and commits, under the right checksums.
fn with_replaced(files: &Files, old: &str, new: &str) -> Files {
    let reseal = |contents: &[u8]| {
        let (header, json, payload) = unseal(contents);
        let body = [json.replace(old, new).as_bytes(), b"\n", payload].concat();
        let mut crc = flate2::Crc::new();
        crc.update(&body);
        [format!("{} {:08x}\n", header[..3].join(" "), crc.sum()).into_bytes(), body].concat()
    };
    let is_logged =
        |path: &Path| path.starts_with("checkpoint/offsets") || path.starts_with("checkpoint/commits");
    let edit = |(path, contents): (&PathBuf, &Vec<u8>)| {
        (path.clone(), if is_logged(path) { reseal(contents) } else { contents.clone() })
    };
    files.iter().map(edit).collect()
}

fn folder_of(job: &Job) -> String {
    job.scratch.path("").to_str().unwrap().to_owned()
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/checkpoints")
}

/// The fixtures of this name, of every format that has one.
fn fixtures_of(name: &str) -> Vec<PathBuf> {
    assert!(fixtures().join(CURRENT).join(name).is_dir(), "run the ignored test write_missing_fixtures");
    let formats = fs::read_dir(fixtures()).unwrap().map(|format| format.unwrap().path().join(name));
    formats.filter(|fixture| fixture.is_dir()).collect()
}

fn load(job: &Job, fixture: &Path) {
    let read = |file: PathBuf| (file.strip_prefix(fixture).unwrap().to_owned(), fs::read(&file).unwrap());
    job.restore(&with_replaced(
        &files_below(fixture).into_iter().map(read).collect(),
        FOLDER,
        &folder_of(job),
    ));
}

/// Its checkpoint has a snapshot of batch 2, and changelogs after it.
fn operator_job(query: Query) -> Job {
    Job { snapshot_interval: 3, ..Job::new(query, "delta") }
}

/// Its first batch is committed and not published.
fn sink_job(format: &'static str) -> Job {
    Job { has_rejects_table: true, ..Job::new(DEDUPLICATION, format) }
}

/// A stream of one of Spark's tables as it was at `version`, a file to a batch, in the folder of a job.
fn delta_stream(job: &Job, version: u64) -> StreamWriter {
    copy_fixture("rewritten", version, &job.scratch.path("table"));
    let reader = Session::new().unwrap().read_stream().format("delta").option("maxFilesPerTrigger", 1);
    job.scratch.drain(&reader.load(job.scratch.path("table")).unwrap())
}

/// The rows that a run writes, from this batch on.
fn rows_from(job: &Job, first: usize) -> Vec<String> {
    let batches = Recorder::run(job.writer(&job.store()).unwrap()).unwrap().into_iter();
    unordered(&Vec::from_iter(
        batches.filter(|(id, _)| *id >= BatchId(first as u64)).flat_map(|(_, rows)| rows),
    ))
}

#[test]
#[ignore = "writes to the checkout"]
fn write_missing_fixtures() {
    let save = |job: &Job, name: &str| {
        let fixture = fixtures().join(CURRENT).join(name);
        if fixture.exists() {
            return;
        }
        for (path, contents) in with_replaced(&job.files(), &folder_of(job), FOLDER) {
            assert!(!String::from_utf8_lossy(&contents).contains(&folder_of(job)), "{path:?} holds a path");
            fs::create_dir_all(fixture.join(&path).parent().unwrap()).unwrap();
            fs::write(fixture.join(path), contents).unwrap();
        }
    };
    for job in STATEFUL.map(operator_job) {
        job.land(0..FILES_READ);
        rows_from(&job, 0);
        save(&job, job.query.name);
    }
    for job in SINKS.map(sink_job) {
        job.land(0..1);
        job.run_until(Stop::Unpublished(0));
        save(&job, &format!("{}_sink", job.format));
    }
    let job = sink_job("delta");
    let first_only = |_, batch| if batch == BatchId(0) { Ok(()) } else { Err(Error::external("halt")) };
    delta_stream(&job, 1).foreach_batch(first_only).start(None).unwrap().await_termination().unwrap_err();
    save(&job, "delta_source");
}

/// Its second batch, in the middle of the first snapshot, is planned and not committed.
#[test]
fn the_delta_source_resumes_from_its_fixtures() {
    let ids = |job: &Job| {
        Vec::from_iter(Recorder::run(delta_stream(job, 2)).unwrap().iter().map(|it| ids_of(&it.1)))
    };
    let unbroken = sink_job("delta");
    let expected = ids(&unbroken);
    assert_eq!(expected.len(), 4);
    for fixture in fixtures_of("delta_source") {
        let job = sink_job("delta");
        load(&job, &fixture);
        assert_eq!(ids(&job), expected[1..], "{fixture:?}");
    }
}

#[test]
fn each_stateful_operator_resumes_from_its_fixtures() {
    for query in STATEFUL {
        let [unbroken, forgetful] = [query; 2].map(operator_job);
        unbroken.land(0..ALL_FILES);
        forgetful.land(FILES_READ..ALL_FILES);
        let expected = rows_from(&unbroken, FILES_READ);
        assert_ne!(rows_from(&forgetful, 0), expected, "{} should need its state", query.name);

        for fixture in fixtures_of(query.name) {
            let job = operator_job(query);
            load(&job, &fixture);
            // So that the state can come only from the snapshot, and the changelogs after it.
            fs::remove_file(job.scratch.path("checkpoint/commits/0")).unwrap();
            job.land(0..ALL_FILES);
            assert_eq!(rows_from(&job, 0), expected, "{fixture:?}");
        }
    }
}

#[test]
fn each_sink_publishes_the_staged_batch_of_its_fixtures() {
    for format in SINKS {
        for fixture in fixtures_of(&format!("{format}_sink")) {
            let job = sink_job(format);
            load(&job, &fixture);
            job.land(0..ALL_FILES);
            // So that the batch cannot run again.
            fs::write(job.scratch.path("a/0000.json"), "").unwrap();
            job.run().unwrap();
            assert_eq!(job.table(), Job::clean_table(DEDUPLICATION, format), "{fixture:?}");
        }
    }
}

/// Restarts from `newer`, which the query must refuse with these words, and must not alter.
#[track_caller]
fn assert_refused(job: &Job, newer: &Files, words: &str) {
    job.restore(newer);
    let error = job.run().unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Checkpoint, "{message}");
    assert!(message.contains(words) && message.contains("upgrade Tailrace"), "no '{words}' in: {message}");
    let after = job.files();
    for (path, contents) in newer.iter().filter(|(path, _)| !path.starts_with("checkpoint/epochs")) {
        assert!(after.get(path) == Some(contents), "{path:?} has changed");
    }
}

#[test]
fn each_kind_of_file_is_refused_if_its_format_is_newer() {
    let (short, long) = (Job::new(DEDUPLICATION, "delta"), Job::new(LONG_CHANGELOG, "delta"));
    short.land(0..3);
    short.run_until(Stop::Pending(2));
    long.land(0..1);
    long.run().unwrap();
    for (job, names) in [
        (short, &["metadata", "epochs/1", "offsets/2", "commits/1", "state/snapshots/1-1"][..]),
        (long, &["state/changes/0-1-0"]),
    ] {
        let files = job.files();
        for name in names {
            let (mut newer, path) = (files.clone(), Path::new("checkpoint").join(name));
            // Only the header's first words are sure to stay as they are.
            let kind = unseal(&files[&path]).0[1];
            newer.insert(path, format!("tailrace {kind} v99 anything\nat all").into_bytes());
            assert_refused(&job, &newer, &format!("{name} has format version 99"));
        }
    }
}

#[test]
fn each_sinks_staged_record_is_refused_if_its_format_is_newer() {
    for (format, kind) in [("delta", "delta"), ("parquet", "files")] {
        let job = Job::new(DEDUPLICATION, format);
        job.land(0..2);
        job.run_until(Stop::Unpublished(1));
        let newer = with_replaced(&job.files(), &format!("\"{kind}/1\""), &format!("\"{kind}/99\""));
        assert_refused(
            &job,
            &newer,
            &format!("{kind} connector's record of the last batch has format version 99"),
        );
    }
    let job = sink_job("parquet");
    job.land(0..1);
    job.run_until(Stop::Unpublished(0));
    assert_refused(&job, &with_replaced(&job.files(), "\"rejects/1\"", "\"rejects/99\""), "rejects/99");
}

#[test]
fn the_file_sources_slice_and_the_file_sinks_claim_are_refused_if_their_format_is_newer() {
    let job = Job::new(DEDUPLICATION, "parquet");
    job.land(0..2);
    job.run_until(Stop::Pending(1));
    let (mut files, (old, new)) = (job.files(), ("\"version\":1", "\"version\":99"));
    assert_refused(&job, &with_replaced(&files, old, new), "file source");

    let claim = files.get_mut(Path::new("out/_spark_metadata/.tailrace-query")).unwrap();
    *claim = String::from_utf8_lossy(claim).replace(old, new).into_bytes();
    assert_refused(&job, &files, ".tailrace-query has format version 99");
}
