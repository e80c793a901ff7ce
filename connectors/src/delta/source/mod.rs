//! The stream of a Delta table: its rows at one version, and then those of each commit.
//!
//! # Invariants
//! 1. A slice is the files between two [`Cursor`]s, and is read from the log again after a crash. Their order depends
//!    on the log alone, so a cursor means the same under any options that may change between runs.
//! 2. No cursor passes a commit whose rows were neither read nor given up by an option.
//! 3. A commit that stops the query does so only once every row before it has been committed.

mod commit;
mod cursor;
mod evolution;
mod history;
mod options;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde_json::json;
use tailrace_engine::connector::{Offset, Position, RateLimit, Slice, Source, Split};
use tailrace_engine::{Error, ErrorKind, Result};

use super::log::Log;
use super::scan::Scanner;
pub(super) use commit::Commit;
use cursor::{Cursor, KnownColumns};
use history::History;
pub(super) use history::Loaded;
use options::Room;
pub(super) use options::{Start, StreamOptions};

pub(super) struct DeltaSource {
    log: Log,
    schema: SchemaRef,
    options: StreamOptions,
    loaded: Option<Loaded>,
    /// `None` while there is no table.
    history: Option<History>,
    /// For `availableNow`, the first version that it must not read.
    end: Option<u64>,
    /// Whether this run has compared the query's columns with those that it read by before.
    has_checked_columns: bool,
    /// The last loss of a whole table that got a warning, so that each look for data does not repeat it.
    accepted_loss: String,
}

impl DeltaSource {
    pub(super) fn new(log: Log, schema: SchemaRef, loaded: Option<Loaded>, options: StreamOptions) -> Self {
        Self {
            log,
            schema,
            options,
            loaded,
            history: None,
            end: None,
            has_checked_columns: false,
            accepted_loss: String::new(),
        }
    }

    /// Looks at the table afresh, unless it is still the one that the history knows.
    fn refresh(&mut self) -> Result<()> {
        if !self.history.as_ref().map_or(Ok(false), History::is_current)? {
            self.history = History::open(&self.log, self.loaded.as_ref(), &self.options)?;
            self.loaded = self.loaded.take().or_else(|| Some(self.history.as_ref()?.loaded.clone()));
        }
        Ok(())
    }

    /// Whether the table at the path is the one that `cursor` lies in. If not, that is a loss of data.
    fn still_holds(&mut self, cursor: &Cursor) -> Result<bool> {
        let fate = match &self.history {
            Some(history) if history.table_id == cursor.table_id => {
                return history.check_reaches(cursor).map(|()| true);
            }
            Some(_) => "replaced by another",
            None => "deleted",
        };
        let loss = format!(
            "Delta table {} was {fate}, so the query cannot read what it had from version {} on",
            self.log.table, cursor.version
        );
        if self.accepted_loss != loss {
            self.options.accept_loss(&loss)?;
            self.accepted_loss = loss;
        }
        Ok(false)
    }

    /// Where the next slice starts, if there is a table.
    fn start(&mut self, position: &Position<'_>) -> Result<Option<Cursor>> {
        let stored = position.offset.map(Cursor::read).transpose()?;
        if let Some(cursor) = &stored
            && self.still_holds(cursor)?
        {
            return Ok(stored);
        }
        let Some(History { table_id, latest, .. }) = &self.history else {
            let has_no_latest = stored.is_none() && self.options.start == Start::Latest;
            return if has_no_latest {
                Err(self.log.missing().context("'startingVersion' is 'latest'"))
            } else {
                Ok(None)
            };
        };
        let latest = self.end.map_or(*latest, |end| end.saturating_sub(1).min(*latest));
        let too_late = |option: &str| {
            Error::invalid(format!(
                "'{option}' is after the last commit of Delta table {}, which is version {latest}; \
                 give an earlier one, or set 'startingVersion' to 'latest'",
                self.log.table
            ))
        };
        let version = match if stored.is_some() { Start::Snapshot } else { self.options.start } {
            Start::Snapshot => return Ok(Some(Cursor::before(table_id, latest, true))),
            Start::Version(version) if version > latest + 1 => return Err(too_late("startingVersion")),
            Start::Version(version) => version,
            Start::Latest => latest + 1,
            Start::Millis(millis) => {
                let version = self.log.version_from(millis)?.ok_or_else(|| too_late("startingTimestamp"))?;
                if version > 0 && self.log.stamp(version - 1)?.is_none() {
                    tracing::warn!(
                        "the log of Delta table {} is cleaned up to version {version}, so earlier commits are not read, \
                         whatever their time; without 'startingTimestamp', all its rows are",
                        self.log.table
                    );
                }
                version
            }
        };
        Ok(Some(Cursor::before(table_id, version, false)))
    }

    /// Fails if the query's columns differ from those that it last read by, or that the table had at its start.
    fn check_columns(&mut self, position: &Position<'_>, start: &Cursor) -> Result<()> {
        let Some(history) = self.history.as_ref().filter(|_| !self.has_checked_columns) else {
            return Ok(());
        };
        match KnownColumns::recall(position.memory)? {
            Some(known) if known.reads_changes != self.options.reads_changes => {
                return Err(Error::invalid(format!(
                    "this checkpoint has read Delta table {} with 'readChangeFeed' {}; \
                     set it so again, or use a new checkpoint location",
                    self.log.table, known.reads_changes
                )));
            }
            Some(known) if known.table_id == history.table_id => {
                history.check_consent(&known.leaves, start.version)?
            }
            _ if start.is_snapshot && start.version >= history.loaded.version => {}
            _ => {
                if let Some(shape) = history.shape_at(start.version.min(history.latest))? {
                    history.check_shape(&shape, start.version.min(history.latest))?;
                    history.check_consent(&shape.leaves(), start.version)?;
                }
            }
        }
        self.has_checked_columns = true;
        Ok(())
    }
}

impl Source for DeltaSource {
    fn fix_end(&mut self, _: &Position<'_>) -> Result<()> {
        self.history = None;
        self.refresh()?;
        self.end = Some(self.history.as_ref().map_or(0, |history| history.latest + 1));
        Ok(())
    }

    fn plan(&mut self, position: &Position<'_>, limit: RateLimit) -> Result<Option<Slice>> {
        self.refresh()?;
        let Some(start) = self.start(position)? else { return Ok(None) };
        self.check_columns(position, &start)?;
        let Some(history) = &mut self.history else { return Ok(None) };
        let mut room = if limit == RateLimit::Ignore { Room::UNLIMITED } else { self.options.room };
        let mut end = start.clone();
        while room.is_left() && self.end.is_none_or(|fixed| end.version < fixed) {
            let Some(step) = history.step(&end)? else { break };
            let parts = match &step.parts {
                Ok(parts) => parts,
                // The next batch fails, unless the trigger allows none.
                Err(_) if end != start && limit == RateLimit::Honour => break,
                Err(reason) => return Err(reason.clone()),
            };
            let mut read = end.files_read();
            while let Some(part) = parts.get(read).filter(|_| room.is_left() || !step.is_divisible) {
                room.take(part.file.size.unwrap_or(0));
                read += 1;
            }
            end = if read < parts.len() {
                end.after_files(read)
            } else {
                Cursor::before(&end.table_id, step.next, false)
            };
        }
        // Until it is logged, `latest` would mean a later version after a restart.
        let pins_start = position.offset.is_none() && self.options.start == Start::Latest;
        Ok((end != start || pins_start).then(|| Slice::to(json!(end)).with_contents(json!(start))))
    }

    fn read(&mut self, position: &Position<'_>, slice: &Slice, columns: &[usize]) -> Result<Vec<Split>> {
        let (mut at, end) = (Cursor::read(&slice.contents)?, Cursor::read(&slice.end)?);
        self.refresh()?;
        if !self.still_holds(&end)? {
            return Ok(Vec::new());
        }
        self.check_columns(position, &at)?;
        let Some(history) = &mut self.history else { return Ok(Vec::new()) };
        let (shape, schema) = (&history.loaded.shape, Arc::new(self.schema.project(columns)?));
        let scanner =
            Arc::new(Scanner::new(&self.log, shape, schema, self.options.reads_changes)?.with_dictionaries());
        let known = KnownColumns::of(shape, self.options.reads_changes);
        if KnownColumns::recall(position.memory)?.as_ref() != Some(&known) {
            known.remember(position.memory)?;
        }
        let mut splits = Vec::new();
        while (at.version, at.files_read()) < (end.version, end.files_read()) {
            let step = history
                .step(&at)?
                .ok_or_else(|| Error::new(ErrorKind::Internal, "a planned commit is not in the log"))?;
            let count = if at.version == end.version { end.files_read() } else { usize::MAX };
            for part in step.parts.as_ref().map_err(Error::clone)?.iter().take(count).skip(at.files_read()) {
                let (options, table, version) = (self.options.clone(), self.log.table.clone(), at.version);
                splits.extend(scanner.splits(part.clone(), move |file| {
                    options.accept_loss(&format!(
                        "the file {file} of version {version} of Delta table {table} has gone, as after a VACUUM, \
                         so the query cannot read the rows that need it"
                    ))
                })?);
            }
            at = Cursor::before(&at.table_id, step.next, false);
        }
        Ok(splits)
    }

    fn release(&mut self, offset: &Offset) -> Result<()> {
        let cursor = Cursor::read(offset)?;
        self.history.iter_mut().for_each(|history| history.release(&cursor));
        Ok(())
    }
}
