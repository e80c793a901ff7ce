//! One table's history as a series of steps, each the files of a snapshot or of a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use deltalake_core::kernel::Snapshot;
use itertools::Itertools;
use tailrace_engine::{Error, ErrorKind, Result};

use super::commit::Commit;
use super::cursor::Cursor;
use super::evolution::{Difference, differences};
use super::options::StreamOptions;
use crate::delta::log::{Log, Stamp};
use crate::delta::scan::{Change, Part};
use crate::delta::shape::{Leaf, Shape, check_protocol};

/// The version whose columns a query was planned with.
#[derive(Clone)]
pub(in crate::delta) struct Loaded {
    pub(in crate::delta) shape: Shape,
    pub(in crate::delta) version: u64,
}

impl Loaded {
    pub(in crate::delta) fn of(log: &Log, snapshot: &Snapshot) -> Result<Self> {
        let shape = Shape::of_snapshot(snapshot)
            .map_err(|error| error.context(format_args!("cannot read Delta table {}", log.table)))?;
        Ok(Self { shape, version: snapshot.version() })
    }
}

pub(super) struct Step {
    /// Or else why the stream must stop before this step.
    pub(super) parts: Result<Vec<Part>>,
    /// Whether a batch may end among its parts.
    pub(super) is_divisible: bool,
    /// The version of the commit that follows.
    pub(super) next: u64,
}

pub(super) struct History {
    log: Log,
    options: StreamOptions,
    pub(super) table_id: String,
    pub(super) loaded: Loaded,
    /// The latest version seen. Clean-up deletes the oldest entries first, so while its entry stays as it was, the
    /// table is the same one, and any later entry that is missing has yet to be written.
    pub(super) latest: u64,
    stamp: Stamp,
    /// The steps that have been found and not yet released, by version and by whether they are snapshots.
    steps: BTreeMap<(u64, bool), Arc<Step>>,
}

impl History {
    /// That of the table as it is now, if there is one. Without `loaded`, its present columns are the query's.
    pub(super) fn open(log: &Log, loaded: Option<&Loaded>, options: &StreamOptions) -> Result<Option<Self>> {
        let Some(latest) = log.latest_version()? else { return Ok(None) };
        let stamp = log.stamp(latest)?;
        let now = Loaded::of(log, &*log.snapshot(Some(latest))?)?;
        let (log, options, table_id) = (log.clone(), options.clone(), now.shape.table_id.clone());
        let loaded = loaded.cloned().unwrap_or(now);
        Ok(Some(Self { log, options, table_id, loaded, latest, stamp, steps: BTreeMap::new() }))
    }

    /// Whether all that it has found still holds.
    pub(super) fn is_current(&self) -> Result<bool> {
        Ok(self.stamp.is_some() && self.log.stamp(self.latest)? == self.stamp)
    }

    /// Fails if the log ends before `cursor`. No option waives that, since reading afresh would repeat every row.
    pub(super) fn check_reaches(&self, cursor: &Cursor) -> Result<()> {
        let is_untouched = !cursor.is_snapshot && cursor.files_read() == 0;
        let last_read = cursor.version.saturating_sub(u64::from(is_untouched));
        if last_read <= self.latest {
            return Ok(());
        }
        let message = format!(
            "the log of Delta table {} ends at version {}, but the query has come to version {last_read}; \
             restore the later entries, or start again with a new checkpoint location and an empty sink",
            self.log.table, self.latest
        );
        Err(Error::new(ErrorKind::Data, message))
    }

    /// The step in which `cursor` lies, or `None` if that has yet to be committed.
    pub(super) fn step(&mut self, cursor: &Cursor) -> Result<Option<Arc<Step>>> {
        let key = (cursor.version, cursor.is_snapshot);
        if !self.steps.contains_key(&key) {
            let found =
                if cursor.is_snapshot { self.snapshot(key.0).map(Some)? } else { self.commit(key.0)? };
            self.steps.extend(found.map(|step| (key, Arc::new(step))));
        }
        Ok(self.steps.get(&key).cloned())
    }

    /// Forgets the steps before `cursor`.
    pub(super) fn release(&mut self, cursor: &Cursor) {
        self.steps = self.steps.split_off(&(cursor.version, false));
    }

    /// The table's shape at a version, unless that is yet to come or can no longer be told.
    pub(super) fn shape_at(&self, version: u64) -> Result<Option<Shape>> {
        let is_known = version <= self.latest && self.log.can_rebuild(version)?;
        is_known.then(|| Shape::of(self.log.snapshot(Some(version))?.metadata())).transpose()
    }

    /// Fails unless the user has agreed to whatever became of the columns `before` since `version`.
    pub(super) fn check_consent(&self, before: &[Leaf], version: u64) -> Result<()> {
        let after = self.loaded.shape.leaves();
        if !after.iter().any(|new| before.iter().any(|old| old.stored == new.stored)) {
            let message = format!(
                "every column of Delta table {} has been replaced since version {version}, so the rows that are \
                 still to be read would be all NULL; start again with a new checkpoint location and an empty sink",
                self.log.table
            );
            return Err(Error::new(ErrorKind::Data, message));
        }
        let found = differences(before, &after);
        if !found.iter().any(Difference::needs_consent) {
            return Ok(());
        }
        for version in version..self.loaded.version {
            let shape = Commit::read(&self.log, version)?.and_then(|commit| commit.shape);
            if shape.is_some_and(|it| differences(before, &it.leaves()).iter().any(Difference::needs_consent))
            {
                return self.options.consent.check(&self.log, version, &found);
            }
        }
        self.options.consent.check(&self.log, self.loaded.version, &found)
    }

    /// Fails if the table cannot be read, by the query's columns and options, from a version with this shape.
    pub(super) fn check_shape(&self, shape: &Shape, version: u64) -> Result<()> {
        let (table, loaded) = (&self.log.table, &self.loaded);
        if self.options.reads_changes && !shape.has_change_feed {
            return Err(Error::invalid(format!(
                "Delta table {table} records no change feed at version {version}; set its property \
                 'delta.enableChangeDataFeed' to true, and read from that version with a new checkpoint location"
            )));
        }
        let is_news = version > loaded.version || shape.table_id != loaded.shape.table_id;
        let found = if is_news { differences(&loaded.shape.leaves(), &shape.leaves()) } else { Vec::new() };
        if found.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the columns of Delta table {table} changed at version {version}: {}. No row is lost; \
             load the table again and restart the query to go on with the new columns",
            found.iter().format(", ")
        );
        Err(Error::new(ErrorKind::Data, message))
    }

    fn snapshot(&self, version: u64) -> Result<Step> {
        if !self.log.can_rebuild(version)? {
            return self.gap(version, "the rest of the first snapshot");
        }
        let snapshot = self.log.snapshot(Some(version))?;
        let mut change = None;
        if self.options.reads_changes {
            let millis = Commit::read(&self.log, version)?.map_or(0, |commit| commit.millis());
            change = Some(Change { kind: Some("insert"), version, millis });
        }
        let parts = self.log.files_by_age(&snapshot)?.into_iter().map(|file| Part { change, ..file.into() });
        Ok(Step {
            parts: self.check_shape(&Shape::of(snapshot.metadata())?, version).map(|()| parts.collect()),
            is_divisible: !self.options.takes_snapshot_whole,
            next: version + 1,
        })
    }

    fn commit(&mut self, version: u64) -> Result<Option<Step>> {
        let Some(commit) = Commit::read(&self.log, version)? else {
            return (version <= self.latest)
                .then(|| self.gap(version, "whatever rows they added"))
                .transpose();
        };
        // Otherwise the entry could be that of another table, which has just taken this one's place.
        if self.stamp.is_some() && !self.is_current()? {
            let message =
                format!("the log of Delta table {} changed while it was read; run again", self.log.table);
            return Err(Error::new(ErrorKind::Storage, message));
        }
        if version > self.latest {
            (self.latest, self.stamp) = (version, commit.stamp);
        }
        // As in Spark, the two halves of an update stay in one batch.
        let is_divisible = !self.options.reads_changes || commit.only_appends();
        Ok(Some(Step { parts: self.parts(commit), is_divisible, next: version + 1 }))
    }

    fn parts(&self, commit: Commit) -> Result<Vec<Part>> {
        let (table, version) = (&self.log.table, commit.version);
        (commit.protocol.iter().try_for_each(check_protocol)).map_err(|error| {
            error.context(format_args!("cannot read version {version} of Delta table {table}"))
        })?;
        commit.shape.iter().try_for_each(|shape| self.check_shape(shape, version))?;
        if self.options.reads_changes {
            Ok(commit.changes())
        } else {
            commit.new_rows(&self.log, self.options.on_removal)
        }
    }

    /// The step over `version`, which cannot be read any more, and over the missing entries after it.
    fn gap(&self, version: u64, lost: &str) -> Result<Step> {
        let next = self.log.entry_after(version)?.unwrap_or(self.latest + 1);
        let loss = format!(
            "versions {version} to {} of Delta table {} have been cleaned out of its log, so the query cannot read {lost}",
            next - 1,
            self.log.table
        );
        Ok(Step { parts: self.options.accept_loss(&loss).map(|()| Vec::new()), is_divisible: false, next })
    }
}
