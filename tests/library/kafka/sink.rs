use serde_json::json;
use tailrace::{ErrorKind, SaveMode, StreamWriter};

use super::*;
use crate::library::delta::assert_says;

fn commit_topic() -> Feed {
    Feed::of(Broker::shared().new_topic(1, &[("cleanup.policy", "compact")]))
}

impl Feed {
    fn write(&self, sql: &str, options: Options<'_>) -> Result<()> {
        let writer = self.session.sql(&sql.replace("TOPIC", &self.topic.name))?.write().format("kafka");
        let writer = writer.mode(SaveMode::Append).option("kafka.bootstrap.servers", &self.topic.servers);
        options
            .iter()
            .fold(writer, |it, (name, value)| it.option(name, value.replace("TOPIC", &self.topic.name)))
            .save(None)
    }

    /// A query that copies the words in the folder `in` to the topic, a file to a batch.
    fn copy(&self, session: &Session, options: Options<'_>) -> StreamWriter {
        let reader =
            session.read_stream().format("json").schema("value STRING").option("maxFilesPerTrigger", 1);
        let writer = self.scratch.drain(&reader.load(self.scratch.path("in")).unwrap()).format("kafka");
        let writer =
            writer.option("kafka.bootstrap.servers", &self.topic.servers).option("topic", &self.topic.name);
        options.iter().fold(writer, |it, (name, value)| it.option(name, value))
    }

    /// Copies two files, of which the first is cut off by `fault`, and gives what readers then see.
    fn copy_despite(&self, fault: &str, options: Options<'_>) -> Result<[String; 2]> {
        ["a", "b"].iter().for_each(|word| self.scratch.land("in", &[json!({"value": word})]));
        self.copy(&self.scratch.faulty_session(fault), options).start(None)?.await_termination().unwrap_err();
        self.copy(&self.session, options).start(None)?.await_termination()?;
        self.topic.wait_until(|| self.read(&[COMMITTED]).unwrap().ends_with('b'));
        Ok([self.read(&[COMMITTED])?, self.read(&[])?])
    }
}

const TO_TOPIC: (&str, &str) = ("topic", "TOPIC");
const EXACTLY_ONCE: (&str, &str) = ("exactlyOnce", "true");

#[test]
fn each_column_goes_into_the_record() -> Result<()> {
    let feed = Feed::new(3);
    let headers = "array(named_struct('key', 'h', 'value', X'78'))";
    feed.write(&format!("SELECT 'k' AS key, X'76' AS value, 'TOPIC' AS topic, 2 AS partition, {headers} AS headers, 1 AS other"), &[])?;
    feed.write(
        "SELECT '' AS KEY, string(NULL) AS value, 'overridden' AS topic, 2 AS partition",
        &[TO_TOPIC],
    )?;
    assert_eq!(
        rows(&feed.table(&[("includeHeaders", "true")])?.select(["key", "value", "partition", "headers"])?),
        [
            json!({"key": "aw==", "value": "dg==", "partition": 2, "headers": [{"key": "h", "value": "eA=="}]}),
            json!({"key": "", "value": null, "partition": 2, "headers": null}),
        ]
    );
    Ok(())
}

#[test]
fn more_rows_than_the_producer_can_hold_arrive_in_order() -> Result<()> {
    let feed = Feed::new(1);
    feed.write(
        "SELECT string(id) AS value FROM range(20000)",
        &[TO_TOPIC, ("kafka.queue.buffering.max.messages", "500")],
    )?;
    assert!(feed.read(&[])? == itertools::join(0..20000, " "));
    Ok(())
}

#[test]
fn a_record_that_cannot_be_delivered_fails_its_batch_with_the_cause() {
    let feed = Feed::of(Broker::shared().new_topic(1, &[("max.message.bytes", "1000")]));
    let hasty = ("kafka.topic.metadata.propagation.max.ms", "100");
    for (sql, words) in [
        ("SELECT repeat('x', 2000) AS value, 'TOPIC' AS topic", "max.message.bytes"),
        ("SELECT repeat('x', 2000000) AS value, 'TOPIC' AS topic", "'kafka.max.request.size'"),
        ("SELECT 'x' AS value, 'TOPIC' AS topic, 7 AS partition", "the column `partition`"),
        ("SELECT 'x' AS value, 'TOPIC' AS topic, -1 AS partition", "`partition` is negative"),
        ("SELECT 'x' AS value, 'TOPIC-typo' AS topic", "create the topic first"),
        ("SELECT 'x' AS value, string(NULL) AS topic", "its `topic` is null"),
    ] {
        assert_says(feed.write(sql, &[hasty]), &[words]);
    }
}

#[test]
fn by_default_a_batch_that_runs_again_is_written_again() -> Result<()> {
    assert_eq!(Feed::new(1).copy_despite("crash-before@write:checkpoint/commits/*#1", &[])?, ["a a b"; 2]);
    Ok(())
}

#[test]
fn with_exactly_once_a_reader_of_committed_records_sees_each_row_once() -> Result<()> {
    for fault in ["crash-before@write:checkpoint/commits/*#1", "crash-after@write:checkpoint/commits/*#1"] {
        assert_eq!(Feed::new(1).copy_despite(fault, &[EXACTLY_ONCE])?, ["a b", "a a b"]);
    }
    Ok(())
}

#[test]
fn an_exactly_once_checkpoint_needs_its_commit_topic_whose_records_keep_their_format() -> Result<()> {
    let (feed, commits) = (Feed::new(1), commit_topic());
    feed.scratch.land("in", &[json!({"value": "a"})]);
    let query =
        feed.copy(&feed.session, &[EXACTLY_ONCE, ("commitTopic", &commits.topic.name)]).start(None)?;
    query.await_termination()?;
    assert_eq!(
        rows(&commits.table(&[])?.select(["string(key) AS key", "string(value) AS value"].map(expr))?),
        [json!({"key": query.id(), "value": r#"{"kafka/1":{"batch":0}}"#})]
    );
    let record =
        format!(r#"{{"exactly_once":{{"commit_topic":"{}","transactional_id":null}}}}"#, commits.topic.name);
    let commit = std::fs::read(feed.scratch.path("checkpoint/commits/0")).unwrap();
    assert!(String::from_utf8_lossy(&commit).contains(&record));
    let renamed = [EXACTLY_ONCE, ("commitTopic", &commits.topic.name), ("kafka.transactional.id", "other")];
    for options in [&[][..], &[EXACTLY_ONCE], &renamed] {
        let error = feed.copy(&feed.session, options).start(None).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Checkpoint && error.to_string().contains(&commits.topic.name),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn an_exactly_once_batch_write_that_fails_shows_nothing() -> Result<()> {
    let feed = Feed::new(1);
    let failing = "SELECT string(1 div (19999 - id)) AS value FROM range(20000)";
    assert_eq!(feed.write(failing, &[TO_TOPIC, EXACTLY_ONCE]).unwrap_err().kind(), ErrorKind::Data);
    feed.write("SELECT 'whole' AS value", &[TO_TOPIC, EXACTLY_ONCE])?;
    feed.topic.wait_until(|| !feed.read(&[COMMITTED]).unwrap().is_empty());
    assert_eq!(feed.read(&[COMMITTED])?, "whole");
    Ok(())
}

#[test]
fn a_run_whose_transactional_id_is_taken_writes_no_more_and_says_why() -> Result<()> {
    let feed = Feed::new(1);
    let options = [EXACTLY_ONCE, ("kafka.transactional.id", &feed.topic.name)];
    feed.scratch.land("in", &[json!({"value": "a"})]);
    let query = feed.copy(&feed.session, &options).trigger(tailrace::Trigger::default()).start(None)?;
    query.process_all_available()?;
    feed.topic.fence(&feed.topic.name);
    feed.scratch.land("in", &[json!({"value": "b"})]);
    let error = query.await_termination().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConcurrentRun, "{error}");
    assert_eq!(feed.read(&[COMMITTED])?, "a");
    Ok(())
}

#[test]
fn turning_exactly_once_on_is_refused_since_it_would_send_a_batch_again() -> Result<()> {
    let feed = Feed::new(1);
    feed.scratch.land("in", &[json!({"value": "a"})]);
    feed.copy(&feed.session, &[]).start(None)?.await_termination()?;
    assert_says(feed.copy(&feed.session, &[EXACTLY_ONCE]).start(None), &["without 'exactlyOnce'"]);
    assert_eq!(feed.read(&[])?, "a");
    Ok(())
}

#[test]
fn a_commit_topic_that_would_not_keep_its_commits_is_refused() {
    let (feed, plain) = (Feed::new(1), Feed::new(1));
    feed.scratch.land("in", &[json!({"value": "a"})]);
    for (name, words) in
        [(&feed.topic.name, "topic of the rows"), (&plain.topic.name, "cleanup.policy=delete")]
    {
        assert_says(feed.copy(&feed.session, &[EXACTLY_ONCE, ("commitTopic", name)]).start(None), &[words]);
    }
}

#[test]
fn a_later_open_transaction_in_the_commit_topic_holds_up_no_other_query() -> Result<()> {
    let (feed, commits) = (Feed::new(1), commit_topic());
    let copy = |word| {
        feed.scratch.land("in", &[json!({"value": word})]);
        let options = [EXACTLY_ONCE, ("commitTopic", &commits.topic.name)];
        feed.copy(&feed.session, &options).start(None)?.await_termination()
    };
    copy("a")?;
    let open = commits.topic.begin("other");
    copy("b")?;
    open.abort();
    feed.topic.wait_until_stable();
    assert_eq!(feed.read(&[COMMITTED])?, "a b");
    Ok(())
}
