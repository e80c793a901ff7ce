//! The schemas that a stream has inferred: numbered files, of which the last counts, and none is ever changed.

use arrow::datatypes::{Fields, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::connector::Location;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::types::{parse_schema, schema_ddl};
use xxhash_rust::xxh3::xxh3_64;

use super::evolve::widened;
use crate::data_files::create_log_entry;
use crate::files::FileFormat;

const FOLDER: &str = "_schemas";
const FORMAT_VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u8,
    /// The path of the files that it describes.
    path: String,
    format: String,
    columns: String,
}

struct Last {
    number: u64,
    format: String,
    columns: Fields,
}

pub(super) struct SchemaStore {
    folder: Location,
    path: String,
}

impl SchemaStore {
    /// That of the files at `path`, in a folder that is theirs alone.
    pub(super) fn at(location: &Location, path: String) -> Result<Self> {
        Ok(Self { folder: location.join(FOLDER)?, path })
    }

    /// The same in a folder that several paths share.
    pub(super) fn among_others(root: &Location, path: String) -> Result<Self> {
        Ok(Self { folder: root.join(&format!("{FOLDER}/{:016x}", xxh3_64(path.as_bytes())))?, path })
    }

    /// The format that the files had, if a schema is stored.
    pub(super) fn stored_format(&self) -> Result<Option<String>> {
        Ok(self.last()?.map(|last| last.format))
    }

    /// The stored columns. If there are none yet, it stores those that `infer` gives.
    pub(super) fn load_or(
        &self,
        format: FileFormat,
        infer: impl FnOnce() -> Result<Fields>,
    ) -> Result<Fields> {
        match self.last()? {
            Some(last) => Ok(last.columns),
            None => self.widen(format, &infer()?),
        }
    }

    /// Adds those of the columns that are new, and gives all.
    pub(super) fn widen(&self, format: FileFormat, found: &Fields) -> Result<Fields> {
        // A race is lost only to a writer that added columns, and files have only so many.
        loop {
            let (next, known) =
                self.last()?.map_or((0, Fields::empty()), |last| (last.number + 1, last.columns));
            let all = widened(&known, found);
            let columns = schema_ddl(&Schema::new(all.clone()));
            let stored = json!(Stored {
                version: FORMAT_VERSION,
                path: self.path.clone(),
                format: format.name().into(),
                columns
            });
            if all == known
                || create_log_entry(&self.folder.join(&next.to_string())?, format!("{stored}\n").into())?
            {
                return Ok(all);
            }
        }
    }

    fn last(&self) -> Result<Option<Last>> {
        let numbered = self
            .folder
            .list()?
            .files
            .into_iter()
            .filter_map(|file| Some((file.location.name().parse().ok()?, file)));
        let Some((number, file)) = numbered.max_by_key(|(number, _)| *number) else { return Ok(None) };
        let stored = serde_json::from_slice(&file.location.read()?)
            .ok()
            .filter(|it: &Stored| it.version == FORMAT_VERSION);
        let Some(Stored { path, format, columns, .. }) = stored else {
            let message = format!(
                "{} is not a schema that this release wrote; upgrade Tailrace, or choose another 'schemaLocation'",
                file.location
            );
            return Err(Error::new(ErrorKind::Checkpoint, message));
        };
        if path != self.path {
            return Err(Error::invalid(format!(
                "{} holds the schema of {path}; give the stream of {} a 'schemaLocation' of its own",
                self.folder, self.path
            )));
        }
        let schema = parse_schema(&columns).map_err(|error| Error::from(error).context(&file.location))?;
        Ok(Some(Last { number, format, columns: schema.fields }))
    }
}
