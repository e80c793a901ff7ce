//! Stopping an update.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tailrace_engine::{Error, ErrorKind, Result, StreamingQuery};

/// Stops an [`Update`](crate::Update). A batch in mid-run is abandoned, and runs again in the next one.
#[derive(Clone, Debug, Default)]
pub struct Stopper(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    watched: Mutex<Watched>,
    has_stopped: Condvar,
}

#[derive(Debug, Default)]
struct Watched {
    is_stopped: bool,
    queries: Vec<StreamingQuery>,
    children: Vec<Weak<Shared>>,
}

impl Stopper {
    /// Tells it to stop, now and whenever it is run again. It does not wait.
    pub fn stop(&self) {
        let stopped = Watched { is_stopped: true, ..Watched::default() };
        let Watched { queries, children, .. } = std::mem::replace(&mut *self.0.watched.lock(), stopped);
        self.0.has_stopped.notify_all();
        queries.iter().for_each(StreamingQuery::request_stop);
        children.iter().filter_map(Weak::upgrade).for_each(|child| Self(child).stop());
    }

    /// One that stops with this one, and can also be stopped alone.
    pub(crate) fn child(&self) -> Self {
        let (child, mut watched) = (Self::default(), self.0.watched.lock());
        child.0.watched.lock().is_stopped = watched.is_stopped;
        watched.children.retain(|child| child.strong_count() > 0);
        watched.children.push(Arc::downgrade(&child.0));
        child
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.watched.lock().is_stopped {
            Err(Error::new(ErrorKind::Stopped, "the update was stopped"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        self.0.has_stopped.wait_while_for(&mut self.0.watched.lock(), |watched| !watched.is_stopped, time);
        self.check()
    }

    /// Waits for the query's end.
    pub(crate) fn watch(&self, query: &StreamingQuery) -> Result<()> {
        {
            let mut watched = self.0.watched.lock();
            watched.queries.retain(StreamingQuery::is_active);
            if watched.is_stopped { query.request_stop() } else { watched.queries.push(query.clone()) }
        }
        query.await_termination().and_then(|()| self.check())
    }
}
