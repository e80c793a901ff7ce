//! Kafka to bronze to silver to gold and back to Kafka, with checkpoints and tables in S3, killed again and again.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::kill::Killer;
use super::{Scratch, assert_same_rows, rows_of};
use crate::services::{Broker, Topic, new_s3_folder, s3_settings};

const ROUNDS: u64 = 2;
/// For each layer in each round.
const KILLS: u64 = 13;
const BATCHES: u64 = 45;
const PARTITIONS: u64 = 3;
const BATCH_RECORDS: u64 = 4 * PARTITIONS;
const ROUND_RECORDS: u64 = BATCHES * BATCH_RECORDS;
const USERS: u64 = 7;

/// Each layer's query and sink. Nothing in them would hide a record that came twice.
const LAYERS: [(&str, &str); 4] = [
    (
        "SELECT string(value) AS json FROM STREAM read_kafka(bootstrapServers => 'SERVERS', subscribe => 'events',
                startingOffsets => 'earliest', maxOffsetsPerTrigger => 12)",
        "--format delta --path LAKE/bronze",
    ),
    (
        "CREATE TABLE bronze USING delta OPTIONS (maxFilesPerTrigger 1) LOCATION 'LAKE/bronze';
         SELECT event.id, event.user FROM (SELECT from_json(json, 'id BIGINT, user INT') AS event FROM STREAM bronze)",
        "--format delta --path LAKE/silver",
    ),
    (
        "SILVER; SELECT user, count(*) AS events, sum(id) AS total FROM STREAM silver GROUP BY user",
        "--format delta --path LAKE/gold --output-mode complete",
    ),
    (
        "SILVER; SELECT string(id) AS value FROM STREAM silver",
        "--format kafka --option kafka.bootstrap.servers=SERVERS --option topic=ids --option exactlyOnce=true",
    ),
];
const SILVER: &str = "CREATE TABLE silver USING delta OPTIONS (maxFilesPerTrigger 1) LOCATION 'LAKE/silver'";

struct Pipeline {
    scratch: Scratch,
    lake: String,
    servers: String,
}

impl Pipeline {
    fn args(&self, command: &str, sql: &str) -> Vec<String> {
        let settings =
            s3_settings().into_iter().chain([("spark.sql.streaming.stateStore.minDeltasForSnapshot", "4")]);
        let settings = settings.map(|(name, value)| format!("--conf={name}={value}"));
        let given = command.split(' ').chain(["--json", "-e", sql]);
        let given = given.map(|it| {
            it.replace("SILVER", SILVER).replace("LAKE", &self.lake).replace("SERVERS", &self.servers)
        });
        given.chain(settings).collect()
    }

    fn layer(&self, number: usize) -> Vec<String> {
        let (sql, sink) = LAYERS[number];
        self.args(
            &format!("stream --trigger available-now --checkpoint LAKE/checkpoints/{number} {sink}"),
            sql,
        )
    }

    fn query(&self, sql: &str) -> Vec<Value> {
        rows_of(&self.scratch.run(&borrowed(&self.args("sql", sql))).json_lines())
    }
}

fn borrowed(args: &[String]) -> Vec<&str> {
    args.iter().map(String::as_str).collect()
}

#[test]
fn every_record_arrives_once_after_a_hundred_kills_and_a_broker_restart() {
    let scratch = Scratch::new();
    let mut broker = Broker::start_in(&scratch.path("broker"));
    let (events, ids) =
        (broker.topic_called("events", PARTITIONS as i32, &[]), broker.topic_called("ids", 2, &[]));
    let pipeline = Pipeline { scratch, lake: new_s3_folder(), servers: events.servers.clone() };
    let scratch = &pipeline.scratch;

    let mut kills = 0;
    for round in 0..ROUNDS {
        let new_ids = round * ROUND_RECORDS..(round + 1) * ROUND_RECORDS;
        let values =
            Vec::from_iter(new_ids.map(|id| (id, json!({"id": id, "user": id % USERS}).to_string())));
        let records =
            values.iter().map(|(id, value)| events.record((id % PARTITIONS) as i32).payload(value.as_str()));
        Topic::send_with(&events.producer(&[]), records);
        for layer in 0..LAYERS.len() {
            let (args, mut killer) = (pipeline.layer(layer), Killer::default());
            let args = borrowed(&args);
            for _ in 0..KILLS {
                kills += 1_u64;
                let moment = xxh3_64(&kills.to_le_bytes()) as f64 / u64::MAX as f64;
                // The first kill falls in a run's second batch, and any other while the next run recovers.
                killer.run_and_kill(scratch, &args, 1 + u64::from(kills % KILLS == 1), moment);
                if kills % 3 == 0 {
                    killer.run_and_kill(scratch, &args, 0, moment);
                }
            }
            let mut last = scratch.command(&args).stdout(Stdio::piped()).spawn().unwrap();
            let mut batches = BufReader::new(last.stdout.take().unwrap()).lines();
            batches.next().expect("the kills left nothing to do").unwrap();
            // Once under the reader, and once under the writer.
            if [(0, 0), (1, 3)].contains(&(round, layer)) {
                drop(broker);
                broker = Broker::start_in(&scratch.path("broker"));
            }
            batches.for_each(drop);
            assert!(last.wait().unwrap().success(), "layer {layer} of round {round}");
        }
    }
    assert!(kills >= 100);

    let all = 0..ROUNDS * ROUND_RECORDS;
    let expected = Vec::from_iter(all.clone().map(|id| json!({"id": id})));
    assert_same_rows(
        &pipeline.query("SELECT from_json(json, 'id BIGINT').id AS id FROM delta.`LAKE/bronze`"),
        &expected,
    );
    assert_same_rows(&pipeline.query("SELECT id FROM delta.`LAKE/silver`"), &expected);
    let of_user = |user| {
        let own = all.clone().filter(|id| id % USERS == user);
        json!({"user": user, "events": own.clone().count(), "total": own.sum::<u64>()})
    };
    assert_same_rows(
        &pipeline.query("SELECT * FROM delta.`LAKE/gold`"),
        &Vec::from_iter((0..USERS).map(of_user)),
    );
    let written = "SELECT bigint(string(value)) AS id FROM read_kafka(bootstrapServers => 'SERVERS', subscribe => 'ids',
                          `kafka.isolation.level` => 'read_committed')";
    ids.wait_until(|| pipeline.query(written).len() >= expected.len());
    assert_same_rows(&pipeline.query(written), &expected);
}
