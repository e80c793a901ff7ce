//! Resolves `window()` and `session_window()`.

use super::calls::Parts;
use super::found::SessionWindow;
use super::{Clause, Resolved, Resolver, TimeWindow, Typed};
use crate::library::sessions::SESSION_WINDOW;
use crate::library::{Build, Call};
use crate::{Error, Result};

impl Resolver<'_> {
    pub(super) fn time_window(&mut self, parts: &Parts) -> Result<Resolved> {
        let Build::TimeWindow(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not a time window", parts.name)));
        };
        if matches!(self.clause, Clause::Row(_)) {
            let clause = self.clause.name();
            return Err(Error::unsupported(format!(
                "window() is not supported in {clause}; select it first"
            )));
        }
        let (call, _) = self.within(Clause::Row("window()"), |resolver| resolver.arguments(parts))?;
        let (time, spec) = build(call)?;
        let fresh = || TimeWindow { time: time.clone(), spec, field: self.context.fresh_field("window") };
        let window = self.found.time_window.get_or_insert_with(fresh);
        if window.time.expr != time.expr || window.spec != spec {
            return Err(Error::analysis(
                "one SELECT can use only one time window; put the other in a subquery",
            ));
        }
        Ok(window.column())
    }

    pub(super) fn session_window(
        &mut self,
        parts: &Parts,
        build: fn(Call) -> Result<Typed>,
    ) -> Result<Resolved> {
        if matches!(self.clause, Clause::Row(_) | Clause::Aggregate) {
            let clause = self.clause.name();
            return Err(Error::analysis(format!("session_window() cannot stand in {clause}; group by it")));
        }
        let (call, _) = self.within(Clause::Row("session_window()"), |resolver| resolver.arguments(parts))?;
        let own_window = build(call)?;
        let session = self.found.session_window.get_or_insert_with(|| SessionWindow {
            own_window: own_window.clone(),
            field: self.context.fresh_field(SESSION_WINDOW),
        });
        if session.own_window.expr != own_window.expr {
            return Err(Error::analysis(
                "one SELECT can use only one session window; put the other in a subquery",
            ));
        }
        Ok(session.column())
    }
}
