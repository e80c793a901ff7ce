//! Where a stream of a table starts, how much a batch takes, and what it refuses.

use std::fs;

use serde_json::json;
use tailrace::testing::Sweep;
use tailrace::{SaveMode, Trigger};

use super::{Upstream, assert_says, copy_fixture, ids_of};
use crate::library::support::{Recorder, files_below};

#[test]
fn bronze_silver_and_gold_run_at_once_from_before_their_tables_exist() {
    let bronze = Upstream::new();
    let path = |name| bronze.scratch.path(name);
    let layer = |from, sql: &str, to| {
        let declare =
            format!("CREATE TABLE `{from}` (id BIGINT) USING delta LOCATION '{}'", path(from).display());
        let writer = bronze.session.sql(&format!("{declare}; {sql}")).unwrap().write_stream().format("delta");
        writer.checkpoint_location(path("checkpoints").join(to)).start(path(to)).unwrap()
    };
    let queries = [
        layer("in", "SELECT id FROM STREAM `in` WHERE id > 0", "silver"),
        layer("silver", "SELECT id * 10 AS id FROM STREAM silver", "gold"),
    ];
    for id in [1, 2, 0, 3] {
        bronze.append(id);
        queries.iter().for_each(|query| query.process_all_available().unwrap());
    }
    queries.iter().for_each(|query| query.stop().unwrap());
    assert_eq!(ids_of(&bronze.scratch.select("gold", "SELECT id FROM t ORDER BY id")), [10, 20, 30]);
}

#[test]
fn a_batch_may_end_inside_a_commit_and_a_restart_goes_on_from_there() {
    let table = Upstream::new();
    table.writer("SELECT id FROM range(5)").option("maxRecordsPerFile", 1).save(table.path()).unwrap();
    let options = [("startingVersion", "0"), ("maxFilesPerTrigger", "2")];
    let failing =
        table.scratch.drain(&table.stream(&options).unwrap()).foreach_batch(|_, batch| match batch.0 {
            0 => Ok(()),
            _ => Err(tailrace::Error::invalid("stop here")),
        });
    failing.start(None).unwrap().await_termination().unwrap_err();
    let batches = table.drain(&[("maxFilesPerTrigger", "1")]).unwrap();
    assert_eq!(Vec::from_iter(batches.iter().map(|rows| ids_of(rows))), [vec![2, 3], vec![4]]);
}

#[test]
fn latest_is_fixed_by_the_first_run_even_if_that_reads_nothing() {
    let (table, latest) = (Upstream::of([1]), [("startingVersion", "latest")]);
    assert_eq!(table.ids(&latest).unwrap(), [0; 0]);
    table.append(2);
    assert_eq!(table.ids(&latest).unwrap(), [2]);
}

#[test]
fn a_change_feed_has_each_commits_time() {
    let table = Upstream::of_spark("vectors", 2);
    table.set_commit_time(2, 86_400);
    let feed = table.stream(&[("readChangeFeed", "true"), ("startingVersion", "2")]).unwrap();
    let seconds = feed.select([tailrace::functions::expr("unix_seconds(_commit_timestamp) AS id")]).unwrap();
    assert_eq!(ids_of(&Recorder::run(table.scratch.drain(&seconds)).unwrap()[0].1), [86_400]);
}

#[test]
fn a_file_that_has_gone_stops_the_query_unless_loss_is_allowed() {
    let table = Upstream::of([1]);
    let first =
        files_below(&table.path()).into_iter().find(|file| file.extension().unwrap() == "parquet").unwrap();
    table.append(2);
    fs::write(&first, "not Parquet").unwrap();
    assert_says(table.drain(&[("failOnDataLoss", "false")]), &[first.to_str().unwrap(), "not Parquet"]);
    fs::remove_file(&first).unwrap();
    assert_says(table.drain(&[]), &["has gone", "failOnDataLoss"]);
    assert_eq!(table.ids(&[("failOnDataLoss", "false")]).unwrap(), [2]);
}

#[test]
fn a_deletion_vector_that_has_gone_is_a_loss_too() {
    let table = Upstream::of_spark("vectors", 2);
    let vectors =
        files_below(&table.path()).into_iter().filter(|file| file.extension().is_some_and(|it| it == "bin"));
    vectors.for_each(|file| fs::remove_file(file).unwrap());
    assert_says(table.drain(&[]), &[".bin of version 2", "failOnDataLoss"]);
    assert_eq!(table.ids(&[("failOnDataLoss", "false")]).unwrap(), [0; 0]);
}

#[test]
fn a_log_that_has_gone_back_is_never_read_afresh() {
    let table = Upstream::of([1, 2]);
    table.ids(&[]).unwrap();
    fs::remove_file(table.entry(1)).unwrap();
    assert_says(table.drain(&[("failOnDataLoss", "false")]), &["ends at version 0", "has come to version 1"]);
}

#[test]
fn a_checkpoint_keeps_to_rows_or_to_changes() {
    let table = Upstream::of_spark("vectors", 1);
    table.ids(&[]).unwrap();
    assert_says(table.drain(&[("readChangeFeed", "true")]), &["with 'readChangeFeed' false"]);
}

#[test]
fn a_reader_feature_that_comes_later_is_refused_by_name() {
    let (table, recorder) = (Upstream::of([1]), Recorder::default());
    let writer = table.scratch.drain(&table.stream(&[]).unwrap()).trigger(Trigger::default());
    let query = recorder.attach(writer).start(None).unwrap();
    query.process_all_available().unwrap();
    let features = ["newerThanUs"];
    let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
    fs::write(table.scratch.path("entry"), json!({"protocol": protocol}).to_string()).unwrap();
    fs::rename(table.scratch.path("entry"), table.entry(1)).unwrap();
    assert_says(query.await_termination(), &["version 1", "newerThanUs"]);
}

#[test]
fn options_that_make_no_sense_are_refused_with_the_remedy() {
    let table = Upstream::of([1]);
    for (options, words) in [
        (&[("startingVersion", "2")][..], "which is version 0"),
        (&[("startingVersion", "-1")], "a version number or 'latest'"),
        (&[("startingTimestamp", "9000-01-01")], "after the last commit"),
        (&[("startingTimestamp", "noon")], "a date or a time"),
        (&[("startingTimestamp", "2000-01-01"), ("startingVersion", "0")], "keep one"),
        (&[("readChangeFeed", "true")], "delta.enableChangeDataFeed"),
        (&[("readChangeFeed", "true"), ("ignoreDeletes", "true")], "remove one"),
        (&[("versionAsOf", "0")], "not supported by a stream"),
        (&[("skipChangeCommit", "true")], "did you mean 'skipChangeCommits'"),
    ] {
        assert_says(table.drain(options), &[words]);
    }
    let into_itself = table.scratch.drain(&table.stream(&[]).unwrap()).format("delta").start(table.path());
    assert_says(into_itself, &["would write to"]);
}

#[test]
fn an_overwrite_is_a_change() {
    let table = Upstream::of([1]);
    table.ids(&[]).unwrap();
    table.writer("SELECT 2L AS id").mode(SaveMode::Overwrite).save(table.path()).unwrap();
    assert_says(table.drain(&[("ignoreDeletes", "true")]), &["version 1 (WRITE)"]);
}

fn sweep_streams_of_sparks_tables(limit: usize) {
    for (name, option) in
        [("rewritten", "skipChangeCommits"), ("vectors", "readChangeFeed"), ("mapped_by_id", "")]
    {
        let sweep = Sweep::new(|trial| {
            // Inside the trial's folder, so that faults strike its reads.
            let table = trial.folder().join("in");
            copy_fixture(name, u64::MAX, &table);
            let mut reader = trial.session().read_stream().format("delta").option("maxFilesPerTrigger", 2);
            if !option.is_empty() {
                reader = reader.option(option, true).option("startingVersion", 0);
            }
            Ok(reader.load(table)?.select(["id"])?.write_stream().format("delta"))
        });
        assert!(sweep.limit(limit).run().unwrap().rows > 0);
    }
}

#[test]
fn streams_survive_a_slice_of_the_sweep() {
    sweep_streams_of_sparks_tables(10);
}

#[test]
#[ignore = "takes minutes: `make soak` runs it"]
fn soak_streams_of_delta_tables() {
    sweep_streams_of_sparks_tables(usize::MAX);
}
