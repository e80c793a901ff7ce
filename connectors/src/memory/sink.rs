//! The `memory` sink: a query's output as a table under the query's name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use tailrace_engine::connector::{
    BatchId, Format, Home, Output, OutputMode, Resume, Run, Sink, SinkRequest, Split, Staged, Table,
    WriteMode,
};
use tailrace_engine::{Error, Result, Session};
use uuid::Uuid;

use super::stream::splits;

/// The last table of each name, which a query that starts again on its checkpoint goes on filling.
type Tables = Arc<Mutex<HashMap<String, Arc<MemoryTable>>>>;

#[derive(Default)]
pub(crate) struct MemoryFormat {
    tables: Tables,
}

impl Format for MemoryFormat {
    fn home(&self) -> Home {
        Home::Session
    }

    fn sink(&self, request: &SinkRequest<'_>) -> Result<Box<dyn Sink>> {
        crate::refuse_storage_settings(request)?;
        request.options.reader("the memory sink").finish()?;
        let WriteMode::Stream(mode) = request.mode else {
            return Err(Error::invalid("the memory sink takes only streams; collect a batch result instead"));
        };
        let unnamed =
            || Error::invalid("the memory sink names its table after the query; give the query a name");
        Ok(Box::new(MemorySink {
            session: request.session.clone(),
            tables: Arc::clone(&self.tables),
            name: request.query_name.ok_or_else(unnamed)?.to_owned(),
            replaces: mode == OutputMode::Complete,
            table: MemoryTable::new(Uuid::nil(), &request.schema),
        }))
    }
}

struct MemorySink {
    session: Session,
    tables: Tables,
    name: String,
    replaces: bool,
    table: Arc<MemoryTable>,
}

struct MemoryTable {
    query_id: Uuid,
    schema: SchemaRef,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    rows: Vec<RecordBatch>,
    published: Option<BatchId>,
    staged: Option<(BatchId, Vec<RecordBatch>)>,
}

impl MemoryTable {
    fn new(query_id: Uuid, schema: &SchemaRef) -> Arc<Self> {
        Arc::new(Self { query_id, schema: Arc::clone(schema), contents: Mutex::default() })
    }
}

impl Sink for MemorySink {
    fn description(&self) -> String {
        "MemorySink".into()
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        let mut tables = self.tables.lock();
        let key = self.name.to_lowercase();
        let earlier = tables
            .get(&key)
            .filter(|table| table.query_id == run.query_id && table.schema == self.table.schema);
        self.table = earlier.cloned().unwrap_or_else(|| MemoryTable::new(run.query_id, &self.table.schema));
        let resume = {
            let contents = self.table.contents.lock();
            let is_staged =
                contents.staged.as_ref().map(|(batch, _)| *batch) == run.last_commit.map(|(batch, _)| batch);
            // In complete mode the next batch holds every row, so earlier ones are not missed.
            if self.replaces && contents.published.is_none() {
                Resume::Publish
            } else {
                run.resume_from(&format!("memory table '{}'", self.name), contents.published, |_| {
                    Ok(is_staged)
                })?
            }
        };
        self.session.register_table(&self.name, Arc::clone(&self.table) as Arc<dyn Table>)?;
        tables.insert(key, Arc::clone(&self.table));
        Ok(resume)
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        let rows = output.collect()?;
        self.table.contents.lock().staged = Some((batch, rows));
        Ok(Staged::Null)
    }

    fn publish(&mut self, batch: BatchId, _: &Staged) -> Result<()> {
        let mut contents = self.table.contents.lock();
        if let Some((_, rows)) = contents.staged.take_if(|(staged, _)| *staged == batch) {
            if self.replaces {
                contents.rows.clear();
            }
            contents.rows.extend(rows);
            contents.published = Some(batch);
        }
        Ok(())
    }
}

impl Table for MemoryTable {
    fn description(&self) -> String {
        "MemorySink".into()
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn version(&self) -> Result<String> {
        Ok(self.contents.lock().published.map(|batch| batch.to_string()).unwrap_or_default())
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        splits(&self.contents.lock().rows, columns)
    }
}
