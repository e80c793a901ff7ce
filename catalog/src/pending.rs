//! Statements that commit twice: to a Delta table that others can see, and then to the catalog.
//!
//! Such a statement first stores its intent, and holds a lock for as long as it lives. Its Delta commit carries its id,
//! and is the moment at which it has happened. So whoever finds the intent of a dead statement can read from the table
//! whether to finish it or to undo it, and does so before anything else.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::catalog::Caller;
use tailrace_engine::{Error, ErrorKind, Result};
use uuid::Uuid;

use crate::Metastore;
use crate::database::Database;
use crate::object::{Object, Space};
use crate::statements::rules::{check_functions_exist, swap};

/// Stored as JSON.
#[derive(Serialize, Deserialize)]
struct Intent {
    statement: Uuid,
    before: Option<Object>,
    after: Object,
}

impl Intent {
    /// What the name stands for meanwhile. New rows must never be seen under the old policy.
    fn interim(&self) -> Result<Option<Object>> {
        let mut interim = self.before.clone();
        if let Some(interim) = &mut interim {
            interim.table_mut()?.policy = self.after.table()?.policy.clone();
        }
        Ok(interim)
    }

    /// Whether it can still be finished, and undone.
    fn is_feasible(&self, database: Database<'_>) -> Result<bool> {
        let (name, mut tables) = (self.after.name.parts(), self.before.iter().chain([&self.after]));
        Ok(database.find(Space::Relation, name)? == self.interim()?
            && database.find(Space::Schema, name.get(..2).unwrap_or_default())?.is_some()
            && database.principal(&self.after.owner).is_ok()
            && tables.all(|table| check_functions_exist(database, table).is_ok()))
    }
}

impl Metastore {
    /// Puts `after` in the place of `before` if, and only if, `commit` leaves the id that it is given in the table.
    pub(crate) fn commit_twice(
        &self,
        caller: Caller<'_>,
        before: Option<&Object>,
        after: &Object,
        commit: impl FnOnce(Uuid) -> Result<()>,
    ) -> Result<()> {
        let intent = Intent { statement: caller.new_id(), before: before.cloned(), after: after.clone() };
        let _alive = self.folders.hold_statement(intent.statement)?;
        self.write(caller, |desk| {
            if desk.database.intents()?.iter().any(|other| other.after.name == after.name) {
                return Err(busy(after));
            }
            intent.interim()?.map_or(Ok(()), |interim| swap(desk.database, before, &interim))?;
            let values = [intent.statement.to_string(), json!(intent).to_string()];
            desk.database.execute("INSERT INTO pending VALUES (?, ?)", values)
        })?;
        match commit(intent.statement) {
            Ok(()) => self.conclude(&intent, Some(after)),
            // A commit can fail, and have had its effect.
            Err(error) => self.settle(caller, &intent).and(Err(error)),
        }
    }

    /// Finishes or undoes each statement whose process has died.
    pub(crate) fn settle_abandoned(&self, caller: Caller<'_>) -> Result<()> {
        for intent in self.store.read(|database| database.intents())? {
            if self.folders.is_abandoned(intent.statement)? {
                self.settle(caller, &intent)?;
            }
        }
        Ok(())
    }

    fn settle(&self, caller: Caller<'_>, intent: &Intent) -> Result<()> {
        let mut tables = [&intent.after].into_iter().chain(&intent.before);
        let outcome = match tables.find_map(|table| table.structure(caller, &self.folders).ok()) {
            Some(found) if found.statement_id == Some(intent.statement.to_string()) => Some(&intent.after),
            Some(_) => intent.before.as_ref(),
            // If there is a table, its rows may be the new ones, so their policy stays.
            None => None,
        };
        self.conclude(intent, outcome)
    }

    fn conclude(&self, intent: &Intent, outcome: Option<&Object>) -> Result<()> {
        self.store.write(|database| {
            // Another process may have been quicker.
            match database
                .execute("DELETE FROM pending WHERE statement = ?", [intent.statement.to_string()])?
            {
                0 => Ok(()),
                _ => outcome.map_or(Ok(()), |object| database.save(object)),
            }
        })
    }
}

impl Database<'_> {
    fn intents(self) -> Result<Vec<Intent>> {
        let texts: Vec<String> = self.rows("SELECT intent FROM pending", [], |row| row.get(0))?;
        texts
            .iter()
            .map(|text| serde_json::from_str(text).map_err(|error| self.store.failed(error)))
            .collect()
    }
}

/// Fails if the transaction has changed something that a pending statement needs.
pub(crate) fn check_undisturbed(database: Database<'_>) -> Result<()> {
    let check =
        |intent: &Intent| if intent.is_feasible(database)? { Ok(()) } else { Err(busy(&intent.after)) };
    database.intents()?.iter().try_for_each(check)
}

fn busy(table: &Object) -> Error {
    let message = format!(
        "this conflicts with another statement that concerns {table}; run it again when that has ended"
    );
    Error::new(ErrorKind::Storage, message)
}
