//! TLS and SASL, set up as for Spark.

use std::fs;

use super::*;
use crate::library::support::files_below;

fn drain(feed: &Feed, mechanism: &str, password: &str, trusts_broker: bool) -> Result<Vec<String>> {
    let broker = Broker::shared();
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    let login = format!(
        r#"org.apache.kafka.common.security.{module} required username="{}" password="{password}";"#,
        broker.fact("user")
    );
    let options = [
        EARLIEST,
        ("kafka.bootstrap.servers", broker.fact("secureServers")),
        ("kafka.security.protocol", "SASL_SSL"),
        ("kafka.sasl.mechanism", mechanism),
        ("kafka.sasl.jaas.config", &login),
        ("kafka.ssl.truststore.type", "PEM"),
        ("kafka.ssl.truststore.location", broker.fact("certificate")),
    ];
    assert!(!format!("{:?}", feed.describe(feed.session.read_stream(), &options)).contains(password));
    assert!(!feed.stream(&options)?.explain()?.contains(password));
    feed.drain(&options[..if trusts_broker { 7 } else { 5 }])
}

#[test]
fn each_mechanism_logs_in_and_the_checkpoint_holds_no_password() -> Result<()> {
    let password = Broker::shared().fact("password");
    for mechanism in ["PLAIN", "SCRAM-SHA-256"] {
        let feed = Feed::new(1);
        feed.topic.send(0, "a");
        assert_eq!(drain(&feed, mechanism, password, true)?, ["a"]);
        for file in files_below(&feed.scratch.path("checkpoint")) {
            assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(password), "{file:?}");
        }
    }
    Ok(())
}

#[test]
fn a_wrong_password_or_an_unknown_certificate_is_named_and_no_password_shown() {
    let feed = Feed::new(1);
    for (password, trusts_broker, cause) in [
        ("hunter2", true, "Authentication failed"),
        (Broker::shared().fact("password"), false, "certificate verify failed"),
    ] {
        let message = drain(&feed, "PLAIN", password, trusts_broker).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("credentials and certificates"), "{message}");
        assert!(!message.contains(password), "{message}");
    }
}
