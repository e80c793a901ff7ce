//! Mistakes that show with no broker.

use std::net::TcpListener;

use super::*;
use crate::library::delta::assert_says;

#[test]
fn a_mistaken_option_of_the_source_is_refused_with_the_remedy() {
    let session = Session::new().unwrap();
    for (arguments, words) in [
        ("subscribe => 'a'", "set 'kafka.bootstrap.servers'"),
        ("SERVERS", "exactly one of"),
        ("SERVERS, subscribe => 'a', assign => '{\"a\": [0]}'", "exactly one of"),
        ("SERVERS, subscribe => 'a b'", "names of topics"),
        ("SERVERS, subscribe => 'a', startingOffset => 'earliest'", "did you mean 'startingOffsets'?"),
        ("SERVERS, subscribe => 'a', startingOffsets => 'first'", "earliest, latest or JSON"),
        ("SERVERS, subscribe => 'a', endingOffsets => 'latest'", "a stream has no end"),
        ("SERVERS, subscribe => 'a', `kafka.auto.offset.reset` => 'earliest'", "set 'startingOffsets'"),
        (
            "SERVERS, subscribe => 'a', `kafka.sasl.pasword` => 'hunter2'",
            "unknown option 'kafka.sasl.pasword'; remove",
        ),
        ("SERVERS, subscribe => 'a', `kafka.topic.auto.offset.reset` => 'earliest'", "set 'startingOffsets'"),
        ("SERVERS, subscribe => 'a', `kafka.bootstrap.servers` => '127.0.0.1:2'", "differ"),
        ("SERVERS, subscribe => 'a', `kafka.security.protocol` => 'SASL_SSL'", "set 'kafka.sasl.mechanism'"),
        ("SERVERS, subscribe => 'a', `kafka.ssl.truststore.location` => 'no.pem'", "cannot read no.pem"),
        ("'a'", "takes only options"),
    ] {
        let arguments = arguments.replace("SERVERS", "bootstrapServers => '127.0.0.1:1'");
        assert_says(session.sql(&format!("SELECT * FROM STREAM read_kafka({arguments})")), &[words]);
    }
}

#[test]
fn a_result_that_makes_no_records_is_refused_with_the_remedy() {
    let session = Session::new().unwrap();
    for (columns, words) in [
        ("'a' AS topic", "needs a column `value`"),
        ("'a' AS value", "needs a topic"),
        ("1 AS value, 'a' AS topic", "`value` is INT, and the kafka sink needs STRING or BINARY"),
    ] {
        let writer = session.sql(&format!("SELECT {columns}")).unwrap().write().format("kafka");
        assert_says(writer.option("kafka.bootstrap.servers", "127.0.0.1:1").save(None), &[words]);
    }
}

#[test]
fn a_server_that_does_not_answer_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let servers = silent.local_addr().unwrap().to_string();
    let feed = Feed::of(Topic { name: "a".into(), servers: servers.clone() });
    assert_says(
        feed.drain(&[("kafka.default.api.timeout.ms", "300")]),
        &["cannot look up topic a", &servers],
    );
}

#[test]
fn a_syntax_error_in_a_password_does_not_show_it() {
    for sql in [
        r#"CREATE TABLE t USING kafka OPTIONS (kafka.sasl.jaas.config "Module required password="hunter2";")"#,
        "SELECT * FROM read_kafka(`kafka.sasl.password` 'hunter2')",
        "SET fs.s3a.secret.key 'hunter2'",
    ] {
        let message = Session::new().unwrap().sql(sql).unwrap_err().to_string();
        assert!(message.contains("line 1, column") && !message.contains("hunter2"), "{message}");
    }
}
