//! `min_by` and `max_by` with a count. The state is the list of the best values so far, each with its key.

use std::sync::Arc;

use super::collect::{Collector, Intake};
use super::fold::Definition;
use super::pick::{self, Preference};
use super::{Aggregation, settle};
use crate::library::Call;
use crate::library::lists::{Lists, sort_keys};
use crate::{Error, Result, types};

const MAX_COUNT: i64 = 100_000;

pub(super) fn by_key(call: Call, preference: Preference) -> Result<Aggregation> {
    let Some(count) = call.arguments.get(2) else { return pick::by_key(call, preference) };
    let Some(count @ 1..=MAX_COUNT) = count.constant_integer()? else {
        return Err(Error::analysis(format!(
            "argument 3 of {} must be a constant from 1 to {MAX_COUNT}",
            call.name
        )));
    };
    let (value, key) = (call.type_of(0), call.arguments[1].clone().comparable()?.data_type);
    let collector = Collector {
        intake: Intake::Arguments { required: 1 },
        shrink: Some(Arc::new(move |lists| best(&lists, count as usize, preference))),
        ..Collector::new(types::struct_of([("value", value.clone()), ("key", key)]), |lists| {
            let nulls = Some(lists.offsets.lengths().map(|length| length > 0).collect());
            Lists { elements: lists.field(0)?, nulls, ..lists }.into_array()
        })
    };
    Definition { depends_on_row_order: true, ..collector.define(types::list_of(value)) }
        .apply(settle(call, 2, count))
}

/// The first `count` of each list. Of equal keys, the earlier comes first.
fn best(lists: &Lists, count: usize, preference: Preference) -> Result<Lists> {
    let keys = sort_keys(&lists.field(1)?)?;
    Lists::gather(&lists.elements, lists.rows(), |row, picks| {
        let mut order: Vec<usize> = lists.range(row).unwrap_or_default().collect();
        order.sort_by(|a, b| match preference {
            Preference::Largest => keys.row(*b).cmp(&keys.row(*a)),
            _ => keys.row(*a).cmp(&keys.row(*b)),
        });
        picks.extend(order.into_iter().take(count).map(Some));
        Ok(Some(()))
    })
}
