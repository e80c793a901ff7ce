//! One attempt at a statement: the version that it read, what it would commit, and whether it still may.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tailrace_engine::connector::EditRequest;
use tailrace_engine::{Error, Result};

use crate::data_files::{Attempt, DataFile, create_log_entry, discard};
use crate::delta::actions::{Entry, Identity};
use crate::delta::log::{LiveFile, Log, Stamp};
use crate::delta::scan::Scanner;
use crate::delta::shape::Shape;
use crate::delta::sink::head::Head;
use crate::delta::sink::settings::Settings;

pub(super) struct Transaction<'a> {
    pub(super) request: &'a EditRequest<'a>,
    pub(super) log: &'a Log,
    pub(super) settings: Settings,
    pub(super) head: Head,
    pub(super) attempt: Attempt,
    /// The version that was read, and its columns and files.
    pub(super) version: u64,
    pub(super) shape: Shape,
    pub(super) files: Vec<LiveFile>,
    stamp: Stamp,
    /// The files that it has written.
    pub(super) written: Vec<DataFile>,
    proposal: Option<Proposal>,
}

struct Proposal {
    entry: Entry,
    removed: HashSet<String>,
    passes: Passes,
}

/// The commits of other writers, since the version that was read, that leave a statement's work valid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passes {
    Nothing,
    /// Those that added rows without reading any. The statement counts as having come before them.
    BlindAppends,
    /// All that keep the table's definition and the files that the statement removes.
    OtherFiles,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(request: &'a EditRequest<'a>, log: &'a Log) -> Result<Self> {
        let id = request.new_id();
        let settings =
            Settings::for_statement(request.session, log, Shape::of_snapshot(&*log.snapshot(None)?)?.schema)?;
        let head = Head::load(&settings, id)?;
        let version = head.version.ok_or_else(|| log.missing())?;
        let snapshot = log.snapshot(Some(version))?;
        Ok(Self {
            request,
            log,
            settings,
            head,
            attempt: Attempt { query_id: id, ..Attempt::default() },
            version,
            shape: Shape::of_snapshot(&snapshot)?,
            files: log.live_files(&snapshot)?,
            stamp: log.stamp(version)?,
            written: Vec::new(),
            proposal: None,
        })
    }

    /// A reader of all the table's columns.
    pub(super) fn scanner(&self) -> Result<Arc<Scanner>> {
        Scanner::new(self.log, &self.shape, Arc::clone(&self.shape.schema), false).map(Arc::new)
    }

    pub(super) fn check_rows_may_go(&self) -> Result<()> {
        if !self.head.definition.has("delta.appendOnly") {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "Delta table {} has 'delta.appendOnly', so its rows cannot change; unset that property first",
            self.log.table
        )))
    }

    /// Starts the entry to commit. Without one, the statement has nothing to do.
    pub(super) fn propose(&mut self, mut info: Value, removed: &[Identity], passes: Passes) -> &mut Entry {
        let (isolation, changes_rows) = match passes {
            Passes::Nothing => ("Serializable", true),
            Passes::BlindAppends => ("WriteSerializable", true),
            Passes::OtherFiles => ("SnapshotIsolation", false),
        };
        info["isolationLevel"] = isolation.into();
        info["isBlindAppend"] = false.into();
        info["txnId"] = json!(self.attempt.query_id);
        let mut entry =
            if changes_rows { self.head.entry(info) } else { self.head.entry(info).changing_no_row() };
        removed.iter().for_each(|file| entry.remove(file));
        self.written.iter().for_each(|file| entry.add(file, &self.head.definition.partition_columns));
        let removed = removed.iter().map(|file| file.path.clone()).collect();
        &mut self.proposal.insert(Proposal { entry, removed, passes }).entry
    }

    /// False if the statement must be worked out again. After an error it may have been committed, so its files stay.
    pub(super) fn commit(mut self) -> Result<bool> {
        let Some(Proposal { entry, removed, passes }) = self.proposal.take() else { return Ok(true) };
        let (log, contents, mut version) = (self.log, entry.into_bytes(), self.version + 1);
        // Otherwise the entry could be put where the log has since been cleaned up or deleted.
        while log.stamp(self.version)? == self.stamp {
            let entry = log.entry(version)?;
            // A store's client may have sent the entry twice, so one that is there may be this one.
            let other = (!create_log_entry(&entry, contents.clone())?).then(|| entry.read()).transpose()?;
            match other.filter(|other| *other != contents) {
                Some(other) if passes.allows(&other, &removed) => version += 1,
                Some(_) => break,
                None => {
                    if self.head.definition.is_checkpoint_due(version, self.settings.mode) {
                        // Dropping it waits for it.
                        drop(log.checkpoint_in_background(version));
                    }
                    return Ok(true);
                }
            }
        }
        self.abandon();
        Ok(false)
    }

    pub(super) fn abandon(&self) {
        discard(&self.log.table, &self.written);
    }
}

impl Passes {
    fn allows(self, entry: &[u8], removed: &HashSet<String>) -> bool {
        let Ok(actions) =
            serde_json::Deserializer::from_slice(entry).into_iter().collect::<Result<Vec<Value>, _>>()
        else {
            return false;
        };
        let interferes = |action: &Value| {
            !action["metaData"].is_null()
                || !action["protocol"].is_null()
                || action["remove"]["path"].as_str().is_some_and(|path| removed.contains(path))
        };
        let is_blind = actions.iter().any(|action| action["commitInfo"]["isBlindAppend"] == true);
        let changes_rows =
            actions.iter().any(|it| it["add"]["dataChange"] == true || it["remove"]["dataChange"] == true);
        self != Self::Nothing
            && !actions.iter().any(interferes)
            && (self == Self::OtherFiles || is_blind || !changes_rows)
    }
}
