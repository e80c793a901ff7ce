//! Finds the data files that a path names: a file, a folder or a glob.

use globset::{GlobBuilder, GlobMatcher};
use tailrace_engine::connector::{FileInfo, Location, OptionReader, TableRequest};
use tailrace_engine::{Error, ErrorKind, Result, Session};

use super::partitions::unescape;
use super::reader::Warnings;
use crate::delta::LOG_FOLDER as DELTA_LOG_FOLDER;
use crate::file_sink::{LOG_FOLDER, committed_files};

/// The files under a path. Each has a name, its path from the root, by which a checkpoint knows it.
pub(super) struct FileSet {
    /// The path up to its first glob.
    root: Location,
    /// The rest of the path, a pattern for each level.
    globs: Vec<GlobMatcher>,
    name_filter: Option<GlobMatcher>,
    is_recursive: bool,
    /// If it is set, only folders with these keys give columns.
    pub(super) partition_keys: Option<Vec<String>>,
    /// Where partition folders start, if not below the path.
    base: Option<Location>,
    warnings: Warnings,
}

impl FileSet {
    /// With `enters_all`, every folder is entered by default, and `key=value` ones still give columns.
    pub(super) fn new(
        request: &TableRequest<'_>,
        options: &mut OptionReader<'_>,
        enters_all: bool,
    ) -> Result<Self> {
        let (session, format) = (request.session, request.format);
        let path = request.path.filter(|path| !path.is_empty()).ok_or_else(|| {
            Error::invalid(format!("reading {format} needs a path; give a file, a folder or a glob"))
        })?;
        let is_recursive = options.flag("recursiveFileLookup")?;
        options.refuse(&["modifiedBefore", "modifiedAfter"])?;
        let (root, globs) = split_at_first_glob(session, path)?;
        let base = options.text("basePath").map(|base| session.locate(base)).transpose()?;
        if let Some(base) = &base
            && root.relative_to(base).is_none()
            && root != *base
        {
            return Err(Error::invalid(format!(
                "'basePath' is {base}; set it to a folder that holds {root}"
            )));
        }
        Ok(Self {
            root,
            globs: globs
                .split('/')
                .filter(|glob| !glob.is_empty())
                .map(compile_glob)
                .collect::<Result<_>>()?,
            name_filter: options.text("pathGlobFilter").map(compile_glob).transpose()?,
            is_recursive: is_recursive.unwrap_or(enters_all),
            partition_keys: (is_recursive == Some(true) && !enters_all).then(Vec::new),
            base,
            warnings: Warnings::default(),
        })
    }

    /// The whole path, made absolute.
    pub(super) fn path(&self) -> String {
        self.globs.iter().fold(self.root.to_string(), |path, glob| format!("{path}/{}", glob.glob()))
    }

    pub(super) fn has_glob(&self) -> bool {
        !self.globs.is_empty()
    }

    /// The files that are there now, in order of name.
    pub(super) fn list(&self) -> Result<Vec<FileInfo>> {
        if let Some(file) = self.root.info()? {
            return Ok(if self.has_glob() { Vec::new() } else { vec![file] });
        }
        let (mut files, mut folders) = (Vec::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            let listing = folder.list()?;
            if listing.folders.iter().any(|inner| inner.name() == DELTA_LOG_FOLDER) {
                return Err(Error::invalid(format!(
                    "{folder} is a Delta table, whose files include replaced rows; read it with the format delta"
                )));
            }
            let has_log = listing.folders.iter().any(|inner| inner.name() == LOG_FOLDER);
            match if has_log { committed_files(&folder)? } else { None } {
                Some(committed) => files.extend(committed),
                None => {
                    files.extend(listing.files);
                    folders.extend(listing.folders.into_iter().filter(|inner| self.admits(inner, false)));
                }
            }
        }
        if files.is_empty() && self.root.local_path().is_some() && is_absent(&self.root)? {
            let message = format!("{} does not exist; check the path, or create the folder first", self.root);
            return Err(Error::new(ErrorKind::Storage, message));
        }
        files.retain(|file| self.admits(&file.location, true));
        files.sort_unstable_by(|a, b| self.name_of(&a.location).cmp(self.name_of(&b.location)));
        Ok(files)
    }

    /// Whether a file sink's log names the file of this name, or with none, all the files.
    pub(super) fn is_output_of_sink(&self, name: &str) -> Result<bool> {
        if self.root.info()?.is_some() {
            return Ok(false);
        }
        for end in name.match_indices('/').map(|(end, _)| end).chain([0]) {
            if !self.locate(&name[..end])?.join(LOG_FOLDER)?.list()?.files.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether files that are put below `folder` could belong to the set.
    pub(super) fn reaches(&self, folder: &Location) -> bool {
        *folder == self.root || (folder.relative_to(&self.root).is_some() && self.admits(folder, false))
    }

    /// A file's name in this set. It is empty if the path names that one file.
    pub(super) fn name_of<'a>(&self, file: &'a Location) -> &'a str {
        file.relative_to(&self.root).unwrap_or_default()
    }

    /// The file that has a name.
    pub(super) fn locate(&self, name: &str) -> Result<Location> {
        Ok(self.root.join(name)?)
    }

    /// The `key=value` folders that lead to a file, still escaped.
    pub(super) fn partition_folders<'a>(&self, file: &'a Location) -> Vec<(&'a str, &'a str)> {
        let (path, levels_to_skip) = match &self.base {
            Some(base) => (file.relative_to(base).unwrap_or_default(), 0),
            None => (self.name_of(file), self.globs.len()),
        };
        let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
        let gives_column = |(key, _): &(&str, &str)| {
            let is_named = |keys: &Vec<String>| keys.iter().any(|it| it.eq_ignore_ascii_case(&unescape(key)));
            self.partition_keys.as_ref().is_none_or(is_named)
        };
        folders.split('/').skip(levels_to_skip).filter_map(as_partition).filter(gives_column).collect()
    }

    /// Whether a file belongs to the set, or a folder may hold some that do.
    fn admits(&self, location: &Location, is_file: bool) -> bool {
        let path = self.name_of(location);
        let levels = path.split('/').count();
        let level_fits = |(level, name): (usize, &str)| match self.globs.get(level) {
            _ if is_hidden(name) => false,
            Some(glob) => glob.is_match(name),
            None if (is_file && level + 1 == levels) || self.is_recursive || as_partition(name).is_some() => {
                true
            }
            None => {
                self.warnings.once("folder", || {
                    format!(
                        "{location} is not read, since `{name}` is not a key=value partition folder; \
                         set 'recursiveFileLookup' to true to read every folder"
                    )
                });
                false
            }
        };
        let name_fits = || self.name_filter.as_ref().is_none_or(|filter| filter.is_match(location.name()));
        path.split('/').enumerate().all(level_fits)
            && (!is_file || (levels >= self.globs.len() && name_fits()))
    }
}

pub(super) fn is_glob(session: &Session, path: &str) -> Result<bool> {
    Ok(!split_at_first_glob(session, path)?.1.is_empty())
}

/// A part of the path that exists as it is written, such as `export [old]`, is no glob.
fn split_at_first_glob<'a>(session: &Session, path: &'a str) -> Result<(Location, &'a str)> {
    let mut start = 0;
    for part in path.split('/') {
        let end = start + part.len();
        if part.contains(['*', '?', '[', '{', '\\']) && is_absent(&session.locate(&path[..end])?)? {
            return Ok((session.locate(if start == 0 { "." } else { &path[..start] })?, &path[start..]));
        }
        start = end + 1;
    }
    Ok((session.locate(path)?, ""))
}

/// In a bucket, a folder with nothing in it is absent too.
fn is_absent(location: &Location) -> Result<bool> {
    if let Some(path) = location.local_path() {
        return Ok(!path.exists());
    }
    let inside = location.list()?;
    Ok(inside.files.is_empty() && inside.folders.is_empty() && location.info()?.is_none())
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern).backslash_escape(true).empty_alternates(true).build();
    glob.map(|glob| glob.compile_matcher()).map_err(|error| {
        Error::invalid(format!(
            "'{pattern}' is not a valid glob: {}; escape special characters with \\",
            error.kind()
        ))
    })
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('=')) || name.ends_with("._COPYING_")
}

fn as_partition(folder: &str) -> Option<(&str, &str)> {
    folder.split_once('=').filter(|(key, _)| !key.is_empty())
}
