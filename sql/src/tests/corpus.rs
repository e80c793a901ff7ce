//! The cases in `tests/corpus/sql`, whose answers were recorded on Spark.
//!
//! Each must give Spark's answer or be refused as unsupported. Those that are refused are listed
//! in `refused.txt`, which may only shrink. With `TAILRACE_SQL_CASES=hash/,cast/0`, only the cases whose ids start
//! so are run.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{resolve, run};
use crate::{Error, ErrorKind, types};

/// Floats count to nine digits, and the order of an object's members not at all.
fn canonical(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> =
                members.iter().map(|(key, value)| format!("{key:?}: {}", canonical(value))).collect();
            members.sort();
            format!("{{{}}}", members.join(", "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(", ")),
        Value::Number(number) if number.is_f64() => {
            format!("{:.8e}", number.as_f64().unwrap() + 0.0).parse::<f64>().unwrap().to_string()
        }
        other => other.to_string(),
    }
}

fn comparable_rows(rows: &[Value], ordered: bool) -> Vec<String> {
    let mut rows: Vec<String> = rows.iter().map(canonical).collect();
    if !ordered {
        rows.sort();
    }
    rows
}

fn comparable_schema(ddl: &str) -> String {
    ddl.replace(['`', ' '], "")
}

enum Outcome {
    Passed,
    Refused(Error),
    Wrong(String),
}

fn check(case: &Value) -> Outcome {
    let answer = resolve(case["sql"].as_str().unwrap())
        .and_then(|it| Ok((types::schema_ddl(&it.schema()), run(&it)?)));
    let (schema, rows) = match (answer, case.get("error")) {
        (Err(error), _) if error.kind() == ErrorKind::Unsupported => return Outcome::Refused(error),
        (Err(_), Some(_)) => return Outcome::Passed,
        (Err(error), None) => return Outcome::Wrong(format!("failed: {error}")),
        (Ok(_), Some(error)) => return Outcome::Wrong(format!("should fail with {error}")),
        (Ok(answer), None) => answer,
    };
    if comparable_schema(&schema) != comparable_schema(case["schema"].as_str().unwrap()) {
        return Outcome::Wrong(format!("the schema is\n  {schema}, not\n  {}", case["schema"]));
    }
    let ordered = case["ordered"] == true;
    let (got, expected) =
        (comparable_rows(&rows, ordered), comparable_rows(case["rows"].as_array().unwrap(), ordered));
    if got == expected {
        return Outcome::Passed;
    }
    Outcome::Wrong(format!("the rows are\n  {}, not\n  {}", got.join(" "), expected.join(" ")))
}

#[test]
fn every_case_gives_sparks_answer_or_is_listed_as_refused() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/corpus/sql");
    let listed = fs::read_to_string(folder.join("refused.txt")).unwrap();
    let starts = std::env::var("TAILRACE_SQL_CASES").unwrap_or_default();
    let is_chosen = |id: &&str| starts.split(',').any(|start| id.starts_with(start));
    // A reason follows each id.
    let mut listed: Vec<&str> =
        listed.lines().filter_map(|line| line.split(' ').next()).filter(is_chosen).collect();
    let (mut problems, mut passed) = (Vec::new(), 0);
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")) {
        for line in fs::read_to_string(file).unwrap().lines() {
            let case: Value = serde_json::from_str(line).unwrap();
            let id = case["id"].as_str().unwrap();
            if !is_chosen(&id) {
                continue;
            }
            match (check(&case), listed.iter().position(|listed| *listed == id)) {
                (Outcome::Passed, _) => passed += 1,
                (Outcome::Refused(_), Some(index)) => drop(listed.remove(index)),
                (Outcome::Refused(error), None) => problems.push(format!("{id}: is refused: {error}")),
                (Outcome::Wrong(how), _) => problems.push(format!("{id}: {how}")),
            }
        }
    }
    problems.extend(listed.iter().map(|id| format!("{id}: is not refused, so take it out of refused.txt")));
    assert!(passed > 0 && problems.is_empty(), "{passed} passed, but:\n{}", problems.join("\n"));
}
