//! Pinning a query's input: one run copies what it reads, and all later ones read the copy under the old paths.
//!
//! Pinned or not, a trial changes nothing outside its folder, such as input that its query would clean away.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path as FsPath, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};

use parking_lot::Mutex;

use super::subject::{Scratch, Subject, no_room};
use crate::Environment;
use crate::testing::FaultyStore;

/// Folders beside those of the trials, where a killed process's successor finds them too.
const COPYING: &str = "copying";
const COPY: &str = "input";

pub(super) fn pin(subject: &Subject<'_>, scratch: &Scratch) -> crate::Result<()> {
    let copying = scratch.root().join(COPYING);
    fs::create_dir(&copying).map_err(no_room)?;
    scratch.in_new_folder(|folder| {
        let store = FaultyStore::new(folder, subject.seed);
        subject.run(subject.environment("pin"), &store, folder, Duration::MAX)
    })?;
    fs::rename(copying, scratch.root().join(COPY)).map_err(no_room)
}

/// The environment of a run in a trial's `folder`, which reads the copy if there is one.
pub(super) fn confined(environment: Environment, folder: &FsPath) -> Environment {
    let beside = |name| Some(folder.parent()?.join(name)).filter(|copy| copy.exists());
    let (folder, copy_to, copy) = (folder.to_owned(), beside(COPYING), beside(COPY).or(beside(COPYING)));
    let prefix = copy.map(|copy| Path::from_absolute_path(copy).unwrap_or_default());
    environment.with_store(move |real| {
        let pinned = match &prefix {
            Some(prefix) => Arc::new(PrefixStore::new(real.clone(), prefix.clone())),
            None => real.clone(),
        };
        Arc::new(Pinned {
            real,
            pinned,
            folder: folder.clone(),
            copy_to: copy_to.clone(),
            filled: Mutex::default(),
        })
    })
}

fn check_inside(folder: &FsPath, path: &Path) -> Result<()> {
    if FsPath::new("/").join(path.as_ref()).starts_with(folder) {
        return Ok(());
    }
    let source = "it is outside the scratch folder, and a test changes nothing real".into();
    Err(object_store::Error::PermissionDenied { path: path.to_string(), source })
}

#[derive(Debug)]
struct Pinned {
    real: Arc<dyn ObjectStore>,
    pinned: Arc<dyn ObjectStore>,
    /// The trial's folder, which is not input.
    folder: PathBuf,
    copy_to: Option<PathBuf>,
    /// The copies that have their bytes.
    filled: Mutex<HashSet<PathBuf>>,
}

impl Pinned {
    /// The store from which to read `path`, to this many levels below it. With none, that is a file's bytes.
    fn source(&self, path: Option<&Path>, levels: usize) -> Result<&dyn ObjectStore> {
        let relative = path.map_or("", Path::as_ref);
        let original = FsPath::new("/").join(relative);
        if original.starts_with(&self.folder) {
            return Ok(&*self.real);
        }
        let copied = self.copy_to.iter().try_for_each(|root| {
            let (copy, mut filled) = (root.join(relative), self.filled.lock());
            outline(&original, &copy, levels)?;
            if levels == 0 && copy.is_file() && !filled.contains(&copy) {
                write_like(&original, &copy, |file| {
                    io::copy(&mut fs::File::open(&original)?, file).map(drop)
                })?;
                filled.insert(copy);
            }
            Ok::<(), io::Error>(())
        });
        copied
            .map_err(|error| object_store::Error::Generic { store: "pinned input", source: error.into() })?;
        Ok(&*self.pinned)
    }
}

/// Copies the names, sizes and times that are not there yet. A file that is never read stays a hole, and takes no room.
fn outline(from: &FsPath, to: &FsPath, levels: usize) -> io::Result<()> {
    let Ok(original) = fs::metadata(from) else { return Ok(()) };
    if original.is_dir() {
        fs::create_dir_all(to)?;
        let Some(below) = levels.checked_sub(1) else { return Ok(()) };
        return fs::read_dir(from)?.try_for_each(|entry| {
            entry.and_then(|entry| outline(&entry.path(), &to.join(entry.file_name()), below))
        });
    }
    let Some(folder) = to.parent().filter(|_| original.is_file() && !to.exists()) else { return Ok(()) };
    fs::create_dir_all(folder)?;
    write_like(from, to, |file| file.set_len(original.len()))
}

/// A copy keeps the original's time, which decides its place in a stream.
fn write_like(
    original: &FsPath,
    copy: &FsPath,
    write: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = fs::File::create(copy)?;
    write(&mut file)?;
    file.set_modified(fs::metadata(original)?.modified()?)
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("pinned input")
    }
}

#[async_trait]
impl ObjectStore for Pinned {
    async fn put_opts(&self, at: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        check_inside(&self.folder, at)?;
        self.real.put_opts(at, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        check_inside(&self.folder, at)?;
        self.real.put_multipart_opts(at, options).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        check_inside(&self.folder, to)?;
        self.real.copy_opts(from, to, options).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, options: RenameOptions) -> Result<()> {
        check_inside(&self.folder, from).and(check_inside(&self.folder, to))?;
        self.real.rename_opts(from, to, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let folder = self.folder.clone();
        let checked =
            move |path: Result<Path>| path.and_then(|path| check_inside(&folder, &path).map(|()| path));
        self.real.delete_stream(paths.map(checked).boxed())
    }

    async fn get_opts(&self, at: &Path, options: GetOptions) -> Result<GetResult> {
        let mut file = self.source(Some(at), 0)?.get_opts(at, options).await?;
        // It would say where the copy is.
        file.meta.location = at.clone();
        Ok(file)
    }

    async fn get_ranges(&self, at: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.source(Some(at), 0)?.get_ranges(at, ranges).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.source(prefix, usize::MAX) {
            Ok(store) => store.list(prefix),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.source(prefix, 1)?.list_with_delimiter(prefix).await
    }
}
