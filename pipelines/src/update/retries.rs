//! Production mode: what may mend by itself is tried again, after a pause that doubles.

use std::time::{Duration, Instant};

use tailrace_engine::catalog::Caller;
use tailrace_engine::{Error, ErrorKind, Result};

use super::Run;
use crate::events::{EventKind, State};

const DEFAULT_RETRIES: u32 = 2;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A continuous flow that has run for so long has mended, and its next failure counts as the first.
const HEALTHY_TIME: Duration = Duration::from_secs(60);

pub(super) fn may_mend(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Storage | ErrorKind::External | ErrorKind::ConcurrentRun)
}

pub(super) fn pause_after(retries: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(retries)).min(LONGEST_PAUSE)
}

impl Run<'_> {
    /// Only work that is continuous may be tried for ever, since nothing waits for it.
    pub(super) fn with_retries(
        &self,
        index: usize,
        flow: Option<&str>,
        is_continuous: bool,
        work: impl Fn() -> Result<()> + Sync,
    ) -> Result<()> {
        let default = if is_continuous { u32::MAX } else { DEFAULT_RETRIES };
        let node = self.node(index);
        let own = node.flows.iter().find(|it| Some(it.name.as_str()) == flow).and_then(|it| it.scope.retries);
        let allowed =
            if self.update.is_production { own.or(node.scope.retries).unwrap_or(default) } else { 0 };
        let mut retries = 0;
        loop {
            let (began, outcome) = (Instant::now(), Caller::with_deep_stack(&work));
            if is_continuous && began.elapsed() > HEALTHY_TIME {
                retries = 0;
            }
            match outcome {
                Err(error) if may_mend(&error) && retries < allowed => {
                    self.announce(index, flow, EventKind::State(State::Retrying(error)));
                }
                outcome => return outcome,
            }
            self.stopper.sleep(pause_after(retries))?;
            retries += 1;
        }
    }
}
