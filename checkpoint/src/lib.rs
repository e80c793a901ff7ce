//! What a Tailrace query keeps on disk: durable storage, the offset and commit logs, and the state store.
//!
//! [`Storage`] does all I/O. A [`Checkpoint`] is one run's hold on a checkpoint folder: it logs each batch's
//! [`Plan`] and [`Commit`], and keeps the [`state`] that goes with them. A [`CheckpointReader`] looks into one from
//! outside. `docs/checkpoint-format.md` has the bytes.

mod checkpoint;
mod error;
pub mod faults;
mod log;
mod reader;
mod snapshot;
pub mod state;
mod storage;
pub mod threads;

pub use checkpoint::{Checkpoint, Recovered, Settings};
pub use error::{Error, Result};
pub use log::{
    BatchId, ColumnRecord, Commit, Encoding, OperatorRecord, Plan, SourceRecord, TableRecord, Watermark,
};
pub use reader::{CheckpointReader, Overview, StateCopy};
pub use storage::{
    Access, Background, FileInfo, FileLock, FileWriter, Job, Listing, Location, Spawner, Storage, WrapStore,
};
