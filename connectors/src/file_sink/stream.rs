//! The file sink of a stream: a batch is published by its entry in the log.

use tailrace_engine::connector::{BatchId, Output, Resume, Run, Sink, Staged};
use tailrace_engine::{Error, Result};

use super::log::Log;
use super::{committed_files, foreign_record, record, recorded_files};
use crate::data_files::{Attempt, Layout, Leftovers, all_exist};
use crate::delta;

pub(super) struct StreamSink {
    is_table: bool,
    layout: Layout,
    log: Log,
    attempt: Attempt,
    published: Option<BatchId>,
    leftovers: Leftovers,
}

impl StreamSink {
    pub(super) fn new(layout: Layout, is_table: bool) -> Result<Self> {
        Ok(Self {
            is_table,
            log: Log::of(&layout.folder)?,
            layout,
            attempt: Attempt::default(),
            published: None,
            leftovers: Leftovers::default(),
        })
    }
}

impl Sink for StreamSink {
    fn description(&self) -> String {
        format!("FileSink[{}]", self.layout.folder)
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        let folder = &self.layout.folder;
        if delta::holds_table(folder)? {
            return Err(Error::invalid(format!(
                "{folder} is a Delta table; use the delta format, or another path"
            )));
        }
        folder.require_conditional_writes()?;
        self.attempt = Attempt::of(run);
        self.published = self.log.last_batch()?.map(BatchId);
        let is_ours = self.log.is_owned_by(run.query_id, self.published.is_some())?;
        let resume = run.resume_from(&format!("folder {folder}"), self.published, |staged| {
            recorded_files(staged)?.map_or(Ok(false), |files| all_exist(folder, &files))
        })?;
        if !is_ours {
            if folder.list_all()?.iter().any(|file| !file.location.name().starts_with(['.', '_'])) {
                if self.is_table {
                    return Err(Error::invalid(format!(
                        "{folder} already holds files, which a stream's log would hide from the table; use a Delta table"
                    )));
                }
                tracing::warn!(
                    "{folder} already holds files; readers that follow this query's log will not see them"
                );
            }
            self.log.claim(run.query_id)?;
        }
        self.leftovers = Leftovers::find(folder, run)?;
        Ok(resume)
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        self.layout.write(&self.attempt.at(batch), output, &Ok).map(record)
    }

    fn publish(&mut self, batch: BatchId, staged: &Staged) -> Result<()> {
        let is_held = self.published >= Some(batch);
        let Some(files) = recorded_files(staged)? else {
            return if is_held { Ok(()) } else { Err(foreign_record()) };
        };
        if !is_held {
            self.log.add(batch.0, &files)?;
            self.published = Some(batch);
        }
        self.leftovers.remove(batch, &files, || {
            let held = committed_files(&self.layout.folder)?.into_iter().flatten();
            Ok(held.map(|file| file.location.to_string()).collect())
        })
    }
}
