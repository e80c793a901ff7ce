//! The table at the last version that the sink has seen, the way to write it, and the step to the next version.

use deltalake_core::kernel::Snapshot;
use serde_json::Value;
use tailrace_engine::connector::{BatchId, SaveMode, WriteMode};
use tailrace_engine::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::definition::Definition;
use super::rules::Conformer;
use super::settings::{OnNewColumns, Settings};
use super::statistics::Columns;
use super::upsert::{Replaced, Touched};
use crate::data_files::{DataFile, Layout, Parquet, Partitioning, Spelling, create_log_entry};
use crate::delta::actions::{Entry, Identity, only_changes_files};
use crate::delta::columns::{null_in, position};
use crate::delta::log::{Log, Stamp};
use crate::file_sink::LOG_FOLDER;

pub(super) struct Head {
    /// `None` until the table's first commit.
    pub(super) version: Option<u64>,
    stamp: Stamp,
    pub(super) published: Option<BatchId>,
    /// The table's files, kept only by a sink that replaces them.
    pub(super) files: Vec<Identity>,
    pub(super) definition: Definition,
    pub(super) conformer: Conformer,
    pub(super) layout: Layout,
    /// The definition's [fingerprint](Definition::fingerprint).
    pub(super) shape: u64,
}

impl Head {
    /// Reads the table as it is now, and checks that the query may write it.
    pub(super) fn load(settings: &Settings, query_id: Uuid) -> Result<Self> {
        let Settings { log, schema, partition_by, .. } = settings;
        if log.latest_version()?.is_none() {
            return Self::before_first_commit(settings, query_id);
        }
        let snapshot = log.snapshot(None)?;
        let version = snapshot.version();
        let published =
            settings.app_id(query_id).map(|app_id| log.transaction(version, &app_id)).transpose()?;
        let published = published.flatten().and_then(|batch| u64::try_from(batch).ok()).map(BatchId);
        if let WriteMode::Batch(SaveMode::ErrorIfExists | SaveMode::Ignore) = settings.mode
            && published < Some(settings.tag(BatchId(0)))
        {
            let message = format!(
                "Delta table {} already exists; use the append or overwrite mode, or another path",
                log.table
            );
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        let evolved = |definition: Definition| match settings.on_new_columns {
            OnNewColumns::Refuse => Ok(definition),
            OnNewColumns::Merge => definition.with_more_columns(schema),
            OnNewColumns::Overwrite => definition.with_other_columns(schema, partition_by),
        };
        let mut head = (Definition::of(&snapshot).and_then(evolved))
            .and_then(|definition| Self::of(settings, definition))
            .map_err(|error| error.context(format_args!("cannot write Delta table {}", log.table)))?;
        (head.version, head.stamp, head.published) = (Some(version), log.stamp(version)?, published);
        if settings.replaces() {
            head.files = log.live_files(&snapshot)?.iter().map(Identity::of_live).collect();
        }
        Ok(head)
    }

    /// For a folder in which no table was found. If one has come since, the commit loses to it.
    pub(super) fn before_first_commit(settings: &Settings, query_id: Uuid) -> Result<Self> {
        let folder = &settings.log.table;
        if !folder.join(LOG_FOLDER)?.list()?.files.is_empty() {
            return Err(Error::invalid(format!(
                "{folder} is the output of a file sink; choose another path"
            )));
        }
        Self::of(settings, Definition::for_new_table(query_id, &settings.schema, &settings.partition_by)?)
    }

    fn of(settings: &Settings, definition: Definition) -> Result<Self> {
        if definition.has("delta.appendOnly") && settings.removes_rows() {
            return Err(Error::invalid(
                "it has 'delta.appendOnly', so its rows cannot be replaced; use append mode",
            ));
        }
        let conformer = Conformer::new(&settings.session, &settings.schema, &definition)?;
        let in_table = |name: &String| position(conformer.schema().fields(), name);
        let keys: Vec<_> = definition.partition_columns.iter().filter_map(in_table).collect();
        let asked: Vec<_> =
            settings.partition_by.iter().map(|&column| settings.schema.field(column).name()).collect();
        if !asked.is_empty() && !asked.iter().copied().filter_map(in_table).eq(keys.iter().copied()) {
            return Err(Error::invalid(format!(
                "it is partitioned by {:?}, not by {asked:?}; name the same columns, or none",
                definition.partition_columns
            )));
        }
        let partitioning = Partitioning::new(conformer.schema(), &keys, Spelling::Iso)?;
        let stored = partitioning.stored_schema();
        let columns = Columns::new(stored.fields(), &definition.indexed);
        let layout = Layout {
            folder: settings.log.table.clone(),
            partitioning,
            encoding: Box::new(
                Parquet::new(stored, settings.codec)?.packing_steps(definition.may_pack_steps()),
            ),
            max_rows_per_file: settings.max_rows_per_file,
            statistics: Some(Box::new(move |footer| columns.describe(footer))),
        };
        let (shape, files) = (definition.fingerprint(), Vec::new());
        Ok(Self { version: None, stamp: None, published: None, files, definition, conformer, layout, shape })
    }

    /// A version that is loaded already, under the definition that `change` makes of its own.
    pub(super) fn redefined(
        settings: &Settings,
        snapshot: &Snapshot,
        change: impl FnOnce(Definition) -> Result<Definition>,
    ) -> Result<Self> {
        let (version, definition) = (snapshot.version(), change(Definition::of(snapshot)?)?);
        Ok(Self {
            version: Some(version),
            stamp: settings.log.stamp(version)?,
            ..Self::of(settings, definition)?
        })
    }

    /// The same version under a definition that the next commit is to give it.
    pub(super) fn redefine(&mut self, settings: &Settings, definition: Definition) -> Result<()> {
        *self = Self { version: self.version, stamp: self.stamp, ..Self::of(settings, definition)? };
        Ok(())
    }

    /// Starts the entry of the next version, with any change to the table's definition.
    pub(super) fn entry(&self, mut commit_info: Value) -> Entry {
        if let Some(version) = self.version {
            commit_info["readVersion"] = version.into();
        }
        let mut entry = Entry::new(commit_info);
        self.definition.unlogged.iter().for_each(|(action, body)| entry.push(action, body));
        entry
    }

    /// Commits the next version and moves to it, unless another writer has taken it.
    pub(super) fn commit(&mut self, log: &Log, entry: Entry) -> Result<bool> {
        let version = self.version.map_or(0, |version| version + 1);
        let is_ours = create_log_entry(&log.entry(version)?, entry.into_bytes())?;
        if is_ours {
            (self.version, self.stamp) = (Some(version), log.stamp(version)?);
            self.definition.unlogged.clear();
        }
        Ok(is_ours)
    }

    /// Without this, an entry could be put where the log has since been cleaned up or deleted.
    pub(super) fn reload_if_replaced(&mut self, settings: &Settings, query_id: Uuid) -> Result<()> {
        match self.version {
            Some(version) if settings.log.stamp(version)? != self.stamp => self.reload(settings, query_id),
            _ => Ok(()),
        }
    }

    /// Moves past other writers' commits. An append reads only those, unless one concerns it.
    pub(super) fn catch_up(&mut self, settings: &Settings, query_id: Uuid) -> Result<()> {
        let (log, app_id) = (&settings.log, settings.app_id(query_id));
        while let Some(version) = self.version.filter(|_| !settings.replaces()).map(|version| version + 1) {
            let Some(stamp) = log.stamp(version)? else { return Ok(()) };
            if !only_changes_files(&log.entry(version)?.read()?, app_id.as_deref()) {
                break;
            }
            (self.version, self.stamp) = (Some(version), Some(stamp));
        }
        self.reload(settings, query_id)
    }

    fn reload(&mut self, settings: &Settings, query_id: Uuid) -> Result<()> {
        let (fresh, table) = (Self::load(settings, query_id)?, &settings.log.table);
        if fresh.version < self.version || (fresh.published.is_none() && self.published.is_some()) {
            let message = format!(
                "Delta table {table} was deleted or replaced while the query wrote it; restore it, \
                 or start again with a new checkpoint location"
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        if fresh.published != self.published {
            let message = if settings.is_stream() {
                format!(
                    "another run of query {query_id} has written Delta table {table}; stop one of the two, \
                     and never run a query from a copy of another's checkpoint"
                )
            } else {
                format!(
                    "another writer with the same 'txnAppId' has just written Delta table {table}; \
                     give each writer its own, or stop one of the two"
                )
            };
            return Err(Error::new(ErrorKind::ConcurrentRun, message));
        }
        *self = fresh;
        Ok(())
    }

    /// Fails unless files that were checked against `shape` still fit the table.
    pub(super) fn check_shape(&self, shape: u64, batch: BatchId) -> Result<()> {
        if self.shape == shape {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the columns or constraints of Delta table {} changed while batch {batch} was written; \
             start the query again",
            self.layout.folder
        )))
    }

    /// Where an upsert notes the keys of a batch.
    pub(super) fn touched(&self, settings: &Settings) -> Result<Option<Touched>> {
        let (table, partition_columns) = (self.conformer.schema(), &self.definition.partition_columns);
        let in_table = |&key: &usize| position(table.fields(), settings.schema.field(key).name());
        let keys = settings.keys.as_ref().map(|keys| keys.iter().filter_map(in_table).collect());
        keys.map(|keys| Touched::new(table, keys, partition_columns)).transpose()
    }

    pub(super) fn can_replace(&self, replaced: Option<&Replaced>) -> bool {
        replaced.is_none_or(|replaced| replaced.read_version == self.version)
    }

    /// Refuses a partition value that breaks `NOT NULL`, as an empty string does, or that readers could not parse.
    pub(super) fn check_partition_values(&self, files: &[DataFile]) -> Result<()> {
        let Definition { delta_schema, partition_columns, .. } = &self.definition;
        for (name, value) in
            files.iter().flat_map(|file| partition_columns.iter().zip(&file.partition_values))
        {
            let Some(field) = delta_schema.field(name) else { continue };
            match (value, field.data_type().as_primitive_opt()) {
                (None, _) if !field.is_nullable() => return Err(null_in(name)),
                (Some(text), Some(data_type)) if data_type.parse_scalar(text).is_err() => {
                    let message =
                        format!("Delta cannot hold '{text}' in partition column '{name}'; filter it out");
                    return Err(Error::new(ErrorKind::Data, message));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
