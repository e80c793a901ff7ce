//! A local object store whose writes survive power loss.
//!
//! `LocalFileSystem` never syncs, and syncing after it is too late: a name can reach the disk before its bytes.
//! So writes are done here, in this order: write a hidden file, sync it, give it its name, sync its folder.
//! They block the calling thread, which is one of ours.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyMode, CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    RenameOptions, RenameTargetMode, Result, UploadPart,
};

use super::disk::{Disk, Step};
use super::folders::{Folders, folder_of, hidden_twin};
use super::local_names::{self, describe, file_of};

const NAME: &str = "local file system";
const UNVERSIONED: PutResult = PutResult { e_tag: None, version: None };

#[derive(Clone, Debug)]
pub(super) struct DurableLocalStore {
    /// For listings at every depth, which only our own folders and logs get.
    walker: Arc<LocalFileSystem>,
    folders: Arc<Folders>,
}

impl DurableLocalStore {
    pub(super) fn new(folders: Arc<Folders>) -> Self {
        Self { walker: Arc::default(), folders }
    }

    fn stage(&self, location: &Path) -> Result<StagedFile> {
        StagedFile::begin(&self.folders, file_of(location)).map_err(failed)
    }

    /// Deletes those of the files that are there, with one sync for each folder.
    fn delete_all(&self, locations: &[Path]) -> Result<()> {
        let mut changed = BTreeSet::new();
        for location in locations {
            let path = file_of(location);
            match self.folders.disk.take(Step::Remove(&path)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                removed => removed.map_err(failed)?,
            }
            changed.insert(folder_of(&path).map_err(failed)?.to_owned());
        }
        changed.iter().try_for_each(|folder| self.folders.disk.take(Step::SyncFolder(folder))).map_err(failed)
    }
}

impl std::fmt::Display for DurableLocalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(NAME)
    }
}

#[async_trait]
impl ObjectStore for DurableLocalStore {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let mode = match options.mode {
            PutMode::Overwrite => CopyMode::Overwrite,
            PutMode::Create => CopyMode::Create,
            PutMode::Update(_) => {
                let operation = "a conditional update".into();
                return Err(Error::NotImplemented { operation, implementer: NAME.into() });
            }
        };
        let mut staged = self.stage(location)?;
        staged.append(&payload)?;
        staged.publish(mode)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(self.stage(location)?))
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let mut original = self.get(from).await?.into_stream();
        let mut staged = self.stage(to)?;
        while let Some(bytes) = original.try_next().await? {
            staged.append(&bytes.into())?;
        }
        staged.publish(options.mode).map(drop)
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        if options.target_mode == RenameTargetMode::Create {
            self.copy_if_not_exists(from, to).await?;
            return self.delete(from).await;
        }
        let (source, target) = (file_of(from), file_of(to));
        let (disk, folder) = (&self.folders.disk, folder_of(&target).map_err(failed)?);
        self.folders.create(folder).map_err(failed)?;
        disk.take(Step::Rename { from: &source, to: &target }).map_err(|error| failed_at(from, error))?;
        let mut changed = [folder].into_iter().chain(source.parent().filter(|left| *left != folder));
        changed.try_for_each(|folder| disk.take(Step::SyncFolder(folder))).map_err(failed)
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let path = file_of(location);
        let opened = File::open(&path).and_then(|file| match file.metadata()? {
            folder if folder.is_dir() => Err(ErrorKind::NotFound.into()),
            metadata => Ok((describe(location.clone(), &metadata)?, file)),
        });
        let (meta, file) = opened.map_err(|error| failed_at(location, error))?;
        options.check_preconditions(&meta)?;
        let range = options.range.map_or(Ok(0..meta.size), |range| range.as_range(meta.size));
        let range = range.map_err(|error| Error::Generic { store: NAME, source: error.into() })?;
        Ok(GetResult {
            payload: GetResultPayload::File(file, path),
            meta,
            range,
            attributes: Default::default(),
        })
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let deleted = async move {
            let locations: Vec<_> = locations.try_collect().await?;
            store.delete_all(&locations).map(|()| stream::iter(locations).map(Ok))
        };
        stream::once(deleted).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.walker.list(prefix)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        self.walker.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        local_names::list(&prefix.cloned().unwrap_or_default()).map_err(failed)
    }
}

/// A file under a hidden name, which is removed on drop.
#[derive(Debug)]
struct StagedFile {
    disk: Arc<dyn Disk>,
    file: File,
    hidden: PathBuf,
    target: PathBuf,
    /// While the new name is not synced, the hidden one must stay as the sign of that.
    awaits_sync: bool,
}

impl StagedFile {
    fn begin(folders: &Folders, target: PathBuf) -> io::Result<Self> {
        folders.create(folder_of(&target)?)?;
        let (disk, hidden) = (folders.disk.clone(), hidden_twin(&target));
        Ok(Self { file: disk.create_file(&hidden)?, disk, hidden, target, awaits_sync: false })
    }

    fn append(&self, payload: &PutPayload) -> Result<()> {
        let append =
            |bytes: &Bytes| self.disk.take(Step::Append { file: &self.file, path: &self.hidden, bytes });
        payload.iter().try_for_each(append).map_err(failed)
    }

    fn publish(&mut self, mode: CopyMode) -> Result<PutResult> {
        let (from, to) = (self.hidden.as_path(), self.target.as_path());
        self.disk.take(Step::SyncFile { file: &self.file, path: from }).map_err(failed)?;
        let taken = match self.disk.take(match mode {
            CopyMode::Overwrite => Step::Rename { from, to },
            CopyMode::Create => Step::Link { from, to },
        }) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Some(error),
            named => named.map(|()| None).map_err(failed)?,
        };
        self.awaits_sync = true;
        // Even if the name was taken: the caller may rely on that file, and its writer may have died before this.
        folder_of(to).and_then(|folder| self.disk.take(Step::SyncFolder(folder))).map_err(failed)?;
        self.awaits_sync = false;
        match taken {
            Some(error) => Err(Error::AlreadyExists { path: to.display().to_string(), source: error.into() }),
            None => Ok(UNVERSIONED),
        }
    }

    fn discard(&self) {
        if !self.awaits_sync {
            // A hidden file that stays behind costs only space.
            let _ = self.disk.take(Step::Remove(&self.hidden));
        }
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        self.discard();
    }
}

/// Sends the last `bytes` on their way to the disk, so that the sync of a large file finds little left to wait for.
///
/// It is only advice: the pages stay in the cache, since they are dirty, and the sync reports any failure.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File, bytes: usize) {
    if let Ok(start) = file.metadata().map(|it| it.len().saturating_sub(bytes as u64)) {
        let _ = rustix::fs::fadvise(file, start, None, rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File, _: usize) {}

#[async_trait]
impl MultipartUpload for StagedFile {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        Box::pin(std::future::ready(
            self.append(&data).inspect(|()| start_writeback(&self.file, data.content_length())),
        ))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.publish(CopyMode::Overwrite)
    }

    async fn abort(&mut self) -> Result<()> {
        self.discard();
        Ok(())
    }
}

fn failed_at(location: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::NotFound { path: location.to_string(), source: error.into() },
        _ => failed(error),
    }
}

pub(crate) fn failed(error: io::Error) -> Error {
    Error::Generic { store: NAME, source: error.into() }
}
