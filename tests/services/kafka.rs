//! The Kafka broker, and topics on it, handled with no code of ours.

use std::path::Path;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use uuid::Uuid;

use super::Server;

const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Broker(Server);

impl Broker {
    /// The one that most tests use.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Broker> = LazyLock::new(|| Broker(Server::start("kafka", None)));
        &SHARED
    }

    /// One that can be killed, and started again on its folder.
    pub(crate) fn start_in(folder: &Path) -> Self {
        Self(Server::start("kafka", Some(folder)))
    }

    pub(crate) fn fact(&self, name: &str) -> &str {
        self.0.fact(name)
    }

    pub(crate) fn new_topic(&self, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        self.topic_called(&format!("topic-{}", Uuid::new_v4()), partitions, settings)
    }

    pub(crate) fn topic_called(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic {
        let topic = Topic { name: name.into(), servers: self.fact("servers").into() };
        topic.create(partitions, settings);
        topic
    }
}

pub(crate) struct Topic {
    pub(crate) name: String,
    pub(crate) servers: String,
}

impl Topic {
    fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.servers).clone()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config().create().unwrap()
    }

    pub(crate) fn create(&self, partitions: i32, settings: &[(&str, &str)]) {
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1))
        };
        block_on(self.admin().create_topics([&topic], &patient())).unwrap().remove(0).unwrap();
        self.wait_for(partitions);
    }

    pub(crate) fn delete(&self) {
        block_on(self.admin().delete_topics(&[&self.name], &patient())).unwrap().remove(0).unwrap();
        self.wait_for(0);
    }

    pub(crate) fn grow_to(&self, partitions: i32) {
        let wanted = NewPartitions::new(&self.name, partitions as usize);
        block_on(self.admin().create_partitions([&wanted], &patient())).unwrap().remove(0).unwrap();
        self.wait_for(partitions);
    }

    /// Deletes the records of partition 0 before `offset`, as retention would.
    pub(crate) fn expire(&self, offset: i64) {
        let mut before = TopicPartitionList::new();
        before.add_partition_offset(&self.name, 0, Offset::Offset(offset)).unwrap();
        block_on(self.admin().delete_records(&before, &patient())).unwrap().elements()[0].error().unwrap();
    }

    fn wait_for(&self, partitions: i32) {
        let admin = self.admin();
        self.wait_until(|| {
            let metadata = admin.inner().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
            let is_served = |number| admin.inner().fetch_watermarks(&self.name, number, PATIENCE).is_ok();
            metadata.topics()[0].partitions().len() == partitions as usize && (0..partitions).all(is_served)
        });
    }

    /// For what a broker does in its own time.
    pub(crate) fn wait_until(&self, mut holds: impl FnMut() -> bool) {
        let began = Instant::now();
        while !holds() {
            assert!(began.elapsed() < PATIENCE, "{} did not get there", self.name);
            sleep(Duration::from_millis(50));
        }
    }

    pub(crate) fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer {
        let mut config = self.config();
        config
            .set("enable.idempotence", "true")
            .extend(settings.iter().map(|(a, b)| (a.to_string(), b.to_string())));
        config.create().unwrap()
    }

    pub(crate) fn record(&self, partition: i32) -> BaseRecord<'_, str, str> {
        BaseRecord::to(&self.name).partition(partition)
    }

    pub(crate) fn send_with<'a>(
        producer: &BaseProducer,
        records: impl IntoIterator<Item = BaseRecord<'a, str, str>>,
    ) {
        records.into_iter().for_each(|record| producer.send(record).unwrap());
        producer.flush(PATIENCE).unwrap();
    }

    /// Adds a record for each word.
    pub(crate) fn send(&self, partition: i32, words: &str) {
        Self::send_with(
            &self.producer(&[]),
            words.split_whitespace().map(|word| self.record(partition).payload(word)),
        );
    }

    /// Ends the transactions of this id, and gives the producer that now has it.
    pub(crate) fn fence(&self, transactional_id: &str) -> BaseProducer {
        let producer = self.producer(&[("transactional.id", transactional_id)]);
        producer.init_transactions(PATIENCE).unwrap();
        producer
    }

    /// Adds the words to partition 0 in a transaction, which is left open.
    pub(crate) fn begin(&self, words: &str) -> Transaction {
        let producer = self.fence(&Uuid::new_v4().to_string());
        producer.begin_transaction().unwrap();
        Self::send_with(
            &producer,
            words.split_whitespace().map(|word| self.record(0).key(word).payload(word)),
        );
        Transaction(producer)
    }

    /// Waits until the end of every transaction is marked in each partition.
    pub(crate) fn wait_until_stable(&self) {
        let readers = ["read_uncommitted", "read_committed"]
            .map(|level| self.config().set("isolation.level", level).create::<BaseConsumer>().unwrap());
        let metadata = readers[0].client().fetch_metadata(Some(&self.name), PATIENCE).unwrap();
        for partition in metadata.topics()[0].partitions() {
            let end = |reader: &BaseConsumer| {
                reader.client().fetch_watermarks(&self.name, partition.id(), PATIENCE).unwrap().1
            };
            self.wait_until(|| end(&readers[0]) == end(&readers[1]));
        }
    }
}

pub(crate) struct Transaction(BaseProducer);

impl Transaction {
    pub(crate) fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    pub(crate) fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}

fn patient() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}
