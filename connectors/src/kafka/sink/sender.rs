//! A producer that reports every record that was not delivered.

use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, PurgeConfig};
use tailrace_engine::{Error, ErrorKind, Result};

use super::TRANSACTIONAL_ID;
use crate::kafka::client::{Connection, Witness};

const POLL: Duration = Duration::from_millis(1);
/// An open transaction holds up every reader of its partitions, so a run that fails spends this long on ending it.
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) type Record<'a> = BaseRecord<'a, [u8], [u8]>;

pub(super) struct Sender {
    connection: Connection,
    producer: BaseProducer<Witness>,
    is_in_transaction: bool,
}

impl Sender {
    /// It uses transactions if the connection has an id for them.
    pub(super) fn new(connection: Connection) -> Result<Self> {
        let is_exact = connection.get(TRANSACTIONAL_ID).is_some();
        let all_acknowledge = connection.get("acks").is_none_or(|acks| ["all", "-1"].contains(&acks));
        // As in the Java client, but that a transaction lasts a whole batch, so it gets what brokers allow by default.
        let mut defaults = vec![
            ("partitioner", "murmur2_random"),
            ("enable.idempotence", if all_acknowledge || is_exact { "true" } else { "false" }),
            ("queue.buffering.max.kbytes", "262144"),
            ("transaction.timeout.ms", "900000"),
        ];
        // librdkafka wants it within the transaction's time, and sees to that if it is not set.
        defaults.extend(
            connection.get("transaction.timeout.ms").is_none().then_some(("message.timeout.ms", "120000")),
        );
        let sender = Self { producer: connection.client(&defaults)?, connection, is_in_transaction: false };
        // A wrong address or password shows here, and not only when the first record has waited in vain.
        sender
            .persist("connect", |timeout| sender.producer.client().fetch_metadata(None, timeout).map(drop))?;
        sender.producer.context().warn_of_ignored_properties();
        if is_exact {
            sender.persist("start transactions", |timeout| sender.producer.init_transactions(timeout))?;
        }
        Ok(sender)
    }

    pub(super) fn begin(&mut self) -> Result<()> {
        if self.connection.get(TRANSACTIONAL_ID).is_some() {
            self.persist("begin a transaction", |_| self.producer.begin_transaction())?;
            self.is_in_transaction = true;
        }
        Ok(())
    }

    pub(super) fn send(&self, mut record: Record<'_>) -> Result<()> {
        loop {
            let Err((error, refused)) = self.producer.send(record) else { return Ok(()) };
            let will_have_room =
                error.rdkafka_error_code() == Some(Code::QueueFull) && self.producer.in_flight_count() > 0;
            self.producer.poll(POLL);
            self.check_deliveries()?;
            if !will_have_room {
                return Err(self.undelivered(refused.topic, &error));
            }
            record = refused;
        }
    }

    /// Waits until the brokers have every record. The library's own flush would sleep a tenth of a second, and does not
    /// cut `linger.ms` short either.
    pub(super) fn flush(&self) -> Result<()> {
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(POLL);
            self.check_deliveries()?;
        }
        self.check_deliveries()
    }

    /// Commits the transaction, if one is open.
    pub(super) fn commit(&mut self) -> Result<()> {
        if self.is_in_transaction {
            self.flush()?;
            self.persist("commit a transaction", |timeout| self.producer.commit_transaction(timeout))?;
            self.is_in_transaction = false;
        }
        Ok(())
    }

    fn persist(&self, doing: &str, request: impl FnMut(Duration) -> KafkaResult<()>) -> Result<()> {
        let listen = || (0..64).for_each(|_| self.producer.poll(Duration::ZERO));
        let outcome = self.connection.persist(doing, self.producer.context(), listen, request);
        outcome.map_err(|error| self.shut_out().unwrap_or(error))
    }

    /// The cause of every failure, once the brokers have given the transactional id to another producer.
    fn shut_out(&self) -> Option<Error> {
        let (code, _) = self.producer.client().fatal_error()?;
        let message = "Kafka has ended this run's transaction: another run has its transactional id, or the batch \
                       took longer than 'kafka.transaction.timeout.ms'; see that one run has the id, and run again";
        matches!(code, Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch)
            .then(|| Error::new(ErrorKind::ConcurrentRun, message))
    }

    fn check_deliveries(&self) -> Result<()> {
        self.producer
            .context()
            .undelivered()
            .map_or(Ok(()), |(topic, error)| Err(self.undelivered(&topic, &error)))
    }

    fn undelivered(&self, topic: &str, error: &KafkaError) -> Error {
        let remedy = match error.rdkafka_error_code() {
            Some(Code::MessageSizeTooLarge) => {
                "raise 'kafka.max.request.size' and the topic's max.message.bytes"
            }
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) => {
                "check the name, or create the topic first"
            }
            Some(Code::UnknownPartition) => "check the column `partition`",
            _ => {
                let doing = format!("write to topic {topic}");
                let failed = || self.connection.failed(&doing, error, self.producer.context());
                return self.shut_out().unwrap_or_else(failed);
            }
        };
        Error::new(ErrorKind::Data, format!("cannot write to Kafka topic {topic}: {error}; {remedy}"))
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if self.is_in_transaction {
            // Aborting waits for the report of each record, which only polling takes.
            self.producer.purge(PurgeConfig::default().queue());
            let _ = self
                .producer
                .flush(ABORT_TIMEOUT)
                .and_then(|()| self.producer.abort_transaction(ABORT_TIMEOUT));
        }
    }
}
