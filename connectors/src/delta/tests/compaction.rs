//! Automatic compaction.

use super::*;

/// Has the query write a batch of a row for each of these numbers.
fn feed_each(test: &Fixture, query: &StreamingQuery, numbers: std::ops::Range<i32>) {
    for n in numbers {
        let rows = test.session.sql(&format!("SELECT {n} n")).unwrap().collect().unwrap();
        test.input.add(rows[0].clone()).unwrap();
        query.process_all_available().unwrap();
    }
}

fn totals(test: &Fixture, table: &str) -> String {
    test.rows(&format!("SELECT count(*) rows, sum(n) total FROM {table}")).concat()
}

#[test]
fn the_fiftieth_small_file_merges_them_and_a_stream_of_the_table_sees_each_row_once() {
    let test = with_table(json!({"delta.autoOptimize.autoCompact": "true"}));
    let query = start_copy(&test, "checkpoint");
    feed_each(&test, &query, 0..30);
    query.stop().unwrap();
    let query = start_copy(&test, "checkpoint");
    feed_each(&test, &query, 30..50);
    query.stop().unwrap();
    let [added, removed] = ["add", "remove"].map(|kind| actions(&test, 51, kind));
    assert_eq!((added.len(), removed.len()), (1, 50));
    assert!(added.iter().chain(&removed).all(|file| file["dataChange"] == false));

    test.add("(50)");
    test.run(test.copy("delta")).unwrap();
    assert_eq!(totals(&test, "delta.OUT"), "{rows:51,total:1275}");
    let rows = test.session.read_stream().format("delta").option("startingVersion", 0).load(test.path("out"));
    let writer =
        rows.unwrap().write_stream().format("memory").query_name("seen").trigger(Trigger::AvailableNow);
    writer.checkpoint_location(test.path("seen")).start(None).unwrap().await_termination().unwrap();
    assert_eq!(totals(&test, "seen"), "{rows:51,total:1275}");
}

#[test]
fn each_partition_is_merged_by_itself_and_only_if_that_is_asked_for() {
    let test = Fixture::new("n INT");
    let write = |sql, options: &[(&str, &str)]| {
        let writer = test.write(sql, "delta").mode(SaveMode::Append).partition_by(["k"]);
        options
            .iter()
            .fold(writer, |writer, (name, value)| writer.option(name, value))
            .save(test.path("out"))
            .unwrap();
    };
    write("SELECT id n, id < 60 k FROM range(70)", &[("maxRecordsPerFile", "1")]);
    assert!(!test.path(&entry_path(1)).exists());
    write("SELECT 70L n, false k", &[("autoCompact", "true")]);
    assert_eq!(actions(&test, 2, "remove").len(), 60);
    assert_eq!(actions(&test, 2, "add")[0]["partitionValues"], json!({"k": "true"}));
    assert_eq!(totals(&test, "delta.OUT WHERE k"), "{rows:60,total:1770}");
    assert_eq!(totals(&test, "delta.OUT"), "{rows:71,total:2485}");
}

#[test]
fn a_compaction_that_fails_costs_no_row_and_does_not_stop_the_query() {
    let test = with_table(json!({"delta.autoOptimize.autoCompact": "true"}));
    let query = start_copy(&test, "checkpoint");
    feed_each(&test, &query, 0..49);
    test.fail_write_after(1, "_delta_log/", Fault::Failure);
    feed_each(&test, &query, 49..51);
    query.stop().unwrap();
    assert!(actions(&test, 51, "remove").is_empty());
    assert_eq!(totals(&test, "delta.OUT"), "{rows:51,total:1275}");
}
