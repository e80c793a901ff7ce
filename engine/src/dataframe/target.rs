//! Where a DataFrame is written: what the batch writer and the stream writer share.

use tailrace_sql::functions::col;
use tailrace_sql::types::{schema_ddl, type_ddl};

use super::{DataFrame, IntoPath};
use crate::connector::{Options, Sink, SinkRequest, WriteMode};
use crate::session::Definition;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Target {
    pub(super) frame: DataFrame,
    pub(super) format: Option<String>,
    /// With the `path`, if there is one.
    pub(super) options: Options,
    pub(super) partition_by: Vec<String>,
}

impl Target {
    pub(super) fn new(frame: DataFrame) -> Self {
        Self { frame, format: None, options: Options::default(), partition_by: Vec::new() }
    }

    /// The name of the format, in lower case.
    pub(super) fn format(&self) -> String {
        self.format.as_deref().unwrap_or("parquet").to_lowercase()
    }

    pub(super) fn set_path(&mut self, path: impl IntoPath) {
        path.into_path().into_iter().for_each(|path| self.options.set("path", path));
    }

    /// Aims at a table that `CREATE TABLE` declared, whose columns are matched by name.
    pub(super) fn set_table(&mut self, name: &str) -> Result<()> {
        let table = self.frame.session.definition(name)?;
        let other_format =
            self.format.as_ref().is_some_and(|format| !format.eq_ignore_ascii_case(&table.format));
        if other_format || self.options.contains("path") || !self.partition_by.is_empty() {
            return Err(Error::invalid(format!(
                "table `{name}` has its own format, path and partitions; do not give them again"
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
            let in_order = declared
                .fields()
                .iter()
                .map(|field| col(&format!("`{}`", field.name().replace('`', "``"))).alias(field.name()));
            self.frame = self.frame.select(in_order)?;
        }
        self.aim_at(table);
        Ok(())
    }

    pub(super) fn aim_at(&mut self, mut table: Definition) {
        table.options.extend(&self.options);
        (self.format, self.options, self.partition_by) =
            (Some(table.format), table.options, table.partition_by);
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
            plan: Some(self.frame.relation.plan()),
        };
        session.format(&format)?.sink(&request)
    }
}
