use super::*;

fn folder() -> (tempfile::TempDir, Location) {
    let dir = tempfile::tempdir().unwrap();
    let location = Storage::new().unwrap().locate(dir.path().to_str().unwrap()).unwrap();
    (dir, location)
}

#[test]
fn create_refuses_an_existing_file_and_leaves_nothing_behind() {
    let (dir, root) = folder();
    let file = root.join("a b/100%/x").unwrap();
    file.create("first").unwrap();
    assert!(matches!(file.create("second"), Err(Error::AlreadyExists { .. })));
    assert_eq!(file.read().unwrap(), "first");
    assert_eq!(std::fs::read_dir(dir.path().join("a b/100%")).unwrap().count(), 1);
    assert_eq!(root.list_all().unwrap()[0].location.relative_to(&root), Some("a b/100%/x"));
}

#[test]
fn a_large_file_appears_only_when_finished() {
    let (dir, root) = folder();
    let file = root.join("big").unwrap();
    let contents: Vec<u8> = (0..20_000_000_u32).map(|i| (i % 251) as u8).collect();
    let mut abandoned = file.writer();
    abandoned.append(&contents).unwrap();
    assert!(root.list().unwrap().files.is_empty());
    drop(abandoned);
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 0);

    let mut writer = file.writer();
    writer.append(&contents).unwrap();
    assert_eq!(writer.finish().unwrap(), 20_000_000);
    assert!(file.read().unwrap() == contents);
}

#[test]
fn a_file_in_the_way_is_named_with_the_remedy() {
    let (_dir, root) = folder();
    root.join("file").unwrap().write("x").unwrap();
    let message = root.join("file/below").unwrap().write("y").unwrap_err().to_string();
    assert!(message.contains("file/below") && message.contains("choose another path"), "{message}");
}

#[test]
fn paths_are_resolved_and_other_schemes_refused() {
    let storage = Storage::new().unwrap();
    assert_eq!(storage.locate("/no/such/../folder/./x/").unwrap().to_string(), "/no/folder/x");
    assert_eq!(storage.locate("file:///a%20b").unwrap().to_string(), "/a b");
    let refusal = |text| storage.locate(text).unwrap_err().to_string();
    assert!(refusal("hdfs://host/key").contains("'hdfs' storage is not supported"));
    assert!(refusal("dbfs:/mnt/x").contains("set tailrace.mounts"));
    assert!(refusal("s3a://key:hunter/2@bucket/x").starts_with("cannot use 's3a://...@bucket/x' as a path"));
    assert!(storage.locate("").is_err());
}

#[tokio::test]
async fn it_works_and_drops_inside_a_runtime() {
    let (_dir, root) = folder();
    root.join("x").unwrap().write("inside").unwrap();
    assert_eq!(root.join("x").unwrap().read().unwrap(), "inside");
}
