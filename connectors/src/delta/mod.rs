//! Delta tables: the sink, the source, batch reads, and statements that change a table.
//!
//! delta-rs replays the log and writes its checkpoints. Commits are made here, because its own list the log several
//! times each, and record a transaction's version without checking it. Files are scanned here, because its scan needs
//! a snapshot that still holds them, and a stream would have to build one for each commit.

mod actions;
mod columns;
mod history;
mod log;
mod replays;
mod scan;
mod shape;
mod sink;
mod snapshot;
mod source;
mod store;
mod structure;
mod table;

use std::sync::Arc;

use tailrace_engine::connector::{
    EditRequest, Format, Home, Location, OptionRole, Sink, SinkRequest, Table, TableRequest,
};
use tailrace_engine::{DataFrame, Result};

pub(crate) const LOG_FOLDER: &str = "_delta_log";

#[derive(Default)]
pub(crate) struct DeltaFormat {
    replays: Arc<replays::Replays>,
}

impl Format for DeltaFormat {
    fn table(&self, request: &TableRequest<'_>) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(table::DeltaTable::new(request, &self.replays)?))
    }

    fn sink(&self, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
        Ok(Box::new(sink::DeltaSink::new(request)?))
    }

    fn edit(&self, request: &EditRequest<'_>) -> Result<DataFrame> {
        sink::edit::run(request, &log::Log::of(&request.path)?.reusing(&self.replays))
    }

    fn home(&self) -> Home {
        Home::DescribedFolder
    }

    fn role_of(&self, option: &str) -> OptionRole {
        match option {
            "maxbytespertrigger" | "maxfilespertrigger" => OptionRole::Paces,
            "ignorechanges" | "ignoredeletes" | "skipchangecommits" => OptionRole::Reads,
            _ => OptionRole::Other,
        }
    }
}

/// Whether `folder` is a Delta table.
pub(crate) fn holds_table(folder: &Location) -> Result<bool> {
    Ok(log::Log::of(folder)?.latest_version()?.is_some())
}

#[cfg(test)]
mod tests;
