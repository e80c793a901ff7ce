//! `GROUP BY`, with `ROLLUP`, `CUBE` and `GROUPING SETS` spelled out as lists of sets.

use itertools::Itertools;

use super::Parser;
use super::expression::as_key;
use crate::column::Column;
use crate::limits::{MAX_GROUPING_SETS, MAX_WRITTEN_KEYS};
use crate::relation::Grouping;
use crate::{Error, Result};

/// Places in the list of all the keys that the clause has.
type Set = Vec<usize>;

const SET_MAKERS: &[&str] = &["ROLLUP (", "CUBE (", "GROUPING SETS ("];

impl Parser<'_> {
    pub(super) fn grouping(&mut self) -> Result<Grouping> {
        if self.eat("ALL") {
            return Ok(Grouping::All);
        }
        let (mut keys, mut plain, mut product) = (Vec::new(), Set::new(), None);
        self.list(|parser| {
            if parser.sees_any(SET_MAKERS) {
                let (earlier, sets) = (product.take().unwrap_or(vec![Set::new()]), parser.sets(&mut keys)?);
                let pairs = earlier.iter().cartesian_product(&sets);
                product = Some(parser.bounded(pairs.map(|(left, right)| [&left[..], right].concat()))?);
            } else {
                plain.push(keys.len());
                keys.push(parser.key()?);
            }
            Ok(())
        })?;
        self.check_key_count(&keys, product.is_some() || self.sees_any(&["WITH", "GROUPING SETS"]))?;
        let each_key = || plain.iter().map(|key| vec![*key]).collect_vec();
        let sets = match product {
            Some(sets) => sets.iter().map(|set| [&plain[..], set].concat()).collect(),
            None if self.eat("WITH ROLLUP") => self.rollup(&each_key())?,
            None if self.eat("WITH CUBE") => self.cube(&each_key())?,
            None if self.sees("GROUPING SETS") => self.sets(&mut keys)?,
            None => return Ok(Grouping::Keys(keys)),
        };
        Ok(Grouping::Sets { keys, sets })
    }

    /// The sets that one element stands for. Its keys are added to `keys`.
    fn sets(&mut self, keys: &mut Vec<Column>) -> Result<Vec<Set>> {
        let Some(maker) = self.eat_any(SET_MAKERS) else { return Ok(vec![self.key_set(keys)?]) };
        let mut sets = Vec::new();
        self.list(|parser| {
            let more = match maker {
                "GROUPING SETS (" => parser.nested(|parser| parser.sets(keys))?,
                _ => vec![parser.key_set(keys)?],
            };
            sets = parser.bounded(std::mem::take(&mut sets).into_iter().chain(more))?;
            Ok(())
        })?;
        self.expect(")")?;
        match maker {
            "ROLLUP (" => self.rollup(&sets),
            "CUBE (" => self.cube(&sets),
            _ => Ok(sets),
        }
    }

    /// `a`, `(a, b)` or `()`.
    fn key_set(&mut self, keys: &mut Vec<Column>) -> Result<Set> {
        let first = keys.len();
        if !self.eat("( )") {
            let members = if self.sees("(") { self.row()? } else { vec![self.expression()?] };
            keys.extend(members.into_iter().map(as_key));
        }
        self.check_key_count(keys, true)?;
        Ok((first..keys.len()).collect())
    }

    fn rollup(&self, parts: &[Set]) -> Result<Vec<Set>> {
        self.bounded((0..=parts.len()).rev().map(|length| parts[..length].concat()))
    }

    fn cube(&self, parts: &[Set]) -> Result<Vec<Set>> {
        self.bounded(parts.iter().powerset().map(|chosen| chosen.into_iter().flatten().copied().collect()))
    }

    fn bounded(&self, sets: impl Iterator<Item = Set>) -> Result<Vec<Set>> {
        let sets = sets.take(MAX_GROUPING_SETS + 1).collect_vec();
        if sets.len() > MAX_GROUPING_SETS {
            return Err(self.too_many(MAX_GROUPING_SETS, "grouping sets"));
        }
        Ok(sets)
    }

    fn check_key_count(&self, keys: &[Column], has_sets: bool) -> Result<()> {
        if has_sets && keys.len() > MAX_WRITTEN_KEYS {
            return Err(self.too_many(MAX_WRITTEN_KEYS, "keys in its grouping sets"));
        }
        Ok(())
    }

    fn too_many(&self, limit: usize, what: &str) -> Error {
        let message =
            format!("GROUP BY is past the limit of {limit} {what}; list only the sets that you need");
        self.peek().position.locate(Error::analysis(message))
    }
}
