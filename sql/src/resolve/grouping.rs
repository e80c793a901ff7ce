//! Grouping sets, and the functions that tell which set a row is of.
//!
//! Each input row is repeated with the id of each set, and the id is one more key of a plain aggregate, which a stream
//! can run too. An id has a bit for each key that its set leaves out, the first key highest. The bits above those tell
//! apart sets that are written twice.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, cast, lit, when};
use itertools::Itertools;

use super::{Clause, Label, Resolved, Resolver, Typed};
use crate::limits::MAX_GROUPING_KEYS;
use crate::{Column, Error, Result};

pub(crate) struct GroupingSets {
    pub(crate) ids: Vec<i64>,
    /// The field that holds a row's id.
    pub(crate) field: String,
    keys: usize,
}

impl GroupingSets {
    pub(crate) fn id(&self) -> Typed {
        Typed::column(&self.field, DataType::Int64)
    }

    /// Whether any set leaves out the key at `index`.
    pub(crate) fn omits(&self, index: usize) -> bool {
        self.ids.iter().any(|id| id & bit(index, self.keys) != 0)
    }

    /// The key at `index`, or null in the sets that leave it out.
    pub(crate) fn masked(&self, index: usize, key: Typed) -> Result<Typed> {
        if !self.omits(index) {
            return Ok(key);
        }
        Ok(Typed { expr: when(!self.is_omitted(index), key.expr).end()?, ..key })
    }

    fn is_omitted(&self, index: usize) -> Expr {
        (self.id().expr & lit(bit(index, self.keys))).not_eq(lit(0_i64))
    }

    fn grouping_id(&self) -> Typed {
        let all = (1_i64 << self.keys) - 1;
        let has_repeats = self.ids.iter().any(|id| *id > all);
        if has_repeats { Typed::new(self.id().expr & lit(all), DataType::Int64) } else { self.id() }
    }
}

fn bit(index: usize, keys: usize) -> i64 {
    1 << (keys - 1 - index)
}

impl Resolver<'_> {
    /// Takes `sets` as places in the keys resolved so far, and leaves one of each key.
    pub(crate) fn group_by_sets(&mut self, sets: &[Vec<usize>]) -> Result<()> {
        let written = std::mem::take(&mut self.keys);
        self.keys = written.iter().unique_by(|key| &key.value.expr).cloned().collect();
        let keys = self.keys.len();
        if keys > MAX_GROUPING_KEYS {
            return Err(Error::analysis(format!(
                "grouping sets are limited to {MAX_GROUPING_KEYS} different keys; put some in a struct"
            )));
        }
        if keys == 0 && sets.len() == 1 {
            return Ok(());
        }
        let bits = written.iter().filter_map(|key| self.key_index(key)).map(|at| bit(at, keys)).collect_vec();
        let mut ids = Vec::new();
        for set in sets {
            let mut id = set.iter().fold((1 << keys) - 1, |id, place| id & !bits[*place]);
            id += ids.iter().filter(|earlier| *earlier % (1 << keys) == id).map(|_| 1 << keys).sum::<i64>();
            ids.push(id);
        }
        // With the keys in its name, a checkpoint is not resumed after their bits have changed places.
        let name = format!("grouping_id({})", self.keys.iter().map(|key| &key.label.meaning).join(", "));
        self.sets = Some(GroupingSets { ids, field: self.context.fresh_field(&name), keys });
        Ok(())
    }

    fn key_index(&self, value: &Resolved) -> Option<usize> {
        self.keys.iter().position(|key| key.value.expr == value.value.expr)
    }

    /// A call of `grouping` or `grouping_id`.
    pub(super) fn grouping(&mut self, name: &str, arguments: &[Column]) -> Result<Resolved> {
        let arguments: Vec<Resolved> = arguments.iter().map(|it| self.resolve(it)).try_collect()?;
        let is_above =
            matches!(self.clause, Clause::Select | Clause::Having | Clause::Qualify | Clause::OrderBy);
        let Some(sets) = self.sets.as_ref().filter(|_| is_above) else {
            return Err(Error::analysis(format!("{name} stands only after ROLLUP, CUBE or GROUPING SETS")));
        };
        let places = arguments.iter().map(|argument| self.key_index(argument)).collect_vec();
        let value = match (name, places.as_slice()) {
            ("grouping", [Some(index)]) => {
                Typed::new(cast(sets.is_omitted(*index), DataType::Int8), DataType::Int8)
            }
            ("grouping", _) => return Err(Error::analysis("grouping takes one key of GROUP BY")),
            _ if places.is_empty() || places.iter().copied().eq((0..sets.keys).map(Some)) => {
                sets.grouping_id()
            }
            _ => {
                return Err(Error::analysis(
                    "grouping_id takes nothing, or all the keys of GROUP BY in order",
                ));
            }
        };
        let spell = |parts: &[&str]| format!("{name}({})", parts.join(", "));
        Ok(Resolved::new(value, Label::compose(arguments.iter().map(|it| &it.label), spell)))
    }
}
