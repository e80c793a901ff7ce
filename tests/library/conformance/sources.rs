use std::ops::Range;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tailrace::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch};
use tailrace::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use tailrace::connector::{Format, Offset, Position, RateLimit, Slice, Source, Split, Table, TableRequest};
use tailrace::testing::{SourceCheck, Sweep};
use tailrace::{Error, MemoryStream, Reader, Result, Session};

use super::{assert_breaks, built_in};
use crate::library::delta::Upstream;
use crate::library::support::Scratch;

/// A built-in format that keeps the table that it opens.
struct Tap(Arc<dyn Format>, Mutex<Option<Arc<dyn Table>>>);

impl Format for Tap {
    fn table(&self, request: &TableRequest<'_>) -> Result<Arc<dyn Table>> {
        Ok(self.1.lock().unwrap().insert(self.0.table(request)?).clone())
    }
}

pub(crate) fn table_of(
    session: &Session,
    format: &str,
    describe: impl Fn(Reader) -> Reader,
) -> Result<Arc<dyn Table>> {
    let tap = Arc::new(Tap(built_in(format), Mutex::default()));
    session.register_format(format, tap.clone());
    describe(session.read_stream().format(format)).load(None)?;
    Ok(tap.1.lock().unwrap().take().unwrap())
}

#[test]
fn the_file_source_conforms_with_and_without_a_rate_limit() -> Result<()> {
    for files_per_batch in [1, 100] {
        let scratch = Scratch::new();
        std::fs::create_dir(scratch.path("in")).unwrap();
        let describe = |reader: Reader| {
            let reader = reader.schema("id INT, name STRING").option("path", scratch.path("in").display());
            reader.option("maxFilesPerTrigger", files_per_batch)
        };
        let add = |round: usize| {
            let rows = [json!({"id": round, "name": "a"}), json!({"id": round})];
            scratch.land("in", &rows);
            Ok(json!(rows))
        };
        SourceCheck::new(|session| table_of(session, "json", describe), add).run()?;
    }
    Ok(())
}

#[test]
fn auto_loader_conforms_with_the_schema_that_it_keeps() -> Result<()> {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("in")).unwrap();
    let describe = |reader: Reader| {
        let reader = reader.option("path", scratch.path("in").display()).option("cloudFiles.format", "json");
        let reader = reader.option("cloudFiles.schemaLocation", scratch.path("schema").display());
        reader.option("cloudFiles.schemaHints", "id INT").option("cloudFiles.maxFilesPerTrigger", 1)
    };
    let add = |round: usize| {
        scratch.land("in", &[json!({"id": round})]);
        Ok(json!([{"id": round}]))
    };
    SourceCheck::new(|session| table_of(session, "cloudfiles", describe), add).run()
}

#[test]
fn auto_loader_survives_the_fault_sweep_on_avro_files() -> Result<()> {
    let sweep = Sweep::new(|trial| {
        // Inside the trial's folder, so that faults strike its reads.
        let folder = trial.folder().join("in");
        std::fs::create_dir_all(&folder).unwrap();
        for name in ["deflate.avro", "snappy.avro"].into_iter().filter(|name| !folder.join(name).exists()) {
            std::fs::copy(
                format!("{}/tests/data/avro/{name}", env!("CARGO_MANIFEST_DIR")),
                folder.join(name),
            )
            .unwrap();
        }
        let sql = format!("SELECT * FROM STREAM read_files('{}', maxFilesPerTrigger => 1)", folder.display());
        Ok(trial.session().sql(&sql)?.write_stream().format("delta"))
    });
    assert!(sweep.limit(60).run()?.fault_count() >= 50);
    Ok(())
}

#[test]
fn the_delta_source_conforms_with_and_without_a_rate_limit() -> Result<()> {
    for files_per_batch in [1, 100] {
        let table = Upstream::new();
        let describe = |reader: Reader| {
            let reader = reader.schema("id BIGINT").option("path", table.path().display());
            reader.option("maxFilesPerTrigger", files_per_batch)
        };
        let add = |round: usize| {
            let rows = table.writer(&format!("SELECT id FROM range({round} * 2, {round} * 2 + 2)"));
            rows.option("maxRecordsPerFile", 1).save(table.path())?;
            Ok(format!("({round} * 2), ({round} * 2 + 1)"))
        };
        SourceCheck::new(|session| table_of(session, "delta", describe), add).run()?;
    }
    Ok(())
}

#[test]
fn the_memory_source_conforms() -> Result<()> {
    let stream = MemoryStream::new("n BIGINT, negative BIGINT")?;
    let add = |round: usize| stream.add(rows(round..round + 2)).map(|()| rows(round..round + 2));
    SourceCheck::new(|_| Ok(Arc::new(stream.clone())), add).run()
}

#[test]
fn the_rate_source_conforms() -> Result<()> {
    let make = |session: &Session| table_of(session, "rate", |reader| reader.option("rowsPerSecond", 2));
    SourceCheck::new(make, |second| Ok(format!("({second}.0, {second} * 2), ({second}.5, {second} * 2 + 1)")))
        .run()
}

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    DescribesItsLength,
    GivesInts,
    EndsAtNull,
    SkipsARow,
    CountsByItself,
    PlanConsumes,
    ReadNeedsPlan,
    ReadsToTheEnd,
    IgnoresTheOrderOfColumns,
    LosesRowsWithoutColumns,
    IgnoresTheFixedEnd,
    AlwaysLimits,
    ReleasesAll,
    Panics,
}

/// What outlives a process: the numbers in `held`.
#[derive(Default)]
struct Queue {
    held: Range<usize>,
    planned: usize,
}

/// Reads a [`Queue`], three numbers to a slice.
#[derive(Clone)]
struct Consumer {
    flaw: Flaw,
    queue: Arc<Mutex<Queue>>,
    fixed_end: Option<usize>,
    planned: Option<usize>,
}

fn rows(numbers: Range<usize>) -> RecordBatch {
    let column =
        |sign: i64| Arc::new(Int64Array::from_iter_values(numbers.clone().map(|n| n as i64 * sign))) as _;
    RecordBatch::try_from_iter([("n", column(1)), ("negative", column(-1))]).unwrap()
}

fn number(offset: Option<&Offset>) -> usize {
    offset.and_then(Value::as_u64).unwrap_or(0) as usize
}

impl Table for Consumer {
    fn description(&self) -> String {
        let length = self.queue.lock().unwrap().held.end;
        if self.flaw == Flaw::DescribesItsLength { format!("Queue of {length}") } else { "Queue".into() }
    }

    fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(["n", "negative"].map(|name| Field::new(name, DataType::Int64, false)).to_vec()))
    }

    fn stream(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }
}

impl Source for Consumer {
    fn fix_end(&mut self, _: &Position<'_>) -> Result<()> {
        self.fixed_end =
            (self.flaw != Flaw::IgnoresTheFixedEnd).then_some(self.queue.lock().unwrap().held.end);
        Ok(())
    }

    fn plan(&mut self, position: &Position<'_>, limit: RateLimit) -> Result<Option<Slice>> {
        let mut queue = self.queue.lock().unwrap();
        let start = match self.flaw {
            Flaw::CountsByItself => self.planned.unwrap_or(0),
            Flaw::PlanConsumes => queue.planned,
            _ => number(position.offset),
        };
        let mut end = self.fixed_end.unwrap_or(queue.held.end);
        if limit == RateLimit::Honour || self.flaw == Flaw::AlwaysLimits {
            end = end.min(start + 3);
        }
        (self.planned, queue.planned) = (Some(end), end);
        let offset = if self.flaw == Flaw::EndsAtNull { Value::Null } else { end.into() };
        Ok((start < end).then(|| Slice::to(offset).with_contents(start.into())))
    }

    fn read(&mut self, _: &Position<'_>, slice: &Slice, columns: &[usize]) -> Result<Vec<Split>> {
        let held = self.queue.lock().unwrap().held.clone();
        let (start, end) = (number(Some(&slice.contents)).max(held.start), number(Some(&slice.end)));
        let rows = match self.flaw {
            Flaw::SkipsARow => rows(start + 1..end),
            Flaw::ReadNeedsPlan => rows(start..self.planned.ok_or_else(|| Error::external("no plan"))?),
            Flaw::ReadsToTheEnd if self.planned.is_none() => rows(start..held.end),
            Flaw::LosesRowsWithoutColumns if columns.is_empty() => rows(0..0),
            Flaw::GivesInts => {
                let column: ArrayRef = Arc::new(Int32Array::from(vec![0]));
                RecordBatch::try_from_iter([("n", column.clone()), ("negative", column)])?
            }
            Flaw::Panics => panic!("oops"),
            _ => rows(start..end),
        };
        let mut columns = columns.to_vec();
        if self.flaw == Flaw::IgnoresTheOrderOfColumns {
            columns.sort();
        }
        Ok(vec![Split::of(vec![rows.project(&columns)?])])
    }

    fn release(&mut self, offset: &Offset) -> Result<()> {
        let held = &mut self.queue.lock().unwrap().held;
        held.start = if self.flaw == Flaw::ReleasesAll { held.end } else { number(Some(offset)) };
        Ok(())
    }
}

fn check(flaw: Flaw) -> Result<()> {
    let table = Consumer { flaw, queue: Arc::default(), fixed_end: None, planned: None };
    let add = |_| {
        let held = &mut table.queue.lock().unwrap().held;
        held.end += 2;
        Ok(rows(held.end - 2..held.end))
    };
    SourceCheck::new(|_| Ok(Arc::new(table.clone())), add).run()
}

#[test]
fn a_queue_that_drops_what_is_released_conforms() -> Result<()> {
    check(Flaw::None)
}

#[test]
fn a_source_that_misreads_its_input_breaks_the_rule_for_that() {
    assert_breaks(check(Flaw::DescribesItsLength), "identity");
    assert_breaks(check(Flaw::GivesInts), "schema");
    assert_breaks(check(Flaw::EndsAtNull), "offsets");
    assert_breaks(check(Flaw::SkipsARow), "delivery");
    assert_breaks(check(Flaw::Panics), "delivery");
    assert_breaks(check(Flaw::IgnoresTheOrderOfColumns), "columns");
    assert_breaks(check(Flaw::LosesRowsWithoutColumns), "columns");
}

#[test]
fn a_source_that_cannot_take_a_crash_breaks_the_rule_for_that() {
    assert_breaks(check(Flaw::CountsByItself), "restart");
    assert_breaks(check(Flaw::PlanConsumes), "plan");
    assert_breaks(check(Flaw::ReadNeedsPlan), "replay");
    assert_breaks(check(Flaw::ReadsToTheEnd), "replay");
}

#[test]
fn a_source_that_ends_a_slice_in_the_wrong_place_or_drops_too_much_breaks_the_rule_for_that() {
    assert_breaks(check(Flaw::IgnoresTheFixedEnd), "fix_end");
    assert_breaks(check(Flaw::AlwaysLimits), "no limit");
    assert_breaks(check(Flaw::ReleasesAll), "release");
}

#[test]
fn a_check_that_is_given_no_rows_says_so_and_blames_no_rule() {
    let stream = MemoryStream::new("n INT").unwrap();
    let error = SourceCheck::new(|_| Ok(Arc::new(stream.clone())), |_| Ok("")).run().unwrap_err();
    assert!(error.to_string().starts_with("the check cannot add input: `add` gave no rows"), "{error}");
}
