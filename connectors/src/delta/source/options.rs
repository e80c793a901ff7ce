//! What the user asked of a stream.

use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::datetime::TimeZone;

use super::evolution::Consent;
use crate::delta::history::millis;

const DEFAULT_MAX_FILES: u64 = 1000;

#[derive(Clone)]
pub(in crate::delta) struct StreamOptions {
    pub(in crate::delta) start: Start,
    pub(super) room: Room,
    pub(super) on_removal: OnRemoval,
    pub(in crate::delta) reads_changes: bool,
    pub(super) takes_snapshot_whole: bool,
    fails_on_loss: bool,
    pub(super) consent: Consent,
}

/// Where a query with no offset begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::delta) enum Start {
    Snapshot,
    Version(u64),
    /// With the first commit after the query's start.
    Latest,
    Millis(i64),
}

/// What becomes of a commit that removes rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnRemoval {
    Stop,
    /// It is passed if it adds no file.
    PassDeletes,
    /// The files that it adds are read.
    ReadAdded,
    Skip,
}

/// How much more a batch takes. As in Spark, it takes a file while any room is left.
#[derive(Clone, Copy)]
pub(super) struct Room {
    files: u64,
    bytes: u64,
}

impl Room {
    pub(super) const UNLIMITED: Self = Self { files: u64::MAX, bytes: u64::MAX };

    pub(super) fn is_left(self) -> bool {
        self.files > 0 && self.bytes > 0
    }

    pub(super) fn take(&mut self, bytes: u64) {
        *self = Self { files: self.files.saturating_sub(1), bytes: self.bytes.saturating_sub(bytes) };
    }
}

impl StreamOptions {
    pub(in crate::delta) fn new(options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Self> {
        let (files, bytes) = (options.count("maxFilesPerTrigger")?, options.bytes("maxBytesPerTrigger")?);
        let default_files = if bytes.is_some() { u64::MAX } else { DEFAULT_MAX_FILES };
        let mut on_removal = OnRemoval::Stop;
        // Each of these allows what the one before it does.
        for (name, meaning) in [
            ("ignoreDeletes", OnRemoval::PassDeletes),
            ("ignoreChanges", OnRemoval::ReadAdded),
            ("skipChangeCommits", OnRemoval::Skip),
        ] {
            on_removal = if options.flag(name)? == Some(true) { meaning } else { on_removal };
        }
        let reads_changes = options.flag("readChangeFeed")?.unwrap_or(false);
        if reads_changes && on_removal != OnRemoval::Stop {
            return Err(Error::invalid(
                "'readChangeFeed' gives every update and delete, so it cannot go with 'skipChangeCommits', \
                 'ignoreChanges' or 'ignoreDeletes'; remove one",
            ));
        }
        // The checkpoint itself tracks the columns.
        options.no_effect(&["schemaTrackingLocation"]);
        let start = start(options, zone)?;
        let takes_snapshot_whole = options.flag("withEventTimeOrder")?.unwrap_or(false);
        if takes_snapshot_whole && start != Start::Snapshot {
            tracing::warn!(
                "'withEventTimeOrder' orders the first snapshot, so it has no effect on a later start"
            );
        }
        Ok(Self {
            start,
            room: Room { files: files.unwrap_or(default_files), bytes: bytes.unwrap_or(u64::MAX) },
            on_removal,
            reads_changes,
            takes_snapshot_whole,
            fails_on_loss: options.flag("failOnDataLoss")?.unwrap_or(true),
            consent: Consent::new(options)?,
        })
    }

    /// Fails over rows that cannot be read any more, or only warns of them if the user has allowed that.
    pub(super) fn accept_loss(&self, loss: &str) -> Result<()> {
        if !self.fails_on_loss {
            tracing::warn!("{loss}; going on, since 'failOnDataLoss' is false");
            return Ok(());
        }
        let message = format!(
            "{loss}. Restore what is missing; or set 'failOnDataLoss' to false to go on without it; \
             or start again with a new checkpoint location and an empty sink"
        );
        Err(Error::new(ErrorKind::Data, message))
    }
}

fn start(options: &mut OptionReader<'_>, zone: &TimeZone) -> Result<Start> {
    let version = options.parsed("startingVersion", "a version number or 'latest'", |text| {
        let is_latest = text.trim().eq_ignore_ascii_case("latest");
        if is_latest { Some(Start::Latest) } else { text.trim().parse().ok().map(Start::Version) }
    })?;
    let time = millis(options, "startingTimestamp", zone)?.map(Start::Millis);
    if version.is_some() && time.is_some() {
        return Err(Error::invalid("'startingVersion' and 'startingTimestamp' are both set; keep one"));
    }
    Ok(version.or(time).unwrap_or(Start::Snapshot))
}
