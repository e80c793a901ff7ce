//! Avro files: a piece for each, read a block at a time.

mod container;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, Result};
use tailrace_sql::avro::{self, Decoder};
use tailrace_sql::types::type_ddl;

use super::reader::{BATCH_BYTES, BATCH_ROWS, Fault, Habits, Inference, Piece, Reader, Wanted, batch_of};
use super::typed::{self, Merging};
use container::Container;

pub(super) struct AvroReader {
    /// The schema that every file's records are converted to, if there is one.
    evolved: Option<avro::Schema>,
    merging: Merging,
}

impl AvroReader {
    pub(super) fn new(options: &mut OptionReader<'_>, habits: Habits) -> Result<Self> {
        typed::refuse_rebasing(options, &["datetimeRebaseMode"])?;
        options.refuse(&["avroSchemaUrl", "positionalFieldMatching", "recursiveFieldMaxDepth"])?;
        let evolved = options.text("avroSchema").map(avro::Schema::parse).transpose()?;
        Ok(Self { evolved, merging: Merging::new(options, habits)? })
    }

    fn columns(&self, container: &Container, file: &FileInfo) -> Result<Fields> {
        match self.evolved.as_ref().unwrap_or(&container.schema).data_type() {
            DataType::Struct(fields) => Ok(fields),
            other => Err(Error::unsupported(format!(
                "{} holds values of {}, and a table needs records",
                file.location,
                type_ddl(&other)
            ))),
        }
    }

    fn read(&self, file: &FileInfo, wanted: &Wanted, emit: &mut Emit<'_>) -> Result<(), Fault> {
        let mut container = Container::open(file)?;
        let stored = Arc::new(Schema::new(self.columns(&container, file)?));
        let places = typed::places(stored.fields(), wanted, &file.location);
        let mut flush = |decoder: &mut Decoder| {
            let (rows, records) = (decoder.rows(), decoder.finish()?);
            let stored: RecordBatch = batch_of(&stored, records.as_struct().columns().to_vec(), rows)?;
            emit(typed::fit(&stored, &places, wanted, &file.location)?)
        };
        let (mut decoder, mut number) = (Decoder::new(&container.schema, self.evolved.as_ref()), 0_u64);
        while let Some((count, block)) = container.next_block()? {
            let mut rest = &block[..];
            for _ in 0..count {
                number += 1;
                let damaged = |problem| Fault::Corrupt(format!("record {number} cannot be read: {problem}"));
                decoder.push(&mut rest).map_err(damaged)?;
                // Sizing walks every column, so it is not done for each record.
                if decoder.rows() >= BATCH_ROWS || (number % 16 == 0 && decoder.size() >= BATCH_BYTES) {
                    flush(&mut decoder)?;
                }
            }
            if !rest.is_empty() {
                return Err(Fault::Corrupt(format!("bytes that belong to no record follow record {number}")));
            }
        }
        Ok(flush(&mut decoder)?)
    }
}

impl Reader for AvroReader {
    fn inference(&self, _: &Fields) -> Box<dyn Inference + '_> {
        self.merging.inference(|file| Ok(self.columns(&Container::open(file)?, file)?))
    }

    fn check_schema(&self, _: &SchemaRef) -> Result<()> {
        Ok(())
    }

    fn pieces(self: Arc<Self>, file: &FileInfo, wanted: &Wanted) -> Result<Vec<Piece>, Fault> {
        let (file, wanted) = (file.clone(), wanted.clone());
        Ok(vec![Box::new(move |emit| self.read(&file, &wanted, emit))])
    }
}
