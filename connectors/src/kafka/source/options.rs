//! The options of the source.

use std::time::Duration;

use tailrace_engine::connector::TableRequest;
use tailrace_engine::{Error, Result};

use super::bound::Bound;
use super::pace::Pace;
use super::subscription::{Patience, Subscription};
use crate::kafka::client::{Connection, ISOLATION, UNCOMMITTED, millis};
use crate::kafka::fetch::OnLoss;

const POLL_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Settings {
    pub(super) connection: Connection,
    pub(super) subscription: Subscription,
    pub(super) start: Bound,
    pub(super) end: Bound,
    pub(super) pace: Pace,
    pub(super) patience: Patience,
    pub(super) on_loss: OnLoss,
    pub(super) poll_timeout: Duration,
    pub(super) has_headers: bool,
}

impl Settings {
    pub(super) fn new(request: &TableRequest<'_>) -> Result<Self> {
        if request.path.is_some() {
            return Err(Error::invalid("the kafka source reads no path; name the topics in 'subscribe'"));
        }
        if request.schema.is_some() {
            return Err(Error::invalid(
                "the kafka source has its own columns; remove the schema, and parse `value` with from_json or from_avro",
            ));
        }
        let mut options = request.options.reader("the kafka source");
        let mut connection = Connection::new(&mut options)?;
        // Spark's default is the Java client's, and librdkafka's is the other.
        if connection.get(ISOLATION).is_none() {
            connection = connection.with(ISOLATION, Some(UNCOMMITTED));
        }
        if let Some(prefix) = options.text("groupIdPrefix").filter(|_| connection.get("group.id").is_none()) {
            connection = connection.with("group.id", Some(prefix));
        }
        options.no_effect(&["minPartitions", "maxRecordsPerPartition"]);
        let settings = Self {
            connection,
            subscription: Subscription::new(&mut options)?,
            start: Bound::start(&mut options, request.streaming)?,
            end: Bound::end(&mut options, request.streaming)?,
            pace: Pace::new(&mut options, request.streaming)?,
            patience: Patience::new(&mut options)?,
            on_loss: if options.flag("failOnDataLoss")? == Some(false) { OnLoss::Warn } else { OnLoss::Fail },
            poll_timeout: options.count("kafkaConsumer.pollTimeoutMs")?.map_or(POLL_TIMEOUT, millis),
            has_headers: options.flag("includeHeaders")?.unwrap_or(false),
        };
        options.finish().map(|()| settings)
    }
}
