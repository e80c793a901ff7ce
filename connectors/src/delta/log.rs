//! A table's `_delta_log`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use delta_kernel::actions::deletion_vector;
use delta_kernel::history_manager::{HistoryCommitType, first_version_after};
use deltalake_core::checkpoints::cleanup_expired_logs_for;
use deltalake_core::kernel::{DeletionVectorDescriptor, EagerSnapshot, LogicalFileView, Snapshot};
use deltalake_core::logstore::LogStoreRef;
use deltalake_core::table::config::TablePropertiesExt;
use deltalake_core::{DeltaResult, DeltaTableError};
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tailrace_engine::connector::{Background, FileInfo, Location};
use tailrace_engine::{Error, ErrorKind, Result};
use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::actions::Identity;
use super::replays::{Origin, Replays};
use super::store::{engine_over, log_store};

#[derive(Clone)]
pub(super) struct Log {
    pub(super) table: Location,
    folder: Location,
    replays: Option<Arc<Replays>>,
}

/// The size and time of a log entry. If they change, the table was made anew or its log was cleaned up.
pub(super) type Stamp = Option<(u64, i64)>;

/// A file that belongs to the table.
#[derive(Clone)]
pub(super) struct LiveFile {
    /// Its path exactly as the log spells it, since that spelling is what identifies it.
    pub(super) path: String,
    pub(super) view: LogicalFileView,
}

impl Log {
    pub(super) fn of(table: &Location) -> Result<Self> {
        // delta-rs decodes the path twice, and would then read another folder's log.
        let path = table.to_string();
        if percent_decode_str(&path).ne(path.bytes()) {
            return Err(Error::unsupported(format!(
                "a Delta table's path cannot hold an escape such as %20, as {path} does; choose another"
            )));
        }
        Ok(Self { table: table.clone(), folder: table.join(super::LOG_FOLDER)?, replays: None })
    }

    /// Reuses snapshots, at the price of listing the whole log for each. A stream's sink cannot afford that.
    pub(super) fn reusing(self, replays: &Arc<Replays>) -> Self {
        Self { replays: Some(Arc::clone(replays)), ..self }
    }

    pub(super) fn entry(&self, version: u64) -> Result<Location> {
        Ok(self.folder.join(&format!("{version:020}.json"))?)
    }

    /// Makes durable an entry whose writer died before it could.
    pub(super) fn settle(&self) -> Result<()> {
        Ok(self.folder.settle(&|_| false)?)
    }

    pub(super) fn stamp(&self, version: u64) -> Result<Stamp> {
        Ok(self.entry(version)?.info()?.map(|file| (file.size, file.modified_micros)))
    }

    /// A hash of the version's entry, if that is still there. A table that is put back from a copy repeats its numbers.
    pub(super) fn mark(&self, version: u64) -> Result<Option<String>> {
        let hash = |_| Ok(format!("{:016x}", xxh3_64(&self.entry(version)?.read()?)));
        self.stamp(version)?.map(hash).transpose()
    }

    /// The highest version in the log, or `None` if there is no table. It lists the whole log.
    pub(super) fn latest_version(&self) -> Result<Option<u64>> {
        Ok(self.versions(|_| true)?.max())
    }

    /// The first version after `version` whose entry is still there. It lists the whole log.
    pub(super) fn entry_after(&self, version: u64) -> Result<Option<u64>> {
        Ok(self.versions(|kind| kind == "json")?.filter(|found| *found > version).min())
    }

    /// Whether clean-up has left what a [`snapshot`](Self::snapshot) of `version` needs. It lists the whole log.
    pub(super) fn can_rebuild(&self, version: u64) -> Result<bool> {
        let mut checkpoints = self.versions(|kind| kind.starts_with("checkpoint."))?;
        Ok(checkpoints.any(|found| found <= version) || self.stamp(0)?.is_some())
    }

    /// The entries that are left, by version.
    pub(super) fn entries(&self) -> Result<BTreeMap<u64, FileInfo>> {
        Ok(self.files(|kind| kind == "json")?.collect())
    }

    pub(super) fn actions(&self, entry: &Location) -> Result<Vec<Value>> {
        let actions =
            serde_json::Deserializer::from_slice(&entry.read()?).into_iter().collect::<Result<_, _>>();
        actions.map_err(|error| self.unreadable(format!("{entry} is damaged ({error})")))
    }

    fn versions(&self, is_wanted: fn(&str) -> bool) -> Result<impl Iterator<Item = u64>> {
        Ok(self.files(is_wanted)?.map(|(version, _)| version))
    }

    /// With its version, each file in the log of which `is_wanted` takes the rest of the name, such as `json`.
    fn files(&self, is_wanted: fn(&str) -> bool) -> Result<impl Iterator<Item = (u64, FileInfo)>> {
        Ok(self.folder.list()?.files.into_iter().filter_map(move |file| {
            let (digits, kind) = file.location.name().split_once('.')?;
            Some((digits.parse().ok().filter(|_| digits.len() == 20 && is_wanted(kind))?, file))
        }))
    }

    /// The first version that was committed at or after a time, or `None` if all are earlier.
    pub(super) fn version_from(&self, millis: i64) -> Result<Option<u64>> {
        let store = self.store()?;
        self.wait(async {
            let engine = store.engine(None);
            let latest = delta_kernel::Snapshot::builder_for(store.root_url()).build(&*engine)?;
            if latest.get_timestamp(&*engine)? < millis {
                return Ok(None);
            }
            Ok(Some(first_version_after(&latest, &*engine, millis, HistoryCommitType::Published)?.version))
        })
    }

    /// Where the file is that an action names. That of a shallow clone lies outside the table.
    pub(super) fn data_file(&self, uri: &str) -> Result<Location> {
        let has_scheme = uri.split_once(":/").is_some_and(|(scheme, _)| !scheme.contains(['/', '=']));
        if has_scheme || uri.starts_with('/') {
            return self.locate(&self.folder_url()?.join(uri).map_err(|error| self.unreadable(error))?);
        }
        Ok(self.table.join(&percent_decode_str(uri).decode_utf8_lossy())?)
    }

    /// Where a file is, and its deletion vector if that is a file too.
    pub(super) fn locations(&self, file: &Identity) -> Result<Vec<Location>> {
        let vector = file.deletion_vector.as_ref().map(|vector| self.vector_file(vector)).transpose()?;
        Ok(std::iter::once(self.data_file(&file.path)?).chain(vector.flatten()).collect())
    }

    /// The log escapes every URL, and a user only those of local files.
    fn locate(&self, url: &Url) -> Result<Location> {
        let unescaped = percent_decode_str(url.as_str()).decode_utf8_lossy();
        Ok(self.table.storage().locate(if url.scheme() == "file" { url.as_str() } else { &unescaped })?)
    }

    /// The file that holds a deletion vector, unless the log itself does.
    pub(super) fn vector_file(&self, vector: &DeletionVectorDescriptor) -> Result<Option<Location>> {
        let folder = self.folder_url()?;
        let url = deletion_vector::DeletionVectorDescriptor::try_from(vector.clone())
            .and_then(|vector| vector.absolute_path(&folder))
            .map_err(|error| self.unreadable(error))?;
        url.map(|url| self.locate(&url)).transpose()
    }

    /// The table's URL, with the closing slash that the kernel needs to resolve a path against it.
    fn folder_url(&self) -> Result<Url> {
        let mut folder = self.table.url()?;
        folder.set_path(&format!("{}/", folder.path().trim_end_matches('/')));
        Ok(folder)
    }

    /// Reads a deletion vector, and gives the test of whether it holds a row's number.
    pub(super) fn deleted_rows(
        &self,
        vector: DeletionVectorDescriptor,
    ) -> Result<impl Fn(u64) -> bool + use<>> {
        // The kernel would panic on an inline vector that has no room for its magic number.
        if vector.path_or_inline_dv.len() < 5 {
            return Err(self.unreadable("one of its deletion vectors is cut short"));
        }
        // The kernel gets a copy of the file: it would escape a path in a bucket twice, and knows only the table's store.
        let contents = self.vector_file(&vector)?.map(|file| file.read()).transpose()?;
        let (copies, folder) = (Arc::new(InMemory::new()), self.folder_url()?);
        let rows = self.wait(async {
            let mut vector = deletion_vector::DeletionVectorDescriptor::try_from(vector)?;
            if let Some(contents) = contents {
                copies.put(&"vector".into(), contents.into()).await?;
                vector.storage_type = deletion_vector::DeletionVectorStorageType::PersistedAbsolute;
                vector.path_or_inline_dv = "memory:///vector".into();
            }
            Ok(vector.read(engine_over(copies, &self.table).storage_handler(), &folder)?)
        })?;
        Ok(move |row| rows.contains(row))
    }

    /// The table's files in the order in which they are read, which is Spark's for a stream.
    pub(super) fn files_by_age(&self, snapshot: &Snapshot) -> Result<Vec<Identity>> {
        let mut files = self.live_files(snapshot)?;
        files.sort_by_cached_key(|file| (file.view.modification_time(), file.path.clone()));
        Ok(files.iter().map(Identity::of_live).collect())
    }

    /// The table at `version`, or as it is now.
    pub(super) fn snapshot(&self, version: Option<u64>) -> Result<Arc<Snapshot>> {
        let replay = || self.wait(Snapshot::try_new(self.store()?.as_ref(), version)).map(Arc::new);
        let Some(replays) = &self.replays else { return replay() };
        let listing = self.files(|_| true)?.collect_vec();
        let Some(wanted) = version.or(listing.iter().map(|(version, _)| *version).max()) else {
            return replay();
        };
        let Some(origin) = self.origin(&listing, wanted)? else { return replay() };
        if let Some(snapshot) = replays.find(&origin) {
            return Ok(snapshot);
        }
        let before = wanted.checked_sub(1).map(|before| self.origin(&listing, before)).transpose()?.flatten();
        let snapshot = match before.and_then(|origin| replays.find(&origin)) {
            Some(before) => {
                let store = self.store()?;
                self.wait(async { before.update(store.engine(None), Some(wanted)).await })?
            }
            None => replay()?,
        };
        // Another writer may have committed since the listing.
        if snapshot.version() == wanted {
            replays.keep(origin, &snapshot);
        }
        Ok(snapshot)
    }

    /// The listing shows a clean-up. Its times may be in whole seconds, so the mark shows a table that was made anew.
    fn origin(&self, listing: &[(u64, FileInfo)], version: u64) -> Result<Option<Origin>> {
        let Some(mark) = self.mark(version)? else { return Ok(None) };
        let files = listing.iter().filter(|(found, _)| *found <= version);
        let files = files.map(|(_, file)| (file.location.name(), file.size, file.modified_micros));
        let log = json!([self.table.to_string(), files.collect_vec(), mark]);
        Ok(Some(Origin { version, log: xxh3_128(log.to_string().as_bytes()) }))
    }

    /// The last batch that `app_id` had written as of `version`.
    pub(super) fn transaction(&self, version: u64, app_id: &str) -> Result<Option<i64>> {
        let store = self.store()?;
        self.wait(async {
            let snapshot = EagerSnapshot::try_new(store.as_ref(), Some(version)).await?;
            snapshot.transaction_version(store.as_ref(), app_id).await
        })
    }

    pub(super) fn live_files(&self, snapshot: &Snapshot) -> Result<Vec<LiveFile>> {
        match &self.replays {
            Some(replays) => replays.files(snapshot, || self.replay_files(snapshot)),
            None => self.replay_files(snapshot),
        }
    }

    fn replay_files(&self, snapshot: &Snapshot) -> Result<Vec<LiveFile>> {
        let store = self.store()?;
        let views: Vec<_> =
            self.wait(async { snapshot.file_views(store.as_ref(), None).try_collect().await })?;
        if let Some(path) = views.iter().map(LogicalFileView::path).duplicates().next() {
            return Err(self.unreadable(format!("it lists {path} twice")));
        }
        // A view gives only the decoded path, and writers differ in what they encode. That takes a second replay.
        let mut spellings = HashMap::new();
        if views.iter().any(|view| matches!(view.path(), Cow::Owned(_))) {
            let batches: Vec<_> =
                self.wait(async { snapshot.files(store.as_ref(), None).try_collect().await })?;
            for paths in batches.iter().filter_map(|batch| batch.column_by_name("path")) {
                let paths = arrow::compute::cast(paths, &DataType::Utf8)?;
                spellings.extend(paths.as_string::<i32>().iter().flatten().map(|path| {
                    (percent_decode_str(path).decode_utf8_lossy().into_owned(), path.to_owned())
                }));
            }
        }
        let live = |view: LogicalFileView| {
            let path = view.path().into_owned();
            LiveFile { path: spellings.remove(&path).unwrap_or(path), view }
        };
        Ok(views.into_iter().map(live).collect())
    }

    /// Writes a checkpoint of `version`, and deletes the entries that have outlived the table's retention.
    pub(super) fn checkpoint_in_background(&self, version: u64) -> Background<()> {
        let log = self.clone();
        self.folder.write_in_background(move || {
            if let Err(error) = log.checkpoint(version) {
                tracing::warn!("version {version} is committed, but got no log checkpoint: {error}");
            }
        })
    }

    /// Through the kernel, since delta-rs would first load every file's statistics.
    fn checkpoint(&self, version: u64) -> Result<()> {
        let store = self.store()?;
        let snapshot = self.wait(async {
            let (engine, table) = (store.engine(None), store.root_url().clone());
            let snapshot = delta_kernel::Snapshot::builder_for(table).at_version(version).build(&*engine)?;
            snapshot.checkpoint(&*engine, None)?;
            Ok(snapshot)
        })?;
        let properties = snapshot.table_properties();
        let retention_millis =
            i64::try_from(properties.log_retention_duration().as_millis()).unwrap_or(i64::MAX);
        let cutoff_millis = chrono::Utc::now().timestamp_millis().saturating_sub(retention_millis);
        // This saves listing the whole log until the first entry has expired.
        let is_young =
            self.stamp(0)?.is_some_and(|(_, modified_micros)| modified_micros / 1000 >= cutoff_millis);
        if properties.enable_expired_log_cleanup() && !is_young {
            self.wait(cleanup_expired_logs_for(version, store.as_ref(), cutoff_millis, None))?;
        }
        Ok(())
    }

    pub(super) fn store(&self) -> Result<LogStoreRef> {
        log_store(&self.table)
    }

    pub(super) fn wait<T: Send>(&self, work: impl Future<Output = DeltaResult<T>> + Send) -> Result<T> {
        self.table.storage().block_on(work).map_err(|error| match error {
            DeltaTableError::NotATable(_) => self.missing(),
            other => self.unreadable(other),
        })
    }

    pub(super) fn missing(&self) -> Error {
        Error::new(ErrorKind::Storage, format!("there is no Delta table at {}; check the path", self.table))
    }

    pub(super) fn unreadable(&self, problem: impl Display) -> Error {
        let message =
            format!("cannot use Delta table {}: {problem}; mend the table and run again", self.table);
        Error::new(ErrorKind::Data, message)
    }
}
