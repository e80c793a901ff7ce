//! One version of a table, and how it differs from an earlier one.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use deltalake_core::kernel::Snapshot as LogSnapshot;
use itertools::Itertools;
use serde_json::json;
use tailrace_engine::connector::{Split, Table};
use tailrace_engine::datasets::{self, Difference, Rewrite, Snapshot};
use tailrace_engine::{Result, Session};
use tailrace_sql::catalog::Structure;
use tailrace_sql::types::schema_ddl;

use super::actions::Identity;
use super::log::Log;
use super::scan::Scanner;
use super::shape::Shape;
use super::sink::edit::rewrite;
use super::source::{Commit, Loaded};

#[derive(Clone)]
pub(super) struct DeltaSnapshot {
    log: Log,
    snapshot: Arc<LogSnapshot>,
    /// The version that was asked for, if not the latest.
    pinned: Option<u64>,
    shape: Shape,
    mark: Option<String>,
    /// The columns that are read.
    schema: SchemaRef,
}

/// Some files of a table, which are found only if they are read.
struct Files {
    table: DeltaSnapshot,
    find: Box<dyn Fn() -> Result<Vec<Identity>> + Send + Sync>,
}

impl DeltaSnapshot {
    pub(super) fn new(log: &Log, version: Option<u64>, schema: SchemaRef) -> Result<Self> {
        let snapshot = log.snapshot(version)?;
        let (shape, mark) = (Loaded::of(log, &snapshot)?.shape, log.mark(snapshot.version())?);
        Ok(Self { log: log.clone(), pinned: version, shape, mark, snapshot, schema })
    }

    /// What two versions share if their files mean the same.
    fn lineage(&self) -> String {
        let columns = xxhash_rust::xxh3::xxh3_64(json!(self.shape.leaves()).to_string().as_bytes());
        format!("{}/{columns:016x}@", self.shape.table_id)
    }

    /// `None` unless that is this version, or one in its past.
    fn version_of(&self, id: &str) -> Result<Option<u64>> {
        let parts = id.strip_prefix(&self.lineage()).and_then(|rest| rest.split_once('/'));
        match parts.and_then(|(version, mark)| Some((version.parse().ok()?, mark))) {
            Some((version, mark)) if version <= self.snapshot.version() => {
                Ok(self.log.mark(version)?.is_none_or(|own| own == mark).then_some(version))
            }
            _ => Ok(None),
        }
    }

    /// The added files, if commits have only added rows or moved them. They are then the whole difference.
    fn appended_since(&self, earlier: u64) -> Result<Option<Vec<Identity>>> {
        let mut added = Vec::new();
        for version in earlier + 1..=self.snapshot.version() {
            let Some(commit) = Commit::read(&self.log, version)?.filter(Commit::only_appends) else {
                return Ok(None);
            };
            added.extend(commit.added);
        }
        Ok(Some(added))
    }

    fn files(&self, find: impl Fn() -> Result<Vec<Identity>> + Send + Sync + 'static) -> Arc<dyn Table> {
        let found = OnceLock::new();
        Arc::new(Files { table: self.clone(), find: Box::new(move || found.get_or_init(&find).clone()) })
    }

    fn listed(&self, files: Vec<Identity>) -> Option<Arc<dyn Table>> {
        (!files.is_empty()).then(|| self.files(move || Ok(files.clone())))
    }

    /// By the sets of files, which holds whatever the commits between did.
    fn compare(&self, earlier: u64) -> Result<Difference> {
        let (old, new) = (
            self.log.files_by_age(&*self.log.snapshot(Some(earlier))?)?,
            self.log.files_by_age(&self.snapshot)?,
        );
        let key = |file: &Identity| json!([file.path, file.deletion_vector]).to_string();
        let (old_keys, new_keys): (HashSet<_>, HashSet<_>) =
            (old.iter().map(key).collect(), new.iter().map(key).collect());
        let removed = old.into_iter().filter(|file| !new_keys.contains(&key(file))).collect_vec();
        let (kept, added): (Vec<_>, Vec<_>) = new.into_iter().partition(|file| old_keys.contains(&key(file)));
        Ok(Difference {
            changed_and_all_bytes: (
                bytes_of(&added) + bytes_of(&removed),
                bytes_of(&added) + bytes_of(&kept),
            ),
            kept: self.files(move || Ok(kept.clone())),
            added: self.listed(added),
            removed: self.listed(removed),
        })
    }
}

fn bytes_of(files: &[Identity]) -> u64 {
    files.iter().filter_map(|file| file.size).sum()
}

impl Snapshot for DeltaSnapshot {
    fn id(&self) -> String {
        format!("{}{}/{}", self.lineage(), self.snapshot.version(), self.mark.as_deref().unwrap_or_default())
    }

    fn request(&self) -> String {
        json!([self.log.table.to_string(), self.pinned, schema_ddl(&self.schema)]).to_string()
    }

    fn rows(&self) -> Arc<dyn Table> {
        let (log, snapshot) = (self.log.clone(), Arc::clone(&self.snapshot));
        self.files(move || log.files_by_age(&snapshot))
    }

    fn has_rows_of(&self, id: &str) -> Result<bool> {
        let added = self.version_of(id)?.map(|earlier| self.appended_since(earlier)).transpose()?;
        Ok(added.flatten().is_some_and(|added| added.is_empty()))
    }

    fn since(&self, id: &str) -> Result<Option<Difference>> {
        let Some(earlier) = self.version_of(id)? else { return Ok(None) };
        let Some(added) = self.appended_since(earlier)? else {
            return self.log.can_rebuild(earlier)?.then(|| self.compare(earlier)).transpose();
        };
        let log = self.log.clone();
        let kept = match added.is_empty() {
            true => self.rows(),
            false => self.files(move || log.files_by_age(&*log.snapshot(Some(earlier))?)),
        };
        Ok(Some(Difference { kept, added: self.listed(added), removed: None, changed_and_all_bytes: (0, 0) }))
    }

    fn note(&self) -> Result<Option<String>> {
        for version in (0..=self.snapshot.version()).rev() {
            let Some(commit) = Commit::read(&self.log, version)? else { break };
            let note = commit.info[rewrite::NOTE].as_str();
            if note.is_some() || !commit.only_appends() || !commit.added.is_empty() {
                return Ok(note.map(str::to_owned));
            }
        }
        Ok(None)
    }

    fn settle(&self) -> Result<()> {
        self.log.settle()
    }

    fn rewrite(&self, session: &Session, rewrite: Rewrite) -> Result<datasets::Commit> {
        rewrite::prepare(session, &self.log, &self.snapshot, rewrite)
    }
}

impl Table for Files {
    fn description(&self) -> String {
        format!("Delta table {}", self.table.log.table)
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.table.schema)
    }

    fn structure(&self) -> Structure {
        self.table.shape.structure()
    }

    fn stored_bytes(&self) -> Result<Option<u64>> {
        Ok(Some(bytes_of(&(self.find)()?)))
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        let DeltaSnapshot { log, shape, schema, .. } = &self.table;
        Arc::new(Scanner::new(log, shape, schema.project(columns)?.into(), false)?)
            .whole_files((self.find)()?)
    }
}
