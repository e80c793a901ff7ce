//! Finding and listing local files, whatever their names.
//!
//! `LocalFileSystem` hides a name such as `order#1`, and cannot list a folder that has a name with a control character
//! or one that is not UTF-8. No path can hold those two, so they are listed escaped, and found again by that.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use object_store::path::{Path, PathPart};
use object_store::{ListResult, ObjectMeta};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use super::folders::target_of;

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

pub(super) fn file_of(location: &Path) -> PathBuf {
    location.parts().fold(PathBuf::from("/"), |folder, part| {
        let plain = folder.join(part.as_ref());
        let odd = unescaped(part.as_ref()).map(|name| folder.join(name));
        odd.filter(|odd| odd.exists() && !plain.exists()).unwrap_or(plain)
    })
}

pub(super) fn describe(location: Path, metadata: &Metadata) -> io::Result<ObjectMeta> {
    let last_modified = metadata.modified()?.into();
    Ok(ObjectMeta { location, last_modified, size: metadata.len(), e_tag: None, version: None })
}

/// It follows links. What is not a folder is empty, and what is still being written, or goes meanwhile, is left out.
pub(super) fn list(folder: &Path) -> io::Result<ListResult> {
    let (path, mut found) =
        (file_of(folder), ListResult { common_prefixes: Vec::new(), objects: Vec::new() });
    let entries = match fs::read_dir(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound || path.is_file() => return Ok(found),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name();
        if name.to_str().and_then(target_of).is_some() {
            continue;
        }
        let followed = |it: Metadata| if it.is_symlink() { fs::metadata(entry.path()) } else { Ok(it) };
        let metadata = match entry.metadata().and_then(followed) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            metadata => metadata?,
        };
        let location = match as_part(&name) {
            Some(part) => folder.clone().join(part),
            None if path.join(escaped(&name)).exists() => {
                return Err(io::Error::other(format!("rename {name:?}, which would pass for another file")));
            }
            None => folder.clone().join(PathPart::parse(&escaped(&name)).map_err(io::Error::other)?),
        };
        match metadata.is_dir() {
            true => found.common_prefixes.push(location),
            false => found.objects.push(describe(location, &metadata)?),
        }
    }
    found.common_prefixes.sort();
    Ok(found)
}

fn as_part(name: &OsStr) -> Option<PathPart<'_>> {
    PathPart::parse(name.to_str()?).ok()
}

fn escaped(name: &OsStr) -> String {
    percent_encode(name.as_bytes(), ESCAPED).to_string()
}

/// The name that would be listed as `part`, if that is not `part` itself.
fn unescaped(part: &str) -> Option<OsString> {
    let name = part.contains('%').then(|| OsString::from_vec(percent_decode_str(part).collect()))?;
    (as_part(&name).is_none() && escaped(&name) == part).then_some(name)
}
