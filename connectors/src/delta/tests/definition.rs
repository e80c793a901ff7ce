//! A table's constraints, and changes to its columns.

use super::*;

fn with_metadata(mut field: Value, key: &str, value: impl ToString) -> Value {
    field["metadata"] = json!({key: value.to_string()});
    field
}

#[test]
fn a_row_that_breaks_a_constraint_is_named_and_nothing_is_written() {
    let (test, invariant) = (Fixture::new("n INT"), json!({"expression": {"expression": "n <> 5"}}));
    let n = with_metadata(field("n", "integer", true), "delta.invariants", invariant);
    commit(
        &test,
        0,
        &[protocol(3), metadata(&[n], json!({"delta.constraints.small": "coalesce(n, n) < 10"}))],
    );
    append(&test, "SELECT 1 n").unwrap();
    for (values, words) in [
        (
            "(2), (10)",
            r#"constraint 'small', coalesce(n, n) < 10, of the Delta table does not hold for the row {"n":10}"#,
        ),
        ("(5)", "invariant on column 'n'"),
        ("(CAST(NULL AS INT))", r#"{"n":null}"#),
    ] {
        assert_fails(
            append(&test, &format!("SELECT * FROM VALUES {values} AS t(n)")),
            ErrorKind::Data,
            words,
        );
    }
    assert_eq!((table(&test), test.data_files().len()), ("{n:1}".into(), 1));
}

#[test]
fn a_batch_that_was_staged_before_a_constraint_is_held_to_it() {
    let test = with_table(json!({}));
    let query = start_copy(&test, "checkpoint");
    let constrained =
        metadata(&[field("n", "integer", true)], json!({"delta.constraints.positive": "n > 0"}));
    commit(&test, 1, &[protocol(3), constrained]);
    assert_fails(feed(&test, &query, "(0)"), ErrorKind::Invalid, "changed while batch 0 was written");
    assert_fails(test.run(test.copy("delta")), ErrorKind::Data, "'positive'");
    assert_eq!(table(&test), "");
}

#[test]
fn a_constraint_that_cannot_be_worked_out_is_refused_by_name() {
    for sql in ["rand() < 2", "max(n) > 0", "no_such_function(n)", "n >"] {
        let error = append(&with_table(json!({"delta.constraints.odd": sql})), "SELECT 1 n").unwrap_err();
        assert!(error.to_string().contains("cannot work out the CHECK constraint 'odd'"), "{error}");
    }
}

#[test]
fn a_generated_column_is_filled_in_or_checked() {
    let test = Fixture::new("n INT");
    let twice = with_metadata(field("twice", "long", false), "delta.generationExpression", "n * 2");
    commit(&test, 0, &[protocol(4), metadata(&[twice, field("n", "integer", true)], json!({}))]);
    append(&test, "SELECT 1 n").unwrap();
    append(&test, "SELECT 2 n, 4L twice").unwrap();
    assert_fails(append(&test, "SELECT 3 n, 7L twice"), ErrorKind::Data, "generated column 'twice'");
    assert_fails(append(&test, "SELECT CAST(NULL AS INT) n"), ErrorKind::Data, "NOT NULL");
    assert_eq!(table(&test), "{twice:2,n:1}{twice:4,n:2}");
}

#[test]
fn merging_adds_columns_at_any_depth_in_the_commit_of_their_first_rows() {
    let test = with_table(json!({"owner": "kept"}));
    let merge = |sql| {
        test.write(sql, "delta").mode(SaveMode::Append).option("mergeSchema", true).save(test.path("out"))
    };
    merge("SELECT array(named_struct('x', 1)) points, 1 N").unwrap();
    merge("SELECT array(named_struct('y', 'b', 'X', 2)) POINTS").unwrap();
    merge("SELECT 3 n").unwrap();
    assert_eq!(table(&test), "{n:1,points:[{x:1,y:null}]}{n:3,points:null}{n:null,points:[{x:2,y:b}]}");
    let merged = actions(&test, 2, "metaData").remove(0);
    assert_eq!(
        (&merged["id"], &merged["configuration"]),
        (&json!("another-writer"), &json!({"owner": "kept"}))
    );
    assert!(actions(&test, 3, "metaData").is_empty());
    for (sql, words) in [
        ("SELECT 'a' n", "holds INT"),
        ("SELECT 1 `a b`", "rename it"),
        ("SELECT timestamp_ntz'2024-01-01' local", "timestampNtz"),
    ] {
        assert_fails(merge(sql), ErrorKind::Invalid, words);
    }
}

#[test]
fn a_stream_merges_its_columns_once_even_across_a_failed_commit() {
    let test = with_table(json!({}));
    let wider =
        || test.stream("SELECT n, -n AS m FROM STREAM input").format("delta").option("mergeSchema", true);
    test.add("(1)");
    test.fail_write("_delta_log/", Fault::Failure);
    test.run(wider()).unwrap_err();
    test.add("(2)");
    test.run(wider()).unwrap();
    assert_eq!(table(&test), "{n:1,m:-1}{n:2,m:-2}");
    assert_eq!([1, 2].map(|version| actions(&test, version, "metaData").len()), [1, 0]);
}

#[test]
fn overwriting_the_schema_replaces_the_columns_and_the_partitioning() {
    let test = with_table(json!({}));
    append(&test, "SELECT 1 n").unwrap();
    let other =
        || test.write("SELECT 'a' k, 2 v", "delta").option("overwriteSchema", true).partition_by(["k"]);
    assert_fails(
        other().mode(SaveMode::Append).save(test.path("out")),
        ErrorKind::Invalid,
        "replaces all the rows",
    );
    other().mode(SaveMode::Overwrite).save(test.path("out")).unwrap();
    assert_eq!(table(&test), "{k:a,v:2}");
    assert_eq!(actions(&test, 2, "metaData")[0]["partitionColumns"], json!(["k"]));
}
