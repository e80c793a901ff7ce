//! Columns that change under a stream.

use serde_json::json;
use tailrace::{SaveMode, Trigger};

use super::{Upstream, assert_says, ids_of};
use crate::library::support::Recorder;

#[test]
fn a_new_column_stops_the_query_after_the_rows_before_it_and_a_restart_reads_it() {
    let (table, recorder) = (Upstream::of([1]), Recorder::default());
    let before = table.stream(&[]).unwrap();
    let query =
        recorder.attach(table.scratch.drain(&before).trigger(Trigger::default())).start(None).unwrap();
    query.process_all_available().unwrap();
    table.append(2);
    table.writer("SELECT 3L AS id, 'c' AS name").option("mergeSchema", true).save(table.path()).unwrap();
    assert_says(query.await_termination(), &["at version 2", "`name` was added", "restart"]);
    assert_eq!(ids_of(&Vec::from_iter(recorder.take().into_iter().flat_map(|(_, rows)| rows))), [1, 2]);

    assert_says(Recorder::run(table.scratch.drain(&before)), &["load the table again"]);
    assert_eq!(table.drain(&[]).unwrap(), [[json!({"id": 3, "name": "c"})]]);
}

#[test]
fn a_column_that_was_added_while_the_query_was_down_is_null_in_older_rows() {
    let table = Upstream::of([1]);
    table.ids(&[]).unwrap();
    table.append(2);
    table.writer("SELECT 3L AS id, 'c' AS name").option("mergeSchema", true).save(table.path()).unwrap();
    assert_eq!(table.drain(&[]).unwrap(), [[json!({"id": 2, "name": null}), json!({"id": 3, "name": "c"})]]);
}

#[test]
fn a_renamed_or_dropped_column_takes_consent_once() {
    let table = Upstream::of_spark("mapped_by_name", 1);
    assert_eq!(table.ids(&[]).unwrap(), [1]);
    table.advance("mapped_by_name", 3);
    let renamed =
        ["at version 3", "`who.name` was renamed to `who.first name`", "'allowSourceColumnRename' to 3"];
    assert_says(table.drain(&[]), &renamed);
    assert_says(table.drain(&[("allowSourceColumnRename", "2"), ("allowSourceColumnDrop", "3")]), &renamed);
    let rows = table.drain(&[("allowSourceColumnRename", "3")]).unwrap().concat();
    assert_eq!(rows[0]["who"], json!({"first name": "bob", "age": 40}));

    // The column `note` is dropped, and another is added under its name.
    table.advance("mapped_by_name", 7);
    assert_says(table.drain(&[]), &["at version 4", "`note` was dropped", "`day` was renamed to `since`"]);
    let always = [("allowSourceColumnRename", "always"), ("allowSourceColumnDrop", "ALWAYS")];
    assert_eq!(table.ids(&always).unwrap(), [3]);
    assert_eq!(table.ids(&[]).unwrap(), [0; 0]);
}

#[test]
fn a_changed_type_stops_the_query_even_if_changes_are_skipped() {
    let table = Upstream::of([1]);
    table.ids(&[]).unwrap();
    let replace = table.writer("SELECT 'a' AS id").mode(SaveMode::Overwrite).option("overwriteSchema", true);
    replace.save(table.path()).unwrap();
    assert_says(
        table.drain(&[("skipChangeCommits", "true")]),
        &["at version 1", "`id` went from BIGINT to STRING"],
    );
}

#[test]
fn a_first_batch_that_runs_again_after_its_columns_were_replaced_is_refused() {
    let table = Upstream::of([1]);
    let failing = table.scratch.drain(&table.stream(&[]).unwrap());
    let failing = failing.foreach_batch(|_, _| Err(tailrace::Error::invalid("stop")));
    failing.start(None).unwrap().await_termination().unwrap_err();
    let replace =
        table.writer("SELECT 2L AS other").mode(SaveMode::Overwrite).option("overwriteSchema", true);
    replace.save(table.path()).unwrap();
    assert_says(table.drain(&[("allowSourceColumnDrop", "always")]), &["would be all NULL"]);
}
