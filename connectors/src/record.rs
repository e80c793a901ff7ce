//! Reading what a connector noted of a batch in the checkpoint.

use serde::de::DeserializeOwned;
use tailrace_engine::connector::Staged;
use tailrace_engine::{Error, ErrorKind, Result};

/// A record whose one key is `kind/VERSION`, or `None` if another kind of connector made it.
pub(crate) fn read_record<R: DeserializeOwned>(kind: &str, staged: &Staged) -> Result<Option<R>> {
    let mut keys = staged.as_object().into_iter().flat_map(|record| record.keys());
    let Some(version) = keys.find_map(|key| key.strip_prefix(kind)?.strip_prefix('/')) else {
        return Ok(None);
    };
    R::deserialize(staged).map(Some).map_err(|_| {
        let message = format!(
            "the {kind} connector's record of the last batch has format version {version}, \
             which this release cannot read; upgrade Tailrace"
        );
        Error::new(ErrorKind::Checkpoint, message)
    })
}
