//! Which files a path means, their partition columns, and what is refused.

use super::Folder;

const ONE: &str = r#"{"v":1}"#;
const TWO: &str = r#"{"v":2}"#;

#[test]
fn a_path_names_a_file_a_folder_or_a_glob() {
    let folder =
        Folder::with([("a.json", ONE), ("b.txt", TWO), ("_a", "x"), (".a", "x"), ("old [1]/c.json", TWO)]);
    let read = |path, options| folder.at(path).read("json", "v INT", options).unwrap();
    assert_eq!(read("a.json", ""), [ONE]);
    assert_eq!(read("old [1]", ""), [TWO]);
    assert_eq!(read("{b,c}.*", ""), [TWO]);
    assert_eq!(read("o*/*.json", ""), [TWO]);
    assert_eq!(folder.warnings(), "");
    assert_eq!(read("", ""), [ONE, TWO]);
    folder.assert_warned("set 'recursiveFileLookup'");
    assert_eq!(read("", "recursiveFileLookup=true"), [ONE, TWO, TWO]);
    assert_eq!(read("", "pathGlobFilter=*.txt"), [TWO]);
}

#[test]
fn folders_give_typed_columns() {
    let folder = Folder::with([
        ("p=1/d=2024-01-01/m=2024-03/s=a%2Fb/a", r#"{"v":1,"p":9}"#),
        ("p=3000000000/d=2024-01-02/m=2024-04/s=__HIVE_DEFAULT_PARTITION__/a", TWO),
    ]);
    assert_eq!(folder.schema("json", "", ""), "p BIGINT, v BIGINT, d DATE, m STRING, s STRING");
    assert_eq!(
        folder.read("json", "", "").unwrap(),
        [
            r#"{"p":1,"v":1,"d":"2024-01-01","m":"2024-03","s":"a/b"}"#,
            r#"{"p":3000000000,"v":2,"d":"2024-01-02","m":"2024-04"}"#
        ]
    );
    assert_eq!(folder.at("p=1*").schema("json", "v INT", ""), "v INT, d DATE, m STRING, s STRING");
    let base = format!("basePath={}", folder.path());
    assert_eq!(folder.at("p=1").schema("json", "v INT", &base), "v INT, p INT, d DATE, m STRING, s STRING");
    folder.assert_fails("json", "v INT, p INT", "", "`p=3000000000`, which is not a valid INT");
}

#[test]
fn a_partition_column_takes_no_place_in_a_csv_record_unless_the_file_has_it() {
    assert_eq!(
        Folder::with([("p=01/a", "7")]).read("csv", "p STRING, v INT", "").unwrap(),
        [r#"{"v":7,"p":"01"}"#]
    );
    assert_eq!(
        Folder::with([("p=1/a", "p,v\n9,7")]).read("csv", "", "header=true").unwrap(),
        [r#"{"p":1,"v":"7"}"#]
    );
}

#[test]
fn only_the_files_in_a_sinks_log_are_read() {
    let folder = Folder::with([("done.json", ONE), ("staged.json", TWO)]);
    let entry = format!(
        r#"{{"path":"file://{}/done.json","size":7,"isDir":false,"modificationTime":1,"action":"add"}}"#,
        folder.path()
    );
    folder.write("_spark_metadata/0", format!("v1\n{entry}"));
    assert_eq!(folder.read("json", "", "").unwrap(), [ONE]);
    assert_eq!(folder.at("*.json").read("json", "", "").unwrap(), [ONE]);
}

#[test]
fn mistakes_are_refused_with_the_remedy() {
    let folder = Folder::with([("empty", "")]);
    assert_eq!(folder.read("csv", "v INT", "").unwrap(), [""; 0]);
    folder.at("absent").assert_fails("json", "v INT", "", "does not exist; check the path");
    folder.at("*.json").assert_fails("json", "v INT", "", "no file matches");
    folder.assert_fails("csv", "", "", "give the schema");
    folder.assert_fails("csv", "v INT", "haeder=true", "did you mean 'header'?");
    folder.assert_fails("json", "v INT", "fileNameOnly=true", "'fileNameOnly' is not supported");
    folder.assert_fails("json", "v INT", "mode=strict", "PERMISSIVE, DROPMALFORMED or FAILFAST");
    folder.assert_fails("csv", "v ARRAY<INT>", "", "CSV cannot hold `v`");
    folder.assert_fails("json", "v INT, V INT", "", "two columns named `v`");
    folder.assert_fails("text", "v INT", "", "one STRING column");
}

#[test]
fn a_delta_table_is_not_read_as_plain_files() {
    let folder = Folder::with([("t/a.json", ONE), ("t/_delta_log/0.json", "")]);
    folder.assert_fails("read_files", "", "", "t is a Delta table");
    folder.at("t").assert_fails("json", "v INT", "", "read it with the format delta");
}

#[test]
fn the_whole_rows_before_the_end_of_a_cut_archive_are_kept() {
    for (format, schema) in [("json", "v INT"), ("csv", "v STRING"), ("text", "")] {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
        std::io::Write::write_all(&mut packer, format!("{ONE}\n").repeat(100).as_bytes()).unwrap();
        let whole = packer.finish().unwrap();
        // The checksum and the length take eight bytes, as does each line.
        let folder = Folder::with([("a.gz", &whole[..whole.len() - 20])]);
        folder.assert_fails(format, schema, "", "cut short");
        assert_eq!(folder.read(format, schema, "ignoreCorruptFiles=true").unwrap().len(), 98, "{format}");
    }
}

#[test]
fn a_date_in_another_spelling_is_inferred_once_the_option_that_its_warning_names_is_set() {
    for (contents, format, option, pattern, data_type) in [
        ("d\n25/03/2024", "format=csv", "dateFormat", "d/M/yyyy", "DATE"),
        ("d\n25.03.2024 10:30", "format=csv", "timestampFormat", "d.M.yyyy H:mm", "TIMESTAMP"),
        (
            r#"{"d":"3/25/2024"}"#,
            "format=json inferTimestamp=true",
            "timestampFormat",
            "M/d/yyyy",
            "TIMESTAMP",
        ),
    ] {
        let folder = Folder::with([("a", contents)]);
        let schema = |options: &str| folder.schema("read_files", "", options);
        assert!(schema(format).starts_with("d STRING"));
        folder.assert_warned("`d` is inferred as a STRING");
        folder.assert_warned(&format!("set '{option}' to '{pattern}'"));
        let mended = format!("{format} {option}={}", pattern.replace(' ', "~"));
        assert!(schema(&mended).starts_with(&format!("d {data_type}")), "{contents}");
    }
}

#[test]
fn no_column_is_null_for_a_missing_name_without_a_warning() {
    let struct_file = super::parquet::file("u STRUCT<a: INT>", r#"{"u":{"a":1}}"#);
    let [nested, later] = [r#"{"u":{"a":1}}"#, "{\"v\":1}\n{\"V\":2}"].map(str::as_bytes);
    for (format, contents, schema, options, warning) in [
        ("json", nested, "u STRUCT<A: INT>", "", "`A` is NULL, since the record spells it `a`"),
        ("json", later, "v INT", "", "line 2: `v` is NULL, since the record spells it `V`"),
        (
            "json",
            br#"{"user_id":1}"#,
            "userId INT",
            "",
            "`userId` is NULL, since the record spells it `user_id`",
        ),
        ("parquet", &struct_file[..], "u STRUCT<b: INT>", "", "has no column `u.b`"),
        (
            "read_files",
            b"id\n1",
            "id INT, name STRING",
            "format=csv schemaEvolutionMode=rescue",
            "has no column `name`",
        ),
        ("read_files", b"d\n05/03/2024", "", "format=csv schemaHints=d~DATE", "'dateFormat'"),
        ("read_files", b"d\n2024-03-05 10:00", "", "format=csv schemaHints=d~DATE", "2024-03-05 10:00"),
        ("read_files", b"amount\n1", "", "format=csv schemaHints=amout~INT", "'schemaHints' names `amout`"),
        ("read_files", b"v\n1", "", "format=csv partitionColumns=dya", "has no folder `dya=...`"),
        ("read_files", b"v\n1", "", "format=csv includeExistingFiles=false", "is for a stream"),
    ] {
        let folder = Folder::with([("a", contents)]);
        folder.read(format, schema, options).unwrap();
        folder.assert_warned(warning);
    }
}
