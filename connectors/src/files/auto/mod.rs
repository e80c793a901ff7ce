//! Auto Loader: a table of files whose schema is inferred, kept, and widened as new columns arrive.

mod evolve;
mod hints;
mod store;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use tailrace_engine::connector::{FileInfo, Format, OptionReader, OptionRole, Table, TableRequest};
use tailrace_engine::{Error, Result};
use tailrace_sql::types::parse_schema;

use super::listing::FileSet;
use super::picking::Flavour;
use super::reader::Habits;
use super::table::{Opening, table_schema};
use super::{FileFormat, partitions};
use evolve::{Evolution, Mode, widened};
use hints::Hints;
use store::SchemaStore;

const RESCUED_COLUMN: &str = "_rescued_data";
/// How many files a stream infers its first schema from. A column that only others have comes as a new one.
const SAMPLE_FILES: usize = 1000;
const FORMATS: &str = "avro, csv, json, parquet or text";
/// Those of `read_files` that a batch read has no use for.
const STREAM_OPTIONS: [&str; 8] = [
    "allowOverwrites",
    "cleanSource",
    "includeExistingFiles",
    "latestFirst",
    "maxBytesPerTrigger",
    "maxFileAge",
    "maxFilesPerTrigger",
    "schemaLocation",
];

/// Its two spellings, which differ in the names and the defaults of their options.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AutoLoader {
    /// `format("cloudFiles")`.
    CloudFiles,
    /// The table function `read_files`.
    ReadFiles,
}

/// The options that concern the schema.
struct Asked {
    flavour: Flavour,
    format: FileFormat,
    schema: Option<Schema>,
    hints: Hints,
    mode: Mode,
    infers_types: bool,
    /// Where the schema is kept, if it is inferred for a stream.
    store: Option<SchemaStore>,
    /// If it is not set, every `key=value` folder gives a column.
    partition_columns: Option<Vec<String>>,
}

impl Format for AutoLoader {
    fn role_of(&self, option: &str) -> OptionRole {
        super::role_of(option)
    }

    fn table(&self, request: &TableRequest<'_>) -> Result<Arc<dyn Table>> {
        let (flavour, owner) = match self {
            Self::CloudFiles if !request.streaming => {
                return Err(Error::invalid(
                    "cloudFiles is a stream; use read_stream or STREAM, or else read_files",
                ));
            }
            Self::CloudFiles => (Flavour::CloudFiles, "cloudFiles"),
            Self::ReadFiles => (Flavour::ReadFiles, "read_files"),
        };
        let mut options = request.options.reader(owner);
        let mut files = FileSet::new(request, &mut options, true)?;
        let mut asked = Asked::new(request, &files, &mut options, flavour)?;
        files.partition_keys.clone_from(&asked.partition_columns);
        let reader = asked.format.reader(&mut options, &request.session.time_zone(), asked.habits())?;
        let mut opening = Opening::new(request, files, reader, options, flavour)?;
        if asked.mode != Mode::None && asked.format != FileFormat::Text {
            opening.rescued_column.get_or_insert_with(|| RESCUED_COLUMN.into());
        }

        let found = opening.list(request)?;
        let store = asked.store.take();
        let sample = if request.streaming { &found[..found.len().min(SAMPLE_FILES)] } else { &found };
        let columns = match (&asked.schema, &store) {
            (Some(given), _) => given.fields().clone(),
            (None, Some(store)) => store.load_or(asked.format, || asked.infer(&opening, sample))?,
            (None, None) => asked.infer(&opening, sample)?,
        };
        let columns = Schema::new(asked.hints.apply(&columns)?);
        // Inferred columns include those of the folders, and stay as they are when other folders appear.
        let in_folders =
            if asked.schema.is_some() { asked.partitions(&opening.files, &found) } else { Vec::new() };
        let schema = table_schema(opening.reader.as_ref(), &columns, in_folders, true)?;
        let review = (request.streaming
            && matches!(asked.mode, Mode::AddNewColumns | Mode::FailOnNewColumns))
        .then(|| {
            let evolution = Evolution {
                reader: Arc::clone(&opening.reader),
                format: asked.format,
                known: schema.fields().clone(),
                hints: asked.hints.clone(),
                rescued_column: opening.rescued_column.clone(),
                takes_strings: asked.takes_strings(),
                store: store.filter(|_| asked.mode == Mode::AddNewColumns),
            };
            evolution.into_review(opening.tolerance)
        });
        Ok(Arc::new(opening.table(&schema, 0, review)?))
    }
}

impl Asked {
    fn new(
        request: &TableRequest<'_>,
        files: &FileSet,
        options: &mut OptionReader<'_>,
        flavour: Flavour,
    ) -> Result<Self> {
        let name = |prefixed| flavour.name(prefixed);
        if options.flag(name("cloudFiles.useNotifications"))? == Some(true) {
            options.refuse(&[name("cloudFiles.useNotifications")])?;
        }
        options.no_effect(
            &[
                "cloudFiles.backfillInterval",
                "cloudFiles.useIncrementalListing",
                "cloudFiles.validateOptions",
            ]
            .map(name),
        );
        let schema =
            options.text("schema").map(parse_schema).transpose()?.or(request.schema.as_deref().cloned());
        let hints = Hints::parse(options.text(name("cloudFiles.schemaHints")).unwrap_or_default())?;
        let mode = options.parsed(name("cloudFiles.schemaEvolutionMode"), Mode::NAMES, Mode::parse)?;
        if schema.is_some() && (mode == Some(Mode::AddNewColumns) || !hints.is_empty()) {
            return Err(Error::invalid(
                "a schema that is given takes no hints and gets no new columns; give all of it as 'schemaHints'",
            ));
        }
        let location = options.text(name("cloudFiles.schemaLocation")).map(|it| request.session.locate(it));
        let keeps_schema = schema.is_none() && request.streaming;
        let store = match (location.transpose()?, &request.schema_root) {
            _ if request.is_look => None,
            (Some(location), _) if keeps_schema => Some(SchemaStore::at(&location, files.path())?),
            (None, Some(root)) if keeps_schema => Some(SchemaStore::among_others(root, files.path())?),
            _ => None,
        };
        let format = match options.parsed(name("cloudFiles.format"), FORMATS, format_called)? {
            Some(format) => format,
            None => format_of(files, store.as_ref(), name("cloudFiles.format"))?,
        };
        let store = store.filter(|_| format != FileFormat::Text);
        if store.is_none() && keeps_schema && !request.is_look && format != FileFormat::Text {
            return Err(Error::invalid(format!(
                "a stream must keep the schema that it infers; set '{}' to a folder, such as its checkpoint's, \
                 or give the schema",
                name("cloudFiles.schemaLocation")
            )));
        }
        for option in STREAM_OPTIONS.iter().filter(|it| !request.streaming && options.text(it).is_some()) {
            tracing::warn!(
                "'{option}' is for a stream, and has no effect on a batch read of {}",
                files.path()
            );
        }
        let names = |text: &str| text.split(',').map(|name| name.trim().to_owned()).collect();
        Ok(Self {
            flavour,
            format,
            hints,
            mode: mode.unwrap_or(if schema.is_some() { Mode::None } else { Mode::AddNewColumns }),
            schema,
            infers_types: options
                .flag(name("cloudFiles.inferColumnTypes"))?
                .unwrap_or(flavour == Flavour::ReadFiles),
            store,
            partition_columns: options.text(name("cloudFiles.partitionColumns")).map(names),
        })
    }

    fn habits(&self) -> Habits {
        Habits {
            has_header: self.schema.is_none() || self.flavour == Flavour::ReadFiles,
            infers_types: self.infers_types,
            has_varying_columns: self.schema.is_none() || self.mode != Mode::None,
        }
    }

    /// Whether every column is inferred as a `STRING`. The CSV reader sees to that itself.
    fn takes_strings(&self) -> bool {
        self.format == FileFormat::Json && !self.infers_types
    }

    fn infer(&self, opening: &Opening, found: &[FileInfo]) -> Result<Fields> {
        let in_files = evolve::as_inferred(
            &opening.infer(found)?,
            self.takes_strings(),
            opening.rescued_column.as_deref(),
        );
        if in_files.is_empty() && self.hints.is_empty() {
            return Err(opening.has_no_columns());
        }
        let inferred = widened(&in_files, &self.partitions(&opening.files, found).into());
        let hinted = self.hints.apply(&inferred)?;
        for added in hinted.iter().skip(inferred.len()).filter(|_| !in_files.is_empty()) {
            let (name, path) = (added.name(), opening.files.path());
            tracing::warn!(
                "'schemaHints' names `{name}`, which the files in {path} lack, so it is NULL in their rows"
            );
        }
        Ok(hinted)
    }

    fn partitions(&self, files: &FileSet, found: &[FileInfo]) -> Vec<Field> {
        let mut columns = partitions::discover(files, found);
        if let Some(names) = &self.partition_columns {
            let known = |name: &String| {
                columns.iter().find(|column| column.name().eq_ignore_ascii_case(name)).cloned()
            };
            let named = names.iter().filter(|name| !name.is_empty());
            let unseen = |name: &String| {
                if !found.is_empty() {
                    let path = files.path();
                    tracing::warn!(
                        "'partitionColumns' names `{name}`, but {path} has no folder `{name}=...`"
                    );
                }
                Field::new(name, DataType::Utf8, true)
            };
            columns = named.map(|name| known(name).unwrap_or_else(|| unseen(name))).collect();
        }
        if !self.infers_types {
            columns.iter_mut().for_each(|column| column.set_data_type(DataType::Utf8));
        }
        columns
    }
}

fn format_called(name: &str) -> Option<FileFormat> {
    FileFormat::ALL.into_iter().find(|format| name.trim().eq_ignore_ascii_case(format.name()))
}

/// The format that was stored with the schema, or else the one that the names of all the files show.
fn format_of(files: &FileSet, store: Option<&SchemaStore>, option: &str) -> Result<FileFormat> {
    let stored = store.map(SchemaStore::stored_format).transpose()?.flatten();
    if let Some(format) = stored.as_deref().and_then(format_called) {
        return Ok(format);
    }
    let by_name = |file: &FileInfo| {
        file.location.name().to_lowercase().split('.').skip(1).find_map(|extension| match extension {
            "avro" => Some(FileFormat::Avro),
            "csv" | "tsv" => Some(FileFormat::Csv),
            "json" | "jsonl" | "ndjson" => Some(FileFormat::Json),
            "parquet" => Some(FileFormat::Parquet),
            "txt" => Some(FileFormat::Text),
            _ => None,
        })
    };
    let found = files.list()?;
    let first = found.iter().find_map(by_name);
    let problem = match (found.iter().find(|file| first.is_none() || by_name(file) != first), first) {
        (None, Some(format)) => return Ok(format),
        (None, None) => format!("{} has no file to tell the format by", files.path()),
        (Some(odd), _) => {
            format!("the names in {} do not show one format: see {}", files.path(), odd.location.name())
        }
    };
    Err(Error::invalid(format!("{problem}; set '{option}' to {FORMATS}")))
}
