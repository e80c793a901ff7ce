//! The conformance checks pass on the built-in connectors, and fail on a connector that breaks any one rule.

mod sinks;
pub(super) mod sources;

use std::sync::Arc;

use tailrace::Result;
use tailrace::connector::Format;

pub(super) fn built_in(name: &str) -> Arc<dyn Format> {
    tailrace_connectors::formats().into_iter().find(|(known, _)| *known == name).unwrap().1
}

#[track_caller]
fn assert_breaks(outcome: Result<()>, rule: &str) {
    let message = outcome.map_or_else(|error| error.to_string(), |()| "the check passed".into());
    assert!(message.starts_with(&format!("the rule '{rule}' is broken")), "not '{rule}': {message}");
}
