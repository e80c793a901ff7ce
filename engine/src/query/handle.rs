//! The handle of a streaming query.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;

use super::Progress;
use super::control::Control;
use crate::{Error, Result};

/// Watches and steers a query that runs on threads of its own. Cheap to clone.
///
/// Dropping it does not stop the query: [`Session::active_queries`](crate::Session::active_queries) gives another.
#[derive(Clone)]
pub struct StreamingQuery {
    pub(super) identity: Arc<Identity>,
    pub(super) control: Arc<Control>,
}

pub(super) struct Identity {
    pub(super) id: Uuid,
    pub(super) run_id: Uuid,
    pub(super) name: Option<String>,
    pub(super) explanation: String,
}

/// What a query is doing now. It serialises to Spark's JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// In words, such as `Waiting for data to arrive`.
    pub message: String,
    /// Whether it is processing new data.
    pub is_data_available: bool,
    /// Whether it is working rather than waiting.
    pub is_trigger_active: bool,
}

impl Status {
    pub(super) fn idle(message: &str) -> Self {
        Self { message: message.into(), is_data_available: false, is_trigger_active: false }
    }

    pub(super) fn active(message: &str, is_data_available: bool) -> Self {
        Self { message: message.into(), is_data_available, is_trigger_active: true }
    }
}

impl StreamingQuery {
    /// Its id, which is the same for every run on one checkpoint.
    pub fn id(&self) -> Uuid {
        self.identity.id
    }

    /// The id of this run.
    pub fn run_id(&self) -> Uuid {
        self.identity.run_id
    }

    /// Its name, if it was given one.
    pub fn name(&self) -> Option<&str> {
        self.identity.name.as_deref()
    }

    /// Its operators, as text for people.
    pub fn explain(&self) -> &str {
        &self.identity.explanation
    }

    /// Whether it is still running.
    pub fn is_active(&self) -> bool {
        self.control.outcome().is_none()
    }

    /// What it is doing now.
    pub fn status(&self) -> Status {
        self.control.status()
    }

    /// The report of this run's latest batch.
    pub fn last_progress(&self) -> Option<Progress> {
        self.control.recent(1).pop()
    }

    /// The reports of this run's latest batches, oldest first. By default 100 are kept.
    pub fn recent_progress(&self) -> Vec<Progress> {
        self.control.recent(usize::MAX)
    }

    /// The error that ended it, if one did.
    pub fn exception(&self) -> Option<Error> {
        self.control.outcome()?.err()
    }

    /// Waits until it ends, and gives the error that ended it, if one did.
    pub fn await_termination(&self) -> Result<()> {
        self.control.wait_for_end(None).map(drop)
    }

    /// As [`await_termination`](Self::await_termination), but gives `false` if it is still running after `timeout`.
    pub fn await_termination_for(&self, timeout: Duration) -> Result<bool> {
        self.control.wait_for_end(Some(timeout))
    }

    /// As [`await_termination`](Self::await_termination), but without blocking a thread. It works on any executor.
    pub async fn terminated(&self) -> Result<()> {
        self.control.ended().await
    }

    /// Waits until it has committed all the data that had arrived before the call, and finds no more, or has ended.
    ///
    /// On an input that never pauses, it waits for ever.
    pub fn process_all_available(&self) -> Result<()> {
        self.control.drain()
    }

    /// Stops it, and waits until it has stopped. A batch in mid-run is abandoned, and runs again after a restart.
    ///
    /// If it had already failed, this gives that error.
    /// From the query's own listener or `foreach_batch` function, it does not wait.
    pub fn stop(&self) -> Result<()> {
        self.control.request_stop();
        if self.control.is_own_thread() { Ok(()) } else { self.await_termination() }
    }

    /// Tells it to stop, and does not wait.
    #[doc(hidden)]
    pub fn request_stop(&self) {
        self.control.request_stop();
    }

    pub(super) fn control(&self) -> &Control {
        &self.control
    }
}

impl fmt::Debug for StreamingQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamingQuery")
            .field("id", &self.id())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
