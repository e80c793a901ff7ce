//! Keeping two runs of a query from both acting.
//!
//! Put-if-absent is not enough alone: a successor replays a logged plan, and clean-up frees old names. So each run
//! claims a higher epoch before it reads the logs, and checks that it still has the highest before it publishes or
//! deletes anything.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Record, create_once, delete_numbered, numbered_files, read};
use crate::{Error, FileLock, Location, Result};

/// One run's claim on a checkpoint.
#[derive(Clone)]
pub(crate) struct Fence {
    root: Location,
    folder: Location,
    epoch: u64,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    run_id: Uuid,
}

impl Record for Claim {
    const KIND: &'static str = "epoch";
    const VERSION: u16 = 1;
}

impl Fence {
    /// Claims an epoch above `floor` and above every claim so far.
    pub(crate) fn claim(root: &Location, run_id: Uuid, floor: u64) -> Result<Self> {
        let folder = root.join("epochs")?;
        let last = numbered_files(&folder)?.pop();
        // Only a claim's name counts, so a damaged one does no harm. One of a newer format is refused.
        match last.as_ref().map(|file| read::<Claim>(&file.location)) {
            None | Some(Ok(_) | Err(Error::Damaged { .. })) => {}
            Some(Err(error)) => return Err(error),
        }
        let epoch = last.map_or(0, |file| file.number).max(floor).saturating_add(1);
        let fence = Self { root: root.clone(), folder, epoch };
        fence.exclusive(create_once(
            &fence.folder.join(&epoch.to_string())?,
            &Claim { run_id },
            Bytes::new(),
        ))?;
        fence.check()?;
        delete_numbered(&fence.folder, |file| file.number < epoch)?;
        Ok(fence)
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Fails if a later run has started.
    pub(crate) fn check(&self) -> Result<()> {
        match highest(&self.folder)? {
            epoch if epoch == self.epoch => Ok(()),
            epoch if epoch > self.epoch => Err(concurrent_run(&self.root)),
            _ => Err(Error::damaged(
                format!("{}/{}", self.folder, self.epoch),
                "was deleted while the query ran",
            )),
        }
    }

    /// The failure, unless a later run has started: then that is the cause.
    pub(crate) fn blame<E: From<Error>>(&self, failure: E) -> E {
        match self.check() {
            Err(later @ Error::ConcurrentRun { .. }) => later.into(),
            _ => failure,
        }
    }

    /// The result of creating a file that only another run could have created first.
    pub(crate) fn exclusive(&self, created: Result<()>) -> Result<()> {
        match created {
            Err(Error::AlreadyExists { .. }) => Err(concurrent_run(&self.root)),
            other => other,
        }
    }
}

fn highest(folder: &Location) -> Result<u64> {
    Ok(numbered_files(folder)?.last().map_or(0, |file| file.number))
}

fn concurrent_run(root: &Location) -> Error {
    Error::ConcurrentRun { location: root.to_string() }
}

/// Locks a checkpoint if it is local, which refuses a second run at once.
pub(crate) fn lock_folder(root: &Location) -> Result<Option<FileLock>> {
    let folder =
        root.create_local_folder().map_err(|error| Error::storage("write the checkpoint", root, error))?;
    let Some(folder) = folder else { return Ok(None) };
    let lock = FileLock::try_exclusive(&folder.join("lock"))
        .map_err(|error| Error::storage("lock the checkpoint", root, error))?;
    lock.map(Some).ok_or_else(|| concurrent_run(root))
}
