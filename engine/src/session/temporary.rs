//! The views and functions that last as long as a session. Their names hide the catalog's.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::MutexGuard;
use tailrace_sql::Relation;
use tailrace_sql::catalog::{
    ColumnDefinition, Command, FunctionDefinition, Kind, Name, NewObject, NewTable, NewView, OnExisting,
};

use super::Session;
use crate::catalog::{Definition, View};
use crate::connector::{Options, Table};
use crate::{Error, ErrorKind, Result};

/// By their names in lower case.
#[derive(Clone, Default)]
pub(crate) struct Temporary {
    pub(crate) relations: BTreeMap<String, Entry>,
    pub(crate) functions: BTreeMap<String, FunctionDefinition>,
}

#[derive(Clone)]
pub(crate) enum Entry {
    /// Opened anew for each use, so that it shows the files of that moment.
    Defined(Definition),
    Table(Arc<dyn Table>),
    View(Relation),
}

impl Session {
    pub(crate) fn temporary(&self) -> MutexGuard<'_, Temporary> {
        self.shared.temporary.lock()
    }

    pub(crate) fn temporary_relation(&self, name: &Name) -> Option<Entry> {
        self.temporary().relations.get(name.bare().filter(|_| self.sees_temporary_names())?).cloned()
    }

    pub(crate) fn register(&self, name: &str, entry: Entry) {
        self.temporary().relations.insert(name.to_lowercase(), entry);
    }

    /// Runs a statement that makes or drops something temporary. It gives any other back.
    pub(super) fn run_if_temporary(&self, command: Command) -> Result<Option<Command>> {
        match command {
            Command::CreateTable(table) if table.object.is_temporary => {
                let entry = Entry::Defined(self.temporary_definition(&table)?);
                create(&mut self.temporary().relations, &table.object, entry)?;
            }
            Command::CreateView(object, view) if object.is_temporary => {
                let entry = Entry::View(self.define_view(&view)?.1);
                create(&mut self.temporary().relations, &object, entry)?;
            }
            Command::CreateFunction(object, function) if object.is_temporary => {
                self.resolve_temporary_function(&object.name, &function, 0)?;
                create(&mut self.temporary().functions, &object, function)?;
            }
            Command::Drop { kind, ref name, .. } if self.drop_temporary(kind, name) => {}
            Command::Alter { kind: Kind::Table | Kind::View, name, .. }
                if self.temporary_relation(&name).is_some() =>
            {
                return Err(Error::unsupported(format!(
                    "`{name}` is temporary, and cannot be altered; make it anew"
                )));
            }
            other => return Ok(Some(other)),
        }
        Ok(None)
    }

    fn drop_temporary(&self, kind: Kind, name: &Name) -> bool {
        name.bare().is_some_and(|name| match kind {
            Kind::Table | Kind::View => self.temporary().relations.remove(name).is_some(),
            Kind::Function => self.temporary().functions.remove(name).is_some(),
            _ => false,
        })
    }

    fn temporary_definition(&self, table: &NewTable) -> Result<Definition> {
        let NewTable { structure, format, options, keys, policy, query, .. } = table;
        let has_rules = [keys.len(), policy.calls().count(), structure.checks.len()] != [0; 3]
            || [structure.properties.len(), structure.cluster_by.len()] != [0; 2]
            || structure.columns.iter().any(|column| column.generated.is_some());
        let (Some(format), None, false) = (format, query, has_rules) else {
            return Err(Error::unsupported(
                "a temporary table takes only columns, USING, OPTIONS, PARTITIONED BY and LOCATION; \
                 use a temporary view of a query, or leave TEMPORARY out",
            ));
        };
        self.format(format)?;
        Ok(Definition {
            format: format.clone(),
            schema: (!structure.columns.is_empty()).then(|| structure.schema().map(Arc::new)).transpose()?,
            options: Options::from_iter(options.iter().cloned()),
            partition_by: structure.partition_by.clone(),
        })
    }

    /// A new view, and its rows.
    pub(crate) fn define_view(
        &self,
        NewView { columns: given, text, query }: &NewView,
    ) -> Result<(View, Relation)> {
        let rows = self.resolve(query)?;
        let mut columns =
            rows.schema().fields().iter().map(|field| ColumnDefinition::of(field)).collect_vec();
        let sources = columns.iter().map(|column| column.name.clone()).collect_vec();
        if !given.is_empty() && given.len() != columns.len() {
            let (names, count) = (given.len(), columns.len());
            return Err(Error::invalid(format!(
                "the view names {names} columns, and its query gives {count}"
            )));
        }
        for (column, (name, comment)) in columns.iter_mut().zip(given.iter().cloned()) {
            (column.name, column.comment) = (name, comment);
        }
        let rows = if given.is_empty() { rows } else { rows.as_view(&sources, &columns)? };
        Ok((View { text: text.clone(), sources, columns }, rows))
    }
}

fn create<T>(known: &mut BTreeMap<String, T>, object: &NewObject, value: T) -> Result<()> {
    let name = object.name.last();
    match (known.contains_key(name), object.on_existing) {
        (true, OnExisting::Keep) => {}
        (true, OnExisting::Fail) => {
            let message =
                format!("`{name}` already exists; drop it first, or add IF NOT EXISTS or OR REPLACE");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        _ => drop(known.insert(name.to_owned(), value)),
    }
    Ok(())
}
