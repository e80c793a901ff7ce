//! CSV, JSON and text files, clean and as people save them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::Folder;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_way_of_saving_a_file_reads_like_the_clean_one() {
    let rows = [r#"{"id":1,"name":"Zoë"}"#, r#"{"id":2,"name":"a,b"}"#];
    for (format, options, text) in
        [("csv", "header=true", "id,name\n1,Zoë\n2,\"a,b\"\n".to_owned()), ("json", "", rows.join("\n"))]
    {
        let marked = format!("\u{feff}{text}");
        let utf16 =
            |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for bytes in [
            marked.clone().into_bytes(),
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            format!("\n{}\n", text.replace('\n', "\n \n")).into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            utf16(&text, u16::to_le_bytes),
            gzip(marked.as_bytes()),
            zstd::encode_all(marked.as_bytes(), 1).unwrap(),
            gzip(&utf16(&marked, u16::to_le_bytes)),
        ] {
            let folder = Folder::with([("a", &bytes)]);
            assert_eq!(folder.read(format, "id INT, name STRING", options).unwrap(), rows, "{bytes:?}");
            assert_eq!(folder.warnings(), "");
        }
    }
}

#[test]
fn a_header_of_the_schemas_names_shows_the_separator_the_title_and_the_order() {
    for text in
        ["id;name\n1;a,b", "\"Name\"\t ID \na,b\t1", "Sales, 2024\n\nname|id\na,b|1", "sep=;\nid;name\n1;a,b"]
    {
        let folder = Folder::with([("a", text)]);
        assert_eq!(
            folder.read("csv", "id INT, name STRING", "header=true").unwrap(),
            [r#"{"id":1,"name":"a,b"}"#]
        );
        assert_eq!(folder.warnings(), "");
    }
    let large =
        Folder::with([("a", "name;id\n".to_owned() + &format!("{};1\n", "x".repeat(100)).repeat(30_000))]);
    let rows = large.read("csv", "id INT, name STRING", "header=true").unwrap();
    assert_eq!(rows.iter().filter(|row| row.starts_with(r#"{"id":1,"#)).count(), 30_000);
}

#[test]
fn whatever_would_give_nulls_gets_a_warning_that_names_the_option() {
    let cases: &[(&str, &str, &[u8], &str)] = &[
        ("csv", "header=true sep=,", b"id;day\n1;2024-01-02", "set 'sep' to ';'"),
        ("csv", "", b"1\t2024-01-02", r"set 'sep' to '\t'"),
        ("csv", "header=true", b"Sales\nnumber,date\n1,2024-01-02", "'skipRows'"),
        ("csv", "header=true skipRows=0", b"Sales\nid,day\n1,2024-01-02", "'skipRows'"),
        (
            "csv",
            "header=true enforceSchema=true",
            b"day,id\n2024-01-02,1",
            "column 1 is `day` in the header and `id` in the schema",
        ),
        ("csv", "", b"id,day\n1,2024-01-02", "set 'header' to true"),
        (
            "csv",
            "",
            b"\n1,02/01/2024",
            "line 2: the value `02/01/2024` of `day` is not a valid DATE; 'dateFormat'",
        ),
        ("csv", "", b"NA,2024-01-02", "set 'nullValue'"),
        ("csv", "", b"1 ,2024-01-02", "'ignoreTrailingWhiteSpace'"),
        ("csv", "", b"1,\"a\nb\"", "set 'multiLine'"),
        ("csv", "", b"1,\xe9", "set 'encoding'"),
        ("json", "", b"{\n\"id\": 1\n}", "set 'multiLine'"),
        ("json", "", br#"{"day": "02/01/2024"}"#, "'dateFormat'"),
        ("json", "", br#"{"ID": 1}"#, "the record spells it `ID`"),
        ("json", "", br#"{"rows": [{"id": 1}]}"#, "every column is NULL"),
        ("json", "", br#"{"id": 1} {"id": 2}"#, "only the first is read"),
    ];
    for (format, options, bytes, warning) in cases {
        let folder = Folder::with([("a", bytes)]);
        folder.read(format, "id INT, day DATE", options).unwrap();
        folder.assert_warned(warning);
    }
}

#[test]
fn the_options_in_those_warnings_work() {
    let folder = Folder::with([("a", b"Sales\nid;day;note\n# none\n NA ;02/01/2024;\"\xe9\r\nb\"\r\n")]);
    let options = "header=true sep=; skipRows=1 comment=# nullValue=NA dateFormat=dd/MM/yyyy multiLine=true \
                   encoding=ISO-8859-1 ignoreLeadingWhiteSpace=true ignoreTrailingWhiteSpace=true enforceSchema=false";
    let rows = folder.read("csv", "id INT, day DATE, note STRING", options).unwrap();
    assert_eq!(rows, [r#"{"day":"2024-01-02","note":"é\nb"}"#]);
    assert_eq!(folder.warnings(), "");
    folder.assert_fails(
        "csv",
        "day DATE, id INT, note STRING",
        options,
        "line 2: column 1 is `id` in the header",
    );

    let pretty = Folder::with([("a", "[\n{\"id\": 1},\n{\"id\": 2}\n]\n")]);
    assert_eq!(pretty.read("json", "", "multiLine=true").unwrap(), [r#"{"id":1}"#, r#"{"id":2}"#]);
    pretty.assert_fails("json", "id DATE", "multiLine=true mode=FAILFAST", "line 2: the value 1 of `id`");
}

#[test]
fn the_mode_decides_what_becomes_of_a_malformed_csv_record() {
    let folder = Folder::with([("a.csv", "1,2\n3\n4,5,6\nx,7\n")]);
    assert_eq!(
        folder.read("csv", "a INT, bad STRING, b INT", "columnNameOfCorruptRecord=bad").unwrap(),
        [
            r#"{"a":1,"b":2}"#,
            r#"{"a":3,"bad":"3"}"#,
            r#"{"a":4,"bad":"4,5,6","b":5}"#,
            r#"{"bad":"x,7","b":7}"#
        ]
    );
    assert_eq!(folder.read("csv", "a INT, b INT", "mode=DROPMALFORMED").unwrap(), [r#"{"a":1,"b":2}"#]);
    folder.assert_fails("csv", "a INT, b INT", "mode=FAILFAST", "a.csv, line 2: `3` has 1 field");
}

#[test]
fn csv_values_and_names_are_read_as_in_spark() {
    let folder = Folder::with([(
        "a",
        "i,l,d,D,,t,b,day,big\n\
         1,3000000000,1.5,1,,2024-01-01 10:00:00,TRUE,2024-01-01,123456789012345678901\n\
         2,1,-Inf,x,\"\",2024-01-02,false,,1\n",
    )]);
    assert_eq!(
        folder.schema("csv", "", "header=true inferSchema=true"),
        "i INT, l BIGINT, d2 DOUBLE, D3 STRING, _c4 STRING, t TIMESTAMP, b BOOLEAN, day DATE, big DECIMAL(21,0)"
    );
    assert_eq!(
        folder.read("csv", "", "header=true inferSchema=true").unwrap()[1],
        r#"{"i":2,"l":1,"d2":"-Infinity","D3":"x","t":"2024-01-02T00:00:00.000Z","b":false,"big":1}"#
    );
    assert_eq!(folder.warnings(), "");
    let numbers = Folder::with([("a", "1,234.5\n12,5")]);
    assert_eq!(numbers.read("csv", "n DECIMAL(6,1)", "sep=;").unwrap(), [r#"{"n":1234.5}"#, "{}"]);
}

#[test]
fn text_is_read_by_line_or_whole() {
    let folder = Folder::with([("a", "a\r\n\nb|c\n")]);
    let values = |options| folder.read("text", "v STRING", options).unwrap().concat();
    assert_eq!(values(""), r#"{"v":"a"}{"v":""}{"v":"b|c"}"#);
    assert_eq!(values("lineSep=|"), r#"{"v":"a\r\n\nb"}{"v":"c\n"}"#);
    assert_eq!(values("wholetext=true"), r#"{"v":"a\r\n\nb|c\n"}"#);
}

#[test]
fn a_large_file_gives_each_line_once_and_in_order() {
    // Lines of 128 bytes end exactly where parts do, and the first line shifts them by a byte either way.
    for shift in [127, 128, 129] {
        let line = |n: usize| format!("{n:0width$}\r\n", width = if n == 0 { shift } else { 128 } - 2);
        let folder = Folder::with([("a", (0..34_000).map(line).collect::<String>() + "x")]);
        let expected = (0..34_000).map(|n| format!(r#"{{"n":{n}}}"#)).chain(["{}".to_owned()]);
        assert!(folder.read("csv", "n INT", "").unwrap().into_iter().eq(expected));
        folder.assert_warned("line 34001:");
    }
}

#[test]
fn a_file_that_is_not_text_is_corrupt() {
    let whole = gzip(b"{\"v\":2}\n");
    for (bytes, reason) in
        [(&whole[..14], "compressed data is damaged"), (b"PAR1\x15\x00", "it is a Parquet file")]
    {
        let folder = Folder::with([("a", &br#"{"v":1}"#[..]), ("b", bytes)]);
        folder.assert_fails("json", "v INT", "", reason);
        assert_eq!(folder.read("json", "", "ignoreCorruptFiles=true").unwrap(), [r#"{"v":1}"#]);
    }
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let folder = Folder::with([("a", "short\n")]);
    let file = std::fs::File::options().append(true).open(folder.at("a").path()).unwrap();
    file.set_len(2 * crate::files::lines::MAX_RECORD_BYTES as u64).unwrap();
    folder.assert_fails("text", "", "", "is longer than the limit of 128 MiB");
}
