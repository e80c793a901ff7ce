//! The local file system and the buckets: which of them a path lies in, and the store that reaches each.

use std::collections::HashMap;
use std::path::{Component, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use url::Url;

use super::WrapStore;
use super::buckets::{Bucket, CloudSettings};
use super::intercept::Intercepted;
use super::mounts::{self, Mounts};
use super::replies::WithoutEcho;
use super::retry::Retry;
use crate::faults::Process;
use crate::{Error, Result};

/// The local file system, or a bucket.
pub(super) struct Volume {
    pub(super) bucket: Option<Bucket>,
    pub(super) store: Arc<dyn ObjectStore>,
    /// The plain local store works with no runtime, which saves two thread switches a call.
    pub(super) needs_runtime: bool,
    /// Whether its store is known to refuse to create a file that exists.
    pub(super) has_conditional_writes: AtomicBool,
}

pub(super) struct Volumes {
    layers: Layers,
    local: Arc<Volume>,
    configured: Mutex<Configured>,
}

#[derive(Default)]
struct Configured {
    mounts: Mounts,
    settings: CloudSettings,
    /// By URL.
    opened: HashMap<String, Arc<Volume>>,
}

/// What lies over each real store. From the top, an operation passes the retries, the faults and `wrap`'s store.
pub(super) struct Layers {
    pub(super) process: Option<Arc<Process>>,
    pub(super) wrap: Option<Arc<WrapStore>>,
}

impl Layers {
    fn over(&self, bucket: Option<Bucket>, mut store: Arc<dyn ObjectStore>) -> Arc<Volume> {
        if bucket.is_some() {
            store = Intercepted::store(store, Arc::new(WithoutEcho));
        }
        if let Some(wrap) = &self.wrap {
            store = wrap(store);
        }
        let mut retry = if bucket.is_some() { Retry::OF_BUCKET } else { Retry::OF_DISK };
        if let Some(process) = &self.process {
            (store, retry.pause) = (Intercepted::store(store, process.clone()), |_| {});
        }
        Arc::new(Volume {
            store: Intercepted::store(store, Arc::new(retry)),
            needs_runtime: self.wrap.is_some() || bucket.is_some(),
            has_conditional_writes: bucket.is_none().into(),
            bucket,
        })
    }
}

impl Volumes {
    pub(super) fn new(local: Arc<dyn ObjectStore>, layers: Layers) -> Self {
        Self { local: layers.over(None, local), layers, configured: Mutex::default() }
    }

    pub(super) fn set(&self, name: &str, value: &str) -> Result<bool> {
        let (mut configured, key) = (self.configured.lock(), name.to_lowercase());
        let taken = if key == mounts::SETTING {
            Mounts::parse(value).map(|mounts| configured.mounts = mounts).map(|()| true)
        } else {
            configured.settings.set(&key, value)
        };
        if taken == Ok(true) {
            configured.opened.clear();
        }
        taken.map_err(|remedy| Error::InvalidSetting { name: name.into(), remedy })
    }

    pub(super) fn resolve(&self, text: &str) -> Result<(Arc<Volume>, Path)> {
        let mounted = self.configured.lock().mounts.resolve(text);
        self.resolve_unmounted(mounted.as_deref().unwrap_or(text))
            .map_err(|reason| Error::InvalidLocation { text: without_password(text), reason })
    }

    fn resolve_unmounted(&self, text: &str) -> Result<(Arc<Volume>, Path), String> {
        let is_scheme = |it: &str| it.len() > 1 && it.chars().all(|it| it.is_ascii_alphanumeric());
        let url = text.split_once(':').filter(|(scheme, rest)| is_scheme(scheme) && rest.starts_with('/'));
        let path = match url.map(|(scheme, rest)| (scheme.to_lowercase(), rest)) {
            None => PathBuf::from(text),
            Some((scheme, _)) if scheme == "file" => Url::parse(text)
                .ok()
                .and_then(|url| url.to_file_path().ok())
                .ok_or("a file URL cannot name a host")?,
            Some((scheme, _)) if scheme == "dbfs" => {
                return Err(format!("it is not mounted; set {} to dbfs:/=FOLDER", mounts::SETTING));
            }
            Some((scheme, rest)) => {
                let (bucket, path) = Bucket::split(&scheme, rest)?;
                return Ok((self.open(bucket)?, Path::parse(path).map_err(|error| error.to_string())?));
            }
        };
        let absolute = std::path::absolute(path).map_err(|error| error.to_string())?;
        let path = Path::from_absolute_path(without_parent_steps(&absolute));
        Ok((self.local.clone(), path.map_err(|error| error.to_string())?))
    }

    fn open(&self, bucket: Bucket) -> Result<Arc<Volume>, String> {
        if self.layers.process.is_some() {
            return Err("faults are injected on a local disk only; use a folder in its place".into());
        }
        let (mut configured, url) = (self.configured.lock(), bucket.url());
        if let Some(volume) = configured.opened.get(&url) {
            return Ok(volume.clone());
        }
        let store =
            bucket.open(&configured.settings).map_err(|error| format!("{error}; check its settings"))?;
        Ok(configured.opened.entry(url).or_insert(self.layers.over(Some(bucket), store)).clone())
    }
}

/// Old Hadoop URLs hold the credentials, as in `s3a://key:secret@bucket`.
fn without_password(text: &str) -> String {
    match text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
        Some((scheme, (user, place))) if user.contains(':') => format!("{scheme}://...@{place}"),
        _ => text.into(),
    }
}

/// Resolves each `..` as the file system would, following a link before it.
pub(crate) fn without_parent_steps(path: &std::path::Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}
