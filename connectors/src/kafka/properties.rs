//! The options that start with `kafka.`. Spark hands them to the Java client, so its spellings are translated.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use tailrace_engine::{Error, Result};

/// Properties that decide which records are read, and those that would load code.
const RESERVED: [(&str, &str); 11] = [
    ("auto.offset.reset", "set 'startingOffsets' or 'failOnDataLoss'"),
    ("enable.auto.commit", "remove it, since the checkpoint keeps the offsets"),
    ("enable.auto.offset.store", "remove it, since the checkpoint keeps the offsets"),
    ("enable.partition.eof", "remove it"),
    ("delivery.report.only.error", "remove it"),
    ("key.deserializer", "cast the column in the query"),
    ("value.deserializer", "cast the column in the query"),
    ("key.serializer", "cast the column in the query"),
    ("value.serializer", "cast the column in the query"),
    ("interceptor.classes", "remove it"),
    ("plugin.library.paths", "remove it"),
];

/// The first two are librdkafka's other names for properties that we look at.
const RENAMED: [(&str, &str); 11] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("request.required.acks", "acks"),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.truststore.location", "ssl.ca.location"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];

/// The last would read from followers, and the end of one that lags looks like a gap that compaction has left. The
/// others tune the Java client, and librdkafka has nothing like them.
const NO_EFFECT: [&str; 5] =
    ["buffer.memory", "max.block.ms", "max.poll.records", "partition.assignment.strategy", "client.rack"];

/// The properties that name a file.
const FILES: [&str; 2] = ["ssl.truststore.location", "ssl.keystore.location"];

/// librdkafka's properties for those that the user gave, by their names after `kafka.` in lower case.
///
/// No error repeats a value but a file's name, since any other might be a secret.
pub(super) fn translate(mut given: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    for name in given.keys() {
        // librdkafka also takes a property with this before it.
        let bare = name.strip_prefix("topic.").unwrap_or(name);
        if let Some((_, remedy)) = RESERVED.iter().find(|(reserved, _)| *reserved == bare) {
            return Err(Error::invalid(format!("'kafka.{name}' cannot be set; {remedy}")));
        }
    }
    for name in NO_EFFECT.iter().filter(|name| given.remove(**name).is_some()) {
        tracing::warn!("'kafka.{name}' has no effect here");
    }
    if let Some(module) = given.remove("sasl.jaas.config") {
        given.extend(login(&module)?);
    }
    let files = FILES.map(|name| given.get(name).cloned());
    check_protocol(&given)?;
    key_stores(&mut given)?;
    for (name, file) in FILES.iter().zip(files).filter_map(|(name, file)| Some((name, file?))) {
        std::fs::metadata(&file)
            .map_err(|error| Error::invalid(format!("cannot read {file}: {error}; check 'kafka.{name}'")))?;
    }
    if let Some(algorithm) = given.get_mut("ssl.endpoint.identification.algorithm").filter(|it| it.is_empty())
    {
        *algorithm = "none".into();
    }
    let renamed = |name: String| {
        RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, ours)| (*ours).into())
    };
    Ok(given.into_iter().map(|(name, value)| (renamed(name), value)).collect())
}

fn check_protocol(given: &BTreeMap<String, String>) -> Result<()> {
    let protocol = given.get("security.protocol").map(|it| it.to_lowercase()).unwrap_or_default();
    let has_any = |prefix: &str| given.keys().any(|name| name.starts_with(prefix));
    for layer in ["sasl", "ssl"].into_iter().filter(|it| has_any(&format!("{it}.")) && !protocol.contains(it))
    {
        tracing::warn!(
            "'kafka.{layer}.*' has no effect unless 'kafka.security.protocol' is such as SASL_SSL"
        );
    }
    if protocol.starts_with("sasl") && !has_any("sasl.mechanism") {
        return Err(Error::unsupported(
            "there is no Kerberos, which is the default; set 'kafka.sasl.mechanism' to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
        ));
    }
    Ok(())
}

/// The user and the password in the settings of a JAAS login module.
fn login(module: &str) -> Result<[(String, String); 2]> {
    static SETTING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#).ok()
    });
    let value = |name: &str| {
        let setting = SETTING.as_ref()?.captures_iter(module).find(|setting| &setting[1] == name)?;
        Some((format!("sasl.{name}"), unescaped(setting.iter().skip(2).flatten().next()?.as_str())))
    };
    let is_known = module.contains("PlainLoginModule") || module.contains("ScramLoginModule");
    value("username").zip(value("password")).filter(|_| is_known).map(Into::into).ok_or_else(|| {
        Error::unsupported(
            "'kafka.sasl.jaas.config' must name PlainLoginModule or ScramLoginModule, with a username and a password",
        )
    })
}

fn unescaped(text: &str) -> String {
    let mut letters = text.chars();
    std::iter::from_fn(|| letters.next().and_then(|it| if it == '\\' { letters.next() } else { Some(it) }))
        .collect()
}

/// librdkafka reads certificates as PEM, and a client's own key as PEM or PKCS12.
fn key_stores(given: &mut BTreeMap<String, String>) -> Result<()> {
    let mut kind_of = |store: &str| {
        let location = given.get(&format!("ssl.{store}.location")).map(|path| path.to_lowercase());
        let by_name = location.as_ref().and_then(|path| path.rsplit_once('.')).map(|(_, end)| end.to_owned());
        given
            .remove(&format!("ssl.{store}.type"))
            .map(|kind| kind.to_lowercase())
            .or(by_name)
            .unwrap_or_default()
    };
    let (trusted, own) = (kind_of("truststore"), kind_of("keystore"));
    if ["jks", "pkcs12", "p12"].contains(&trusted.as_str()) || given.contains_key("ssl.truststore.password") {
        return Err(Error::unsupported(
            "the Kafka truststore must be a PEM file, with no password; make one with `keytool -list -rfc -keystore FILE`",
        ));
    }
    if own == "jks" {
        return Err(Error::unsupported(
            "the Kafka keystore must be PKCS12 or PEM; convert it with `keytool -importkeystore -deststoretype PKCS12`",
        ));
    }
    if let Some(file) = (own == "pem").then(|| given.remove("ssl.keystore.location")).flatten() {
        given
            .extend(["ssl.key.location", "ssl.certificate.location"].map(|name| (name.into(), file.clone())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(given: &[(&str, &str)]) -> Result<String> {
        let given = given.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Ok(itertools::join(translate(given)?.iter().map(|(name, value)| format!("{name}={value}")), " "))
    }

    #[test]
    fn a_login_module_gives_the_user_and_the_password() {
        let module = r#"kafkashaded.org.apache.kafka.common.security.plain.PlainLoginModule required
                        password = "a\"; username=b" username='me';"#;
        let found = translated(&[("sasl.jaas.config", module)]).unwrap();
        assert_eq!(found, r#"sasl.password=a"; username=b sasl.username=me"#);
        let refusal = translated(&[("sasl.jaas.config", "Krb5LoginModule required password=hunter2;")]);
        assert!(!refusal.unwrap_err().to_string().contains("hunter2"));
    }

    #[test]
    fn stores_are_translated_or_refused_with_the_way_to_convert_them() {
        let given = [
            ("ssl.truststore.location", "Cargo.toml"),
            ("ssl.keystore.location", "src"),
            ("ssl.keystore.type", "PEM"),
        ];
        assert_eq!(
            translated(&given).unwrap(),
            "ssl.ca.location=Cargo.toml ssl.certificate.location=src ssl.key.location=src"
        );
        for store in ["ssl.truststore.location", "ssl.keystore.location"] {
            assert!(translated(&[(store, "client.JKS")]).unwrap_err().to_string().contains("keytool"));
        }
    }
}
