//! Deleting or moving the files that a stream has read.

use tailrace_engine::connector::{FileInfo, Location, OptionReader};
use tailrace_engine::{Error, Result, Session};

use super::listing::FileSet;
use super::picking::{Flavour, duration};
use super::scan::Tolerance;

const AUTO_LOADER_RETENTION_MICROS: i64 = 30 * 24 * 3600 * 1_000_000;

#[derive(Clone)]
pub(super) struct Cleaner {
    /// Without one, files are deleted.
    archive: Option<Location>,
    /// How long a file stays after it was read.
    retention_micros: i64,
}

impl Cleaner {
    pub(super) fn new(
        session: &Session,
        files: &FileSet,
        options: &mut OptionReader<'_>,
        flavour: Flavour,
        tolerance: Tolerance,
    ) -> Result<Option<Self>> {
        let (moving, folder_option, retention) = match flavour {
            Flavour::Spark => ("archive", "sourceArchiveDir", 0),
            _ => {
                ("move", flavour.name("cloudFiles.cleanSource.moveDestination"), AUTO_LOADER_RETENTION_MICROS)
            }
        };
        let name = flavour.name("cloudFiles.cleanSource");
        let action = options.parsed(name, &format!("off, delete or {moving}"), |text| {
            ["off", "delete", moving].into_iter().find(|action| text.trim().eq_ignore_ascii_case(action))
        })?;
        let archive = options.text(folder_option).map(|folder| session.locate(folder)).transpose()?;
        let retention_option = flavour.name("cloudFiles.cleanSource.retentionDuration");
        let given_retention = duration(options, retention_option)?;
        if archive.is_some() != (action == Some(moving)) {
            return Err(Error::invalid(format!(
                "'{name}' as {moving} and '{folder_option}' go together; set both, or neither"
            )));
        }
        if matches!(action, None | Some("off")) {
            if given_retention.is_some() {
                tracing::warn!("'{retention_option}' has no effect while '{name}' is off");
            }
            return Ok(None);
        }
        if archive.is_none() && tolerance.ignores_corrupt {
            return Err(Error::invalid(format!(
                "with 'ignoreCorruptFiles', a file could be deleted unread; set '{name}' to {moving}"
            )));
        }
        if let Some(archive) = archive.as_ref().filter(|archive| files.reaches(archive)) {
            return Err(Error::invalid(format!(
                "files in {archive} would be read again; give '{folder_option}' another folder"
            )));
        }
        if files.is_output_of_sink("")? {
            let path = files.path();
            return Err(Error::invalid(format!(
                "{path} is the output of a file sink, whose log needs its files; remove '{name}'"
            )));
        }
        Ok(Some(Self { archive, retention_micros: given_retention.unwrap_or(retention) }))
    }

    pub(super) fn is_due(&self, read_micros: i64, now_micros: i64) -> bool {
        now_micros.saturating_sub(read_micros) >= self.retention_micros
    }

    /// A failure costs no row, so it is only a warning, and a later batch tries again.
    pub(super) fn clean(&self, files: &FileSet, read: &[FileInfo]) {
        let mut failures = read.iter().filter_map(|file| self.clean_one(files, file).err());
        if let Some(error) = failures.next() {
            tracing::warn!(
                "{} of the files that were read are not cleaned away: {error}",
                1 + failures.count()
            );
        }
    }

    fn clean_one(&self, files: &FileSet, file: &FileInfo) -> Result<()> {
        let now = file.location.info()?;
        // One that has changed holds rows that were not read.
        if now.is_none_or(|now| (now.size, now.modified_micros) != (file.size, file.modified_micros)) {
            return Ok(());
        }
        let name = files.name_of(&file.location);
        if files.is_output_of_sink(name)? {
            return Err(Error::invalid(format!("a file sink's log needs {}", file.location)));
        }
        let Some(archive) = &self.archive else { return Ok(file.location.delete()?) };
        let target = archive.join(if name.is_empty() { file.location.name() } else { name })?;
        if target.info()?.is_some() {
            return Err(Error::invalid(format!("{target} exists; move it away")));
        }
        Ok(file.location.rename_to(&target)?)
    }
}
