//! What one update leaves for the next: the full refresh that is under way, and the datasets that are not up to date.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::{Error, ErrorKind, Result};

use super::home::Home;
use super::options::Choice;
use crate::events::State;
use crate::folders::Folders;
use crate::graph::{Node, Plan};

/// Datasets are known by their full names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// The generation that each of these is to have. One that has it already is not emptied again.
    resets: BTreeMap<String, String>,
    /// A hash of the full refresh that was asked for, while a repeat of it would only be an attempt to resume it.
    request: Option<String>,
    unfinished: BTreeSet<String>,
    /// When the last scheduled refresh began, and the versions of its sources.
    pub(crate) scheduled: Option<(i64, Vec<String>)>,
}

/// The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Stored {
    #[serde(rename = "journal/1")]
    V1(Journal),
}

impl Journal {
    pub(crate) fn read(folders: &Folders) -> Result<Self> {
        let file = folders.journal()?;
        if file.info()?.is_none() {
            return Ok(Self::default());
        }
        serde_json::from_slice(&file.read()?).map(|Stored::V1(journal)| journal).map_err(|error| {
            let message =
                format!("{file} is damaged, or from a newer Tailrace ({error}); upgrade, or delete it");
            Error::new(ErrorKind::Checkpoint, message)
        })
    }

    pub(crate) fn write(&self, folders: &Folders) -> Result<()> {
        Ok(folders.journal()?.write(json!(Stored::V1(self.clone())).to_string())?)
    }

    pub(super) fn is_unfinished(&self, node: &Node) -> bool {
        self.unfinished.contains(&node.name.to_string()) || self.awaits_reset(node)
    }

    pub(super) fn awaits_reset(&self, node: &Node) -> bool {
        self.resets.contains_key(&node.name.to_string())
    }

    /// Records the full refresh before any table is emptied, and gives the generation of each table that it is for.
    pub(super) fn begin(
        &mut self,
        plan: &Plan,
        choice: &Choice,
        home: &Home,
    ) -> Result<BTreeMap<usize, String>> {
        let name = |index: &usize| plan.graph.nodes[*index].name.to_string();
        if !choice.asked_resets.is_empty() {
            let queries = choice.asked_resets.iter().flat_map(|index| &plan.resolved[*index].rows);
            let queries = queries.map(|rows| rows.explain()).collect::<Result<Vec<_>>>()?;
            let text = choice.asked_resets.iter().map(name).chain(queries).join("\n");
            let request = Some(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes())));
            if self.request != request {
                let generation = plan.graph.session.caller().new_id().to_string();
                self.resets.extend(choice.asked_resets.iter().map(|index| (name(index), generation.clone())));
                self.request = request;
                home.folders.iter().try_for_each(|folders| self.write(folders))?;
            }
        }
        Ok(choice
            .resets
            .iter()
            .filter_map(|index| Some((*index, self.resets.get(&name(index))?.clone())))
            .collect())
    }

    pub(super) fn end(
        &self,
        plan: &Plan,
        choice: &Choice,
        setbacks: &BTreeMap<usize, State>,
        home: &Home,
    ) -> Result<()> {
        let is_interrupted = setbacks.values().any(|state| match state {
            State::Failed(error) => error.kind() == ErrorKind::Storage,
            other => matches!(other, State::Stopped),
        });
        let mut next = self.clone();
        for index in &choice.refreshes {
            let name = plan.graph.nodes[*index].name.to_string();
            if setbacks.contains_key(index) {
                next.unfinished.insert(name);
                continue;
            }
            next.unfinished.remove(&name);
            if !is_interrupted {
                next.resets.remove(&name);
            }
        }
        // After any other end the user may mend the input, and a full refresh must then read it all again.
        next.request = next.request.filter(|_| is_interrupted);
        home.folders.iter().filter(|_| next != *self).try_for_each(|folders| next.write(folders))
    }
}
