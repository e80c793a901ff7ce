//! What one update leaves for the next: the full refresh that is under way, and the datasets that are not up to date.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace_engine::{ErrorKind, Result};

use super::home::Home;
use super::options::Choice;
use crate::events::State;
use crate::folders::{Folders, new_generation, read_json};
use crate::graph::{Node, Plan};

/// Datasets are known by their full names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Journal {
    /// The generation that each of these is to have. One that has it already is not emptied again.
    resets: BTreeMap<String, String>,
    /// A hash of the full refresh that was asked for, while a repeat of it would only be an attempt to resume it.
    request: Option<String>,
    unfinished: BTreeSet<String>,
}

/// The variant's name is its format version.
#[derive(Serialize, Deserialize)]
enum Stored {
    #[serde(rename = "journal/1")]
    V1(Journal),
}

impl Journal {
    pub(super) fn read(folders: &Folders) -> Result<Self> {
        Ok(read_json(&folders.journal()?)?.map(|Stored::V1(journal)| journal).unwrap_or_default())
    }

    fn write(&self, folders: &Folders) -> Result<()> {
        Ok(folders.journal()?.write(json!(Stored::V1(self.clone())).to_string())?)
    }

    pub(super) fn is_unfinished(&self, node: &Node) -> bool {
        self.unfinished.contains(&node.name.to_string()) || self.awaits_reset(node)
    }

    pub(super) fn awaits_reset(&self, node: &Node) -> bool {
        self.resets.contains_key(&node.name.to_string())
    }

    /// What the table gets in its full refresh.
    pub(super) fn generation(&self, node: &Node) -> Option<String> {
        self.resets.get(&node.name.to_string()).cloned()
    }

    /// Records the full refresh before any table is emptied. True if that was begun before, and is only resumed.
    pub(super) fn begin(&mut self, plan: &Plan, choice: &Choice, home: &Home) -> Result<bool> {
        let mut parts = Vec::new();
        for &index in &choice.asked_resets {
            let (node, resolved) = (&plan.graph.nodes[index], &plan.resolved[index]);
            parts.push(format!(
                "{} {:?}",
                node.name,
                (&resolved.structure, &node.expectations, node.changes())
            ));
            parts.extend(resolved.rows.iter().map(|rows| rows.explain()).collect::<Result<Vec<_>>>()?);
        }
        let request = Some(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(parts.join("\n").as_bytes())));
        if parts.is_empty() || self.request == request {
            return Ok(!parts.is_empty());
        }
        let generation = new_generation(plan.graph.session.caller());
        let names = choice.asked_resets.iter().map(|index| plan.graph.nodes[*index].name.to_string());
        self.resets.extend(names.map(|name| (name, generation.clone())));
        self.request = request;
        home.folders.iter().try_for_each(|folders| self.write(folders)).map(|()| false)
    }

    /// Records how the datasets stand.
    pub(super) fn end(
        &mut self,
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
        home.folders.iter().filter(|_| next != *self).try_for_each(|folders| next.write(folders))?;
        *self = next;
        Ok(())
    }
}
