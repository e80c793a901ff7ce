//! The query that the arguments of `stream` and `verify` describe.

use tailrace::{DataFrame, Error, OutputMode, Result, Session, StreamWriter};

use super::args::QueryArgs;

impl QueryArgs {
    pub(super) fn has_sink(&self) -> bool {
        self.format.is_some() || self.to_table.is_some()
    }

    /// Whether it has an argument that means nothing to a pipeline.
    pub(super) fn describes_stream(&self) -> bool {
        let has_guards = self.max_ahead.or(self.idle_after).is_some() || self.final_flush;
        let has_layout = self.path.is_some() || !self.partition_by.is_empty() || !self.option.is_empty();
        has_guards || has_layout || self.trigger.is_some() || self.output_mode != OutputMode::default()
    }

    pub(super) fn configure(&self, session: &Session) -> Result<()> {
        self.script.warehouse.settings.configure(session)?;
        self.state_memory.iter().try_for_each(|bytes| session.set("tailrace.state.memory", bytes))
    }

    /// Gives the session its settings, and runs the statements.
    pub(super) fn frame(&self, session: &Session, statements: &str) -> Result<DataFrame> {
        self.configure(session)?;
        Some(session.sql(statements)?).filter(DataFrame::is_streaming).ok_or_else(|| {
            Error::invalid(
                "the last statement is not a streaming query; end with SELECT ... FROM STREAM, or use `tailrace sql`",
            )
        })
    }

    /// The query, with all but its checkpoint and the kind of its sink.
    pub(super) fn writer(&self, frame: &DataFrame) -> StreamWriter {
        let mut writer = frame
            .write_stream()
            .output_mode(self.output_mode)
            .trigger(self.trigger.unwrap_or_default())
            .partition_by(self.partition_by.iter().map(|column| column.trim()));
        for (name, value) in &self.option {
            writer = writer.option(name, value);
        }
        if let Some(name) = &self.name {
            writer = writer.query_name(name);
        }
        if let Some(path) = &self.path {
            writer = writer.option("path", path);
        }
        if let Some(path) = &self.rejects {
            writer = writer.rejects_table(path.as_str());
        }
        if let Some(bound) = self.max_ahead {
            writer = writer.max_ahead(bound);
        }
        if let Some(time) = self.idle_after {
            writer = writer.idle_after(time);
        }
        if self.final_flush {
            writer = writer.final_flush();
        }
        writer
    }

    /// Gives the query its table or its format.
    pub(super) fn aim(&self, writer: StreamWriter) -> Result<StreamWriter> {
        match &self.to_table {
            Some(table) => writer.table(table),
            None => Ok(writer.format(self.format.as_deref().unwrap_or_default())),
        }
    }
}
