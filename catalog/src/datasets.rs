//! Tables that are kept up to date: streaming tables, materialized views and event logs.

use tailrace_engine::catalog::{Access, Caller, Origin};
use tailrace_engine::datasets::{Extent, Kept};
use tailrace_engine::{Error, ErrorKind, Result};
use tailrace_sql::catalog::{Change, Kind, Name, NewTable};
use tailrace_sql::pipeline::{Keeper, Purpose, Schedule};

use crate::Metastore;
use crate::object::{Object, Space};
use crate::statements::{rules, with_rules};

impl Metastore {
    pub(crate) fn find_dataset(&self, caller: Caller<'_>, name: &Name) -> Result<Option<Kept>> {
        self.read(caller, |desk| {
            let Some(object) = desk.find(Kind::Table, name)? else {
                // So that a pipeline that could not make it is refused before it has made others.
                return desk.take_name(Kind::Table, name).map(|_| None);
            };
            desk.require_manage(&object).and_then(|()| self.kept(&object)).map(Some)
        })
    }

    pub(crate) fn all_datasets(&self, caller: Caller<'_>) -> Result<Vec<Kept>> {
        self.read(caller, |desk| {
            let mut kept = Vec::new();
            for object in desk.database.within(Space::Relation, &[])? {
                if object.upkeep().is_some() && desk.manages(&object)? {
                    kept.push(self.kept(&object)?);
                }
            }
            Ok(kept)
        })
    }

    fn kept(&self, object: &Object) -> Result<Kept> {
        let (Ok(table), Some(upkeep)) = (object.table(), object.upkeep()) else {
            let message = format!(
                "{object} is there, and is no streaming table or materialized view; drop it, or choose another name"
            );
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        };
        let origin = Origin { defined_at: object.defined_at, ..object.origin(&table.setting) };
        Ok(Kept {
            origin,
            created_micros: object.created_micros,
            definition: table.definition(&self.folders)?,
            upkeep: upkeep.clone(),
        })
    }

    /// As when a table is replaced, only `ALTER` takes a filter or a mask away.
    pub(crate) fn declare_again(
        &self,
        caller: Caller<'_>,
        declared: &NewTable,
        extent: Extent,
    ) -> Result<bool> {
        let (old, policy) = self.read(caller, |desk| {
            let old = desk.get(Kind::Table, &declared.object.name)?;
            desk.require_manage(&old).and_then(|()| self.kept(&old))?;
            Ok((old, rules::qualified_policy(desk, &declared.policy)?))
        })?;
        let mut new = Object { comment: declared.object.comment.clone(), ..old.clone() };
        let table = new.table_mut()?;
        (table.keys, table.upkeep) = (declared.keys.clone(), declared.upkeep.clone());
        table.policy.add(policy);
        let policy = table.policy.clone();
        table.setting = caller.setting();
        if new.statement().is_some() {
            // Its query runs with its owner's rights.
            (new.owner, new.defined_at) = (caller.authority().to_owned(), None);
        }
        let mut new = with_rules(self, caller, declared, new)?;
        if extent == Extent::Policy {
            new = old.clone();
            new.table_mut()?.policy = policy.clone();
        }
        if new != old {
            self.write(caller, |desk| rules::swap(desk.database, Some(&old), &new))?;
        }
        Ok(policy.calls().count() > declared.policy.calls().count())
    }

    pub(crate) fn set_schedule(
        &self,
        caller: Caller<'_>,
        name: &Name,
        given: Option<&Schedule>,
    ) -> Result<()> {
        self.write(caller, |desk| {
            let mut object = desk.get(Kind::Table, name)?;
            desk.require_manage(&object)?;
            match object.table_mut()?.upkeep.as_mut().map(|upkeep| &mut upkeep.keeper) {
                Some(Keeper::Statement { schedule, .. }) => *schedule = given.cloned(),
                _ => {
                    return Err(Error::invalid(format!(
                        "{object} is no dataset that stands alone, so it has no schedule"
                    )));
                }
            }
            desk.database.save(&object)
        })
    }
}

/// Fails if this would make a dataset other than its definition says.
pub(crate) fn check_access(object: &Object, access: Access) -> Result<()> {
    match (object.upkeep().map(|upkeep| upkeep.purpose), access) {
        (_, Access::Read | Access::Inspect | Access::Tidy) => Ok(()),
        (Some(Purpose::Appends), Access::Append | Access::Change | Access::Rewrite) => Ok(()),
        _ => refuse(object, "written in this way"),
    }
}

/// The same for `ALTER`. A pipeline's next update would undo what it declares itself.
pub(crate) fn check_change(object: &Object, change: &Change) -> Result<()> {
    match change {
        Change::Owner(_) | Change::RowFilter(None) | Change::Mask(_, None) => Ok(()),
        Change::Comment(_) | Change::RowFilter(_) | Change::Mask(..) if object.statement().is_some() => {
            Ok(())
        }
        _ => refuse(object, "altered in this way"),
    }
}

/// Fails if it is a dataset.
pub(crate) fn refuse(object: &Object, done: &str) -> Result<()> {
    let Some(upkeep) = object.upkeep() else { return Ok(()) };
    let remedy = match &upkeep.keeper {
        Keeper::Pipeline(name) => format!("its definition in the pipeline `{}`", name.last()),
        Keeper::Statement { .. } => "its definition with CREATE OR REFRESH".to_owned(),
    };
    Err(Error::invalid(format!(
        "{} is {}, and cannot be {done}; change its sources, or {remedy}",
        object.name, upkeep.purpose
    )))
}
