//! Everything that a session takes from the world, so that a test can replace it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::ObjectStore;
use tailrace_checkpoint::faults::FaultyStore;
use tailrace_checkpoint::{Spawner, Storage, WrapStore};
use uuid::Uuid;

use crate::Result;

/// Tells the time, for triggers, `current_timestamp()` and the rate source.
pub trait Clock: Send + Sync {
    /// Microseconds since the Unix epoch.
    fn now_micros(&self) -> i64;

    /// Called on a query's thread before each look at whether a batch is due, with the real time that the query means
    /// to sleep first. It gives the time to sleep instead. A clock that blocks here runs the query step by step.
    fn before_trigger(&self, sleep: Duration) -> Duration {
        sleep
    }
}

impl<F: Fn() -> i64 + Send + Sync> Clock for F {
    fn now_micros(&self) -> i64 {
        self()
    }
}

/// A session's warehouse, user, clock, source of ids, background threads and storage. The default is the real world.
///
/// With a fixed clock, seeded ids and jobs that run at once, a run repeats exactly.
#[derive(Clone)]
pub struct Environment {
    pub(super) warehouse: Option<PathBuf>,
    pub(super) user: String,
    pub(crate) clock: Arc<dyn Clock>,
    new_id: Arc<dyn Fn() -> u128 + Send + Sync>,
    spawner: Option<Spawner>,
    wrap_store: Option<Arc<WrapStore>>,
    faults: Option<FaultyStore>,
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            warehouse: None,
            user: crate::catalog::ADMIN.into(),
            clock: Arc::new(|| chrono::Utc::now().timestamp_micros()),
            new_id: Arc::new(|| Uuid::new_v4().as_u128()),
            spawner: None,
            wrap_store: None,
            faults: None,
        }
    }
}

impl Environment {
    /// Keeps the catalog and the managed tables in a local folder, which is made when it is first needed.
    ///
    /// Without one, names last as long as the session, and every table needs a `LOCATION`.
    #[must_use]
    pub fn with_warehouse(self, folder: impl Into<PathBuf>) -> Self {
        Self { warehouse: Some(folder.into()), ..self }
    }

    /// Gives the session the privileges of one of the catalog's users, in place of those of `admin`.
    ///
    /// Nothing checks that it is them: that is up to the program.
    #[must_use]
    pub fn with_user(self, name: &str) -> Self {
        Self { user: name.to_lowercase(), ..self }
    }

    /// Reads the time from `clock`.
    #[must_use]
    pub fn with_clock(self, clock: impl Clock + 'static) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Draws query ids, run ids and random seeds from `new_id`, which must not repeat itself.
    #[must_use]
    pub fn with_ids(self, new_id: impl Fn() -> u128 + Send + Sync + 'static) -> Self {
        Self { new_id: Arc::new(new_id), ..self }
    }

    /// Hands background writes, such as snapshots and their clean-up, to `spawn`, which may run them at once.
    #[must_use]
    pub fn with_spawner(self, spawn: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static) -> Self {
        Self { spawner: Some(Arc::new(spawn)), ..self }
    }

    /// Sends all storage operations, of checkpoints, sources and sinks, through what `wrap` makes of each real store.
    #[must_use]
    pub fn with_store(
        self,
        wrap: impl Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync + 'static,
    ) -> Self {
        Self { wrap_store: Some(Arc::new(wrap)), ..self }
    }

    /// Makes each session one process on a machine whose storage fails as `store` is told to.
    #[must_use]
    pub fn with_faults(self, store: &FaultyStore) -> Self {
        Self { faults: Some(store.clone()), ..self }
    }

    pub(crate) fn new_id(&self) -> Uuid {
        Uuid::from_u128((self.new_id)())
    }

    pub(crate) fn new_seed(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.new_id().as_bytes())
    }

    pub(super) fn storage(&self) -> Result<Storage> {
        let storage = Storage::with(self.faults.as_ref(), self.wrap_store.clone())?;
        Ok(self.spawner.iter().cloned().fold(storage, Storage::with_spawner))
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}
