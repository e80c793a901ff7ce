//! AUTO CDC gives what applying its events in sequence would, however they arrive.

use itertools::Itertools;
use tailrace::pipeline::Update;
use tailrace_checkpoint::faults::Dice;

use super::Warehouse;

#[derive(Clone, Copy)]
struct Change {
    key: usize,
    values: [Option<usize>; 2],
    operation: char,
    sequence: usize,
}

/// Its clauses, and whether it ignores nulls. With history, how many of the values are tracked.
const TARGETS: [(&str, bool, Option<usize>); 5] = [
    ("APPLY AS TRUNCATE WHEN op = 'T'", false, None),
    ("APPLY AS TRUNCATE WHEN op = 'T' IGNORE NULL UPDATES", true, None),
    ("WHERE op <> 'T' STORED AS SCD TYPE 2", false, Some(2)),
    ("WHERE op <> 'T' STORED AS SCD TYPE 2 TRACK HISTORY ON a", false, Some(1)),
    ("WHERE op <> 'T' IGNORE NULL UPDATES STORED AS SCD TYPE 2", true, Some(2)),
];

fn spelled(value: Option<usize>) -> String {
    value.map_or("null".to_owned(), |value| value.to_string())
}

/// The target's rows after `changes`, which are in sequence.
fn model(changes: &[Change], ignores_nulls: bool, tracked: Option<usize>) -> String {
    // Each version's first change, with its latest values, and its end.
    let mut versions: Vec<(Change, Option<usize>)> = Vec::new();
    for &change in changes {
        let open = versions.iter().position(|(version, end)| version.key == change.key && end.is_none());
        let old = open.map(|open| versions[open].0.values).filter(|_| ignores_nulls).unwrap_or_default();
        let values = [0, 1].map(|column| change.values[column].or(old[column]));
        match (change.operation, open) {
            ('T', _) => versions.retain(|_| tracked.is_some()),
            ('U', Some(open))
                if versions[open].0.values[..tracked.unwrap_or(0)] == values[..tracked.unwrap_or(0)] =>
            {
                versions[open].0.values = values;
            }
            (operation, _) => {
                open.into_iter().for_each(|open| versions[open].1 = Some(change.sequence));
                versions.extend((operation == 'U').then_some((Change { values, ..change }, None)));
            }
        }
    }
    let line = |(Change { key, values: [a, b], sequence, .. }, end): &(Change, Option<usize>)| match tracked {
        Some(_) => Some(format!("{key} {} {} {sequence} {}", spelled(*a), spelled(*b), spelled(*end))),
        None => end.is_none().then(|| format!("{key} {} {}", spelled(*a), spelled(*b))),
    };
    versions.iter().filter_map(line).sorted().join(", ")
}

fn agrees_with_the_model(seed: u64) {
    let (it, mut dice) = (
        Warehouse::after("CREATE TABLE feed (id INT, a INT, b INT, op STRING, seq INT)"),
        Dice::new(seed, "cdc"),
    );
    let change = |sequence| Change {
        key: dice.below(3),
        values: [0, 1].map(|_| dice.below(3).checked_sub(1)),
        operation: if sequence == 4 { 'T' } else { ['U', 'U', 'U', 'U', 'D'][dice.below(5)] },
        sequence,
    };
    let changes = (0..30).map(change).collect_vec();
    let target = |(number, (clauses, ..)): (usize, &(&str, _, _))| {
        format!(
            "CREATE STREAMING TABLE t{number}; APPLY CHANGES INTO t{number} FROM STREAM feed KEYS (id)
             APPLY AS DELETE WHEN op = 'D' SEQUENCE BY seq COLUMNS * EXCEPT (op, seq) {clauses}"
        )
    };
    let pipeline = it.pipeline(&TARGETS.iter().enumerate().map(target).join(";"));
    // Some events come twice.
    let mut waiting =
        changes.iter().chain(changes.iter().step_by(7)).sorted_by_cached_key(|_| dice.throw()).collect_vec();
    let mut arrived = Vec::new();
    while !waiting.is_empty() {
        let batch = waiting.split_off(waiting.len().saturating_sub(1 + dice.below(16)));
        let row = |Change { key, values: [a, b], operation, sequence }: &&Change| {
            format!("({key}, {}, {}, '{operation}', {sequence})", spelled(*a), spelled(*b))
        };
        it.admin.run(&format!("INSERT INTO feed VALUES {}", batch.iter().map(row).join(", ")));
        arrived = arrived
            .into_iter()
            .chain(batch.into_iter().copied())
            .sorted_by_key(|it: &Change| it.sequence)
            .collect_vec();
        arrived.dedup_by_key(|change| change.sequence);
        it.refresh(&pipeline);
        for (number, (clauses, ignores_nulls, tracked)) in TARGETS.into_iter().enumerate() {
            assert_eq!(
                it.admin.shown(&format!("TABLE t{number}")),
                model(&arrived, ignores_nulls, tracked),
                "seed {seed}: {clauses}"
            );
        }
    }
}

#[test]
fn any_order_and_any_batches_give_the_result_of_the_sequence() {
    (0..2).for_each(agrees_with_the_model);
}

#[test]
#[ignore = "part of `make soak`"]
fn soak_auto_cdc() {
    (2..60).for_each(agrees_with_the_model);
}

#[test]
fn events_of_one_sequence_give_one_result_in_either_order() {
    let result = |rows: [&str; 2]| {
        let it = Warehouse::after("CREATE TABLE feed (id INT, name STRING, seq INT)");
        let pipeline =
            it.pipeline("CREATE STREAMING TABLE t FLOW AUTO CDC FROM STREAM feed KEYS (id) SEQUENCE BY seq");
        for row in rows {
            it.admin.run(&format!("INSERT INTO feed VALUES (1, '{row}', 1)"));
            it.refresh(&pipeline);
        }
        it.admin.fails("DELETE FROM t", "the target of AUTO CDC");
        it.admin.shown("TABLE t")
    };
    assert_eq!(result(["a", "b"]), result(["b", "a"]));
}

#[test]
fn the_change_feed_of_a_target_or_of_a_view_makes_another() {
    let it = Warehouse::after("CREATE TABLE feed (id INT, name STRING, seq INT)");
    let copy = |of: &str| {
        format!(
            "CREATE STREAMING TABLE of_{of} FLOW AUTO CDC FROM STREAM {of} WITH (readChangeFeed) KEYS (id)
           APPLY AS DELETE WHEN _change_type = 'delete' SEQUENCE BY _commit_version COLUMNS id, name"
        )
    };
    let pipeline = it.pipeline(&format!(
        "CREATE STREAMING TABLE a TBLPROPERTIES (delta.enableChangeDataFeed = true)
           FLOW AUTO CDC FROM STREAM feed KEYS (id) APPLY AS DELETE WHEN name IS NULL SEQUENCE BY seq;
         CREATE MATERIALIZED VIEW v TBLPROPERTIES (delta.enableChangeDataFeed = true) AS TABLE a; {}; {}",
        copy("a"),
        copy("v")
    ));
    for rows in ["(1, 'a', 1), (2, 'b', 1), (3, 'c', 1)", "(1, 'd', 2), (3, NULL, 2)"] {
        it.admin.run(&format!("INSERT INTO feed VALUES {rows}"));
        it.refresh(&pipeline);
    }
    assert_eq!([it.admin.shown("TABLE of_a"), it.admin.shown("TABLE of_v")], ["1 d, 2 b"; 2]);
}

#[test]
fn a_microsecond_makes_a_version() {
    let it =
        Warehouse::after("CREATE TABLE feed AS SELECT 1 AS k, timestamp_micros(id) AS at, id FROM range(2)");
    it.refresh(&it.pipeline(
        "CREATE STREAMING TABLE t FLOW AUTO CDC FROM STREAM feed KEYS (k) SEQUENCE BY id COLUMNS k, at STORED AS SCD TYPE 2",
    ));
    assert_eq!(it.admin.shown("SELECT __START_AT FROM t"), "0, 1");
}

#[test]
fn an_event_that_the_target_refuses_is_not_kept() {
    let plain =
        ["'x', 'p', 2", "NULL, 'p', 2", "'-1', 'p', 2", "'5', '', 2", "'5', 'pq', 2", "'5', 'p', NULL"];
    let ignoring =
        [("'-1', NULL, 2", "IGNORE NULL UPDATES"), ("NULL, 'p', 2", "IGNORE NULL UPDATES ON (part)")];
    for (bad, nulls) in plain.map(|bad| (bad, "")).into_iter().chain(ignoring) {
        let it = Warehouse::after(&format!(
            "CREATE TABLE feed (id INT, n STRING, part STRING, seq INT); INSERT INTO feed VALUES (1, '1', 'p', 1), (2, {bad})"
        ));
        let with = |clause: &str| {
            it.pipeline(&format!(
                "CREATE STREAMING TABLE t (id INT, n INT NOT NULL, part VARCHAR(1), seq INT, CONSTRAINT c CHECK (n > 0))
                 PARTITIONED BY (part) FLOW AUTO CDC FROM STREAM feed KEYS (id) {clause} {nulls} SEQUENCE BY seq"
            ))
        };
        it.update(&with(""), Update::default()).failed(&["streaming table `t`"]);
        it.refresh(&with("WHERE id = 1"));
        assert_eq!(it.admin.shown("TABLE t"), "1 1 p 1", "{bad}");
    }
}

#[test]
fn a_null_that_is_to_be_filled_breaks_no_constraint() {
    let it =
        Warehouse::after("CREATE TABLE feed AS SELECT * FROM VALUES (1, 5, 1), (1, NULL, 2) t(id, n, seq)");
    it.refresh(&it.pipeline(
        "CREATE STREAMING TABLE t (id INT, n INT NOT NULL, seq INT, CONSTRAINT c CHECK (coalesce(n, 0) > 0))
         FLOW AUTO CDC FROM STREAM feed KEYS (id) IGNORE NULL UPDATES SEQUENCE BY seq",
    ));
    assert_eq!(it.admin.shown("TABLE t"), "1 5 2");
}

#[test]
fn an_event_that_is_dropped_needs_no_sequence() {
    let it = Warehouse::after("CREATE TABLE feed AS SELECT id, nullif(id, 0) AS seq FROM range(2)");
    it.refresh(&it.pipeline(
        "CREATE STREAMING TABLE t (CONSTRAINT c EXPECT (seq > 0) ON VIOLATION DROP ROW)
         FLOW AUTO CDC FROM STREAM feed KEYS (id) SEQUENCE BY seq",
    ));
    assert_eq!(it.admin.shown("TABLE t"), "1 1");
}
