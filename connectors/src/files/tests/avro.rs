//! Files that Spark wrote, as `tests/interop/record_avro.py` recorded them, and damaged ones.

use super::*;

const CODECS: [&str; 6] = ["uncompressed", "deflate", "snappy", "zstandard", "bzip2", "xz"];
const MARKER: &[u8] = b"sixteen bytes...";

fn of_spark(codec: &str) -> Vec<u8> {
    fs::read(format!("{}/../tests/data/avro/{codec}.avro", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// A file of one `long` column, whose blocks are a count and the records' bytes. All numbers are below 64.
fn of_blocks(column: &str, blocks: &[(u8, &[u8])]) -> Vec<u8> {
    let schema = format!(r#"{{"type":"record","name":"r","fields":[{{"name":"{column}","type":"long"}}]}}"#);
    let length = 2 * schema.len();
    let length = [length as u8 | 0x80, (length >> 7) as u8];
    let mut file = [b"Obj\x01\x02\x16avro.schema", &length[..], schema.as_bytes(), b"\0", MARKER].concat();
    blocks
        .iter()
        .for_each(|(count, it)| file.extend([&[2 * count, 2 * it.len() as u8], *it, MARKER].concat()));
    file
}

#[test]
fn sparks_files_are_read_with_every_codec() {
    for codec in CODECS {
        let folder = Folder::with([("a.avro", of_spark(codec))]);
        assert_eq!(
            folder.schema("avro", "", ""),
            "id BIGINT, name STRING, at TIMESTAMP, amount DECIMAL(9,2), \
             more STRUCT<tags: ARRAY<STRING>, counts: MAP<STRING, BIGINT>>"
        );
        let rows = folder.read("avro", "", "").unwrap();
        assert_eq!(rows.len(), 3, "{codec}");
        assert_eq!(rows[1], r#"{"id":1,"name":"row 1","at":"1970-01-01T00:00:01.000Z","amount":0.25}"#);
        assert!(rows[2].ends_with(r#""more":{"tags":["x",null],"counts":{"k":2}}}"#), "{}", rows[2]);
    }
}

#[test]
fn a_given_schema_picks_columns_by_name_and_an_avro_schema_adds_defaults() {
    let folder = Folder::with([("a.avro", of_blocks("id", &[(1, &[2])]))]);
    assert_eq!(folder.read("avro", "other STRING, ID BIGINT", "").unwrap(), [r#"{"ID":1}"#]);
    folder.assert_warned("has no column `other`");
    let evolved =
        r#"avroSchema={"type":"record","name":"r","fields":[{"name":"n","type":"int","default":7}]}"#;
    assert_eq!(folder.read("avro", "", evolved).unwrap(), [r#"{"n":7}"#]);
}

#[test]
fn read_files_knows_the_format_and_rescues_what_has_no_column() {
    let folder =
        Folder::with([("a.avro", of_blocks("id", &[(1, &[2])])), ("b.avro", of_blocks("n", &[(1, &[4])]))]);
    assert_eq!(folder.read("read_files", "", "").unwrap(), [r#"{"id":1}"#, r#"{"n":2}"#]);
    let rescued = folder.read("avro", "id BIGINT", "rescuedDataColumn=rest").unwrap();
    assert!(rescued[1].starts_with(r#"{"rest":"{\"n\":2"#), "{rescued:?}");
}

#[test]
fn an_empty_block_does_not_end_the_file_and_a_wrong_count_is_noticed() {
    let folder = Folder::with([("a.avro", of_blocks("id", &[(1, &[2]), (0, &[]), (1, &[4])]))]);
    assert_eq!(folder.read("avro", "", "").unwrap(), [r#"{"id":1}"#, r#"{"id":2}"#]);
    folder.write("a.avro", of_blocks("id", &[(1, &[2, 4])]));
    folder.assert_fails("avro", "", "", "bytes that belong to no record follow record 1");
    folder.write("a.avro", of_blocks("id", &[(3, &[2, 4])]));
    folder.assert_fails("avro", "", "", "record 3 cannot be read: it ends too soon");
    folder.assert_fails("text", "", "", "an Avro file; read it with the format avro");
}

#[test]
fn a_file_that_is_cut_or_changed_anywhere_in_its_block_fails_by_name_or_keeps_its_rows() {
    for codec in CODECS {
        let (whole, folder) = (of_spark(codec), Folder::with([("a.avro", "")]));
        let header = whole.windows(16).position(|it| it == &whole[whole.len() - 16..]).unwrap() + 16;
        for at in (header + 1..whole.len()).step_by(5) {
            folder.write("a.avro", &whole[..at]);
            folder.assert_fails("avro", "id BIGINT", "", "a.avro");
            let mut changed = whole.clone();
            changed[at] ^= 0x55;
            folder.write("a.avro", changed);
            match folder.read("avro", "id BIGINT", "") {
                Ok(rows) => assert_eq!(rows.len(), 3),
                Err(error) => assert!(error.to_string().contains("a.avro"), "{error}"),
            }
        }
    }
}

#[test]
fn ignoring_corrupt_files_keeps_the_whole_blocks_and_excuses_no_wrong_avro_schema() {
    let whole = of_blocks("id", &[(2, &[2, 4]), (1, &[6])]);
    let folder = Folder::with([("a.avro", &whole[..whole.len() - 1])]);
    assert_eq!(folder.read("avro", "", "ignoreCorruptFiles=true").unwrap(), [r#"{"id":1}"#, r#"{"id":2}"#]);
    let narrower = r#"ignoreCorruptFiles=true avroSchema={"type":"record","name":"r","fields":[{"name":"id","type":"int"}]}"#;
    folder.assert_fails("avro", "", narrower, "does not fit 'avroSchema'");
}
