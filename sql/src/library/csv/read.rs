//! Reads lines as structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, StructArray};
use arrow::datatypes::{DataType, Fields};

use crate::csv::{Manner, Record, Spellings, Syntax};
use crate::datetime::TimeZone;
use crate::json::ParseMode;
use crate::library::options::Options;
use crate::{Error, Result, types};

pub(super) struct Reader {
    syntax: Syntax,
    spellings: Spellings,
    fails_fast: bool,
    corrupt_column: String,
}

impl Reader {
    pub(super) const OPTIONS: [&str; 2] = ["mode", "columnNameOfCorruptRecord"];

    pub(super) fn new(options: &Options, zone: &TimeZone) -> Result<Self> {
        let mode = options.get("mode").map(ParseMode::parse).transpose()?;
        if mode == Some(ParseMode::DropMalformed) {
            return Err(Error::analysis(
                "a function cannot drop rows, so its `mode` is PERMISSIVE or FAILFAST",
            ));
        }
        Ok(Self {
            syntax: Syntax::new(|name| options.get(name), Manner::Spark)?,
            spellings: Spellings::new(|name| options.get(name), zone, Manner::Spark)?,
            fails_fast: mode == Some(ParseMode::FailFast),
            corrupt_column: options.get("columnNameOfCorruptRecord").unwrap_or("_corrupt_record").to_owned(),
        })
    }

    pub(super) fn read(&self, lines: &StringArray, fields: &Fields) -> Result<ArrayRef> {
        let data_fields = fields.iter().filter(|field| *field.name() != self.corrupt_column);
        let mut columns =
            data_fields.map(|field| self.spellings.column(field, false)).collect::<Result<Vec<_>>>()?;
        let mut record = Record::default();
        let mut is_malformed = |line: &str| {
            record.start(line, &self.syntax);
            let mut fits = record.width() == columns.len();
            for (position, column) in columns.iter_mut().enumerate() {
                fits &= column.push(self.spellings.value(record.field(position)));
            }
            !fits
        };
        let malformed: StringArray = lines
            .iter()
            .map(|line| is_malformed(line.unwrap_or_default()).then_some(line).flatten())
            .collect();
        if self.fails_fast
            && let Some(line) = malformed.iter().flatten().next()
        {
            return Err(Error::runtime(format!(
                "'{line:.100}' does not fit the schema of from_csv, whose mode is FAILFAST"
            )));
        }
        let mut columns = Vec::from_iter(columns.iter_mut().map(|column| column.finish()));
        match fields.find(&self.corrupt_column) {
            Some((index, field)) if *field.data_type() == DataType::Utf8 => {
                columns.insert(index, Arc::new(malformed))
            }
            Some(_) => return Err(Error::analysis(format!("`{}` must be a STRING", self.corrupt_column))),
            None => {}
        }
        Ok(Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            columns,
            lines.nulls().cloned(),
            lines.len(),
        )?))
    }

    pub(super) fn infer(&self, line: &str) -> DataType {
        let record = Record::of(line, &self.syntax);
        types::struct_of((0..record.width()).map(|position| {
            let value = self.spellings.value(record.field(position));
            (format!("_c{position}"), value.map_or(DataType::Utf8, |text| self.spellings.type_of(text)))
        }))
    }
}
