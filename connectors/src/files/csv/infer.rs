//! Works out the names of a CSV file's columns from its first record, and their types from all of them.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use itertools::Itertools;
use tailrace_engine::connector::FileInfo;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::csv::Record;
use tailrace_sql::types::wider_inferred_type;

use super::header::{MAX_TITLE_LINES, count_values, place_of};
use super::{CsvReader, diagnose};
use crate::files::reader::{Fault, Inference, date_advice};

pub(super) struct CsvInference<'a> {
    reader: &'a CsvReader,
    /// A column's type is `VOID` until it has had a value.
    columns: Vec<Field>,
    advice: Vec<String>,
}

impl<'a> CsvInference<'a> {
    pub(super) fn new(reader: &'a CsvReader, known: &Fields) -> Self {
        let untyped = |field: &FieldRef| Field::new(field.name(), DataType::Null, true);
        let columns = known.iter().filter(|_| reader.has_header).map(untyped).collect();
        Self { reader, columns, advice: Vec::new() }
    }

    /// The column of each field of a file with this first record. It adds the columns that are new.
    fn columns_of(&mut self, first: &Record) -> Vec<usize> {
        if !self.columns.is_empty() && !self.reader.has_varying_columns {
            return (0..self.columns.len()).collect();
        }
        let known = self.columns.iter().map(|column| column.name().clone()).collect_vec();
        let names = self.reader.column_names(first).into_iter();
        let mut add = |name: &str| {
            self.columns.push(Field::new(name, DataType::Null, true));
            self.columns.len() - 1
        };
        names.map(|name| place_of(&name, &known).unwrap_or_else(|| add(&name))).collect()
    }

    /// With no names to look for, a header that is no header would spoil a schema that is then kept.
    fn check_first_header(&self, file: &FileInfo) -> Result<(), Fault> {
        let top = self.reader.top_records(file, MAX_TITLE_LINES)?;
        let top = top.iter().map(|(text, _)| Record::of(text, &self.reader.syntax)).collect_vec();
        let Some(first) = top.first() else { return Ok(()) };
        let has_other_separator = first.width() == 1
            && self.reader.syntax.variants().count() > 1
            && diagnose::other_separator(first).is_some();
        // Columns that lead a table with no name are the index of a data frame.
        let named = first.fields().take_while(|name| name.is_empty()).count() + count_values(first);
        let is_title =
            self.reader.skip_rows.is_none() && top.iter().any(|row| count_values(row) >= 2 * named);
        if has_other_separator || is_title {
            let message = format!("{}: {}", file.location, diagnose::foreign_header(first));
            return Err(Error::new(ErrorKind::Data, message).into());
        }
        Ok(())
    }

    fn widen_types(&mut self, record: &Record, columns: &[usize]) {
        let spellings = &self.reader.spellings;
        for (position, &column) in columns.iter().enumerate() {
            let column = &mut self.columns[column];
            if let Some(text) =
                spellings.value(record.field(position)).filter(|_| !column.data_type().is_string())
            {
                let found = spellings.type_of(text);
                column.set_data_type(wider_inferred_type(column.data_type(), &found));
                if found.is_string() {
                    self.advice.extend(date_advice(column.name(), text, "dateFormat"));
                }
            }
        }
    }
}

impl Inference for CsvInference<'_> {
    fn add(&mut self, file: &FileInfo) -> Result<bool, Fault> {
        let (reader, mut columns) = (self.reader, None);
        if self.columns.is_empty() && reader.has_varying_columns && reader.has_header {
            self.check_first_header(file)?;
        }
        let layout = match self.columns.iter().map(|column| column.name().as_str()).collect_vec() {
            names if names.is_empty() => reader.declared_layout(),
            names => reader.layout(file, &names)?,
        };
        reader.for_each_record(&reader.lines.whole(file)?, &layout, |record, _| {
            let is_header = columns.is_none() && reader.has_header;
            let columns = columns.get_or_insert_with(|| match &layout.header {
                Some(header) if !reader.has_varying_columns => {
                    let known = self.columns.iter().map(|column| column.name().clone()).collect_vec();
                    header.iter().filter_map(|name| place_of(name, &known)).collect()
                }
                _ => self.columns_of(record),
            });
            if !reader.infers_types {
                return Ok(ControlFlow::Break(()));
            }
            if !is_header {
                self.widen_types(record, columns);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(reader.infers_types || reader.has_varying_columns || self.columns.is_empty())
    }

    fn finish(&self) -> Result<Schema> {
        let settled = |column: &Field| match column.data_type() {
            DataType::Null => column.clone().with_data_type(DataType::Utf8),
            _ => column.clone(),
        };
        Ok(Schema::new(self.columns.iter().map(settled).collect_vec()))
    }

    fn advice(&self) -> Vec<String> {
        self.advice.clone()
    }
}
