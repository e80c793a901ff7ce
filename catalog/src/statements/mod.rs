//! The statements, a file for each family.

mod alter;
mod create;
mod describe;
mod drop;
mod grant;
pub(crate) mod rules;
mod show;
mod spell;
mod table;
mod transfer;

use tailrace_engine::Result;
use tailrace_engine::catalog::{Caller, DEFAULT_SCHEMA, FirstRows};
use tailrace_engine::connector::Report;
use tailrace_sql::catalog::{Command, Kind, Name};

pub(crate) use table::{create_table, with_rules};

use crate::{Metastore, information};

pub(crate) fn run(metastore: &Metastore, caller: Caller<'_>, command: Command) -> Result<Report> {
    let done = match command {
        Command::CreateTable(table) => {
            let frame = table.query.as_ref().map(|query| caller.rows_of(query)).transpose()?;
            create_table(
                metastore,
                caller,
                *table,
                frame.map(|frame| FirstRows { frame, options: Vec::new() }).as_ref(),
            )
        }
        Command::CreateView(object, view) => create::view(metastore, caller, &object, &view),
        Command::CreateFunction(object, function) => create::function(metastore, caller, &object, function),
        Command::Create { kind, object, members } => {
            metastore.write(caller, |desk| create::container(desk, kind, &object, &members))
        }
        Command::Alter { kind, name, change } => alter::run(metastore, caller, kind, &name, &change),
        Command::Drop { kind, name, if_exists, cascades } => {
            drop::run(metastore, caller, kind, &name, if_exists, cascades)
        }
        Command::Use(kind, name) => use_container(metastore, caller, kind, &name),
        Command::Grant { is_revoke, privileges, on, principals } => {
            metastore.write(caller, |desk| grant::change(desk, &on, &privileges, &principals, !is_revoke))
        }
        Command::Export(path) => transfer::export(metastore, caller, &path),
        Command::Import(path) => transfer::import(metastore, caller, &path),
        Command::Show { listing, within, pattern } => {
            return metastore
                .read(caller, |desk| show::list(desk, listing, within.as_ref(), pattern.as_deref()));
        }
        Command::ShowGrants { principal, on } => {
            return metastore.read(caller, |desk| grant::show(desk, &on, principal.as_ref()));
        }
        Command::ShowColumns(table) => return describe::columns(metastore, caller, &table),
        Command::ShowProperties { table, key } => {
            return describe::properties(metastore, caller, &table, key.as_deref());
        }
        Command::ShowCreate(name) => return describe::statement(metastore, caller, &name),
        Command::DescribeTable { table, is_extended } => {
            return describe::table(metastore, caller, &table, is_extended);
        }
        Command::Describe { kind, name, is_extended } => {
            return metastore.read(caller, |desk| describe::other(desk, kind, &name, is_extended));
        }
    };
    done.map(|()| Report::default())
}

/// As in Spark, `USE name` takes a catalog too.
fn use_container(metastore: &Metastore, caller: Caller<'_>, kind: Kind, name: &Name) -> Result<()> {
    let used = metastore.read(caller, |desk| {
        let is_catalog = kind == Kind::Catalog
            || (name.bare().is_some()
                && desk.find(Kind::Schema, name)?.is_none()
                && desk.find(Kind::Catalog, name)?.is_some());
        if is_catalog {
            return Ok(Name::new([desk.enter(Kind::Catalog, name)?.name.last(), DEFAULT_SCHEMA]));
        }
        let schema = desk.qualify(Kind::Schema, name)?;
        if information::is_own_schema(&schema) { Ok(schema) } else { Ok(desk.enter(kind, name)?.name) }
    })?;
    if let [catalog, schema] = used.parts() {
        caller.use_schema(catalog, schema);
    }
    Ok(())
}
