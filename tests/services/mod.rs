//! Real servers on loopback, as `services.py` runs them.

mod kafka;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use uuid::Uuid;

pub(crate) use kafka::{Broker, Topic};

/// It is killed when it is dropped, or when the tests' process ends.
struct Server {
    script: Child,
    facts: Value,
}

impl Server {
    fn start(kind: &str, folder: Option<&Path>) -> Self {
        let mut command = Command::new("python3");
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/services/services.py"));
        let mut script =
            command.arg(kind).args(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(script.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self {
            script,
            facts: serde_json::from_str(&line).expect("the server did not start; run `make servers`"),
        }
    }

    fn fact(&self, name: &str) -> &str {
        self.facts[name].as_str().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input first, which is its sign to end.
        self.script.wait().unwrap();
    }
}

static S3: LazyLock<Server> = LazyLock::new(|| Server::start("s3", None));

/// The URL of a folder in the S3 server's bucket that no other test uses.
pub(crate) fn new_s3_folder() -> String {
    format!("s3://{}/{}", S3.fact("bucket"), Uuid::new_v4())
}

/// The settings that reach it. With these, no client looks for credentials anywhere else.
pub(crate) fn s3_settings() -> [(&'static str, &'static str); 3] {
    [
        ("spark.hadoop.fs.s3a.endpoint", S3.fact("endpoint")),
        ("spark.hadoop.fs.s3a.access.key", S3.fact("user")),
        ("spark.hadoop.fs.s3a.secret.key", S3.fact("password")),
    ]
}
