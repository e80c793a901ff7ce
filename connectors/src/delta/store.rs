//! The way from our storage into delta-rs.

use std::num::NonZero;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use delta_kernel::{Engine, EvaluationHandler, JsonHandler, ParquetHandler, StorageHandler};
use delta_kernel_engine::DefaultEngineBuilder;
use delta_kernel_engine::executor::TaskExecutor;
use delta_kernel_engine::json::DefaultJsonHandler;
use deltalake_core::DeltaResult;
use deltalake_core::kernel::transaction::TransactionError;
use deltalake_core::logstore::{
    CommitOrBytes, LogStore, LogStoreConfig, LogStoreRef, StorageConfig, default_logstore,
};
use futures::TryFutureExt;
use futures::future::BoxFuture;
use object_store::ObjectStore;
use object_store::prefix::PrefixStore;
use tailrace_engine::Result;
use tailrace_engine::connector::Location;
use tokio::runtime::{EnterGuard, Handle};
use tokio::task::block_in_place;
use uuid::Uuid;

/// How many of the log's files are open at once. Each holds a decoder's buffers, and the default is 1,000.
const OPEN_FILES: NonZero<usize> = NonZero::<usize>::MIN.saturating_add(3);
/// How many actions those buffers are made for. The default takes megabytes, and most entries hold a few actions.
const ACTIONS_AT_ONCE: NonZero<usize> = NonZero::<usize>::MIN.saturating_add(63);

pub(super) fn log_store(table: &Location) -> Result<LogStoreRef> {
    let (root, path) = table.in_store();
    let prefixed = Arc::new(PrefixStore::new(Arc::clone(root), path.clone()));
    let store = default_logstore(prefixed, Arc::clone(root), &table.url()?, &StorageConfig::default());
    Ok(Arc::new(Frugal(store, table.clone())))
}

/// It must be called on the runtime of the table's storage.
pub(super) fn engine_over(store: Arc<dyn ObjectStore>, table: &Location) -> Arc<dyn Engine> {
    let executor = Arc::new(Executor { runtime: Handle::current(), _owner: table.clone() });
    let entries = DefaultJsonHandler::new(Arc::clone(&store), Arc::clone(&executor));
    let usual = DefaultEngineBuilder::new(store).with_task_executor(executor).with_buffer_size(OPEN_FILES);
    Arc::new(FrugalEngine {
        entries: Arc::new(entries.with_buffer_size(OPEN_FILES).with_batch_size(ACTIONS_AT_ONCE)),
        usual: Box::new(usual.build()),
    })
}

/// delta-rs reads ahead on threads that outlive a failed call, and those panic if the runtime ends. So they keep it.
struct Executor {
    runtime: Handle,
    _owner: Location,
}

impl TaskExecutor for Executor {
    type Guard<'a> = EnterGuard<'a>;

    /// On this thread. The kernel waits for every small read, and a trip to another thread costs more than a local one.
    fn block_on<T: Future<Output: Send + 'static> + Send + 'static>(&self, task: T) -> T::Output {
        block_in_place(|| self.runtime.block_on(task))
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: F) {
        self.runtime.spawn(task);
    }

    fn spawn_blocking<T: FnOnce() -> R + Send + 'static, R: Send + 'static>(
        &self,
        task: T,
    ) -> BoxFuture<'_, delta_kernel::DeltaResult<R>> {
        Box::pin(self.runtime.spawn_blocking(task).map_err(delta_kernel::Error::join_failure))
    }

    fn enter(&self) -> EnterGuard<'_> {
        self.runtime.enter()
    }
}

/// The kernel's builder has one batch size, and checkpoints need a larger one than entries.
struct FrugalEngine {
    entries: Arc<dyn JsonHandler>,
    usual: Box<dyn Engine>,
}

impl Engine for FrugalEngine {
    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::clone(&self.entries)
    }

    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.usual.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        self.usual.storage_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        self.usual.parquet_handler()
    }
}

/// The usual store, but for an engine that reads the log in bounded memory.
struct Frugal(LogStoreRef, Location);

#[async_trait]
impl LogStore for Frugal {
    fn engine(&self, operation: Option<Uuid>) -> Arc<dyn Engine> {
        engine_over(self.root_object_store(operation), &self.1)
    }

    fn name(&self) -> String {
        self.0.name()
    }

    async fn read_commit_entry(&self, version: u64) -> DeltaResult<Option<Bytes>> {
        self.0.read_commit_entry(version).await
    }

    async fn write_commit_entry(
        &self,
        version: u64,
        entry: CommitOrBytes,
        operation: Uuid,
    ) -> Result<(), TransactionError> {
        self.0.write_commit_entry(version, entry, operation).await
    }

    async fn abort_commit_entry(
        &self,
        version: u64,
        entry: CommitOrBytes,
        operation: Uuid,
    ) -> Result<(), TransactionError> {
        self.0.abort_commit_entry(version, entry, operation).await
    }

    async fn get_latest_version(&self, start: u64) -> DeltaResult<u64> {
        self.0.get_latest_version(start).await
    }

    fn object_store(&self, operation: Option<Uuid>) -> Arc<dyn ObjectStore> {
        self.0.object_store(operation)
    }

    fn root_object_store(&self, operation: Option<Uuid>) -> Arc<dyn ObjectStore> {
        self.0.root_object_store(operation)
    }

    fn config(&self) -> &LogStoreConfig {
        self.0.config()
    }
}
