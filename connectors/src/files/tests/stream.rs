//! Streams of files. Each run is a new query on the same checkpoint, with the trigger `availableNow`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use tailrace_engine::{DataFrame, Session, Trigger};

use super::Folder;
use super::parquet::file;

/// The values of `v` in each batch of one run.
fn batches(folder: &Folder, format: &str, options: &str) -> Vec<String> {
    let values = |rows: Vec<String>| rows.concat().replace(|c: char| !c.is_ascii_digit(), "");
    folder.run_stream(format, "v INT", options).unwrap().into_iter().map(values).collect()
}

#[test]
fn f1_each_file_is_read_once_and_oldest_first_even_if_it_arrives_late() {
    let folder = Folder::with([("c", "1"), ("b", "3"), ("a", "2"), ("empty", "")]);
    for (name, seconds) in [("c", 10), ("a", 20), ("b", 20), ("empty", 30)] {
        folder.set_modified(name, seconds);
    }
    assert_eq!(batches(&folder, "csv", "maxFilesPerTrigger=1"), ["1", "2", "3", ""]);
    assert_eq!(batches(&folder, "csv", ""), [""; 0]);

    folder.write("late", "4");
    folder.set_modified("late", 1);
    assert_eq!(batches(&folder, "csv", ""), ["4"]);
    assert_eq!(folder.warnings(), "");
}

#[test]
fn f2_an_overwritten_file_gets_a_warning_or_if_allowed_is_read_once_for_each_version() {
    let folder = Folder::with([("a", "1")]);
    assert_eq!(batches(&folder, "csv", ""), ["1"]);
    folder.write("a", "1\n2");
    assert_eq!(batches(&folder, "csv", ""), [""; 0]);
    folder.assert_warned("a changed after it was read");
    assert_eq!(batches(&folder, "csv", "allowOverwrites=true"), ["12"]);
    assert_eq!(batches(&folder, "csv", "allowOverwrites=true"), [""; 0]);
    folder.write("a", "3");
    assert_eq!(batches(&folder, "csv", "allowOverwrites=true"), ["3"]);
}

#[test]
fn existing_files_are_those_of_the_first_start_even_if_there_were_none() {
    for existing in [&[("old", "1")][..], &[]] {
        let folder = Folder::with(existing.iter().copied().chain([("_hidden", "")]));
        assert_eq!(batches(&folder, "csv", "includeExistingFiles=false cleanSource=delete"), [""]);
        folder.write("new", "2");
        folder.set_modified("new", 1);
        assert_eq!(batches(&folder, "csv", "includeExistingFiles=false cleanSource=delete"), ["2"]);
        assert_eq!(folder.at("old").path.exists(), !existing.is_empty());
    }
}

#[test]
fn a_file_is_too_old_only_beside_one_that_has_been_read() {
    let folder = Folder::with([("a", "1"), ("b", "2")]);
    folder.set_modified("a", 0);
    folder.set_modified("b", 10_000);
    assert_eq!(batches(&folder, "csv", "maxFileAge=1h maxFilesPerTrigger=1"), ["1", "2"]);
    for (name, seconds) in [("3", 6_399), ("4", 6_400)] {
        folder.write(name, name);
        folder.set_modified(name, seconds);
    }
    assert_eq!(batches(&folder, "csv", "maxFileAge=60~minutes"), ["4"]);
    folder.assert_warned("3 is not read, since it is older than 'maxFileAge'");
}

#[test]
fn files_are_cleaned_away_only_once_their_batch_is_done() {
    let folder = Folder::with([("k=a/1", "1"), ("k=b/2", "x")]);
    folder.set_modified("k=a/1", 1);
    let archive = folder.at("../archive");
    let options =
        format!("mode=FAILFAST maxFilesPerTrigger=1 cleanSource=archive sourceArchiveDir={}", archive.path());
    folder.run_stream("csv", "v INT", &options).unwrap_err();
    let exists = || [folder.at("k=a/1"), archive.at("k=a/1"), folder.at("k=b/2")].map(|it| it.path.exists());
    assert_eq!(exists(), [false, true, true]);

    folder.write("k=b/2", "2");
    assert_eq!(batches(&folder, "csv", "cleanSource=delete cleanSource.retentionDuration=1d"), ["2"]);
    assert_eq!(exists(), [false, true, true]);
    folder.write("k=b/3", "3");
    assert_eq!(batches(&folder, "csv", "cleanSource=delete"), ["3"]);
    assert_eq!((exists(), folder.at("k=b/3").path.exists()), ([false, true, false], false));

    let inside = format!("cleanSource=archive sourceArchiveDir={}/k=old", folder.path());
    folder.assert_fails("csv", "v INT", &inside, "would be read again");
    folder.assert_fails("csv", "v INT", "cleanSource=archive", "set both");
}

#[test]
fn no_file_is_cleaned_away_that_may_still_be_needed() {
    let folder = Folder::with([("a", "1")]);
    folder.assert_fails("csv", "v INT", "cleanSource=delete ignoreCorruptFiles=true", "deleted unread");
    let start = |rows: &DataFrame, name| {
        let writer = rows.write_stream().format("csv").trigger(Trigger::AvailableNow);
        let checkpoint = folder.at(&format!("../checkpoint-{name}")).path;
        writer
            .checkpoint_location(checkpoint)
            .start(folder.at(&format!("../lake/{name}")).path())?
            .await_termination()
    };
    let cleaned = folder.load(Session::read_stream, "csv", "v INT", "cleanSource=delete").unwrap();
    let error = start(&cleaned.union(&cleaned).unwrap(), "twice").unwrap_err().to_string();
    assert!(error.contains("twice, and one reader could clean away"), "{error}");

    start(&cleaned, "out").unwrap();
    let lake = folder.at("../lake/*");
    assert_eq!(batches(&lake, "csv", "cleanSource=delete"), ["1"]);
    assert_eq!(lake.read("csv", "v INT", "").unwrap(), [r#"{"v":1}"#]);
}

#[test]
fn a_batch_takes_what_fits_in_its_bytes_and_at_least_one_file() {
    let folder = Folder::with([("a", "1"), ("b", "2"), ("c", "3333"), ("d", "4")]);
    for (name, seconds) in [("a", 4), ("b", 3), ("c", 2), ("d", 1)] {
        folder.set_modified(name, seconds);
    }
    assert_eq!(batches(&folder, "csv", "maxBytesPerTrigger=3 latestFirst=true"), ["12", "3333", "4"]);
}

#[test]
fn a_bad_file_in_a_logged_plan_does_not_wedge_the_query() {
    let good = |value: u8| file("v INT", &format!(r#"{{"v":{value}}}"#));
    let failed = || {
        let folder = Folder::with([("a", good(1)), ("b", b"garbage".to_vec())]);
        let error = folder.run_stream("parquet", "v INT", "").unwrap_err().to_string();
        assert!(error.contains("/b: it is damaged") && error.contains("'ignoreCorruptFiles'"), "{error}");
        folder
    };

    let replaced = failed();
    replaced.write("b", good(2));
    assert_eq!(batches(&replaced, "parquet", ""), ["12"]);

    assert_eq!(batches(&failed(), "parquet", "ignoreCorruptFiles=true"), ["1"]);

    let removed = failed();
    fs::remove_file(removed.at("b").path()).unwrap();
    assert!(
        removed.run_stream("parquet", "v INT", "").unwrap_err().to_string().contains("'ignoreMissingFiles'")
    );
    assert_eq!(batches(&removed, "parquet", "ignoreMissingFiles=true"), ["1"]);
    removed.write("b", good(2));
    assert_eq!(batches(&removed, "parquet", ""), ["2"]);
}

#[test]
fn a_stream_of_csv_or_json_needs_a_schema() {
    let error = Folder::with([("a", "{}")]).run_stream("json", "", "").unwrap_err();
    assert!(error.to_string().contains("needs a schema"), "{error}");
}

#[test]
fn a_file_is_read_once_and_cleaned_away_whatever_its_name() {
    let folder = Folder::with([("order#1", "1"), ("tab\t100%", "2"), ("a%20b", "3"), ("k=\n/Icon\r", "4")]);
    fs::write(folder.path.join(OsStr::from_bytes(b"caf\xe9")), "5").unwrap();
    let read = batches(&folder, "csv", "recursiveFileLookup=true cleanSource=delete").concat();
    assert_eq!(String::from_iter(itertools::sorted(read.chars())), "12345");
    assert_eq!(batches(&folder, "csv", "recursiveFileLookup=true cleanSource=delete").concat(), "");
    assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 1, "only the inner folder stays");
}
