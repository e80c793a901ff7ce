//! One warehouse, and processes that share it or die in it.

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Finished;
use crate::library::Scratch;

impl Scratch {
    fn tables(&self) -> Vec<String> {
        self.query("SHOW TABLES").iter().map(|row| row["tableName"].as_str().unwrap().to_owned()).collect()
    }
}

#[test]
fn a_stream_runs_as_its_user_into_a_table_that_later_commands_find() {
    let scratch = Scratch::new();
    let run = |args: &[&str]| scratch.run(&[args, &["--warehouse", "lake"]].concat());
    let setup =
        "CREATE USER ann; CREATE TABLE t AS SELECT 7 AS id; GRANT CREATE TABLE ON SCHEMA default TO ann";
    run(&["sql", "-e", setup]).succeeded();
    let stream =
        ["-e", "SELECT * FROM STREAM t", "--checkpoint", "c", "--trigger", "once", "--to-table", "copy"];
    run(&[&["verify", "--time-budget", "1 second"], &stream[..]].concat()).succeeded();
    let stream = [&["stream", "--user", "ann"], &stream[..]].concat();
    run(&stream).failed(1, &["`ann` lacks SELECT on table main.default.t"]);
    assert_eq!((scratch.names_in(""), scratch.names_in("lake/tables").len()), (vec!["lake".to_owned()], 1));

    run(&["sql", "-e", "GRANT SELECT ON t TO ann"]).succeeded();
    run(&stream).succeeded();
    assert_eq!(run(&["sql", "--json", "-e", "TABLE copy"]).json_lines()[0]["rows"], json!([{"id": 7}]));
    run(&["sql", "--user", "nobody", "-e", "SELECT 1"]).failed(1, &["no user or group `nobody`"]);
}

#[test]
fn processes_that_race_each_get_a_whole_table_or_none() {
    let scratch = Scratch::new();
    let racers = Vec::from_iter((0..6).map(|n| {
        let sql = format!("CREATE TABLE own{n} AS SELECT 1 AS id; CREATE TABLE shared AS SELECT {n} AS id");
        scratch.command(&["sql", "-e", &sql]).stderr(Stdio::piped()).spawn().unwrap()
    }));
    let ends = racers.into_iter().map(|racer| Finished::from(racer.wait_with_output().unwrap()));
    let (winners, losers): (Vec<_>, Vec<_>) = ends.enumerate().partition(|(_, end)| end.status == Some(0));
    losers.into_iter().for_each(|(_, end)| end.failed(1, &["already exists"]));
    assert_eq!(scratch.query("TABLE shared"), Vec::from_iter(winners.iter().map(|(n, _)| json!({"id": n}))));
    scratch.query("DROP TABLE IF EXISTS nothing");
    assert_eq!((scratch.tables().len(), scratch.names_in("warehouse/tables").len()), (7, 7));
}

/// Every state between two of these statements has only tables of ten rows.
const CHURN: &str = "CREATE OR REPLACE TABLE a AS SELECT * FROM range(10); CREATE SCHEMA IF NOT EXISTS s;
    CREATE TABLE IF NOT EXISTS s.inner AS TABLE a; DROP TABLE IF EXISTS b; ALTER TABLE a RENAME TO b;
    GRANT SELECT ON b TO admins; CREATE OR REPLACE TABLE b AS SELECT id + 1 AS id FROM b; DROP SCHEMA s CASCADE;
    CREATE OR REPLACE TABLE c USING parquet AS TABLE b;";

#[test]
fn a_kill_in_any_statement_leaves_whole_tables_and_no_files_behind_for_good() {
    const KILLS: u32 = 40;
    let scratch = Scratch::new();
    let started = Instant::now();
    Scratch::new().run(&["sql", "-e", CHURN]).succeeded();
    let round: Duration = started.elapsed();
    for kill in 0..KILLS {
        let mut victim = scratch.command(&["sql", "-e", &CHURN.repeat(200)]).spawn().unwrap();
        std::thread::sleep(round * kill / KILLS);
        assert!(victim.try_wait().unwrap().is_none());
        victim.kill().unwrap();
        victim.wait().unwrap();

        let tables = scratch.query("DROP TABLE IF EXISTS nothing; TABLE information_schema.tables");
        let name = |table: &serde_json::Value| {
            format!("{}.{}", table["table_schema"], table["table_name"]).replace('"', "")
        };
        let counts =
            itertools::join(tables.iter().map(|it| format!(", (SELECT count(*) FROM {})", name(it))), "");
        let found = scratch.query(&format!("SELECT array(10 {counts}) AS counts"));
        assert_eq!(found[0]["counts"], json!(vec![10; tables.len() + 1]), "kill {kill}");
        assert_eq!(scratch.names_in("warehouse/tables").len(), tables.len(), "kill {kill}");
    }
}
