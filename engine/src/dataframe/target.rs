//! Where a DataFrame is written: what the batch writer and the stream writer share.

use tailrace_sql::catalog::{NewObject, NewTable, OnExisting, Structure};
use tailrace_sql::edit::TableName;
use tailrace_sql::functions::col;
use tailrace_sql::types::{quote_name, schema_ddl, type_ddl};

use super::{DataFrame, IntoPath};
use crate::catalog::{Access, DEFAULT_FORMAT, Definition, FirstRows, Right};
use crate::connector::{Home, OptionRole, Options, OutputMode, SaveMode, Sink, SinkRequest, WriteMode};
use crate::{Error, ErrorKind, Result};

pub(super) const CHECKPOINT_LOCATION: &str = "checkpointLocation";
pub(super) const QUERY_NAME: &str = "queryName";
/// The options that are a query's, and not its sink's.
const QUERY_OPTIONS: [&str; 2] = [CHECKPOINT_LOCATION, QUERY_NAME];

#[derive(Clone, Debug)]
pub(super) struct Target {
    pub(super) frame: DataFrame,
    pub(super) format: Option<String>,
    /// With the `path`, if there is one.
    pub(super) options: Options,
    pub(super) partition_by: Vec<String>,
    /// The table that the user named, if their right to write it is yet to be checked.
    table: Option<(TableName, Definition)>,
    /// Whether it is aimed at a table, and not at a format and a path.
    is_table: bool,
}

impl Target {
    pub(super) fn new(frame: DataFrame) -> Self {
        let (options, partition_by) = Default::default();
        Self { frame, format: None, options, partition_by, table: None, is_table: false }
    }

    /// The name of the format, in lower case.
    pub(super) fn format(&self) -> String {
        self.format.as_deref().unwrap_or("parquet").to_lowercase()
    }

    pub(super) fn set_path(&mut self, path: impl IntoPath) {
        path.into_path().into_iter().for_each(|path| self.options.set("path", path));
    }

    /// Makes the table if there is none of its name, with the frame's rows or none, and says whether it did.
    pub(super) fn create_table(&self, table: &TableName, has_rows: bool) -> Result<bool> {
        let session = &self.frame.session;
        let name = match table {
            TableName::Named(name) if session.temporary_relation(name).is_none() => name,
            _ => return Ok(false),
        };
        let exists = || session.ask(|catalog, caller| catalog.has_relation(caller, name));
        if exists()? {
            return Ok(false);
        }
        // A file is read as it was written, so its options are the table's. Delta's are those of one write.
        let is_described =
            session.home_of(self.format.as_deref().unwrap_or(DEFAULT_FORMAT)) == Home::DescribedFolder;
        let (options, own): (Vec<_>, Vec<_>) =
            (self.options.without(&QUERY_OPTIONS).into_pairs().into_iter())
                .partition(|(name, _)| !is_described || name.eq_ignore_ascii_case("path"));
        let rows = has_rows.then(|| FirstRows { frame: self.frame.clone(), options: own });
        let columns = Structure::of(&self.frame.schema());
        let table = NewTable {
            structure: Structure { partition_by: self.partition_by.clone(), ..columns },
            format: self.format.as_deref().map(str::to_lowercase),
            options,
            ..NewTable::named(NewObject::named(name.clone(), OnExisting::Fail))
        };
        // Rows at a path stay there if another writer takes the name, so they must not be written again.
        let leaves_rows = has_rows && self.options.contains("path");
        match session.ask(|catalog, caller| catalog.create_table(caller, table, rows)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !leaves_rows && exists()? => Ok(false),
            made => made.map(|()| true),
        }
    }

    /// Aims at a table, whose columns are matched by name.
    pub(super) fn set_table(&mut self, table_name: TableName) -> Result<()> {
        let session = &self.frame.session;
        let (table, name) = (session.locate_table(&table_name, Access::Append)?.0, &table_name);
        let place = |options: &Options| options.get("path").map(|path| session.locate(path)).transpose();
        let has_other_path = self.options.contains("path") && place(&self.options)? != place(&table.options)?;
        let other_format =
            self.format.as_ref().is_some_and(|format| !format.eq_ignore_ascii_case(&table.format));
        // A Delta table knows its partitions itself, and its sink compares them.
        let other_partitions = session.home_of(&table.format) != Home::DescribedFolder
            && !self.partition_by.is_empty()
            && self.partition_by != table.partition_by;
        if other_format || has_other_path || other_partitions {
            return Err(Error::invalid(format!(
                "table `{name}` has another format, path or partitions; do not give them again"
            )));
        }
        if let Some(declared) = &table.schema {
            let given = self.frame.schema();
            let has = |wanted: &arrow::datatypes::FieldRef| {
                let mut same_name =
                    given.fields().iter().filter(|field| field.name().eq_ignore_ascii_case(wanted.name()));
                same_name.any(|field| {
                    type_ddl(field.data_type()).eq_ignore_ascii_case(&type_ddl(wanted.data_type()))
                })
            };
            if given.fields().len() != declared.fields().len() || !declared.fields().iter().all(has) {
                let (declared, given) = (schema_ddl(declared), schema_ddl(&given));
                return Err(Error::invalid(format!(
                    "table `{name}` has the columns ({declared}), but the query gives ({given}); select and cast to match"
                )));
            }
            let in_order =
                declared.fields().iter().map(|field| col(&quote_name(field.name())).alias(field.name()));
            self.frame = self.frame.select(in_order)?;
        }
        self.options.remove("path");
        self.aim_at(table.clone())?;
        self.table = Some((table_name, table));
        Ok(())
    }

    pub(super) fn aim_at(&mut self, mut table: Definition) -> Result<()> {
        let format = self.frame.session.format(&table.format)?;
        table.options.retain(|name| !matches!(format.role_of(name), OptionRole::Paces | OptionRole::Reads));
        table.options.extend(&self.options);
        (self.format, self.options, self.is_table) = (Some(table.format), table.options, true);
        if !table.partition_by.is_empty() {
            self.partition_by = table.partition_by;
        }
        Ok(())
    }

    /// Fails unless the user may write so. Options and the mode may have been set after the table was.
    pub(super) fn authorise(&self, mode: WriteMode) -> Result<()> {
        let session = &self.frame.session;
        let Some((name, table)) = self.table.as_ref().filter(|(_, table)| {
            table.format.eq_ignore_ascii_case(&self.format())
                && table.options.get("path") == self.options.get("path")
        }) else {
            return session.require_for(&self.format(), Right::WriteFiles);
        };
        let own = self.options.without(&QUERY_OPTIONS).into_pairs().into_iter();
        session.with_options(
            table.clone(),
            &own.filter(|(name, value)| table.options.get(name) != Some(value)).collect(),
        )?;
        let replaces = matches!(
            mode,
            WriteMode::Batch(SaveMode::Overwrite)
                | WriteMode::Stream(OutputMode::Complete | OutputMode::Update)
        );
        let access = match (self.options.contains("overwriteSchema"), replaces) {
            (true, _) => Access::Redefine,
            (false, true) => Access::Rewrite,
            (false, false) => Access::Append,
        };
        let (now, _) = session.locate_table(name, access)?;
        if now.options.get("path") == table.options.get("path") {
            return Ok(());
        }
        Err(Error::invalid(format!("`{name}` has come to mean another table; describe the write again")))
    }

    pub(super) fn open(&self, mode: WriteMode, query_name: Option<&str>) -> Result<Box<dyn Sink>> {
        let (session, schema) = (&self.frame.session, self.frame.schema());
        let format = self.format();
        let mut options = self.options.clone();
        let path = options.remove("path").map(|path| session.locate(&path)).transpose()?;
        let names = || schema.fields().iter().map(|field| field.name().as_str());
        let position = |wanted: &String| {
            names().position(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
                let hint = tailrace_sql::nearest(wanted, names())
                    .map_or("select it".into(), |name| format!("did you mean `{name}`?"));
                Error::invalid(format!("the result has no column `{wanted}` to partition by; {hint}"))
            })
        };
        let partition_by: Vec<_> = self.partition_by.iter().map(position).collect::<Result<_>>()?;
        let request = SinkRequest {
            session,
            format: &format,
            path,
            schema: schema.clone(),
            options: &options,
            partition_by: &partition_by,
            mode,
            query_name,
            is_table: self.is_table,
            plan: Some(self.frame.relation.plan()),
        };
        session.format(&format)?.sink(&request)
    }
}
