use std::fs;

use rdkafka::message::{Header, OwnedHeaders};
use serde_json::json;
use tailrace::ErrorKind;

use super::*;
use crate::library::delta::assert_says;

const LOSSY: (&str, &str) = ("failOnDataLoss", "false");
const IMPATIENT: (&str, &str) = ("fetchOffset.retryIntervalMs", "1");
const NONE: [&str; 0] = [];

#[test]
fn a_record_has_sparks_columns_and_read_kafka_reads_them() -> Result<()> {
    let feed = Feed::new(2);
    let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("x") });
    let full = feed.topic.record(1).key("k").payload("v").timestamp(1500);
    let headers = headers.insert(Header { key: "h", value: None::<&str> });
    Topic::send_with(
        &feed.topic.producer(&[]),
        [full.headers(headers), feed.topic.record(1).timestamp(2000)],
    );
    let Topic { name, servers } = &feed.topic;
    let sql = format!(
        "SELECT * FROM read_kafka(bootstrapServers => '{servers}', subscribe => '{name}', includeHeaders => true)"
    );
    assert_eq!(
        rows(&feed.session.sql(&sql)?),
        [
            json!({"key": "aw==", "value": "dg==", "topic": name, "partition": 1, "offset": 0,
                   "timestamp": "1970-01-01T00:00:01.500000Z", "timestampType": 0,
                   "headers": [{"key": "h", "value": "eA=="}, {"key": "h", "value": null}]}),
            json!({"key": null, "value": null, "topic": name, "partition": 1, "offset": 1,
                   "timestamp": "1970-01-01T00:00:02.000000Z", "timestampType": 0, "headers": null}),
        ]
    );
    assert_eq!((feed.table(&[])?.schema().fields().len(), feed.table(&[])?.count()?), (7, 2));
    Ok(())
}

#[test]
fn a_batch_read_starts_and_ends_at_offsets_or_times() -> Result<()> {
    let feed = Feed::new(2);
    let records = [(0, "a", 10), (0, "b", 20), (0, "c", 30), (1, "x", 15)];
    let records =
        records.map(|(partition, word, time)| feed.topic.record(partition).payload(word).timestamp(time));
    Topic::send_with(&feed.topic.producer(&[]), records);
    for (options, expected) in [
        (&[][..], "a b c x"),
        (&[("assign", r#"{"TOPIC": [1]}"#)], "x"),
        (&[("startingOffsets", r#"{"TOPIC": {"0": 1, "1": -2}}"#)], "b c x"),
        (&[("endingOffsets", r#"{"TOPIC": {"0": 2, "1": -1}}"#)], "a b x"),
        (&[("startingTimestamp", "11"), ("endingTimestamp", "30")], "b x"),
        (&[("startingOffsetsByTimestamp", r#"{"TOPIC": {"0": 30, "1": 0}}"#)], "c x"),
        (&[("startingTimestamp", "16"), ("startingOffsetsByTimestampStrategy", "latest")], "b c"),
    ] {
        assert_eq!(feed.read(options)?, expected, "{options:?}");
    }
    assert_says(feed.read(&[("startingTimestamp", "16")]), &["-1 has no record at or after", "Strategy"]);
    assert_says(feed.read(&[("startingOffsets", r#"{"TOPIC": {"0": 1}}"#)]), &["must name these partitions"]);
    assert_says(
        feed.read(&[("endingOffsets", r#"{"TOPIC": {"0": 9, "1": 1}}"#)]),
        &["offset 9", "ends at 3"],
    );
    assert_says(feed.read(&[("subscribe", "TOPIC-typo")]), &["Kafka has no topic", "-typo"]);
    Ok(())
}

#[test]
fn a_stream_starts_at_the_latest_offsets_of_its_first_run() -> Result<()> {
    let feed = Feed::new(1);
    feed.topic.send(0, "before");
    assert_eq!(feed.drain(&[])?, [""]);
    feed.topic.send(0, "while stopped");
    assert_eq!(feed.drain(&[EARLIEST])?, ["while stopped"]);
    assert_eq!(feed.drain(&[])?, NONE);
    Ok(())
}

#[test]
fn a_limit_is_shared_among_partitions_and_the_progress_shows_the_lag() -> Result<()> {
    let feed = Feed::new(2);
    feed.topic.send(0, "a b c d e f");
    feed.topic.send(1, "x y z");
    let stream = as_words(feed.stream(&[EARLIEST, ("maxOffsetsPerTrigger", "3")])?)?;
    let recorder = Recorder::default();
    let query = recorder.attach(feed.scratch.drain(&stream)).start(None)?;
    query.await_termination()?;
    assert_eq!(
        Vec::from_iter(recorder.take().iter().map(|(_, rows)| joined(rows))),
        ["a b x", "c d y", "e f z"]
    );
    let first = &query.recent_progress()[0].sources[0];
    assert_eq!(first.description, format!("KafkaV2[Subscribe[{}]]", feed.topic.name));
    assert_eq!(first.end_offset, Some(json!({&feed.topic.name: {"0": 2, "1": 1}})));
    assert_eq!(
        json!(first.metrics),
        json!({"avgOffsetsBehindLatest": "3.0", "maxOffsetsBehindLatest": "4", "minOffsetsBehindLatest": "2"})
    );
    Ok(())
}

#[test]
fn a_pattern_matches_whole_names_and_finds_a_new_topic_from_its_start() -> Result<()> {
    let (feed, pattern) = (Feed::new(1), [("subscribePattern", r"TOPIC-\d")]);
    feed.topic.send(0, "unmatched");
    assert_eq!(feed.drain(&pattern)?, [""]);
    for (suffix, word) in [("1", "new"), ("22", "unmatched")] {
        Broker::shared().topic_called(&format!("{}-{suffix}", feed.topic.name), 1, &[]).send(0, word);
    }
    assert_eq!(feed.drain(&pattern)?, ["new"]);
    Ok(())
}

#[test]
fn every_compression_codec_is_read_from_the_middle_of_a_batch() -> Result<()> {
    let (feed, word) = (Feed::new(1), "long".repeat(100));
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let producer = feed.topic.producer(&[("compression.type", codec), ("linger.ms", "50")]);
        Topic::send_with(&producer, [&word, codec, &word].map(|word| feed.topic.record(0).payload(word)));
    }
    let batches = feed.drain(&[EARLIEST, ("maxOffsetsPerTrigger", "2")])?;
    assert_eq!(batches.join(" ").replace(&word, "-"), "- gzip - - snappy - - lz4 - - zstd -");
    Ok(())
}

#[test]
fn k2_gaps_from_transactions_end_no_batch_early_and_hang_none() -> Result<()> {
    let feed = Feed::new(1);
    feed.topic.begin("a b").commit();
    feed.topic.begin("no").abort();
    feed.topic.begin("c").commit();
    feed.topic.begin("never").abort();
    feed.topic.wait_until_stable();
    let open = feed.topic.begin("d");
    let options = [EARLIEST, COMMITTED, ("maxOffsetsPerTrigger", "3")];
    assert_eq!(feed.drain(&options)?, ["a b", "c", ""]);
    assert_eq!(feed.read(&[])?, "a b no c never d", "by default, as in Spark, all are read");
    open.commit();
    feed.topic.wait_until_stable();
    assert_eq!(feed.drain(&options)?, ["d"]);
    Ok(())
}

#[test]
fn k2_gaps_from_compaction_are_no_loss() -> Result<()> {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let feed = Feed::of(Broker::shared().new_topic(1, &settings));
    let producer = feed.topic.producer(&[]);
    for word in ["a1", "b1", "a2", "c1", "b2", "d1", "last"] {
        Topic::send_with(&producer, [feed.topic.record(0).key(&word[..1]).payload(word)]);
    }
    feed.topic.wait_until(|| feed.read(&[]).unwrap() == "a2 c1 b2 d1 last");
    assert_eq!(feed.drain(&[EARLIEST, ("maxOffsetsPerTrigger", "2")])?.join(" ").trim(), "a2 c1 b2 d1 last");
    Ok(())
}

#[test]
fn k3_a_crashed_batch_is_replayed_as_planned_and_then_a_new_partition_is_read_from_its_start() -> Result<()> {
    let feed = Feed::new(1);
    feed.topic.send(0, "a b");
    feed.crash(&[EARLIEST]);
    feed.topic.grow_to(2);
    feed.topic.send(0, "c");
    feed.topic.send(1, "x y");
    assert_eq!(feed.drain(&[])?, ["a b", "c x y"]);
    Ok(())
}

#[test]
fn records_that_expired_unread_stop_the_query_unless_their_loss_is_allowed() -> Result<()> {
    let feed = Feed::new(1);
    feed.topic.send(0, "a");
    feed.drain(&[EARLIEST])?;
    feed.topic.send(0, "b c d");
    feed.topic.expire(3);
    assert_eq!(feed.drain(&[]).unwrap_err().kind(), ErrorKind::Data);
    assert_says(feed.drain(&[]), &["offsets 1 to 2 of", "retention", "'failOnDataLoss'"]);
    assert_eq!(feed.drain(&[LOSSY])?, ["d"]);
    Ok(())
}

#[test]
fn a_new_partition_that_has_lost_its_first_records_stops_the_query_unless_loss_is_allowed() -> Result<()> {
    let (feed, pattern) = (Feed::new(1), ("subscribePattern", "TOPIC.*"));
    feed.drain(&[pattern])?;
    let new = Broker::shared().topic_called(&format!("{}-new", feed.topic.name), 1, &[]);
    new.send(0, "a b c");
    new.expire(2);
    assert_says(feed.drain(&[pattern]), &["-new-0 is new, and its offsets before 2 have gone"]);
    assert_eq!(feed.drain(&[pattern, LOSSY])?, ["c"]);
    Ok(())
}

#[test]
fn k2_an_open_transaction_before_the_querys_offset_is_no_loss() -> Result<()> {
    let feed = Feed::new(1);
    let open = feed.topic.begin("a");
    feed.topic.send(0, "b");
    feed.drain(&[EARLIEST])?;
    assert_eq!(feed.drain(&[COMMITTED, LOSSY, IMPATIENT])?, NONE);
    feed.topic.send(0, "c");
    feed.crash(&[]);
    let brief = ("kafkaConsumer.pollTimeoutMs", "1500");
    assert_says(feed.drain(&[COMMITTED, LOSSY, brief]), &["an open transaction holds up"]);
    open.commit();
    feed.topic.wait_until_stable();
    assert_eq!(feed.drain(&[COMMITTED])?.concat(), "c");
    Ok(())
}

#[test]
fn k1_a_topic_that_is_deleted_or_made_anew_keeps_its_offsets_or_stops_the_query() -> Result<()> {
    let feed = Feed::new(1);
    feed.topic.send(0, "a b");
    feed.drain(&[EARLIEST])?;
    feed.topic.delete();
    assert_says(feed.drain(&[IMPATIENT]), &["up to offset 2, and no longer exists"]);
    assert_eq!(feed.drain(&[IMPATIENT, LOSSY])?, NONE);
    feed.topic.create(1, &[]);
    assert_says(feed.drain(&[IMPATIENT]), &["up to offset 2, and now ends at 0"]);
    assert_eq!(feed.drain(&[IMPATIENT, LOSSY])?, [""]);
    feed.topic.send(0, "c");
    assert_eq!(feed.drain(&[])?, ["c"]);
    Ok(())
}

#[test]
fn a_replayed_batch_whose_records_have_gone_is_not_taken_for_an_empty_one() {
    let (feed, brief) = (Feed::new(1), ("kafkaConsumer.pollTimeoutMs", "1500"));
    feed.topic.send(0, "a b c");
    feed.crash(&[EARLIEST]);
    feed.topic.delete();
    feed.topic.create(1, &[]);
    feed.topic.send(0, "x");
    assert_says(feed.drain(&[brief]), &["offsets 1 to 2 of", "ends before them"]);
}

#[test]
fn the_logged_slice_has_the_format_that_checkpoints_hold() {
    let feed = Feed::new(1);
    feed.topic.send(0, "a b");
    feed.crash(&[EARLIEST]);
    let plan =
        fs::read_to_string(feed.scratch.path("checkpoint/offsets/0")).unwrap().replace(&feed.topic.name, "t");
    for part in [r#""KafkaV2[Subscribe[t]]""#, r#""offset":{"t":{"0":2}}"#, r#"{"kafka/1":{"t":{"0":0}}}"#] {
        assert!(plan.contains(part), "no {part} in {plan}");
    }
}
