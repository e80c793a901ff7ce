//! `tailrace sql`.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use tailrace::{DataFrame, Error, Result, Session};
use tailrace_sql::display;

use super::args::SqlArgs;
use super::json::result_members;
use super::prompt::Prompt;
use super::terminal::{Terminal, cannot_print};

pub(super) fn run(args: &SqlArgs, terminal: &Terminal) -> Result<()> {
    let shell = Shell { session: args.script.warehouse.configured_session(&args.user)?, args, terminal };
    match args.script.text()? {
        Some(script) => shell.run(&script).map(drop),
        None => shell.read_standard_input(),
    }
}

struct Shell<'a> {
    session: Session,
    args: &'a SqlArgs,
    terminal: &'a Terminal,
}

impl Shell<'_> {
    /// Runs statements as their closing semicolons arrive. At a prompt, an error does not end the session.
    fn read_standard_input(&self) -> Result<()> {
        let mut prompt = Prompt::new()?;
        if prompt.is_interactive() {
            self.terminal
                .note("End each statement with a semicolon. Ctrl-C drops what is typed, and Ctrl-D leaves.");
        }
        while let Some(statements) = prompt.statements()? {
            match self.run(&statements) {
                Ok(ControlFlow::Continue(())) => {}
                Err(error) if prompt.is_interactive() => self.terminal.note(format_args!("error: {error}")),
                ended => return ended.map(drop),
            }
        }
        Ok(())
    }

    /// Runs the statements and prints their results. It breaks off when the reader has gone, as `head` does.
    fn run(&self, script: &str) -> Result<ControlFlow<()>> {
        for frame in self.session.script(script)? {
            match self.terminal.print(&self.render(&frame?)?) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ControlFlow::Break(())),
                printed => printed.map_err(cannot_print)?,
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn render(&self, frame: &DataFrame) -> Result<String> {
        if frame.is_streaming() {
            return Err(Error::invalid(
                "this query reads a stream; run it with `tailrace stream`, or remove STREAM",
            ));
        }
        let (schema, max_rows) = (frame.schema(), self.args.max_rows);
        if schema.fields().is_empty() {
            return Ok(String::new());
        }
        if self.args.script.warehouse.json {
            return Ok(format!("{{{}}}\n", result_members(&schema, &frame.collect()?)?));
        }
        // One row more than is shown tells the table that there are others.
        let rows = frame.limit(max_rows.saturating_add(1).min(i32::MAX as usize))?.collect()?;
        let rows = rows.into_iter().map(plan_as_lines).collect::<Result<Vec<_>>>()?;
        Ok(display::table(&schema, &rows, max_rows, None, &self.session.time_zone())?)
    }
}

/// The result of `EXPLAIN` or `SHOW CREATE TABLE` is one value of many lines, which a table would show on one.
fn plan_as_lines(rows: RecordBatch) -> Result<RecordBatch> {
    let plan = ["plan", "createtab_stmt"]
        .into_iter()
        .find_map(|name| rows.column_by_name(name))
        .and_then(|plan| plan.as_string_opt::<i32>()?.iter().next()?);
    match plan.filter(|plan| rows.num_columns() == 1 && rows.num_rows() == 1 && plan.contains('\n')) {
        Some(plan) => Ok(RecordBatch::try_new(
            rows.schema(),
            vec![Arc::new(StringArray::from(Vec::from_iter(plan.lines())))],
        )?),
        None => Ok(rows),
    }
}
