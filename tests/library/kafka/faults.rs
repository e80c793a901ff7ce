//! The conformance checks and the fault sweep.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tailrace::connector::{Location, Options as OptionMap, Output, Resume, Run, Sink, SinkRequest, Staged};
use tailrace::testing::{SinkCheck, SourceCheck, Sweep};
use tailrace::{BatchId, OutputMode};

use super::*;
use crate::library::conformance::built_in;
use crate::library::conformance::sources::table_of;

#[test]
fn the_source_conforms_with_and_without_a_rate_limit() -> Result<()> {
    for limit in ["1", "100"] {
        let feed = Feed::new(2);
        let producer = feed.topic.producer(&[]);
        let add = |round: usize| {
            let records = [0, 1].map(|partition| feed.topic.record(partition).payload("v").timestamp(1000));
            Topic::send_with(&producer, records);
            let row = |partition| {
                format!("(NULL, X'76', '{}', {partition}, {round}, timestamp_seconds(1), 0)", feed.topic.name)
            };
            Ok(format!("{}, {}", row(0), row(1)))
        };
        let describe = |reader| feed.describe(reader, &[EARLIEST, ("maxOffsetsPerTrigger", limit)]);
        SourceCheck::new(|session| table_of(session, "kafka", describe), add).run()?;
    }
    Ok(())
}

#[test]
fn a_count_of_records_survives_the_fault_sweep() -> Result<()> {
    let feed = Feed::new(2);
    feed.topic.send(0, "a b a");
    feed.topic.send(1, "b c");
    let sweep = Sweep::new(|trial| {
        let reader = feed.describe(trial.session().read_stream(), &[EARLIEST, ("maxOffsetsPerTrigger", "3")]);
        let counts = as_words(reader.load(None)?)?.group_by(["word"]).count()?;
        Ok(counts.write_stream().output_mode(OutputMode::Complete).format("delta"))
    });
    assert!(sweep.limit(60).run()?.fault_count() >= 50);
    Ok(())
}

/// A commit returns before the broker has marked it in each partition. The check expects it to be seen at once.
struct Settling(Box<dyn Sink>, Arc<Feed>);

static PUBLISHING: Mutex<()> = Mutex::new(());

impl Sink for Settling {
    fn description(&self) -> String {
        self.0.description()
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        self.0.open(run)
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        self.0.stage(batch, output)
    }

    fn publish(&mut self, batch: BatchId, staged: &Staged) -> Result<()> {
        let _unsettled = PUBLISHING.lock().unwrap();
        self.0.publish(batch, staged).map(|()| self.1.topic.wait_until_stable())
    }
}

/// Each destination of the check stands for a topic of its own. Its trials share their query's id, so each also gets
/// its own commit topic and transactional id.
#[test]
fn the_exactly_once_sink_conforms() -> Result<()> {
    let feeds = Arc::new(Mutex::new(HashMap::new()));
    let feed_of = move |place: &Location| -> Arc<Feed> {
        feeds.lock().unwrap().entry(place.to_string()).or_insert_with(|| Arc::new(Feed::new(2))).clone()
    };
    let feed_to_read = feed_of.clone();
    let make = move |request: &SinkRequest<'_>| {
        let feed = feed_of(request.path.as_ref().unwrap());
        let Topic { name, servers } = &feed.topic;
        let options = OptionMap::from_iter([
            ("kafka.bootstrap.servers", servers.as_str()),
            ("kafka.transactional.id", name),
            ("topic", name),
            ("commitTopic", &format!("{name}-commits")),
            ("exactlyOnce", "true"),
        ]);
        let mut request = request.clone();
        (request.path, request.options) = (None, &options);
        Ok(Box::new(Settling(built_in("kafka").sink(&request)?, feed.clone())) as Box<dyn Sink>)
    };
    let read = move |_: &Session, place: &Location| {
        let feed = feed_to_read(place);
        let _settled = PUBLISHING.lock().unwrap();
        feed.table(&[COMMITTED])?.select(["string(value) AS value"].map(expr))?.collect()
    };
    SinkCheck::new(make, read).columns("string(id) AS value").limit(10).run()
}
