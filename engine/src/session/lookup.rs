//! From a table's name or path to its rows. Every way to a table passes here, and has its privilege checked.

use std::sync::Arc;

use tailrace_sql::Relation;
use tailrace_sql::catalog::{Name, Policy};
use tailrace_sql::edit::TableName;

use super::{Entry, Session};
use crate::batch::Role;
use crate::catalog::{Access, Definition, Origin, Right, Stored, View};
use crate::connector::{Home, OptionRole, Options};
use crate::datasets::{Overlaid, Reading};
use crate::sealed::Sealed;
use crate::statestore::STATE_STORE;
use crate::{Error, Result};

/// A table that has data of its own, and what it hides.
pub(crate) type Located = (Definition, Option<(Origin, Policy)>);

impl Session {
    /// A name that a program gives. That of a temporary view need not be an identifier.
    pub(crate) fn table_name(&self, text: &str) -> Result<TableName> {
        let whole = Name::new([text]);
        Ok(if self.temporary_relation(&whole).is_some() {
            TableName::Named(whole)
        } else {
            TableName::parse(text)?
        })
    }

    /// The rows of a table or a view. `options` add to those of its definition.
    pub(crate) fn read_named(
        &self,
        table: &TableName,
        options: &Options,
        streaming: bool,
    ) -> Result<Relation> {
        let name = match table {
            TableName::Named(name) => name,
            TableName::Path { format, path } => {
                return self.read_path(
                    format,
                    &self.with_options(Definition::at(format, path), options)?,
                    streaming,
                );
            }
        };
        let reading = Reading {
            is_streaming: streaming,
            has_options: options.names().next().is_some(),
            wants_changes: matches!(options.reader("a table").flag("readChangeFeed"), Ok(Some(true))),
        };
        let overlaid =
            self.overlay().map(|overlay| overlay.table(self.caller(), name, reading)).transpose()?;
        let (name, entry) = &match overlaid.unwrap_or_else(|| Overlaid::Name(name.clone())) {
            Overlaid::Rows(rows) => (name.clone(), Some(Entry::View(rows.into_relation()))),
            Overlaid::StandIn(rows) => return Ok(rows.into_relation().alias(name.last())?),
            Overlaid::Name(name) => (name.clone(), self.temporary_relation(&name)),
        };
        let rows = match entry.clone() {
            Some(Entry::Defined(table)) => {
                return self.read_path(name.last(), &self.with_options(table, options)?, streaming);
            }
            Some(Entry::Table(table)) => self.read_table(name.last(), table, streaming)?,
            Some(Entry::View(view)) => view,
            None => match self.ask(|catalog, caller| catalog.relation(caller, name, Access::Read))? {
                Stored::Table(table, policy) => {
                    return self.read_located(
                        name.last(),
                        &(self.with_options(table, options)?, policy),
                        streaming,
                    );
                }
                Stored::View(origin, view) => self.read_view(&origin, &view)?,
                Stored::Rows(rows) => rows.into_relation(),
            },
        };
        options.reader(format!("`{name}`, which has no files of its own")).finish()?;
        if streaming && !rows.is_streaming() {
            return Err(Error::invalid(format!(
                "view `{name}` is not a stream; define it over STREAM, or read it as a batch"
            )));
        }
        // Or what is built on a view would be resolved with its owner's rights.
        Ok(rows.alias(name.last())?.under(self.dialect()))
    }

    /// The rows of a table that the user describes, and that the catalog knows nothing of.
    pub(crate) fn read_path(&self, name: &str, table: &Definition, streaming: bool) -> Result<Relation> {
        let is_state = table.format.eq_ignore_ascii_case(STATE_STORE);
        self.require_for(&table.format, if is_state { Right::ReadState } else { Right::ReadFiles })?;
        let format = self.format(&table.format)?;
        if table.options.names().any(|name| format.role_of(name) == OptionRole::WritesFiles) {
            self.require(Right::WriteFiles)?;
        }
        self.read_located(name, &(table.clone(), None), streaming)
    }

    pub(crate) fn require_for(&self, format: &str, right: Right) -> Result<()> {
        if self.home_of(format) == Home::Session { Ok(()) } else { self.require(right) }
    }

    /// The definition of a table that is to be written or looked into.
    pub(crate) fn locate_table(&self, table: &TableName, access: Access) -> Result<Located> {
        let has_no_files = |name| {
            Error::invalid(format!("`{name}` has no files of its own; name a table made by CREATE TABLE"))
        };
        let outside = match table {
            TableName::Path { format, path } => Definition::at(format, path),
            TableName::Named(name) => match self.temporary_relation(name) {
                Some(Entry::Defined(table)) => table,
                Some(_) => return Err(has_no_files(name)),
                None => {
                    return match self.ask(|catalog, caller| catalog.relation(caller, name, access))? {
                        Stored::Table(table, policy) => Ok((table, policy)),
                        _ => Err(has_no_files(name)),
                    };
                }
            },
        };
        if matches!(access, Access::Read | Access::Inspect | Access::Change | Access::Redefine) {
            self.require_for(&outside.format, Right::ReadFiles)?;
        }
        if !matches!(access, Access::Read | Access::Inspect) {
            self.require_for(&outside.format, Right::WriteFiles)?;
        }
        Ok((outside, None))
    }

    /// A table's definition with the options of one read or write.
    pub(crate) fn with_options(&self, mut table: Definition, options: &Options) -> Result<Definition> {
        if options.contains("path") {
            return Err(Error::invalid("a table has its own path; do not give it again"));
        }
        let format = self.format(&table.format)?;
        let only_paces = options.names().all(|name| format.role_of(name) == OptionRole::Paces);
        if format.home() != Home::DescribedFolder && !only_paces {
            self.require_any_file()?;
        }
        if options.contains("versionAsOf") || options.contains("timestampAsOf") {
            // The columns may have been others then.
            table.schema = None;
        }
        table.options.extend(options);
        Ok(table)
    }

    fn read_located(&self, name: &str, (definition, policy): &Located, streaming: bool) -> Result<Relation> {
        let (mut table, options) = self.open(definition, streaming)?;
        if let Some((origin, policy)) = policy {
            table = Arc::new(self.guarded(table, origin, policy, Vec::new())?);
        }
        self.leaf(name, table, if streaming { Role::Stream(options.fingerprint()) } else { Role::Static })
    }

    fn read_view(&self, origin: &Origin, view: &View) -> Result<Relation> {
        let rows = self.on_behalf_of(origin, |owner| {
            Ok(owner
                .resolve(&tailrace_sql::parse_query(&view.text)?)?
                .as_view(&view.sources, &view.columns)?)
        })?;
        self.sealed(origin, rows)
    }

    /// The rows of a view or a function, which show nothing else to a user who does not manage it.
    pub(super) fn sealed(&self, origin: &Origin, rows: Relation) -> Result<Relation> {
        if origin.is_users {
            Ok(rows)
        } else if !rows.plan().all_out_ref_exprs().is_empty() {
            Err(Error::unsupported(format!(
                "only the owner of {} can use it with LATERAL; give it constants",
                origin.title()
            )))
        } else if rows.is_streaming() {
            Err(Error::unsupported(format!(
                "{} reads a stream, so only its owner can use it; stream from a table with a row filter or masks",
                origin.title()
            )))
        } else {
            self.read_table(origin.name.last(), Arc::new(Sealed::new(self, origin, rows, None)), false)
        }
    }
}
