//! One run's hold on a checkpoint folder.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use uuid::Uuid;

use crate::log::{self, CommitEntry, Fence, Log, Metadata};
use crate::snapshot::{Manifest, Snapshots};
use crate::state::{KEY_GROUPS, StateStore};
use crate::{BatchId, Commit, Error, FileLock, Location, Plan, Result};

/// A snapshot is due once recovery would replay this many bytes, or more than the state's own size if that is larger.
const SNAPSHOT_AFTER_BYTES: u64 = 256 << 20;

/// The live RocksDB. It is not below `state`, whose folders must be made by the durable store.
pub(crate) const CACHE_FOLDER: &str = "cache";

/// What a run brings to its checkpoint.
#[derive(Clone)]
pub struct Settings {
    /// The id that the query gets if the checkpoint is new.
    pub new_query_id: Uuid,
    /// This run's id.
    pub run_id: Uuid,
    /// The memory budget of the state, hot and in RocksDB's caches, in bytes.
    pub state_memory_bytes: usize,
    /// The most batches between two snapshots.
    pub snapshot_interval: u64,
}

/// Where the logs say that a query stands.
#[derive(Debug)]
pub struct Recovered {
    /// The last batch that was decided.
    pub commit: Option<Commit>,
    /// A batch after it that was planned, and must run as planned.
    pub pending: Option<Plan>,
}

/// The parts of a checkpoint folder.
#[derive(Clone)]
pub(crate) struct Folders {
    pub(crate) plans: Log<Plan>,
    pub(crate) commits: Log<CommitEntry>,
    pub(crate) changes: Location,
    pub(crate) snapshots: Location,
    pub(crate) state_files: Location,
}

/// An open checkpoint. After any error it must be dropped, since its state may hold part of a batch.
///
/// Call [`recover`](Self::recover) and [`restore_state`](Self::restore_state) first. Then each batch calls
/// [`log_plan`](Self::log_plan), changes the [`state`](Self::state), calls [`log_commit`](Self::log_commit),
/// publishes, and calls [`maintain`](Self::maintain).
pub struct Checkpoint {
    query_id: Uuid,
    run_id: Uuid,
    folders: Folders,
    fence: Fence,
    snapshots: Snapshots,
    state: StateStore,
    snapshot_interval: u64,
    /// What recovery would have to replay.
    unsnapshotted: Replay,
    /// Last, so that it is released after everything else has stopped.
    _lock: Option<FileLock>,
}

#[derive(Default)]
pub(crate) struct Replay {
    batches: u64,
    bytes: u64,
}

impl Checkpoint {
    /// Opens or creates the checkpoint at `root`, and shuts out every earlier run.
    pub fn open(root: &Location, settings: Settings) -> Result<Self> {
        root.require_conditional_writes()?;
        let lock = log::lock_folder(root)?;
        let folders = Folders::below(root)?;
        let query_id = identify(root, &folders, settings.new_query_id)?;
        let mut fence = Fence::claim(root, settings.run_id, 0)?;
        if let Some(batch) = folders.commits.latest()? {
            // File names are unique only if epochs never repeat, even when the claims have been lost.
            let used = folders.commits.read(batch).map_err(|error| fence.blame(error))?.0.epoch;
            if used >= fence.epoch() {
                fence.check()?;
                fence = Fence::claim(root, settings.run_id, used)?;
            }
        }
        root.settle(&|_| true)?;

        let caches = match root.local_path() {
            // Beside the checkpoint, since the system's temporary folder may be in memory.
            Some(folder) => folder.join(CACHE_FOLDER),
            // Copies of a checkpoint share their query's id.
            None => std::env::temp_dir()
                .join(format!("tailrace-{query_id}-{:08x}", crc32fast::hash(root.to_string().as_bytes()))),
        };
        let cache = take_over_cache(&caches, fence.epoch());
        let state =
            StateStore::new(cache, folders.changes.clone(), fence.epoch(), settings.state_memory_bytes)?;
        Ok(Self {
            query_id,
            run_id: settings.run_id,
            snapshots: Snapshots::new(folders.clone(), fence.clone()),
            folders,
            fence,
            state,
            snapshot_interval: settings.snapshot_interval,
            unsnapshotted: Replay::default(),
            _lock: lock,
        })
    }

    /// The query's id, the same for every run.
    pub fn query_id(&self) -> Uuid {
        self.query_id
    }

    /// This run's id.
    pub fn run_id(&self) -> Uuid {
        self.run_id
    }

    /// This run's epoch, higher than that of any earlier run.
    pub fn epoch(&self) -> u64 {
        self.fence.epoch()
    }

    /// The query's state.
    pub fn state(&self) -> &StateStore {
        &self.state
    }

    /// Reads where the query stands.
    pub fn recover(&self) -> Result<Recovered> {
        let Folders { plans, commits, snapshots, .. } = &self.folders;
        let (committed, planned) = (commits.latest()?, plans.latest()?);
        // A batch was published if it has a later plan or a snapshot, so it must not be decided a second time.
        let snapshot = log::numbered_files(snapshots)?.last().map(|file| BatchId(file.number));
        let published = planned.and_then(BatchId::previous).max(snapshot);
        if let Some(lost) = published.filter(|_| published > committed) {
            return Err(Error::damaged(commits.file(lost)?, "is missing"));
        }
        let pending = planned.filter(|_| planned > committed).map(|batch| plans.read(batch)).transpose()?;
        let commit = committed.map(|batch| commits.read(batch)).transpose()?;
        Ok(Recovered {
            commit: commit.map(|(entry, _)| entry.commit),
            pending: pending.map(|(plan, _)| plan),
        })
    }

    /// The error to report for a failure of this run: that a later run has taken over, if one has.
    ///
    /// A successor's work can look like damage, or like a sink that does not fit, and their remedies would do harm.
    pub fn blame<E: From<Error>>(&self, failure: E) -> E {
        self.fence.blame(failure)
    }

    /// Takes back the last commit, which no sink has published, so that its plan is pending again.
    pub fn revoke(&mut self, batch: BatchId) -> Result<()> {
        self.folders.plans.read(batch)?;
        // Listed before the check, so that none is a successor's.
        let snapshots = log::numbered_files(&self.folders.snapshots)?;
        self.fence.check()?;
        // Were the commit to go first, a crash could leave a snapshot of a batch that is then decided otherwise.
        snapshots.iter().filter(|file| file.number >= batch.0).try_for_each(|file| file.location.delete())?;
        self.folders.commits.file(batch)?.delete()
    }

    /// Loads the state as of the committed batch `through`: a snapshot, and the changes after it.
    pub fn restore_state(&mut self, through: BatchId) -> Result<()> {
        (self.snapshots.latest, self.unsnapshotted) = self.folders.restore(&self.state, through)?;
        Ok(())
    }

    /// Logs a new plan, and starts recording its batch's state changes.
    pub fn log_plan(&mut self, plan: &Plan) -> Result<()> {
        self.fence.check()?;
        self.fence.exclusive(self.folders.plans.append(plan, Bytes::new()))?;
        self.resume_plan(plan);
        // The name may be one that a successor has cleaned up, and a sink that cannot stage would act on the batch.
        self.fence.check()
    }

    /// Starts recording the state changes of a batch whose plan is logged already.
    pub fn resume_plan(&mut self, plan: &Plan) {
        self.state.begin(plan.batch);
    }

    /// Decides the batch, with the state changes since its plan. On success this run may publish it.
    pub fn log_commit(&mut self, commit: &Commit) -> Result<()> {
        let changes = self.state.take_changes()?;
        let entry = CommitEntry { epoch: self.epoch(), commit: commit.clone(), change_files: changes.files };
        self.fence.check()?;
        self.fence.exclusive(self.folders.commits.append(&entry, changes.tail))?;
        self.unsnapshotted.add(changes.bytes);
        // A successor that started meanwhile may have cleaned this name up, so the write alone proves nothing.
        self.fence.check()
    }

    /// Cuts a snapshot if one is due, then uploads it and cleans up in the background. `batch` is published.
    pub fn maintain(&mut self, batch: BatchId) -> Result<()> {
        let Replay { batches, bytes } = self.unsnapshotted;
        if batches < self.snapshot_interval && bytes < SNAPSHOT_AFTER_BYTES.max(self.state.hot_bytes() as u64)
        {
            return Ok(());
        }
        self.unsnapshotted = Replay::default();
        self.snapshots.take(&self.state, batch)
    }

    /// Waits for background work, and reports its failure.
    pub fn close(mut self) -> Result<()> {
        self.snapshots.wait().map_err(|error| self.blame(error))
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // Nothing of this run may touch the folder once the lock is free. A failure here only leaves files behind.
        let _ = self.snapshots.wait();
        self.state.close();
    }
}

impl Replay {
    fn add(&mut self, bytes: u64) {
        self.batches += 1;
        self.bytes += bytes;
    }
}

impl Folders {
    pub(crate) fn below(root: &Location) -> Result<Self> {
        Ok(Self {
            plans: Log::new(root.join("offsets")?),
            commits: Log::new(root.join("commits")?),
            changes: root.join("state/changes")?,
            snapshots: root.join("state/snapshots")?,
            state_files: root.join("state/files")?,
        })
    }

    /// Loads the state as of `through`. Gives the snapshot that it started from, and what it replayed after that.
    pub(crate) fn restore(&self, state: &StateStore, through: BatchId) -> Result<(Option<Manifest>, Replay)> {
        let (base, damage) = self.load_snapshot(state, through)?;
        let first = base.as_ref().map_or(0, |snapshot| snapshot.batch.0 + 1);
        let mut replayed = Replay::default();
        for batch in (first..=through.0).map(BatchId) {
            let (entry, changes) = match (self.commits.read(batch), damage.as_ref()) {
                // The older commit is needed only because a snapshot is damaged, so that is the file to name.
                (Err(Error::Damaged { .. }), Some((location, problem))) => {
                    return Err(Error::damaged(location, problem));
                }
                (Err(Error::Damaged { location, problem }), None) if base.is_none() => {
                    let problem = format!("{problem}, and {} has no snapshot to start from", self.snapshots);
                    return Err(Error::Damaged { location, problem });
                }
                (read, _) => read?,
            };
            replayed.add(state.replay(&entry.change_files, &changes, &self.commits.file(batch)?)?);
        }
        Ok((base, replayed))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Location> {
        [self.plans.folder(), self.commits.folder(), &self.changes, &self.snapshots, &self.state_files]
            .into_iter()
    }
}

/// Deletes the RocksDB folders of earlier runs, and gives this one's.
///
/// An earlier run may only be paused. In a shared folder it could put its own files into this run's snapshots.
fn take_over_cache(caches: &Path, epoch: u64) -> PathBuf {
    for cache in fs::read_dir(caches).into_iter().flatten().flatten() {
        if cache.file_name().to_string_lossy().parse().is_ok_and(|other: u64| other < epoch) {
            // What stays behind costs only space, until the next start.
            let _ = fs::remove_dir_all(cache.path());
        }
    }
    caches.join(epoch.to_string())
}

/// The id of the checkpoint's query, which is `new_id` if the checkpoint is new.
fn identify(root: &Location, folders: &Folders, new_id: Uuid) -> Result<Uuid> {
    let file = root.join("metadata")?;
    // With logs but no id, a new id would let sinks take the last batch twice: reading reports the loss.
    if file.info()?.is_none() && folders.plans.latest()?.is_none() && folders.commits.latest()?.is_none() {
        match log::create_once(&file, &Metadata { query_id: new_id, key_groups: KEY_GROUPS }, Bytes::new()) {
            Ok(()) | Err(Error::AlreadyExists { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    log::read::<Metadata>(&file)?.0.checked_query_id(&file)
}

#[cfg(test)]
mod tests;
