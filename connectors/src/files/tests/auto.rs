//! Auto Loader, rescued values and `_metadata`.

use serde_json::Value;
use tailrace_engine::{Result, Session};
use tailrace_sql::functions::expr;

use super::parquet::file;
use super::{Folder, as_json};

/// The rows of one run of `cloudFiles`, sorted, with no double quotes and no paths. Options get their prefix.
fn load(folder: &Folder, schema: &str, options: &str) -> Result<Vec<String>> {
    let location = format!("schemaLocation={}", folder.at("../checkpoint").path());
    let prefixed =
        options.split(' ').chain([location.as_str()]).map(|option| format!("cloudFiles.{option} "));
    Ok(tidy(folder.run_stream("cloudFiles", schema, &prefixed.collect::<String>())?.concat()))
}

fn tidy(rows: Vec<String>) -> Vec<String> {
    let tidy = |row: String| {
        let mut row: Value = serde_json::from_str(&row).unwrap();
        if let Some(rescued) = row.get_mut("_rescued_data") {
            *rescued = serde_json::from_str(rescued.as_str().unwrap()).unwrap();
            let path = rescued.as_object_mut().unwrap().shift_remove("_file_path").unwrap();
            assert!(path.as_str().unwrap().starts_with("file:/"));
        }
        row.to_string().replace(['"', '\\'], "")
    };
    itertools::sorted(rows.into_iter().map(tidy)).collect()
}

#[track_caller]
fn assert_stops(outcome: Result<Vec<String>>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_new_column_stops_the_query_once_and_then_has_its_values_in_every_format() {
    let [narrow, wide] = [("id INT", r#"{"id":1}"#), ("tag STRING, id INT", r#"{"tag":"x","id":2}"#)];
    for (format, first, second) in [
        ("json", narrow.1.as_bytes().to_vec(), wide.1.as_bytes().to_vec()),
        ("csv", b"id\n1".to_vec(), b"Tags\ntag; ID\nx;2".to_vec()),
        ("parquet", file(narrow.0, narrow.1), file(wide.0, wide.1)),
    ] {
        let (folder, options) = (Folder::with([("a", first)]), format!("format={format}"));
        assert_eq!(load(&folder, "", &options).unwrap(), ["{id:1}"]);
        folder.write("any/folder/b", second);
        assert_stops(
            load(&folder, "", &options),
            "b has new columns: `tag`. They are now in the stored schema",
        );
        assert_eq!(load(&folder, "", &options).unwrap(), ["{id:2,tag:x}"]);
    }
}

#[test]
fn each_mode_treats_a_new_column_in_its_own_way() {
    let run = |schema, mode: &str| {
        let (folder, options) =
            (Folder::with([("a", r#"{"id":1}"#)]), format!("format=json schemaEvolutionMode={mode}"));
        load(&folder, schema, &options)?;
        folder.write("b", r#"{"id":2,"tag":[1]}"#);
        load(&folder, schema, &options).or_else(|_| load(&folder, schema, &options))
    };
    for schema in ["", "id INT"] {
        assert_eq!(run(schema, "rescue").unwrap(), ["{id:2,_rescued_data:{tag:[1]}}"]);
        assert_eq!(run(schema, "none").unwrap(), ["{id:2}"]);
        assert_stops(run(schema, "failOnNewColumns"), "`tag`. Add them to the schema");
    }
    assert_stops(run("id INT", "addNewColumns"), "give all of it as 'schemaHints'");
}

#[test]
fn the_stored_types_stay_and_what_does_not_fit_them_is_rescued() {
    let folder = Folder::with([("day=1/a", r#"{"n":1,"who":{"age":3},"xs":[{"x":1}]}"#)]);
    let options = "format=json inferColumnTypes=true";
    load(&folder, "", options).unwrap();
    let rows =
        [r#"{"n":1.50,"N":2}"#, r#"{"who":{"age":"old","AGE":4},"xs":[{"x":true}]}"#, r#"{"":0,"empty":{}}"#];
    folder.write("day=2/b", rows.join("\n"));
    assert_eq!(
        load(&folder, "", options).unwrap(),
        [
            "{day:2,_rescued_data:{:0,empty:{}}}",
            "{day:2,_rescued_data:{n:1.5,N:2}}",
            "{who:{},xs:[{}],day:2,_rescued_data:{who:{age:old,AGE:4},xs:[{x:true}]}}"
        ]
    );
    folder.write("day=2/c", r#"{"who":{"name":"Ann"}}"#);
    assert_stops(load(&folder, "", options), "`who.name`");
    assert_eq!(load(&folder, "", options).unwrap(), ["{who:{name:Ann},day:2}"]);
}

#[test]
fn hints_set_types_and_add_columns_and_a_hinted_type_is_never_widened() {
    let folder = Folder::with([("a", r#"{"at":"2024-01-02","who":{"age":"3","ids":[1]},"fixed":{"a":1}}"#)]);
    let hints = "at~DATE,~who.ids.element~DECIMAL(3,1),`a~b`~MAP<STRING,INT>,fixed~STRUCT<a:INT>";
    let options = format!("format=json inferColumnTypes=true schemaHints={hints}");
    load(&folder, "", &options).unwrap();
    folder.write("b", r#"{"at":"soon","who":{"ids":[2]},"a b":{"k":1},"fixed":{"b":2}}"#);
    assert_eq!(
        load(&folder, "", &options).unwrap(),
        ["{fixed:{},who:{ids:[2.0]},a b:{k:1},_rescued_data:{at:soon,fixed:{b:2}}}"]
    );
    assert_stops(load(&folder, "", "format=json schemaHints=at.x~INT"), "it is DATE");
    assert_stops(load(&folder, "", "format=json schemaHints=at"), "not a column's name and type");
}

#[test]
fn a_rescued_column_keeps_what_a_given_schema_would_lose_and_drops_no_record() {
    let options = "rescuedDataColumn=_rescued_data mode=FAILFAST";
    let read = |format, bytes: &[u8], options| {
        tidy(Folder::with([("a", bytes)]).read(format, "id INT", options).unwrap())
    };
    assert_eq!(read("csv", b"1\nx,y", options), ["{_rescued_data:{id:x,_c1:y}}", "{id:1}"]);
    assert_eq!(read("json", br#"[{"id":1},{"id":"x"}]"#, options), ["{_rescued_data:{id:x}}", "{id:1}"]);
    for (row, expected) in [(r#"{"id":"x","more":2}"#, "{_rescued_data:{id:x,more:2}}"), ("{}", "{}")] {
        let stored = file("id STRING, more INT", row);
        assert_eq!(read("parquet", &stored, "rescuedDataColumn=_rescued_data"), [expected]);
    }
}

#[test]
fn read_files_finds_the_format_the_header_and_the_types() {
    let folder = Folder::with([("a.csv", "id,at\n1,2024-01-02"), ("b.csv", "at,n\n2024-01-03,1.5")]);
    assert_eq!(folder.schema("read_files", "", ""), "id INT, at DATE, n DOUBLE, _rescued_data STRING");
    assert_eq!(
        tidy(folder.read("read_files", "", "").unwrap()),
        ["{at:2024-01-03,n:1.5}", "{id:1,at:2024-01-02}"]
    );
    folder.write("c.json", "{}");
    folder.assert_fails("read_files", "", "", "set 'format'");
}

#[test]
fn nothing_is_stored_of_a_first_line_that_is_no_header() {
    for (text, words) in [
        ("id;n\n1;2", "set 'sep' to ';'"),
        ("Sales\nid,n\n1,2", "'skipRows'"),
        ("Sales,,\n,,\nid,n,m\n1,2,3", "'skipRows'"),
        ("# a\n# b\nid,n\n1,2", "'skipRows'"),
        ("sep=,\nid,n\n1,2", "'skipRows'"),
        ("", "give the schema"),
    ] {
        let folder = Folder::with([("a", text)]);
        assert_stops(load(&folder, "", "format=csv"), words);
        assert!(!folder.at("../checkpoint").path.exists());
    }
    let folder = Folder::with([("a", "id,n\n1,2")]);
    load(&folder, "", "format=csv").unwrap();
    folder.write("b", "3,4");
    assert_stops(load(&folder, "", "format=csv"), "set 'header' to false");
}

#[test]
fn a_stream_that_fails_on_new_columns_rescues_a_value_of_the_wrong_type() {
    let folder = Folder::with([("a", r#"{"id":"x"}"#)]);
    let rows = load(&folder, "id INT", "format=json schemaEvolutionMode=failOnNewColumns");
    assert_eq!(rows.unwrap(), ["{_rescued_data:{id:x}}"]);
}

#[test]
fn a_line_that_is_no_json_is_no_new_column() {
    let folder = Folder::with([("a", r#"{"id":1}"#)]);
    load(&folder, "", "format=json").unwrap();
    folder.write("b", "{\"ID\":2}\n{oops");
    assert_eq!(load(&folder, "", "format=json").unwrap(), ["{_rescued_data:{ID:2}}", "{}"]);
}

#[test]
fn columns_with_no_name_or_the_same_one_keep_their_values() {
    let folder = Folder::with([("a.csv", ",a,a\n0,1,2")]);
    assert_eq!(tidy(folder.read("read_files", "", "").unwrap()), ["{_c0:0,a1:1,a2:2}"]);
}

#[test]
fn a_row_that_holds_a_columns_name_is_no_header() {
    let folder = Folder::with([("a", "customer\nAnn\nName\nBob")]);
    assert_eq!(
        tidy(folder.read("csv", "name STRING", "header=true").unwrap()),
        ["{name:Ann}", "{name:Bob}", "{name:Name}"]
    );
    let folder = Folder::with([("a", "id,name\n1,a")]);
    load(&folder, "", "format=csv").unwrap();
    folder.write("b", "key,label\n1,foo\n2,name\n3,bar");
    assert_stops(load(&folder, "", "format=csv"), "add one to 'schemaHints'");
}

#[test]
fn only_the_partition_columns_that_are_named_come_from_folders() {
    let folder = Folder::with([("id=7/day=3/a.json", r#"{"id":1}"#)]);
    let rows = folder.read("read_files", "", "partitionColumns=day recursiveFileLookup=true");
    assert_eq!(tidy(rows.unwrap()), ["{id:1,day:3}"]);
}

#[test]
fn a_hint_settles_parquet_files_that_differ_in_a_type() {
    let folder =
        Folder::with([("a", file("id INT", r#"{"id":1}"#)), ("b", file("id BIGINT", r#"{"id":2}"#))]);
    assert_eq!(load(&folder, "", "format=parquet schemaHints=id~BIGINT").unwrap(), ["{id:1}", "{id:2}"]);
}

#[test]
fn a_stream_needs_a_place_for_its_schema_that_is_its_own() {
    let folder = Folder::with([("a/1", r#"{"id":1}"#), ("b/1", r#"{"id":1}"#)]);
    let outcome = folder.run_stream("cloudFiles", "", "cloudFiles.format=json");
    assert_stops(outcome.map(|it| it.concat()), "set 'cloudFiles.schemaLocation'");
    load(&folder.at("a"), "", "format=json").unwrap();
    assert_stops(load(&folder.at("b"), "", "format=json"), "of its own");
    folder.write("checkpoint/_schemas/1", r#"{"version":2}"#);
    assert_stops(load(&folder.at("a"), "", "format=json"), "upgrade Tailrace");
}

#[test]
fn metadata_is_there_by_name_and_is_no_part_of_a_star() {
    let folder = Folder::with([("a b.csv", "1\n")]);
    folder.set_modified("a b.csv", 60);
    let rows = folder
        .load(Session::read, "csv", "n INT", "")
        .unwrap()
        .alias("t")
        .unwrap()
        .filter(expr("n = 1"))
        .unwrap();
    let select = |columns: &[&str]| {
        as_json(&rows.select(columns.iter().map(|sql| expr(sql))).unwrap().collect().unwrap())
    };
    assert_eq!(select(&["*", "t._metadata.file_size"]), [r#"{"n":1,"file_size":2}"#]);
    assert_eq!(select(&["t.*"]), [r#"{"n":1}"#]);
    let expected = format!(
        r#"{{"file_path":"file:{}/a%20b.csv","file_name":"a%20b.csv","file_size":2,"file_block_start":0,"file_block_length":2,"file_modification_time":"1970-01-01T00:01:00.000Z"}}"#,
        folder.path()
    );
    assert_eq!(select(&["_metadata.*"]), [expected]);
}

#[test]
fn no_state_holds_metadata_that_the_query_does_not_name() {
    let folder = Folder::with([("a", "")]);
    let rows = folder.load(Session::read_stream, "csv", "k INT, ts TIMESTAMP", "").unwrap();
    let rows = rows.with_watermark("ts", "1 second").unwrap();
    let (session, twin) = (rows.session(), rows.alias("twin").unwrap());
    rows.create_or_replace_temp_view("t");
    for frame in [
        rows.drop_duplicates_within_watermark(["k"]).unwrap(),
        rows.join_using(&twin, ["k"], tailrace_sql::JoinType::Inner).unwrap(),
        rows.union(&twin).unwrap().distinct().unwrap(),
        session.sql("SELECT count(*) FROM t GROUP BY k, session_window(ts, '1 second')").unwrap(),
    ] {
        let plan = frame.explain().unwrap();
        assert!(!plan.split_once("Operators in").unwrap().1.contains("_metadata"), "{plan}");
    }
}

#[test]
fn a_stream_whose_files_were_moved_away_still_knows_their_format() {
    let folder = Folder::with([("a.json", r#"{"id":1}"#)]);
    let done = folder.at("../done");
    let options = format!(
        "cleanSource=move cleanSource.moveDestination={} cleanSource.retentionDuration=0s",
        done.path()
    );
    assert_eq!(load(&folder, "", &options).unwrap(), ["{id:1}"]);
    assert!(done.path.join("a.json").exists() && !folder.path.join("a.json").exists());
    folder.write("b", r#"{"id":2}"#);
    assert_eq!(load(&folder, "", &options).unwrap(), ["{id:2}"]);
}
