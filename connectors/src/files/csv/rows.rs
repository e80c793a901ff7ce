//! Records as rows of the wanted columns.

use std::sync::Arc;

use arrow::array::{BooleanArray, StringBuilder};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Field;
use itertools::Itertools;
use serde_json::{Map, Value};
use tailrace_engine::Result;
use tailrace_engine::connector::Emit;
use tailrace_sql::csv::{Column, Record};
use tailrace_sql::json::ParseMode;

use super::header::{Layout, place_of};
use super::{CsvReader, diagnose};
use crate::files::lines::Part;
use crate::files::reader::{BATCH_BYTES, BATCH_ROWS, Wanted};

/// The batch that is being filled.
pub(super) struct Rows<'a> {
    reader: &'a CsvReader,
    wanted: &'a Wanted,
    /// The name of each field that a record should have.
    names: Vec<&'a str>,
    columns: Vec<WantedColumn<'a>>,
    /// As in Spark, the number of fields makes a record malformed only if the query reads them all.
    reads_every_field: bool,
    /// The places of the fields that no column takes.
    unclaimed: Vec<usize>,
    rescued: Option<StringBuilder>,
    /// False for each row that is to be dropped.
    kept: Vec<bool>,
    bytes: usize,
}

struct WantedColumn<'a> {
    field: &'a Field,
    /// Its place in a record, unless the file lacks it.
    position: Option<usize>,
    receives_malformed: bool,
    values: Box<dyn Column + 'a>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(reader: &'a CsvReader, wanted: &'a Wanted, layout: &'a Layout) -> Result<Self> {
        let names = match &layout.header {
            Some(header) => header.iter().map(|name| name.trim()).collect(),
            None => reader.names(wanted),
        };
        let columns = wanted.schema.fields().iter().map(|field| {
            let receives_malformed = *field.name() == reader.corrupt_column;
            let position = match &layout.header {
                Some(header) => place_of(field.name(), header).filter(|_| !receives_malformed),
                None => names.iter().position(|name| name == field.name()),
            };
            Ok(WantedColumn {
                field,
                position,
                receives_malformed,
                values: reader.spellings.column(field, wanted.rescues)?,
            })
        });
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let unclaimed = (0..names.len())
            .filter(|&place| columns.iter().all(|it| it.position != Some(place)))
            .collect_vec();
        let (reads_every_field, rescued) =
            (wanted.rescues || unclaimed.is_empty(), wanted.rescues.then(StringBuilder::new));
        Ok(Self {
            reader,
            wanted,
            names,
            columns,
            reads_every_field,
            unclaimed,
            rescued,
            kept: Vec::new(),
            bytes: 0,
        })
    }

    pub(super) fn absent_columns(&self) -> impl Iterator<Item = &String> {
        self.columns
            .iter()
            .filter(|it| it.position.is_none() && !it.receives_malformed)
            .map(|it| it.field.name())
    }

    pub(super) fn is_full(&self) -> bool {
        self.kept.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }

    pub(super) fn push(&mut self, record: &Record, part: &Part, line: u64) -> Result<()> {
        let (reader, warnings) = (self.reader, &self.wanted.warnings);
        let (rejects, place) = (self.wanted.rejects(reader.mode), || part.place(line));
        let mut is_malformed = false;
        let mut malformed = |topic: &str, describe: &dyn Fn() -> String| match (
            rejects,
            std::mem::replace(&mut is_malformed, true),
        ) {
            (None, _) => warnings.malformed(reader.mode, topic, || format!("{}: {}", place(), describe())),
            (Some(rejects), false) => part.reject(rejects, record.raw(), line, &describe()),
            (Some(_), true) => Ok(()),
        };
        if record.has_open_quote() {
            warnings.once("an open quote", || {
                format!("{}: {}", place(), diagnose::open_quote(reader.is_multi_line))
            });
        }
        if record.width() < self.names.len() || (record.width() > self.names.len() && !self.wanted.rescues) {
            let describe = || diagnose::field_count(record, self.names.len());
            match self.reads_every_field {
                true => malformed("the number of fields", &describe)?,
                false => warnings.once("the number of fields", || format!("{}: {}", place(), describe())),
            }
        }
        let mut misfits = Vec::new();
        for WantedColumn { field, position, values, .. } in
            self.columns.iter_mut().filter(|it| !it.receives_malformed)
        {
            let text = position.and_then(|position| reader.spellings.value(record.field(position)));
            match (values.push(text), self.wanted.rescues) {
                (true, _) => {}
                (false, true) => misfits.extend(*position),
                (false, false) => {
                    malformed(field.name(), &|| diagnose::bad_value(text.unwrap_or_default(), field))?
                }
            }
        }
        if let Some(corrupt) = self.columns.iter_mut().find(|column| column.receives_malformed) {
            corrupt.values.push(is_malformed.then(|| record.raw()));
        }
        self.rescue(record, misfits);
        self.kept.push(!is_malformed || (reader.mode == ParseMode::Permissive && rejects.is_none()));
        self.bytes += record.raw().len();
        Ok(())
    }

    /// Keeps the record's values that have no column, and the `misfits` that did not fit theirs.
    fn rescue(&mut self, record: &Record, misfits: Vec<usize>) {
        let Some(rescued) = &mut self.rescued else { return };
        let mut lost = Map::new();
        for place in
            misfits.into_iter().chain(self.unclaimed.iter().copied()).chain(self.names.len()..record.width())
        {
            let name = self.names.get(place).filter(|name| !lost.contains_key(**name));
            let name = name.map_or_else(|| format!("_c{place}"), |name| (*name).to_owned());
            lost.extend(self.reader.spellings.value(record.field(place)).map(|text| (name, text.into())));
        }
        rescued.append_option((!lost.is_empty()).then(|| Value::Object(lost).to_string()));
    }

    pub(super) fn flush(&mut self, emit: &mut Emit<'_>) -> Result<()> {
        let mut columns = self.columns.iter_mut().map(|column| column.values.finish()).collect_vec();
        columns.extend(self.rescued.as_mut().map(|rescued| Arc::new(StringBuilder::finish(rescued)) as _));
        let mut batch = self.wanted.batch(columns, self.kept.len())?;
        if self.kept.contains(&false) {
            batch = filter_record_batch(&batch, &BooleanArray::from(self.kept.clone()))?;
        }
        self.kept.clear();
        self.bytes = 0;
        emit(batch)
    }
}
