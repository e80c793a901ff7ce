//! `EXPORT METASTORE` and `IMPORT METASTORE`.

use tailrace_engine::catalog::Caller;
use tailrace_engine::{Error, ErrorKind, Result};

use crate::Metastore;
use crate::store::Store;

/// An export is read whole, so a large file that is none is refused first.
const MAX_BYTES: u64 = 256 << 20;

pub(super) fn export(metastore: &Metastore, caller: Caller<'_>, path: &str) -> Result<()> {
    let contents = metastore.read(caller, |desk| {
        desk.require_admin("export the catalog")?;
        desk.database.export()
    })?;
    let file = caller.session().locate(path)?;
    if file.info()?.is_some() {
        return Err(Error::new(ErrorKind::AlreadyExists, format!("{file} already exists; name a new file")));
    }
    Ok(file.create(format!("{contents:#}\n"))?)
}

pub(super) fn import(metastore: &Metastore, caller: Caller<'_>, path: &str) -> Result<()> {
    metastore.read(caller, |desk| desk.require_admin("import a catalog"))?;
    let (file, unused) =
        (caller.session().locate(path)?, Store::at(None).read(|database| database.export())?);
    let run = || {
        if file.info()?.is_some_and(|info| info.size > MAX_BYTES) {
            return Err(Error::invalid(format!("it is larger than {} MiB; name an export", MAX_BYTES >> 20)));
        }
        let bytes = file.read()?;
        let contents = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
            .map_err(|error| Error::invalid(format!("it is not JSON in UTF-8 ({error}); name an export")))?;
        metastore.store.write(|database| {
            if database.export()? != unused {
                return Err(Error::invalid(
                    "this catalog is in use, and would be lost; import into a new warehouse",
                ));
            }
            database.import(&contents)?;
            database.principal(caller.authority()).map(drop)
        })
    };
    run().map_err(|error| error.context(format_args!("cannot import {file}")))
}
