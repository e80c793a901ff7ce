//! Pipelines, and the streaming tables and materialized views that stand alone.

mod cdc;
mod changed;
mod faults;
mod incremental;
mod running;
mod standalone;

use std::sync::{Arc, Mutex};

use tailrace::Result;
use tailrace::pipeline::{Event, EventKind, Pipeline, Technique, Update};

use super::catalog::Warehouse;

/// The events of an update, and how it ended.
struct Ran {
    events: Vec<Event>,
    outcome: Result<()>,
}

impl Warehouse {
    /// `${here}` in its SQL is the scratch folder.
    fn pipeline(&self, sql: &str) -> Pipeline {
        Pipeline::new("test").parameter("here", self.scratch.path("").display()).sql(sql)
    }

    fn update(&self, pipeline: &Pipeline, update: Update) -> Ran {
        let events = Arc::new(Mutex::new(Vec::new()));
        let heard = Arc::clone(&events);
        let outcome = pipeline.run(
            &self.admin.session,
            &update.on_event(move |event| heard.lock().unwrap().push(event.clone())),
        );
        Ran { events: std::mem::take(&mut events.lock().unwrap()), outcome }
    }

    #[track_caller]
    fn refresh(&self, pipeline: &Pipeline) -> Ran {
        let ran = self.update(pipeline, Update::default());
        ran.outcome.clone().unwrap();
        ran
    }
}

impl Ran {
    #[track_caller]
    fn planned(&self, dataset: &str) -> (Technique, &str) {
        let mut own = self.events.iter().filter(|event| event.dataset.as_deref() == Some(dataset));
        own.find_map(|event| match &event.kind {
            EventKind::Planned { technique, reason, .. } => Some((*technique, reason.as_str())),
            _ => None,
        })
        .unwrap()
    }

    #[track_caller]
    fn failed(&self, words: &[&str]) {
        let error = self.outcome.clone().unwrap_err().to_string();
        words.iter().for_each(|words| assert!(error.contains(words), "no '{words}' in: {error}"));
    }

    fn said(&self, words: &str) -> usize {
        self.events.iter().filter(|event| event.to_string().contains(words)).count()
    }
}
