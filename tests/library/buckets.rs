//! Checkpoints, sources and tables on a real S3 server, and mounts.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};
use tailrace::{DataFrame, ErrorKind, OutputMode, Result, SaveMode, Session, StreamWriter, Trigger};

use super::delta::{assert_says, fixtures, ids_of};
use super::support::{Recorder, Scratch, files_below, rows, unordered};
use crate::services::{new_s3_folder, s3_settings};

/// A folder in the bucket. Each call makes a new session, as a new machine would.
struct Remote(String);

impl Remote {
    fn new() -> Self {
        // Names that a URL would have to escape.
        Self(format!("{}/100% é", new_s3_folder()))
    }

    fn session(&self) -> Session {
        let session = Session::new().unwrap();
        s3_settings().iter().for_each(|(name, value)| session.set(name, value).unwrap());
        session.set("spark.sql.streaming.stateStore.minDeltasForSnapshot", 2).unwrap();
        session
    }

    fn url(&self, relative: &str) -> String {
        format!("{}/{relative}", self.0)
    }

    fn put(&self, relative: &str, contents: impl Into<Vec<u8>>) {
        self.session().locate(&self.url(relative)).unwrap().write(contents.into()).unwrap();
    }

    fn names_in(&self, relative: &str) -> Vec<String> {
        let files = self.session().locate(&self.url(relative)).unwrap().list().unwrap().files;
        files.iter().map(|file| file.location.name().into()).collect()
    }

    /// `HERE` stands for the folder, and `words` is a table of the files in `in`.
    fn sql(&self, sql: &str) -> Result<DataFrame> {
        let words =
            "CREATE TABLE words (word STRING) USING csv OPTIONS (maxFilesPerTrigger 1) LOCATION 'HERE/in'";
        self.session().sql(&format!("{words}; {sql}").replace("HERE", &self.0))
    }

    fn rows(&self, sql: &str) -> Vec<String> {
        unordered(&rows(&self.sql(sql).unwrap()))
    }

    fn drain(&self, frame: &DataFrame) -> StreamWriter {
        frame.write_stream().trigger(Trigger::AvailableNow).checkpoint_location(self.url("checkpoint"))
    }
}

fn counts(each: &[(&str, i64)]) -> Vec<String> {
    unordered(&Vec::from_iter(each.iter().map(|(word, n)| json!({"word": word, "n": n}))))
}

#[test]
fn a_stateful_query_resumes_from_the_bucket_alone_in_complete_and_in_update_mode() -> Result<()> {
    for mode in [OutputMode::Complete, OutputMode::Update] {
        let remote = Remote::new();
        let run = || {
            let writer =
                remote.drain(&remote.sql("SELECT word, count(*) AS n FROM STREAM words GROUP BY word")?);
            let writer =
                writer.output_mode(mode).format("delta").option("upsert", mode == OutputMode::Update);
            writer.start(remote.url("out"))?.await_termination()
        };
        (0..5).for_each(|number| remote.put(&format!("in/{number}.csv"), "a\nb\na\n"));
        run()?;
        assert!(!remote.names_in("checkpoint/state/snapshots").is_empty());
        remote.put("in/last.csv", "b\nc\n");
        run()?;
        assert_eq!(remote.rows("SELECT * FROM delta.`HERE/out`"), counts(&[("a", 10), ("b", 6), ("c", 1)]));
        assert_eq!(
            remote.rows("SELECT count(*) AS n FROM read_statestore('HERE/checkpoint')"),
            [r#"{"n":3}"#]
        );
    }
    Ok(())
}

#[test]
fn the_file_sinks_write_partitions_that_are_read_back_by_log_and_by_glob() -> Result<()> {
    let remote = Remote::new();
    remote.put("in/0.csv", "a b\n50%\n");
    let frame = remote.sql("SELECT word, 1 AS n FROM STREAM words")?;
    remote
        .drain(&frame)
        .format("parquet")
        .partition_by(["word"])
        .start(remote.url("stream"))?
        .await_termination()?;
    assert_eq!(remote.rows("SELECT * FROM parquet.`HERE/stream`"), counts(&[("a b", 1), ("50%", 1)]));
    for n in [1, 2] {
        let writer = remote.sql(&format!("SELECT word, {n} AS n FROM words"))?.write();
        writer.format("json").mode(SaveMode::Overwrite).save(remote.url("batch"))?;
    }
    assert_eq!(remote.rows("SELECT * FROM json.`HERE/b*/*.json`"), counts(&[("a b", 2), ("50%", 2)]));
    Ok(())
}

#[test]
fn sparks_delta_tables_stream_from_a_bucket_as_from_a_disk() -> Result<()> {
    for name in ["vectors", "rewritten"] {
        let (remote, table) = (Remote::new(), fixtures().join(name));
        let folder = remote.session().locate(&remote.url("table"))?;
        for file in files_below(&table) {
            folder
                .join(file.strip_prefix(&table).unwrap().to_str().unwrap())?
                .write(fs::read(&file).unwrap())?;
        }
        let streamed = Recorder::run(remote.drain(&remote.sql("SELECT * FROM STREAM delta.`HERE/table`")?))?;
        let streamed: Vec<Value> = streamed.into_iter().flat_map(|(_, rows)| rows).collect();
        assert!(!ids_of(&streamed).is_empty());
        assert_eq!(
            unordered(&streamed),
            unordered(&rows(&remote.session().read().format("delta").load(table)?))
        );
    }
    Ok(())
}

#[test]
fn a_file_that_was_read_is_archived_to_another_store() -> Result<()> {
    let (remote, scratch) = (Remote::new(), Scratch::new());
    remote.put("in/0.csv", "a\n");
    let reader = remote.session().read_stream().format("text").option("cleanSource", "archive");
    let frame =
        reader.option("sourceArchiveDir", scratch.path("archive").display()).load(remote.url("in"))?;
    Recorder::run(remote.drain(&frame))?;
    assert_eq!(fs::read_to_string(scratch.path("archive/0.csv")).unwrap(), "a\n");
    assert_eq!(remote.names_in("in"), [""; 0]);
    Ok(())
}

#[test]
fn a_large_file_is_uploaded_in_parts_and_a_second_creator_loses() -> Result<()> {
    let remote = Remote::new();
    let (file, contents) = (remote.session().locate(&remote.url("large"))?, vec![7; 9 << 20]);
    let mut writer = file.writer();
    writer.append(&contents)?;
    assert!(file.info()?.is_none());
    writer.finish()?;
    assert!(file.read()? == contents);
    assert_says(file.create("other").map_err(Into::into), &["large already exists"]);
    Ok(())
}

#[test]
fn a_second_run_shuts_out_the_first_since_a_bucket_has_no_lock() -> Result<()> {
    let remote = Remote::new();
    let start = || {
        let writer =
            remote.drain(&remote.sql("SELECT *, 1 AS n FROM STREAM words")?).trigger(Trigger::default());
        writer.format("delta").start(remote.url("out"))
    };
    let (first, second) = (start()?, start()?);
    remote.put("in/0.csv", "a\n");
    assert_eq!(first.await_termination().unwrap_err().kind(), ErrorKind::ConcurrentRun);
    // The first may have logged a plan on its way out, which stops the second too.
    let _ = second.stop();
    let third = start()?;
    third.process_all_available()?;
    third.stop()?;
    assert_eq!(remote.rows("SELECT * FROM delta.`HERE/out`"), counts(&[("a", 1)]));
    Ok(())
}

/// It stays empty, and agrees to every write, as a store that does not know `If-None-Match` does.
fn start_careless_store() -> String {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().map(|client| BufReader::new(client.unwrap())) {
            let head: Vec<_> =
                client.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            client.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let (status, body) = match &head[0] {
                request if request.contains("list-type") => (200, "<ListBucketResult></ListBucketResult>"),
                request if request.starts_with("PUT") => (200, ""),
                _ => (404, ""),
            };
            let headers = format!("etag: 1\r\ncontent-length: {}\r\nconnection: close", body.len());
            write!(client.get_mut(), "HTTP/1.1 {status} Status\r\n{headers}\r\n\r\n{body}").unwrap();
        }
    });
    endpoint
}

#[test]
fn a_store_without_conditional_writes_is_refused_at_the_start() -> Result<()> {
    let (remote, scratch) = (Remote::new(), Scratch::new());
    let session = remote.session();
    session.set("fs.s3a.endpoint", start_careless_store())?;
    let frame = scratch.stream(&session, "in", "id INT");
    for refused in [
        remote.drain(&frame).format("console").start(None),
        scratch.drain(&frame).format("delta").start(remote.url("out")),
        scratch.drain(&frame).format("json").start(remote.url("out")),
    ] {
        assert_says(refused, &["lacks conditional writes", "If-None-Match"]);
    }
    Ok(())
}

#[test]
fn wrong_credentials_and_a_missing_bucket_are_named_and_no_secret_shown() -> Result<()> {
    let session = Remote::new().session();
    let write = |url: &str| session.sql("SELECT 1 AS id")?.write().format("delta").save(url);
    assert_says(write("s3a://missing/table"), &["s3a://missing"]);
    assert_says(session.set("fs.s3a.endpoint", "http://127.0.0.1:900000"), &["write it as https://"]);
    session.set("fs.s3a.secret.key", "hunter2")?;
    let message = write(&new_s3_folder()).unwrap_err().to_string();
    assert!(message.contains("SignatureDoesNotMatch") && !message.contains("hunter2"), "{message}");
    assert_says(
        session.set("tailrace.storage.aws_secret", "x"),
        &["'tailrace.storage.aws_secret'", "object_store"],
    );
    Ok(())
}

#[test]
fn mounts_lead_to_a_folder_and_to_a_bucket() -> Result<()> {
    let (remote, scratch) = (Remote::new(), Scratch::new());
    scratch.land("volumes/main/raw", &[json!({"word": "a", "n": 1})]);
    let session = remote.session();
    session.set(
        "tailrace.mounts",
        format!("/Volumes={},dbfs:/={}", scratch.path("volumes").display(), remote.0),
    )?;
    let frame =
        session.read_stream().format("json").schema("word STRING, n INT").load("/Volumes/main/raw/*.json")?;
    let writer =
        frame.write_stream().trigger(Trigger::AvailableNow).checkpoint_location("dbfs:/Volumes/checkpoint");
    writer.format("delta").start("dbfs:/tables/out")?.await_termination()?;
    assert!(scratch.path("volumes/checkpoint/commits/0").exists());
    assert_eq!(remote.rows("SELECT * FROM delta.`HERE/tables/out`"), counts(&[("a", 1)]));
    Ok(())
}
