//! `AUTO CDC`. Flows append their events to a table of their own, and the target is a materialized view of that.
//!
//! So the target depends only on which events there are, and not on their order, their batches or their flows.

use itertools::Itertools;
use tailrace_engine::{DataFrame, Error, Result};
use tailrace_sql::Column;
use tailrace_sql::catalog::Structure;
use tailrace_sql::functions::{call, expr, lit, when};
use tailrace_sql::pipeline::{Changes, Selection};
use tailrace_sql::types::{length_rule, quote_name};

use crate::expectations::Judged;
use crate::graph::columns::{self, column};
use crate::graph::{Node, NodeFlow};

/// The columns that an event has besides the target's.
const SEQUENCE: &str = "__SEQUENCE";
const OPERATION: &str = "__OPERATION";
/// A hash of its values, which decides between events of one key, sequence and operation.
const TIE: &str = "__TIE";

/// Of events with one sequence, an upsert counts before a delete: a change feed gives both for a row that was rewritten.
const UPSERT: i32 = 0;
const DELETE: i32 = 1;
const TRUNCATE: i32 = 2;

pub(crate) fn check_flows(flows: &[NodeFlow]) -> Result<()> {
    let (applying, appending): (Vec<_>, Vec<_>) = flows.iter().partition(|flow| flow.changes.is_some());
    let all = || applying.iter().filter_map(|flow| flow.changes.as_ref());
    let lower = |keys: &[String]| keys.iter().map(|key| key.to_lowercase()).sorted().collect_vec();
    let problem = match (applying.first(), appending.first()) {
        (Some(applying), Some(appending)) => format!(
            "the flow `{}` applies changes to it, so it cannot also take the rows of `{}`; use AUTO CDC for both",
            applying.name, appending.name
        ),
        _ if !all().map(|it| (lower(&it.keys), &it.history, &it.ignores_nulls)).all_equal() => {
            "its flows differ in KEYS, SCD TYPE, TRACK HISTORY or IGNORE NULL UPDATES; give them the same"
                .to_owned()
        }
        _ if all().any(|it| it.keys.is_empty()) => "AUTO CDC needs at least one key".to_owned(),
        _ if all().any(|it| it.history.is_some() && it.truncate_when.is_some()) => {
            "APPLY AS TRUNCATE needs SCD TYPE 1".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(problem))
}

/// A flow's rows as events. The table's expectations are about those that insert or update.
pub(crate) fn events(node: &Node, changes: &Changes, rows: &DataFrame) -> Result<Judged> {
    let rows =
        changes.filter.iter().try_fold(rows.clone(), |rows, condition| rows.filter(expr(condition)))?;
    let (mut declared, given) = (node.table.structure.clone(), Structure::of(&rows.schema()));
    declared.columns.retain(|column| !column.sql_type.is_empty() && given.position(&column.name).is_ok());
    let rows = columns::fitted(node, &rows, &declared)?;
    let given = Structure::of(&rows.schema());
    let own = chosen(&changes.columns, &given)?;
    for key in &changes.keys {
        if !own.contains(&given.columns[given.position(key)?].name) {
            return Err(Error::invalid(format!("COLUMNS leaves out the key `{key}`; keep it")));
        }
    }
    let conditions = [(&changes.delete_when, DELETE), (&changes.truncate_when, TRUNCATE)];
    let operation = (conditions.iter().filter_map(|(condition, code)| Some((condition.as_ref()?, *code))))
        .fold(lit(UPSERT), |otherwise, (condition, code)| {
            when(expr(condition), lit(code)).otherwise(otherwise)
        });
    let values = expr(&spelled(own.iter().sorted().map(|name| quote_name(name))));
    let columns = own.iter().map(|name| column(name)).chain([
        expr(&changes.sequence).alias(SEQUENCE),
        operation.clone().alias(OPERATION),
        call("xxhash64", [values]).alias(TIE),
    ]);
    let is_upsert = |operation: Column| operation.eq(lit(UPSERT));
    let judged =
        Judged::selecting(&rows, columns.collect(), &node.expectations, Some(&!is_upsert(operation)))?;
    let sequenced = format!("({}) IS NOT NULL", changes.sequence);
    let mut judged = judged.requiring("SEQUENCE BY", &sequenced, column(SEQUENCE).is_not_null())?;
    let carried = carried(changes, &Structure::of(&rows.select(own.iter().map(|it| column(it)))?.schema()))?;
    for (name, condition) in rules(&node.table.structure, &given) {
        let resolves = |rows: Result<DataFrame>| rows.and_then(|rows| rows.filter(expr(&condition))).is_ok();
        // One about a column that only the target has is left to that, and so is one about a null that is to be filled.
        if resolves(Ok(judged.rows.clone())) {
            let needed = carried.iter().filter(|it| !resolves(judged.rows.drop([it.as_str()])));
            let exempt = needed.fold(!is_upsert(column(OPERATION)), |all, it| all.or(column(it).is_null()));
            judged = judged.requiring(&name, &condition, exempt.or(expr(&condition)))?;
        }
    }
    Ok(judged)
}

/// What the target would refuse, by name. Events are kept for good, so such a one must not get among them.
fn rules(target: &Structure, given: &Structure) -> Vec<(String, String)> {
    let is_text =
        |name: &&String| given.position(name).is_ok_and(|at| given.columns[at].sql_type == "STRING");
    let partitions = target.partition_by.iter().filter(is_text);
    let mut rules = Vec::from_iter(
        partitions.map(|name| ("PARTITIONED BY".to_owned(), format!("NOT {} <=> ''", quote_name(name)))),
    );
    for column in &target.columns {
        let name = quote_name(&column.name);
        rules.extend(column.is_required.then(|| ("NOT NULL".to_owned(), format!("{name} IS NOT NULL"))));
        rules.extend(length_rule(&column.name, &column.sql_type).map(|sql| (column.sql_type.clone(), sql)));
    }
    rules.extend(target.checks.clone());
    rules
}

/// The columns in which a null stands for the value before it.
fn carried(changes: &Changes, own: &Structure) -> Result<Vec<String>> {
    let Some(selection) = &changes.ignores_nulls else { return Ok(Vec::new()) };
    let keys = chosen(&Selection::Only(changes.keys.clone()), own)?;
    Ok(chosen(selection, own)?.into_iter().filter(|name| !keys.contains(name)).collect())
}

/// SQL for a text that differs whenever one of these values does.
fn spelled(mut values: impl Iterator<Item = String>) -> String {
    const TIME: &str = "yyyy-MM-dd HH:mm:ss.SSSSSS";
    let options = format!("'timestampFormat', '{TIME}', 'timestampNTZFormat', '{TIME}', 'timeZone', 'UTC'");
    format!("to_json(struct({}), map({options}))", values.join(", "))
}

/// The target's rows, from all the events.
pub(crate) fn target(changes: &Changes, events: &DataFrame) -> Result<DataFrame> {
    let mut own = Structure::of(&events.schema());
    own.columns.retain(|column| ![SEQUENCE, OPERATION, TIE].contains(&column.name.as_str()));
    let quoted = |names: &[String]| names.iter().map(|name| quote_name(name)).collect_vec();
    let (all, keys) =
        (chosen(&Selection::default(), &own)?, chosen(&Selection::Only(changes.keys.clone()), &own)?);
    let (list, by_key) = (quoted(&all).join(", "), format!("PARTITION BY {}", quoted(&keys).join(", ")));
    let in_order = format!("{by_key} ORDER BY {SEQUENCE}");

    let mut steps = vec![];
    if changes.history.is_none() {
        steps.push(format!(
            "FROM change_events CROSS JOIN (SELECT max({SEQUENCE}) AS __CLEARED FROM change_events WHERE {OPERATION} = {TRUNCATE})
             |> WHERE {OPERATION} <> {TRUNCATE} AND (__CLEARED IS NULL OR {SEQUENCE} > __CLEARED)"
        ));
    } else {
        steps.push(format!("FROM change_events |> WHERE {OPERATION} <> {TRUNCATE}"));
    }
    let first_of = |window: String| {
        format!("EXTEND row_number() OVER ({window}, {TIE}) AS __RANK |> WHERE __RANK = 1 |> DROP __RANK")
    };
    if changes.history.is_some() || changes.ignores_nulls.is_some() {
        steps.push(first_of(format!("{by_key}, {SEQUENCE} ORDER BY {OPERATION}")));
    }
    if changes.ignores_nulls.is_some() {
        // Nothing is carried past a delete.
        let carried = carried(changes, &own)?;
        let value = |name: &String| match (quote_name(name), carried.contains(name)) {
            (name, false) => name,
            (name, true) => format!(
                "last_value(IF({OPERATION} = {UPSERT}, {name}, NULL), true) \
                 OVER ({by_key}, __LIFE ORDER BY {SEQUENCE} {SO_FAR}) AS {name}"
            ),
        };
        steps.push(format!("EXTEND sum({OPERATION}) OVER ({in_order} {SO_FAR}) AS __LIFE"));
        steps.push(format!("SELECT {}, {SEQUENCE}, {OPERATION}, {TIE}", all.iter().map(value).join(", ")));
    }
    match &changes.history {
        None => steps.extend([
            first_of(format!("{by_key} ORDER BY {SEQUENCE} DESC, {OPERATION}")),
            format!("WHERE {OPERATION} = {UPSERT} |> SELECT {list}"),
        ]),
        Some(tracked) => steps.extend(versions(&quoted(&chosen(tracked, &own)?), &in_order, &list)),
    }
    let session = events.session().caller().fork();
    session.caller().frame(events.clone().into_relation()).create_or_replace_temp_view("change_events");
    session.sql(&steps.join("\n|> "))
}

const SO_FAR: &str = "ROWS UNBOUNDED PRECEDING";

/// A version runs from an event that changes something tracked to the next such, and has the values of its last event.
fn versions(tracked: &[String], in_order: &str, list: &str) -> [String; 6] {
    let state = spelled(tracked.iter().cloned().chain([OPERATION.to_owned()]));
    [
        format!("EXTEND {state} AS __STATE"),
        format!("EXTEND NOT __STATE <=> lag(__STATE) OVER ({in_order}) AS __OPENS"),
        format!(
            "EXTEND last_value(IF(__OPENS, {SEQUENCE}, NULL), true) OVER ({in_order} {SO_FAR}) AS __START_AT"
        ),
        format!(
            "EXTEND lead({SEQUENCE}) OVER ({in_order}) AS __END_AT, lead(__OPENS) OVER ({in_order}) AS __CLOSES"
        ),
        format!("WHERE {OPERATION} = {UPSERT} AND coalesce(__CLOSES, true)"),
        format!("SELECT {list}, __START_AT, __END_AT"),
    ]
}

/// The names as `given` spells them.
fn chosen(selection: &Selection, given: &Structure) -> Result<Vec<String>> {
    let (Selection::Only(names) | Selection::AllBut(names)) = selection;
    let named = names.iter().map(|name| given.position(name)).collect::<Result<Vec<_>, _>>()?;
    let places = match selection {
        Selection::Only(_) => named.into_iter().unique().collect_vec(),
        Selection::AllBut(_) => (0..given.columns.len()).filter(|place| !named.contains(place)).collect(),
    };
    Ok(places.into_iter().map(|place| given.columns[place].name.clone()).collect())
}
