//! Making librdkafka's clients, and hearing what goes wrong in them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message};
use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, ErrorKind, Result};

use super::properties;

pub(super) const ISOLATION: &str = "isolation.level";
pub(super) const UNCOMMITTED: &str = "read_uncommitted";
const SERVERS: &str = "bootstrap.servers";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_ATTEMPT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) type Consumer = BaseConsumer<Witness>;

/// How to reach a cluster. It holds secrets, so it cannot be printed.
#[derive(Clone)]
pub(super) struct Connection {
    properties: BTreeMap<String, String>,
    /// How long a request is tried again.
    pub(super) timeout: Duration,
}

impl Connection {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        let timeout = options.count("kafka.default.api.timeout.ms")?.map_or(DEFAULT_TIMEOUT, millis);
        let mut given = options.with_prefix("kafka.");
        given.remove("default.api.timeout.ms");
        if let Some(servers) = options.text("bootstrapServers")
            && given.insert(SERVERS.into(), servers.into()).is_some_and(|other| other != servers)
        {
            return Err(Error::invalid(
                "'bootstrapServers' and 'kafka.bootstrap.servers' differ; remove one",
            ));
        }
        let connection = Self { properties: properties::translate(given)?, timeout };
        connection.config(&[]).create_native_config().map_err(misconfigured)?;
        if connection.get(SERVERS).is_none_or(|servers| servers.trim().is_empty()) {
            return Err(Error::invalid(
                "set 'kafka.bootstrap.servers' to Kafka's brokers, such as localhost:9092",
            ));
        }
        Ok(connection)
    }

    pub(super) fn get(&self, property: &str) -> Option<&str> {
        self.properties.get(property).map(String::as_str)
    }

    /// The same, with a property that the user cannot override, or without it.
    pub(super) fn with(mut self, property: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.properties.insert(property.into(), value.into()),
            None => self.properties.remove(property),
        };
        self
    }

    /// A consumer, a producer or an admin client. The user's properties override `defaults`.
    pub(super) fn client<C: FromClientConfigAndContext<Witness>>(
        &self,
        defaults: &[(&str, &str)],
    ) -> Result<C> {
        self.config(defaults).create_with_context(Witness::default()).map_err(misconfigured)
    }

    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        // The last two are as in the Java client, which is quick to find a broker that has come back.
        let common = [
            ("client.id", "tailrace"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.nagle.disable", "true"),
        ];
        let defaults =
            common.iter().chain(defaults).map(|(name, value)| (name.to_string(), value.to_string()));
        let mut config: ClientConfig = defaults.chain(self.properties.clone()).collect();
        config.set_log_level(RDKafkaLogLevel::Warning);
        config
    }

    /// Makes a request until it succeeds, the time is up, or the cluster refuses us. It is told how long it may take.
    ///
    /// `listen` has the client tell its `witness` what has happened.
    pub(super) fn persist<T>(
        &self,
        doing: &str,
        witness: &Witness,
        listen: impl Fn(),
        mut request: impl FnMut(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let began = Instant::now();
        witness.forget();
        loop {
            // Short attempts come first, since a wrong password shows only as a request that gets no answer.
            let outcome = request(began.elapsed().max(FIRST_ATTEMPT).min(self.timeout));
            listen();
            match outcome {
                Ok(answer) => return Ok(answer),
                Err(error)
                    if is_final(&error) || witness.was_refused() || began.elapsed() >= self.timeout =>
                {
                    return Err(self.failed(doing, &error, witness));
                }
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
    }

    pub(super) fn failed(&self, doing: &str, error: &dyn Display, witness: &Witness) -> Error {
        let servers = self.get(SERVERS).unwrap_or_default();
        let heard =
            witness.last.lock().as_ref().map(|(_, reason)| format!(" ({reason})")).unwrap_or_default();
        let remedy = if witness.was_refused() {
            "the credentials and certificates"
        } else {
            "the brokers, 'kafka.security.protocol' and the other options"
        };
        let message =
            format!("cannot {doing} in Kafka at {servers}: {error}{heard}; check {remedy}, and run again");
        Error::new(ErrorKind::Storage, message)
    }
}

/// A time from an option, short enough for librdkafka.
pub(super) fn millis(count: u64) -> Duration {
    Duration::from_millis(count.min(i32::MAX as u64))
}

/// The library's own message would show the value.
fn misconfigured(error: KafkaError) -> Error {
    Error::invalid(match error {
        KafkaError::ClientConfig(_, reason, name, _) if reason.starts_with("No such") => {
            format!("unknown option 'kafka.{name}'; remove it, or use a property of librdkafka")
        }
        KafkaError::ClientConfig(_, reason, name, _) => format!("cannot use 'kafka.{name}': {reason}"),
        other => format!("cannot use the options that start with 'kafka.': {other}"),
    })
}

/// Whether trying again cannot help.
pub(super) fn is_final(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => !error.is_retriable(),
        KafkaError::MessageConsumptionFatal(_) => true,
        other => other.rdkafka_error_code().is_some_and(|code| {
            is_refusal(code) || matches!(code, Code::BadCompression | Code::BadMessage | Code::NotImplemented)
        }),
    }
}

fn is_refusal(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        Authentication
            | SaslAuthenticationFailed
            | SSL
            | TopicAuthorizationFailed
            | ClusterAuthorizationFailed
    )
}

/// Keeps what a client says in the background, for the error of the call that it makes fail.
#[derive(Default)]
pub(super) struct Witness {
    last: Mutex<Option<(Code, String)>>,
    undelivered: Mutex<Option<(String, KafkaError)>>,
    /// What it said of properties that have no effect.
    ignored: Mutex<Vec<String>>,
}

impl Witness {
    pub(super) fn was_refused(&self) -> bool {
        self.last.lock().as_ref().is_some_and(|(code, _)| is_refusal(*code))
    }

    pub(super) fn forget(&self) {
        self.last.lock().take();
    }

    /// For the one client of a source or sink that the user's properties are meant for.
    pub(super) fn warn_of_ignored_properties(&self) {
        self.ignored.lock().drain(..).for_each(|notice| tracing::warn!("Kafka's client says: {notice}"));
    }

    /// The topic of the first record that was not delivered, and why.
    pub(super) fn undelivered(&self) -> Option<(String, KafkaError)> {
        self.undelivered.lock().clone()
    }
}

impl ClientContext for Witness {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "CONFWARN" {
            // The name of a thread comes first.
            self.ignored.lock().push(message.split_once("]: ").map_or(message, |(_, notice)| notice).into());
        }
        tracing::debug!("Kafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            // These follow from another error, or are none. No group is used.
            None | Some(Code::PartitionEOF | Code::AllBrokersDown | Code::GroupAuthorizationFailed) => {}
            Some(code) if is_refusal(code) || !self.was_refused() => {
                *self.last.lock() = Some((code, reason.into()))
            }
            Some(_) => {}
        }
    }
}

impl ConsumerContext for Witness {}

impl ProducerContext for Witness {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, record)) = outcome {
            self.undelivered.lock().get_or_insert_with(|| (record.topic().into(), error.clone()));
        }
    }
}
