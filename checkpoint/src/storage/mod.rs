//! Blocking access to files through an [`ObjectStore`], so that every write is durable and can be intercepted.

mod background;
mod buckets;
mod disk;
mod folders;
mod intercept;
mod local;
mod local_names;
mod location;
mod lock;
mod mounts;
mod replies;
mod retry;
mod s3;
mod volumes;
mod writer;

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use object_store::ObjectStore;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::faults::FaultyStore;
use crate::threads::spawn_detached;
use crate::{Error, Result};
pub use background::{Background, Job, Spawner};
pub(crate) use disk::{Disk, RealDisk, Step};
use folders::Folders;
pub(crate) use folders::target_of;
pub use intercept::Access;
pub(crate) use intercept::{Attempt, Interceptor};
use local::DurableLocalStore;
pub(crate) use local::failed;
pub use location::{FileInfo, Listing, Location};
pub use lock::FileLock;
pub(crate) use volumes::without_parent_steps;
use volumes::{Layers, Volumes};
pub use writer::FileWriter;

/// Planning and decoding recurse over users' queries and data, deeper than the default stack allows.
const STACK_BYTES: usize = 16 << 20;

/// Makes another store of the real one.
pub type WrapStore = dyn Fn(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> + Send + Sync;

/// The object stores behind a session's paths, and the runtime that drives them. Cheap to clone.
#[derive(Clone)]
pub struct Storage {
    shared: Arc<Shared>,
    spawner: Spawner,
}

struct Shared {
    runtime: IoRuntime,
    volumes: Volumes,
    folders: Arc<Folders>,
}

impl Storage {
    /// Storage whose writes survive power loss, on the local file system and in buckets.
    pub fn new() -> Result<Self> {
        Self::with(None, None)
    }

    /// The same, as a process on a faulty machine, or through what `wrap` makes of each store.
    pub fn with(faults: Option<&FaultyStore>, wrap: Option<Arc<WrapStore>>) -> Result<Self> {
        let process = faults.map(FaultyStore::start_process);
        let disk = process.clone().map_or(Arc::new(RealDisk) as Arc<dyn Disk>, |process| process);
        let folders = Arc::new(Folders::new(disk));
        let volumes =
            Volumes::new(Arc::new(DurableLocalStore::new(folders.clone())), Layers { process, wrap });
        let runtime = Builder::new_multi_thread()
            .thread_name("tailrace-io")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|error| Error::storage("start", "the I/O threads", error))?;
        let runtime = IoRuntime { handle: runtime.handle().clone(), owner: Some(runtime) };
        Ok(Self {
            shared: Arc::new(Shared { runtime, volumes, folders }),
            spawner: background::on_new_threads(),
        })
    }

    /// The same, with its [background work](Location::write_in_background) handed to `spawner`.
    #[must_use]
    pub fn with_spawner(self, spawner: Spawner) -> Self {
        Self { spawner, ..self }
    }

    /// Changes a setting of mounts or buckets, for paths resolved afterwards. Says whether the name is one of those.
    pub fn set(&self, name: &str, value: &str) -> Result<bool> {
        self.shared.volumes.set(name, value)
    }

    /// Resolves a path, absolute or relative to the working folder, or a URL. It need not exist.
    pub fn locate(&self, text: &str) -> Result<Location> {
        let (volume, path) = self.shared.volumes.resolve(text)?;
        Ok(Location::new(self.clone(), volume, path))
    }

    /// Runs a future on the I/O runtime and waits for it. It may be called from any thread, in or out of a runtime.
    pub fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        let handle = &self.shared.runtime.handle;
        if Handle::try_current().is_err() {
            return handle.block_on(future);
        }
        // Tokio forbids blocking on one runtime from a thread of another.
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| handle.block_on(future));
            waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}

struct IoRuntime {
    handle: Handle,
    owner: Option<Runtime>,
}

impl Drop for IoRuntime {
    fn drop(&mut self) {
        // Its drop blocks, and so panics inside the host's runtime. `shutdown_background` would detach its threads
        // just as they end. If no thread can start, it is leaked.
        let runtime = ManuallyDrop::new(self.owner.take());
        let builder = std::thread::Builder::new().name("tailrace-io".into());
        let _ = spawn_detached(builder, move || drop(ManuallyDrop::into_inner(runtime)));
    }
}

#[cfg(test)]
mod tests;
