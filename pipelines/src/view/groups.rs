//! Aggregates whose partial results take changes without the rows that made them: count, sum, avg, min and max.
//!
//! A group is read again only if it loses its extreme, or a value of a floating-point sum, which cannot be taken back
//! exactly.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, when};
use itertools::Itertools;
use tailrace_engine::datasets::Removal;
use tailrace_engine::{Error, Result};
use tailrace_sql::functions::expr;
use tailrace_sql::types::type_ddl;
use tailrace_sql::{Column, Relation};

use super::Refresh;
use super::keys::having_keys;
use super::parts::{self, Parts};
use super::step::Step;

/// Up to this, a decimal sum over its count has so many digits to spare that it rounds as `avg` does.
const MAX_MEAN_PRECISION: u8 = 12;

#[derive(Clone)]
pub(super) struct Groups {
    pub(super) input: LogicalPlan,
    keys: Vec<Expr>,
    measures: Vec<Measure>,
}

#[derive(Clone)]
struct Measure {
    function: Function,
    argument: Expr,
    is_floating: bool,
    result_type: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
}

impl Measure {
    fn of(call: &Expr, input: &LogicalPlan) -> Option<Self> {
        let Expr::AggregateFunction(aggregate) = call.clone().unalias() else { return None };
        let (params, name) = (aggregate.params, aggregate.func.name());
        let argument = params.args.iter().all_equal_value().ok()?.clone();
        let is_mean = matches!(name, "avg" | "mean");
        let argument = integers_of(&argument, input).filter(|_| is_mean).unwrap_or(argument);
        let data_type = argument.get_type(input.schema()).ok()?;
        let function = match (name, &data_type) {
            _ if params.distinct || !params.order_by.is_empty() => return None,
            ("count", _) => Function::Count,
            ("min", _) => Function::Min,
            ("max", _) => Function::Max,
            ("sum", _) if data_type.is_numeric() => Function::Sum,
            (_, DataType::Decimal128(..=MAX_MEAN_PRECISION, _) | DataType::Float64) if is_mean => {
                Function::Mean
            }
            _ if is_mean && data_type.is_integer() => Function::Mean,
            _ => return None,
        };
        let argument =
            params.filter.into_iter().try_fold(argument, |value, filter| when(*filter, value).end().ok())?;
        let result_type = type_ddl(&call.get_type(input.schema()).ok()?);
        Some(Self { function, argument, is_floating: data_type.is_floating(), result_type })
    }
}

/// The integers that this only casts to `DOUBLE`, as `avg` does. A sum of those themselves can be taken back.
fn integers_of(value: &Expr, input: &LogicalPlan) -> Option<Expr> {
    let Expr::ScalarFunction(call) = value else { return None };
    let inner = call.args.first().filter(|_| call.name() == "cast<DOUBLE>")?;
    inner.get_type(input.schema()).ok()?.is_integer().then(|| inner.clone())
}

fn exprs(texts: impl IntoIterator<Item = String>) -> Vec<Column> {
    texts.into_iter().map(|text| expr(&text)).collect()
}

impl Groups {
    pub(super) fn of(aggregate: &Aggregate) -> Option<Self> {
        let measures = aggregate
            .aggr_expr
            .iter()
            .map(|call| Measure::of(call, &aggregate.input))
            .collect::<Option<_>>()?;
        let keys = aggregate.group_expr.iter().map(|key| key.clone().unalias()).collect();
        Some(Self { input: LogicalPlan::clone(&aggregate.input), keys, measures })
    }

    fn key_names(&self) -> Vec<String> {
        (0..self.keys.len()).map(|index| format!("_key{index}")).collect()
    }

    /// A row for each group of `rows`: its keys, its number of rows, and each measure's count and value.
    pub(super) fn partial(&self, refresh: &Refresh<'_>, rows: LogicalPlan) -> Result<Relation> {
        let mut columns = self.key_names().into_iter().zip(self.keys.clone()).collect_vec();
        let mut totals = vec!["count(1) AS _rows".to_owned()];
        for (index, Measure { function, argument, .. }) in self.measures.iter().enumerate() {
            columns.push((format!("_argument{index}"), argument.clone()));
            let total = |name: &str, column: &str| format!("{name}(_argument{index}) AS {column}{index}");
            totals.extend(match function {
                Function::Count => vec![total("count", "_count")],
                Function::Sum | Function::Mean => vec![total("count", "_count"), total("sum", "_value")],
                Function::Min => vec![total("min", "_value")],
                Function::Max => vec![total("max", "_value")],
            });
        }
        Ok(refresh.rows.rearranged(rows, columns)?.aggregate(exprs(self.key_names()), exprs(totals))?)
    }

    /// The aggregate's own columns, from the partial results.
    pub(super) fn results(&self, partial: &Relation) -> Result<Relation> {
        let result = |(index, Measure { function, result_type, .. }): (usize, &Measure)| match function {
            Function::Count => format!("_count{index} AS _result{index}"),
            Function::Mean => {
                format!("CAST(_value{index} / nullif(_count{index}, 0) AS {result_type}) AS _result{index}")
            }
            _ => format!("_value{index} AS _result{index}"),
        };
        Ok(partial.select(exprs(
            self.key_names().into_iter().chain(self.measures.iter().enumerate().map(result)),
        ))?)
    }

    /// `changed_bytes` is the size of what `parts` read of the inputs' changes.
    pub(super) fn changes(
        &self,
        refresh: &Refresh<'_>,
        step: &Step,
        parts: &Parts,
        changed_bytes: u64,
    ) -> Result<(Removal, Option<Relation>)> {
        let signed = |rows: Relation, sign: i32| rows.with_column("_sign", expr(&sign.to_string()));
        let sides = [(&parts.added, 1), (&parts.removed, -1)]
            .into_iter()
            .filter_map(|(rows, sign)| Some((rows.clone()?, sign)));
        let sides = sides.map(|(rows, sign)| Ok::<_, Error>(signed(self.partial(refresh, rows)?, sign)?));
        let Some(mut changes) = sides.reduce(|first, second| Ok(first?.union(&second?)?)).transpose()? else {
            return Ok((Removal::Every(Vec::new()), None));
        };
        let table = step.target.as_ref().ok_or_else(|| Error::invalid("it has no partial results"))?.rows();
        // Picking out the touched groups pays only if there is more of the groups than of the changes.
        let picks = !self.keys.is_empty() && table.stored_bytes()?.is_none_or(|bytes| bytes > changed_bytes);
        let mut stored = refresh.caller.session().read().from_table(table)?.into_relation();
        if picks {
            changes = refresh.held(changes)?;
            let keys = &parts::fields(stored.plan())[..self.keys.len()];
            stored = refresh.named(having_keys(stored.plan(), keys, &changes)?, &step.names)?;
        }

        let mut merged = changes
            .union(&signed(stored, 0)?)?
            .aggregate(exprs(self.key_names()), exprs(self.merges(step)?))?;
        if picks || parts.removed.is_some() {
            merged = refresh.held(merged)?;
        }
        let removal = match picks {
            true => Removal::Every(refresh.collect(merged.select_at(&(0..self.keys.len()).collect_vec())?)?),
            false => Removal::All(step.structure.clone()),
        };
        Ok((removal, Some(self.to_store(refresh, &merged, parts)?)))
    }

    /// The merged groups that still have rows. Those that merging has left in doubt are worked out again.
    fn to_store(&self, refresh: &Refresh<'_>, merged: &Relation, parts: &Parts) -> Result<Relation> {
        // With no keys there is always one group, even of no rows.
        let alive = merged.filter(expr(if self.keys.is_empty() { "true" } else { "_rows > 0" }))?;
        let rows = alive.filter(expr("NOT _is_stale"))?.drop_columns(&["_is_stale"])?;
        let stale = alive.filter(expr("_is_stale"))?;
        if parts.removed.is_none() || refresh.caller.frame(stale.clone()).count()? == 0 {
            return Ok(rows);
        }
        Ok(rows.union(&self.partial(refresh, having_keys(&self.input, &self.keys, &stale)?)?)?)
    }

    /// Over the stored, the added and the removed partial result of a group, whose `_sign` is 0, 1 and -1.
    fn merges(&self, step: &Step) -> Result<Vec<String>> {
        let net = |column: &str| format!("sum(IF(_sign < 0, -{column}, {column}))");
        let (mut merges, mut doubts) = (vec![format!("{} AS _rows", net("_rows"))], vec!["false".to_owned()]);
        for (index, Measure { function, is_floating, .. }) in self.measures.iter().enumerate() {
            let (count, value) = (format!("_count{index}"), format!("_value{index}"));
            if let Function::Min | Function::Max = function {
                let (best, reaches) = if *function == Function::Min { ("min", "<=") } else { ("max", ">=") };
                let of = |side: &str| format!("{best}({value}) FILTER (WHERE _sign {side} 0)");
                merges.push(format!("{} AS {value}", of(">=")));
                let (lost, stored, gained) = (of("<"), of("="), of(">"));
                doubts.push(format!(
                    "({lost} {reaches} {stored} AND NOT coalesce({gained} {reaches} {lost}, false))"
                ));
                continue;
            }
            merges.push(format!("{} AS {count}", net(&count)));
            if *function != Function::Count {
                let sql_type = &step.structure.columns[step.structure.position(&value)?].sql_type;
                merges.push(format!(
                    "CAST(IF({} = 0, NULL, {}) AS {sql_type}) AS {value}",
                    net(&count),
                    net(&value)
                ));
                doubts.extend(is_floating.then(|| format!("any(_sign < 0 AND {count} > 0)")));
            }
        }
        merges.push(format!("coalesce({}, false) AS _is_stale", doubts.join(" OR ")));
        Ok(merges)
    }
}
