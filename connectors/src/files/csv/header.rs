//! Finding a file's header, which shows its separator, any title above it, and the order of its columns.
//!
//! The schema's names are the evidence, so nothing is guessed: a line is the header only if it holds them.

use std::ops::ControlFlow;

use itertools::Itertools;
use tailrace_engine::connector::FileInfo;

use super::{CsvReader, diagnose};
use crate::files::reader::Fault;
use tailrace_sql::csv::{Record, Syntax};

/// How far down a header is looked for.
pub(super) const MAX_TITLE_LINES: usize = 20;

/// How one file is laid out.
pub(super) struct Layout {
    pub(super) syntax: Syntax,
    pub(super) skip_rows: u64,
    /// The header's names, if columns are found by those and not by position.
    pub(super) header: Option<Vec<String>>,
}

/// The place of a column's name in a header, whatever its letter case and the spaces around it.
pub(super) fn place_of(name: &str, header: &[String]) -> Option<usize> {
    let loosely = || header.iter().position(|it| it.trim().to_lowercase() == name.trim().to_lowercase());
    header.iter().position(|it| it == name).or_else(loosely)
}

pub(super) fn count_values(record: &Record) -> usize {
    record.fields().filter(|field| !field.trim().is_empty()).count()
}

/// Whether each record before the last has fewer values than it. One that has as many may be a row.
fn is_below_titles(records: &[(String, u64)], syntax: &Syntax) -> bool {
    let values = |text| count_values(&Record::of(text, syntax));
    records
        .split_last()
        .is_some_and(|((last, _), above)| above.iter().all(|(text, _)| values(text) < values(last)))
}

impl CsvReader {
    /// The names that a first record gives. As in Spark, one that is missing or repeated gets the column's position.
    pub(super) fn column_names(&self, first: &Record) -> Vec<String> {
        let counts = first.fields().map(str::to_lowercase).counts();
        let name = |position| match self.spellings.value(first.field(position)) {
            Some(name) if self.has_header && !name.is_empty() => match counts.get(&name.to_lowercase()) {
                Some(2..) => format!("{name}{position}"),
                _ if self.has_varying_columns => name.trim().to_owned(),
                _ => name.to_owned(),
            },
            _ => format!("_c{position}"),
        };
        (0..first.width()).map(name).collect()
    }

    /// The layout that the options describe.
    pub(super) fn declared_layout(&self) -> Layout {
        Layout { syntax: self.syntax.clone(), skip_rows: self.skip_rows.unwrap_or(0), header: None }
    }

    /// The layout of a file whose columns should have these names.
    pub(super) fn layout(&self, file: &FileInfo, names: &[&str]) -> Result<Layout, Fault> {
        let declared = self.declared_layout();
        if !self.has_header {
            return Ok(declared);
        }
        let top = self.top_records(file, if self.skip_rows.is_some() { 1 } else { MAX_TITLE_LINES })?;
        // Where files may have more columns or fewer, the header is the first line with the most of the names.
        let candidates = (0..top.len()).cartesian_product(self.syntax.variants().collect_vec());
        let candidates = candidates.filter(|(index, syntax)| is_below_titles(&top[..=*index], syntax));
        let candidates = candidates.map(|(index, syntax)| {
            let header = self.column_names(&Record::of(&top[index].0, &syntax));
            let found = names.iter().filter_map(|name| place_of(name, &header)).unique().count();
            (found, header, Layout { syntax, skip_rows: top[index].1, header: None })
        });
        let Some((found, header, layout)) = candidates.min_by_key(|(found, ..)| std::cmp::Reverse(*found))
        else {
            return Ok(declared);
        };
        if self.has_varying_columns && found == 0 && !names.is_empty() {
            let problem = diagnose::foreign_header(&Record::of(&top[0].0, &self.syntax));
            return Err(Fault::Corrupt(format!(
                "{problem}. If its columns are all new, add one to 'schemaHints'"
            )));
        }
        if self.has_varying_columns {
            return Ok(Layout { header: Some(header), ..layout });
        }
        if found < names.len() || header.len() > names.len() {
            return Ok(declared);
        }
        Ok(Layout { header: Some(header).filter(|_| self.enforces_schema.is_none()), ..layout })
    }

    /// The text of the file's first records, each with the index of its line.
    pub(super) fn top_records(&self, file: &FileInfo, count: usize) -> Result<Vec<(String, u64)>, Fault> {
        let mut top = Vec::new();
        self.for_each_record(&self.lines.whole(file)?, &self.declared_layout(), |record, line| {
            top.push((record.raw().to_owned(), line));
            let is_enough = top.len() >= count || record.raw().len() > 1 << 20;
            Ok(if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(top)
    }
}
