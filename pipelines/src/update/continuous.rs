//! Continuous mode: once an update has caught up, every flow and view goes on at its own interval.

use std::thread;
use std::time::Duration;

use tailrace_engine::Result;
use tailrace_sql::pipeline::Purpose;

use super::{Run, setback};
use crate::events::EventKind;

/// Databricks' intervals.
const STREAM_INTERVAL: Duration = Duration::from_secs(5);
const VIEW_INTERVAL: Duration = Duration::from_secs(60);

impl Run<'_> {
    pub(super) fn is_caught_up(&self) -> bool {
        self.caught_up.get().is_some()
    }

    /// Returns when it is stopped, or when nothing is left to run.
    pub(super) fn go_on(&self) {
        self.caught_up.get_or_init(|| ());
        let (at_once, behind) = (self.stream_count(), self.setbacks.lock().clone());
        thread::scope(|scope| {
            for index in self.chosen().filter(|index| !behind.contains_key(index)) {
                let node = self.node(index);
                let interval = move |flow: usize, default| {
                    node.interval.or(node.flows[flow].scope.interval).unwrap_or(default)
                };
                if node.purpose() == Some(Purpose::View) {
                    let refresh = move || self.refresh_view(index, false);
                    scope.spawn(move || self.repeat(index, interval(0, VIEW_INTERVAL), refresh));
                    continue;
                }
                for flow in (0..node.flows.len())
                    .filter(|flow| node.purpose().is_some() && !node.flows[*flow].is_once)
                {
                    let interval = Some(interval(flow, STREAM_INTERVAL));
                    scope.spawn(move || self.ended(index, self.run_flow(index, flow, at_once, interval)));
                }
                if node.changes().is_some() {
                    scope.spawn(move || {
                        self.repeat(index, interval(0, STREAM_INTERVAL), || self.finish(index))
                    });
                }
            }
        });
    }

    fn repeat(&self, index: usize, interval: Duration, work: impl Fn() -> Result<()> + Sync) {
        // With no pause at all, an idle view would keep a core busy.
        let once = || {
            self.stopper
                .sleep(interval.max(Duration::from_millis(50)))
                .and_then(|()| self.with_retries(index, None, &work))
        };
        self.ended(index, std::iter::repeat_with(once).collect());
    }

    /// In development mode, a failure ends the whole update.
    fn ended(&self, index: usize, outcome: Result<()>) {
        if let Err(error) = &outcome {
            self.announce(index, None, EventKind::State(setback(error.clone())));
        }
        self.note(index, outcome);
        if !self.update.is_production {
            self.stopper.stop();
        }
    }
}
