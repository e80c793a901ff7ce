//! Avro files: a piece for each, read a block at a time.

mod container;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use tailrace_engine::connector::{Emit, FileInfo, OptionReader};
use tailrace_engine::{Error, Result};
use tailrace_sql::avro::{self, Decoder};
use tailrace_sql::types::type_ddl;

use super::reader::{
    BATCH_BYTES, BATCH_ROWS, Fault, Habits, Inference, Piece, Reader, Wanted, batch_of, then_flush,
};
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
        let mut decoder = Decoder::new(&container.schema, self.evolved.as_ref());
        let outcome = decode(file, &mut container, &mut decoder, &mut flush);
        then_flush(outcome, || flush(&mut decoder))
    }
}

/// Calls `flush` whenever the decoder is full.
fn decode(
    file: &FileInfo,
    container: &mut Container,
    decoder: &mut Decoder,
    flush: &mut impl FnMut(&mut Decoder) -> Result<()>,
) -> Result<(), Fault> {
    let mut number = 0_u64;
    while let Some((count, block)) = container.next_block()? {
        let mut rest = &block[..];
        for _ in 0..count {
            number += 1;
            let record = rest;
            decoder.push(&mut rest).map_err(|problem| match decoder.only_misfits(record) {
                true => Fault::Other(Error::invalid(format!(
                    "record {number} of {} does not fit 'avroSchema': {problem}; change that option",
                    file.location
                ))),
                false => Fault::Corrupt(format!("record {number} cannot be read: {problem}")),
            })?;
            if decoder.rows() >= BATCH_ROWS || decoder.size() >= BATCH_BYTES {
                flush(decoder)?;
            }
        }
        if !rest.is_empty() {
            return Err(Fault::Corrupt(format!("bytes that belong to no record follow record {number}")));
        }
    }
    Ok(())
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
