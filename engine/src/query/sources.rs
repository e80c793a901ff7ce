//! A query's sources, and how far each has been read.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;
use tailrace_checkpoint::state::{StateStore, TableId};
use tailrace_checkpoint::{Plan, SourceRecord};

use crate::connector::{Offset, Position, RateLimit, Rejects, Slice, Source, SourceMemory, Split};
use crate::planner::SourceSpec;
use crate::{Error, Result};

/// The sources by id. Ids follow the order of their descriptions, so they do not depend on how the query is written.
pub(super) struct Sources {
    inputs: Vec<Input>,
    /// The id of each source, in the order in which the query names them.
    ids: Vec<usize>,
}

struct Input {
    description: String,
    source: Box<dyn Source>,
    memory: SourceMemory,
    /// The end of its last committed slice.
    offset: Option<Offset>,
}

impl Input {
    fn at(&mut self, now_micros: i64) -> (&mut dyn Source, Position<'_>) {
        (
            self.source.as_mut(),
            Position { offset: self.offset.as_ref(), memory: &self.memory, now_micros, rejects: None },
        )
    }
}

/// The tables' places in the query and their descriptions, by source id.
pub(super) fn by_id(tables: &[SourceSpec]) -> Vec<(usize, String)> {
    tables
        .iter()
        .map(|source| source.description.clone())
        .enumerate()
        .sorted_by(|a, b| a.1.cmp(&b.1))
        .collect()
}

impl Sources {
    pub(super) fn open(
        tables: &[SourceSpec],
        state: &StateStore,
        committed: &[SourceRecord],
    ) -> Result<Self> {
        for name in tables.iter().filter(|it| it.table.removes_input()).map(|it| it.table.description()) {
            if tables.iter().filter(|other| other.table.description() == name).count() > 1 {
                return Err(Error::invalid(format!(
                    "the query reads {name} twice, and one reader could clean away what the other has not seen; \
                     turn the cleaning off, or load it into a table first"
                )));
            }
        }
        let (mut inputs, mut ids) = (Vec::new(), vec![0; tables.len()]);
        for (id, (place, description)) in by_id(tables).into_iter().enumerate() {
            let table_id =
                id.try_into().map_err(|_| Error::unsupported("a query can have at most 65,536 sources"))?;
            let memory = SourceMemory(state.table(TableId::source(table_id))?);
            let offset = committed.get(id).and_then(|record| record.offset.clone());
            inputs.push(Input { description, source: tables[place].table.stream()?, memory, offset });
            ids[place] = id;
        }
        Ok(Self { inputs, ids })
    }

    pub(super) fn fix_end(&mut self, now_micros: i64) -> Result<()> {
        self.inputs
            .iter_mut()
            .map(|input| input.at(now_micros))
            .try_for_each(|(source, position)| source.fix_end(&position))
    }

    /// Where each source would stand after the next batch, and the contents of the slices of those that have one.
    pub(super) fn plan(
        &mut self,
        now_micros: i64,
        limit: RateLimit,
    ) -> Result<(Vec<SourceRecord>, BTreeMap<usize, Value>)> {
        let (mut records, mut slices) = (Vec::new(), BTreeMap::new());
        for (id, input) in self.inputs.iter_mut().enumerate() {
            let (source, position) = input.at(now_micros);
            let (end, contents) =
                source.plan(&position, limit)?.map(|slice| (slice.end, slice.contents)).unzip();
            records.push(SourceRecord {
                description: input.description.clone(),
                offset: end.or_else(|| input.offset.clone()),
            });
            slices.extend(contents.map(|contents| (id, contents)));
        }
        Ok((records, slices))
    }

    /// The splits of the source at this place in the query.
    pub(super) fn read(
        &mut self,
        plan: &Plan,
        place: usize,
        columns: &[usize],
        rejects: Option<&Rejects>,
    ) -> Result<Vec<Split>> {
        let id = self.ids[place];
        let Some(contents) = plan.slices.get(&id) else { return Ok(Vec::new()) };
        let slice =
            Slice::to(plan.sources[id].offset.clone().unwrap_or_default()).with_contents(contents.clone());
        let (source, position) = self.inputs[id].at(plan.clock_micros);
        source.read(&Position { rejects, ..position }, &slice, columns)
    }

    /// Moves each source to the end of a batch that is committed.
    pub(super) fn advance(&mut self, plan: &Plan) -> Result<()> {
        for &id in plan.slices.keys() {
            let input = &mut self.inputs[id];
            input.source.release(input.offset.insert(plan.sources[id].offset.clone().unwrap_or_default()))?;
        }
        Ok(())
    }

    /// Each source's id, committed offset and metrics, in the order in which the query names them.
    pub(super) fn positions(
        &self,
    ) -> impl Iterator<Item = (usize, Option<Offset>, BTreeMap<String, String>)> {
        self.ids.iter().map(|&id| (id, self.inputs[id].offset.clone(), self.inputs[id].source.metrics()))
    }
}
