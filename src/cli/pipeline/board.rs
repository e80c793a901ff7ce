//! What a person sees of an update: a line for each dataset, redrawn as it goes, and once more at its end.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use itertools::Itertools;
use tailrace::pipeline::{Event, EventKind, Outline, State, Tally, Technique};

use crate::cli::report::aligned;

/// A burst of events is drawn only in part, so the last of them needs a later redraw.
const REDRAW_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Board {
    bar: Option<ProgressBar>,
    began: Instant,
    lines: Vec<Line>,
    end: &'static str,
}

struct Line {
    dataset: Outline,
    state: &'static str,
    technique: Option<Technique>,
    written: u64,
    dropped: u64,
    /// The failures of each expectation that has had some.
    failures: Vec<(String, u64)>,
}

impl Board {
    pub(super) fn new(bar: Option<ProgressBar>) -> Self {
        if let Some((bar, style)) = bar.as_ref().zip(ProgressStyle::with_template("{msg}").ok()) {
            bar.set_style(style);
            // This target draws nothing unless it is a terminal.
            bar.set_draw_target(ProgressDrawTarget::stderr());
            bar.enable_steady_tick(REDRAW_PAUSE);
        }
        Self { bar, began: Instant::now(), lines: Vec::new(), end: "failed" }
    }

    pub(super) fn add(&mut self, event: &Event) {
        let line = self.lines.iter_mut().find(|line| Some(&line.dataset.name) == event.dataset.as_ref());
        match (&event.kind, line) {
            (EventKind::Datasets(datasets), _) => {
                self.lines = datasets.iter().cloned().map(Line::new).collect()
            }
            (EventKind::State(state), None) => self.end = word(state),
            (_, Some(line)) => line.add(event),
            _ => {}
        }
        self.bar.iter().filter(|bar| !bar.is_hidden()).for_each(|bar| bar.set_message(self.table()));
    }

    /// Takes the live one away, and gives the last, unless the update never began.
    pub(super) fn finish(&self) -> Option<String> {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        let (table, seconds) = (self.table(), self.began.elapsed().as_secs_f64());
        match self.lines.len() {
            0 => (self.end != "failed").then(|| "No dataset was to be refreshed.".to_owned()),
            _ => Some(format!("{table}\nThe update {} after {seconds:.2} s.", self.end)),
        }
    }

    fn table(&self) -> String {
        aligned(["Dataset", "Reads", "State", "Rows", "Quality"], self.lines.iter().map(Line::cells))
    }
}

impl Line {
    fn new(dataset: Outline) -> Self {
        Self { dataset, state: "waiting", technique: None, written: 0, dropped: 0, failures: Vec::new() }
    }

    fn add(&mut self, event: &Event) {
        match &event.kind {
            // One flow's end is not the dataset's.
            EventKind::State(State::Completed) if event.flow.is_some() => {}
            EventKind::State(state) => self.state = word(state),
            EventKind::Planned { technique, .. } => self.technique = Some(*technique),
            EventKind::Rows(quality) => {
                (self.written, self.dropped) =
                    (self.written + quality.rows_written, self.dropped + quality.rows_dropped);
                for Tally { name, failed, .. } in quality.expectations.iter().filter(|tally| tally.failed > 0)
                {
                    match self.failures.iter_mut().find(|(known, _)| known == name) {
                        Some((_, count)) => *count += failed,
                        None => self.failures.push((name.clone(), *failed)),
                    }
                }
            }
            _ => {}
        }
    }

    fn cells(&self) -> [String; 5] {
        let how = match self.technique {
            Some(Technique::NoOp) => ", unchanged",
            Some(Technique::Incremental) => ", incremental",
            Some(_) => ", recomputed",
            None => "",
        };
        let failures =
            self.failures.iter().map(|(name, count)| format!("{name}: {} failed", HumanCount(*count)));
        let dropped = (self.dropped > 0).then(|| format!("{} dropped", HumanCount(self.dropped)));
        let Outline { name, reads, sources, .. } = &self.dataset;
        let (reads, quality) =
            (reads.iter().chain(sources).join(", "), dropped.into_iter().chain(failures).join("; "));
        [name.clone(), reads, format!("{}{how}", self.state), HumanCount(self.written).to_string(), quality]
    }
}

fn word(state: &State) -> &'static str {
    match state {
        State::Running => "running",
        State::Retrying(_) => "retrying",
        State::Completed => "completed",
        State::Skipped(_) => "skipped",
        State::Stopped => "stopped",
        _ => "failed",
    }
}
