//! A Delta table as a source.

use std::fs;

use serde_json::json;
use tailrace::functions::{col, window};
use tailrace::{Error, Trigger};

use crate::library::delta::{Upstream, assert_says, ids_of};
use crate::library::support::Recorder;

const ALLOWING_LOSS: [(&str, &str); 1] = [("failOnDataLoss", "false")];

#[test]
fn d4_a_planned_entry_that_cannot_be_read_fails_and_leaves_the_offset_alone() {
    let table = Upstream::of([0]);
    table.ids(&[]).unwrap();
    (1..=5).for_each(|id| table.append(id));
    let failing =
        table.scratch.drain(&table.stream(&[]).unwrap()).foreach_batch(|_, _| Err(Error::invalid("stop")));
    failing.start(None).unwrap().await_termination().unwrap_err();

    let whole = fs::read(table.entry(5)).unwrap();
    for damaged in [&whole[..whole.len() - 20], &[]] {
        fs::write(table.entry(5), damaged).unwrap();
        assert_says(table.drain(&ALLOWING_LOSS), &["Delta table"]);
    }
    fs::remove_file(table.entry(5)).unwrap();
    assert_says(table.drain(&[]), &["Delta table"]);
    fs::write(table.entry(5), whole).unwrap();
    assert_eq!(table.ids(&[]).unwrap(), [1, 2, 3, 4, 5]);
}

/// A table of version 3 whose commits add their own numbers, and which has a log checkpoint at version 10.
fn with_log_checkpoints() -> Upstream {
    let table = Upstream::of(0..=3);
    let entry = fs::read_to_string(table.entry(0)).unwrap();
    let interval = r#""configuration":{"delta.checkpointInterval":"10"}"#;
    fs::write(table.entry(0), entry.replace(r#""configuration":{}"#, interval)).unwrap();
    table
}

#[test]
fn d5_a_cleaned_log_fails_naming_the_versions_unless_loss_is_allowed() {
    let table = with_log_checkpoints();
    table.ids(&[]).unwrap();
    (4..=11).for_each(|id| table.append(id));
    (0..10).for_each(|version| fs::remove_file(table.entry(version)).unwrap());
    assert_says(table.drain(&[]), &["versions 4 to 9", "failOnDataLoss"]);
    assert_eq!(table.ids(&ALLOWING_LOSS).unwrap(), [10, 11]);
}

#[test]
fn d5_a_log_that_is_cleaned_only_behind_the_query_loses_nothing() {
    let table = with_log_checkpoints();
    (4..=9).for_each(|id| table.append(id));
    table.ids(&[]).unwrap();
    table.append(10);
    (0..10).for_each(|version| fs::remove_file(table.entry(version)).unwrap());
    assert_eq!(table.ids(&[]).unwrap(), [10]);
}

#[test]
fn d5_a_table_that_is_made_anew_fails_unless_loss_is_allowed() {
    let table = Upstream::of(0..=3);
    let writer = table.scratch.drain(&table.stream(&[]).unwrap()).trigger(Trigger::default());
    let query = Recorder::default().attach(writer).start(None).unwrap();
    query.process_all_available().unwrap();
    fs::rename(table.path(), table.scratch.path("gone")).unwrap();
    assert_says(query.await_termination(), &["was deleted", "version 4"]);

    (10..16).for_each(|id| table.append(id));
    assert_says(table.drain(&[]), &["replaced by another", "version 4", "failOnDataLoss"]);
    assert_eq!(itertools::sorted(table.ids(&ALLOWING_LOSS).unwrap()).as_slice(), [10, 11, 12, 13, 14, 15]);
}

#[test]
fn d6_a_second_run_reads_only_new_rows_wherever_it_is_told_to_start() {
    let table = Upstream::of([1]);
    assert_eq!(table.ids(&[]).unwrap(), [1]);
    assert_eq!(table.ids(&[]).unwrap(), [0; 0]);
    table.append(2);
    assert_eq!(table.ids(&[("startingVersion", "0")]).unwrap(), [2]);
}

#[test]
fn d7_each_use_of_a_file_in_one_batch_takes_its_own_commits_vector() {
    let read = |option| {
        Upstream::of_spark("vectors", 3).drain(&[(option, "true"), ("startingVersion", "2")]).unwrap()
    };
    let [changes] = &read("readChangeFeed")[..] else { panic!("there should be one batch") };
    let changes = changes.iter().map(|row| json!([row["_commit_version"], row["_change_type"], row["id"]]));
    assert_eq!(json!(Vec::from_iter(changes)), json!([[2, "delete", 1], [3, "delete", 0], [3, "delete", 7]]));
    assert_eq!(ids_of(&read("ignoreChanges").concat()), [0, 2, 3, 4, 5, 6, 7, 2, 3, 4, 5, 6]);
}

#[test]
fn d8_a_time_between_two_commits_starts_at_the_later() {
    for (time, expected) in [("09:00", &[1, 2][..]), ("10:00", &[1, 2]), ("10:05", &[2]), ("10:10", &[2])] {
        let table = Upstream::of([1, 2]);
        (0..2).for_each(|version| table.set_commit_time(version, 36_000 + 600 * version));
        assert_eq!(table.ids(&[("startingTimestamp", &format!("1970-01-01 {time}"))]).unwrap(), expected);
    }
}

#[test]
fn d9_with_event_time_order_drops_no_row_of_the_first_snapshot_as_late() {
    let counted = |in_order| {
        let table = Upstream::new();
        for hour in [9, 8, 3, 2, 1] {
            table
                .writer(&format!("SELECT timestamp_seconds({hour} * 3600) AS ts"))
                .save(table.path())
                .unwrap();
            // Files are read by their age in milliseconds.
            std::thread::sleep(std::time::Duration::from_millis(15));
        }
        let rows = table.stream(&[("maxFilesPerTrigger", "1"), ("withEventTimeOrder", in_order)]).unwrap();
        let counts =
            rows.with_watermark("ts", "0 seconds").unwrap().group_by([window(col("ts"), "1 minute")]).count();
        let batches = Recorder::run(table.scratch.drain(&counts.unwrap())).unwrap();
        batches.iter().map(|(_, rows)| rows.len()).sum::<usize>()
    };
    // The window of the latest row is still open.
    assert_eq!((counted("false"), counted("true")), (1, 4));
}

#[test]
fn d10_an_update_fails_naming_the_commit_and_the_options() {
    let table = Upstream::of_spark("rewritten", 5);
    table.ids(&[]).unwrap();
    table.advance("rewritten", 8);
    let words = ["version 6 (UPDATE)", "'skipChangeCommits'", "'ignoreChanges'", "'readChangeFeed'"];
    assert_says(table.drain(&[]), &words);
    assert_eq!(table.ids(&[("skipChangeCommits", "true")]).unwrap(), [8]);
}
