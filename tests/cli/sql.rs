//! `tailrace sql`.

use std::fs::File;
use std::process::Stdio;

use serde_json::json;

use super::{Finished, Scratch};

#[test]
fn each_result_is_a_table_or_a_json_line() {
    let scratch = Scratch::new();
    scratch.write(
        "script.sql",
        "CREATE TEMPORARY VIEW v AS SELECT 1 AS a, 'x;y' AS b;\nSELECT * FROM v; SELECT a FROM v",
    );
    let tables = "+---+---+\n|a  |b  |\n+---+---+\n|1  |x;y|\n+---+---+\n+---+\n|a  |\n+---+\n|1  |\n+---+\n";
    assert_eq!(scratch.run(&["sql", "script.sql"]).succeeded().stdout, tables);
    let lines = scratch.run(&["sql", "script.sql", "--json"]).json_lines();
    assert_eq!(
        lines.iter().map(|line| &line["rows"]).collect::<Vec<_>>(),
        [&json!([{"a": 1, "b": "x;y"}]), &json!([{"a": 1}])]
    );
    assert!(lines[1]["schema"].as_str().unwrap().starts_with("a INT"));
}

#[test]
fn a_long_result_is_cut_and_a_plan_keeps_its_lines() {
    let scratch = Scratch::new();
    let cut = scratch.run(&["sql", "--max-rows", "2", "-e", "VALUES (1), (2), (3)"]).succeeded().stdout;
    assert!(cut.ends_with("|2   |\n+----+\nonly showing top 2 rows\n"), "{cut}");
    let plan = scratch.run(&["sql", "-e", "EXPLAIN SELECT count(*) FROM VALUES (1), (2)"]).succeeded().stdout;
    assert!(plan.lines().count() > 5 && !plan.contains("\\n"), "{plan}");
}

#[test]
fn a_setting_applies() {
    let sql = "SELECT CAST(timestamp'2024-01-01 00:00:00Z' AS STRING) AS t";
    let args = ["sql", "--json", "--conf", "spark.sql.session.timeZone=Asia/Tokyo", "-e", sql];
    assert_eq!(Scratch::new().run(&args).json_lines()[0]["rows"], json!([{"t": "2024-01-01 09:00:00"}]));
}

#[test]
fn a_missing_script_and_a_streaming_query_are_errors() {
    let scratch = Scratch::new();
    scratch.run(&["sql", "nowhere.sql"]).failed(1, &["nowhere.sql"]);
    let streaming = "CREATE TABLE ticks USING rate; SELECT * FROM STREAM ticks";
    scratch.run(&["sql", "-e", streaming]).failed(1, &["tailrace stream"]);
}

#[test]
fn piped_statements_may_span_lines_and_stop_at_the_first_error() {
    let scratch = Scratch::new();
    scratch.write("typed", "SELECT 'a;\nb' AS s; -- it's done\nSELECT\n  2 AS n;\nSELECT nothing;\nSELECT 3");
    let typed = File::open(scratch.path("typed")).unwrap();
    let run = Finished::from(scratch.command(&["sql", "--json"]).stdin(typed).output().unwrap());
    let rows: Vec<_> = run.stdout.lines().map(|line| line.split_once("\"rows\":").unwrap().1).collect();
    assert_eq!(rows, [r#"[{"s":"a;\nb"}]}"#, r#"[{"n":2}]}"#]);
    run.failed(1, &["nothing"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let scratch = Scratch::new();
    let mut command = scratch.command(&["sql", "-e", "SELECT 1"]);
    let run = Finished::from(command.stdout(writer).stderr(Stdio::piped()).output().unwrap());
    assert_eq!(run.succeeded().stderr, "");
}

#[test]
fn the_prompt_takes_several_lines_survives_errors_and_remembers() {
    let scratch = Scratch::new();
    let typing = |lines: &[&str]| {
        let mut python = std::process::Command::new("python3");
        python
            .arg(super::in_checkout("tests/cli/type_at_prompt.py"))
            .arg(super::BINARY)
            .args(lines)
            .arg("\u{4}");
        super::Finished::from(python.current_dir(scratch.path("")).output().unwrap()).succeeded().stdout
    };
    let (interrupt, up) = ("\u{3}", "\u{1b}[A");
    let screen = typing(&[
        "SELEC 1;\r",
        "SELECT 'dropped'\r",
        interrupt,
        "SELECT 6 *\r",
        "7 AS n;\r",
        "SELECT 'password';\r",
    ]);
    assert!(
        screen.contains("did you mean SELECT") && screen.contains("|42 |") && !screen.contains("|dropped"),
        "{screen}"
    );
    assert!(typing(&[&format!("{up}\r")]).contains("|42 |"));
}
