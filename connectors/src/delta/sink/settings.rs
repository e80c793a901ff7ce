//! What the user asked of the sink, and what that makes of a commit's description.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde_json::{Value, json};
use tailrace_engine::connector::{
    BatchId, OptionReader, Options, OutputMode, SaveMode, SinkRequest, WriteMode,
};
use tailrace_engine::{Error, Result, Session};
use uuid::Uuid;

use crate::data_files::{Attempt, Codec, Parquet, target_folder};
use crate::delta::log::Log;

pub(super) struct Settings {
    pub(super) session: Session,
    pub(super) log: Log,
    pub(super) schema: SchemaRef,
    pub(super) partition_by: Vec<usize>,
    pub(super) mode: WriteMode,
    /// In update mode, the indices of the columns by which rows are replaced.
    pub(super) keys: Option<Vec<usize>>,
    pub(super) on_new_columns: OnNewColumns,
    /// If it is not set, the table's property decides.
    pub(super) compacts: Option<bool>,
    pub(super) codec: Codec,
    pub(super) max_rows_per_file: Option<u64>,
    /// Whether a batch write is worked out from the table itself.
    pub(super) reads_table: bool,
    user_metadata: Option<String>,
    /// The `txnAppId` and `txnVersion` of a batch write.
    transaction: Option<(String, u64)>,
}

/// What the sink does if the query's columns are not the table's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnNewColumns {
    Refuse,
    Merge,
    Overwrite,
}

impl Settings {
    pub(super) fn new(request: &SinkRequest<'_>) -> Result<Self> {
        let mut options = request.options.reader("the delta sink");
        options.refuse(&["replaceWhere", "partitionOverwriteMode"])?;
        options.no_effect(&["optimizeWrite"]);
        let settings = Self {
            session: request.session.clone(),
            log: Log::of(&target_folder(request)?)?,
            schema: Arc::clone(&request.schema),
            partition_by: request.partition_by.to_vec(),
            mode: request.mode,
            keys: keys(request, &mut options)?,
            on_new_columns: on_new_columns(&mut options)?,
            compacts: options.flag("autoCompact")?,
            codec: Parquet::codec(&mut options)?,
            max_rows_per_file: options.count("maxRecordsPerFile")?,
            reads_table: matches!(request.mode, WriteMode::Batch(_)) && request.reads_target()?,
            user_metadata: options.text("userMetadata").map(str::to_owned),
            transaction: transaction(request.mode, &mut options)?,
        };
        options.finish()?;
        if settings.on_new_columns == OnNewColumns::Overwrite && !settings.replaces() {
            return Err(Error::invalid(
                "'overwriteSchema' needs a write that replaces all the rows; use the overwrite save mode or \
                 complete mode, or set 'mergeSchema' to add columns",
            ));
        }
        Ok(settings)
    }

    /// Those of a statement, which writes rows that have all the table's columns.
    pub(super) fn for_statement(session: &Session, log: &Log, schema: SchemaRef) -> Result<Self> {
        Ok(Self {
            session: session.clone(),
            log: log.clone(),
            schema,
            partition_by: Vec::new(),
            mode: WriteMode::Batch(SaveMode::Append),
            keys: None,
            on_new_columns: OnNewColumns::Refuse,
            compacts: None,
            codec: Parquet::codec(&mut Options::default().reader("a statement"))?,
            max_rows_per_file: None,
            reads_table: false,
            user_metadata: None,
            transaction: None,
        })
    }

    pub(super) fn replaces(&self) -> bool {
        matches!(self.mode, WriteMode::Stream(OutputMode::Complete) | WriteMode::Batch(SaveMode::Overwrite))
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.mode, WriteMode::Stream(_))
    }

    pub(super) fn removes_rows(&self) -> bool {
        self.replaces() || self.keys.is_some()
    }

    /// The name under which the table records what this writer has written, if it does.
    pub(super) fn app_id(&self, query_id: Uuid) -> Option<String> {
        let given = self.transaction.as_ref().map(|(app_id, _)| app_id.clone());
        given.or_else(|| self.is_stream().then(|| query_id.to_string()))
    }

    /// The number under which it records a batch.
    pub(super) fn tag(&self, batch: BatchId) -> BatchId {
        self.transaction.as_ref().map_or(batch, |(_, version)| BatchId(*version))
    }

    pub(super) fn commit_info(&self, partition_columns: &[String], attempt: &Attempt) -> Value {
        let Attempt { query_id, epoch, batch, .. } = attempt;
        let (operation, parameters) = match self.mode {
            WriteMode::Stream(mode) => {
                let mode = format!("{mode:?}");
                (
                    "STREAMING UPDATE",
                    json!({"outputMode": mode, "queryId": query_id, "epochId": batch.to_string()}),
                )
            }
            WriteMode::Batch(mode) => {
                let partition_by = json!(partition_columns).to_string();
                ("WRITE", json!({"mode": format!("{mode:?}"), "partitionBy": partition_by}))
            }
        };
        let mut info = json!({
            "operation": operation,
            "operationParameters": parameters,
            "isolationLevel": "Serializable",
            "isBlindAppend": !self.removes_rows() && !self.reads_table,
            "txnId": format!("{query_id}-{epoch}-{batch}"),
        });
        if let Some(text) = &self.user_metadata {
            info["userMetadata"] = json!(text);
        }
        info
    }
}

fn keys(request: &SinkRequest<'_>, options: &mut OptionReader<'_>) -> Result<Option<Vec<usize>>> {
    match (request.mode == WriteMode::Stream(OutputMode::Update), options.flag("upsert")?) {
        (true, Some(true)) => request.group_keys().map(Some),
        (true, _) => Err(Error::invalid(
            "the delta sink takes a stream in update mode only with the option 'upsert' set to true, \
             which replaces each group's row; set it, or use append mode with a watermark, or complete mode",
        )),
        (false, Some(true)) => Err(Error::invalid(
            "'upsert' of the delta sink is for a stream in update mode; use that mode, or remove it",
        )),
        (false, _) => Ok(None),
    }
}

fn on_new_columns(options: &mut OptionReader<'_>) -> Result<OnNewColumns> {
    match (options.flag("mergeSchema")?, options.flag("overwriteSchema")?) {
        (Some(true), Some(true)) => {
            Err(Error::invalid("'mergeSchema' and 'overwriteSchema' are both set; keep one"))
        }
        (Some(true), _) => Ok(OnNewColumns::Merge),
        (_, Some(true)) => Ok(OnNewColumns::Overwrite),
        _ => Ok(OnNewColumns::Refuse),
    }
}

fn transaction(mode: WriteMode, options: &mut OptionReader<'_>) -> Result<Option<(String, u64)>> {
    let app_id = options.parsed("txnAppId", "a name", |text| Some(text).filter(|text| !text.is_empty()))?;
    let version = options.parsed("txnVersion", "a whole number from zero up", |text| {
        u64::try_from(text.trim().parse::<i64>().ok()?).ok()
    })?;
    match (app_id, version, mode) {
        (None, None, _) => Ok(None),
        (.., WriteMode::Stream(_)) => Err(Error::invalid(
            "'txnAppId' and 'txnVersion' are for batch writes, and a stream records its own; remove them",
        )),
        (Some(app_id), Some(version), _) => Ok(Some((app_id.to_owned(), version))),
        _ => Err(Error::invalid("only one of 'txnAppId' and 'txnVersion' is set; set both, or neither")),
    }
}
