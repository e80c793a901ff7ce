//! Which columns are stored as the steps between their values.

use parquet::basic::Encoding;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::*;

/// After the rows that decide, `wild` takes steps that overflow.
const ROWS: &str = "SELECT id, timestamp_seconds(IF(id % 5 = 0, NULL, -id)) AS at, xxhash64(id) AS hash, id % 10 AS few,
    IF(id < 4000, id, IF(id % 2 = 0, 9223372036854775807 - id, id - 9223372036854775807)) AS wild FROM range(5000)";

fn packed_columns(test: &Fixture) -> Vec<String> {
    let file = fs::File::open(test.path(&format!("out/{}", test.data_files()[0]))).unwrap();
    let reader = SerializedFileReader::new(file).unwrap();
    let columns = reader.metadata().row_group(0).columns().iter();
    let packed = columns.filter(|column| column.encodings().any(|it| it == Encoding::DELTA_BINARY_PACKED));
    packed.map(|column| column.column_path().string()).collect()
}

#[test]
fn ids_and_times_that_lie_close_are_packed_and_come_back_whole() {
    let test = Fixture::new("n INT");
    append(&test, ROWS).unwrap();
    assert_eq!(packed_columns(&test), ["id", "at", "wild"]);
    assert_eq!(test.rows("SELECT * FROM delta.OUT"), test.rows(ROWS));
}

#[test]
fn nothing_is_packed_in_plain_files_or_in_a_table_that_names_the_first_version() {
    let plain = Fixture::new("n INT");
    plain.write(ROWS, "parquet").save(plain.path("out")).unwrap();
    let table = Fixture::new("n INT");
    let properties = json!({"delta.parquet.format.version": "1.0.0"});
    commit(&table, 0, &[protocol(2), metadata(&[field("id", "long", true)], properties)]);
    append(&table, "SELECT id FROM range(5000)").unwrap();
    assert_eq!([plain, table].each_ref().map(packed_columns), [[""; 0]; 2]);
}
