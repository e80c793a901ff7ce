//! The parts of expressions that need a plan node of their own.

use datafusion::logical_expr::Expr;

use super::{Label, Resolved, Typed};
use crate::column::Column;
use crate::library::sessions::SESSION_WINDOW;
use crate::plan::{WindowSpec, window_type};

/// What the expressions resolved so far need below them in the plan, bottom first.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) time_window: Option<TimeWindow>,
    pub(crate) session_window: Option<SessionWindow>,
    pub(crate) aggregates: Vec<Computed>,
    pub(crate) analytics: Vec<Computed>,
    pub(crate) generators: Vec<Generator>,
    /// The number of each call of a random function, so that one call resolved twice is still one.
    pub(super) sites: Vec<(Column, u32)>,
}

/// An expression, and the field that will hold its result.
pub(crate) struct Computed {
    pub(crate) expr: Expr,
    pub(crate) field: String,
}

pub(crate) struct TimeWindow {
    pub(crate) time: Typed,
    pub(crate) spec: WindowSpec,
    pub(crate) field: String,
}

impl TimeWindow {
    pub(super) fn column(&self) -> Resolved {
        let value = Typed::column(&self.field, window_type(&self.time.data_type));
        Resolved::new(value, Label::new("window")).named("window")
    }
}

pub(crate) struct SessionWindow {
    /// The session that a row would make on its own.
    pub(crate) own_window: Typed,
    pub(crate) field: String,
}

impl SessionWindow {
    pub(crate) fn column(&self) -> Resolved {
        let value = Typed::column(&self.field, self.own_window.data_type.clone());
        Resolved::new(value, Label::new(SESSION_WINDOW)).named(SESSION_WINDOW)
    }
}

/// A list whose elements become rows.
pub(crate) struct Generator {
    pub(crate) list: Computed,
    pub(crate) outer: bool,
}

/// The field for `expr`, which is computed only once however often it is written.
pub(super) fn register(
    known: &mut Vec<Computed>,
    expr: Expr,
    fresh_field: impl FnOnce() -> String,
) -> String {
    if let Some(same) = known.iter().find(|computed| computed.expr == expr) {
        return same.field.clone();
    }
    let field = fresh_field();
    known.push(Computed { expr, field: field.clone() });
    field
}
