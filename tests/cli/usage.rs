//! Wrong usage gets exit status 2 and touches nothing.

use super::Scratch;

#[test]
fn wrong_usage_is_named_and_exits_with_2() {
    let scratch = Scratch::new();
    let stream =
        |more: &[&str]| scratch.run(&[&["stream", "-e", "SELECT 1", "--checkpoint", "c"], more].concat());
    scratch.run(&[]).failed(2, &["Usage"]);
    scratch.run(&["strem"]).failed(2, &["strem", "stream"]);
    scratch.run(&["sql", "a.sql", "-e", "SELECT 1"]).failed(2, &["cannot be used with"]);
    scratch.run(&["stream", "-e", "SELECT 1", "--format", "console"]).failed(2, &["--checkpoint"]);
    scratch.run(&["stream", "--checkpoint", "c", "--format", "console"]).failed(2, &["FILE"]);
    stream(&[]).failed(2, &["--format", "--to-table"]);
    stream(&["--to-table", "t", "--path", "p"]).failed(2, &["--path", "cannot be used with"]);
    for (flag, value, remedy) in [
        ("--trigger", "sometimes", "available-now"),
        ("--trigger", "1 month", "available-now"),
        ("--output-mode", "upsert", "complete"),
        ("--option", "header", "KEY=VALUE"),
        ("--state-memory", "lots", "1GiB"),
    ] {
        stream(&["--format", "console", flag, value]).failed(2, &[flag, value, remedy]);
    }
    stream(&["--format", "console", "--conf", "=1"]).failed(2, &["--conf", "KEY=VALUE"]);
    stream(&["--format", "console", "--conf", "my.key:hunter2"]).failed(2, &["--conf my.key: expected"]);
    assert_eq!(scratch.names_in(""), [""; 0]);
}

#[test]
fn help_and_version_succeed() {
    let scratch = Scratch::new();
    assert!(scratch.run(&["stream", "--help"]).succeeded().stdout.contains("--checkpoint"));
    assert!(scratch.run(&["--version"]).succeeded().stdout.contains(env!("CARGO_PKG_VERSION")));
}
