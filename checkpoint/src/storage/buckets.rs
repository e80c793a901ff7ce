//! The stores of S3, Google Cloud Storage and Azure, and the settings that say how to reach them.

use std::error::Error;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use url::Url;

use super::s3;

pub(super) const ENDPOINT_REMEDY: &str =
    "write it as https://host:port or http://host:port, with no password";
const OWN_PREFIX: &str = "tailrace.storage.";
/// How long a request is tried again, when the store is busy or out of reach.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);

/// Hadoop's settings, and what they are called after [`OWN_PREFIX`].
const HADOOP_NAMES: [(&str, &str); 6] = [
    ("fs.s3a.access.key", "aws_access_key_id"),
    ("fs.s3a.secret.key", "aws_secret_access_key"),
    ("fs.s3a.session.token", "aws_session_token"),
    ("fs.s3a.endpoint", "aws_endpoint_url_s3"),
    ("fs.s3a.endpoint.region", "aws_region"),
    ("google.cloud.auth.service.account.json.keyfile", "google_service_account"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cloud {
    Amazon,
    Google,
    Azure,
}

/// The part of a URL before its path.
#[derive(Clone, Debug)]
pub(super) struct Bucket {
    cloud: Cloud,
    /// As it was given, so that Spark can follow the paths that we log.
    scheme: String,
    name: String,
}

impl Bucket {
    /// Takes a URL as Hadoop does: the path is the rest of the text, with nothing escaped.
    pub(super) fn split<'a>(scheme: &str, rest: &'a str) -> Result<(Self, &'a str), String> {
        let cloud = match scheme {
            "s3" | "s3a" => Cloud::Amazon,
            "gs" => Cloud::Google,
            "abfs" | "abfss" | "az" => Cloud::Azure,
            _ => {
                return Err(format!(
                    "'{scheme}' storage is not supported; use a local path, s3, gs or abfss"
                ));
            }
        };
        let rest = rest.strip_prefix("//").unwrap_or_default();
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed =
            |it: char| it.is_ascii_alphanumeric() || "-._".contains(it) || (it, cloud) == ('@', Cloud::Azure);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(format!("write it as {scheme}://bucket/path, and give any credentials as settings"));
        }
        Ok((Self { cloud, scheme: scheme.into(), name: name.into() }, path))
    }

    pub(super) fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.name)
    }

    /// Its store. What `settings` leave open comes from the environment, as with each cloud's own tools.
    pub(super) fn open(&self, settings: &CloudSettings) -> Result<Arc<dyn ObjectStore>, Box<dyn Error>> {
        let backoff = BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() };
        let retry = RetryConfig { retry_timeout: PATIENCE, max_retries: usize::MAX, backoff };
        Ok(match self.cloud {
            Cloud::Amazon => {
                Arc::new(s3::builder(settings.of("aws_"))?.with_url(self.url()).with_retry(retry).build()?)
            }
            Cloud::Google => {
                let builder = GoogleCloudStorageBuilder::from_env().with_url(self.url()).with_retry(retry);
                Arc::new(
                    settings
                        .of("google_")
                        .fold(builder, |it, (key, value)| it.with_config(key, value))
                        .build()?,
                )
            }
            Cloud::Azure => {
                let builder = MicrosoftAzureBuilder::from_env().with_url(self.url()).with_retry(retry);
                let builder =
                    settings.of("azure_").fold(builder, |it, (key, value)| it.with_config(key, value));
                let is_plain = builder
                    .get_config_value(&AzureConfigKey::Endpoint)
                    .is_some_and(|it| it.starts_with("http:"));
                let builder = if is_plain { builder.with_allow_http(true) } else { builder };
                let host = self.name.rsplit('@').next().unwrap_or_default().to_lowercase();
                let key = settings.latest(&format!("{AZURE_KEY}{host}"));
                Arc::new(key.into_iter().fold(builder, MicrosoftAzureBuilder::with_access_key).build()?)
            }
        })
    }
}

/// Hadoop's setting of a storage account's key, which the account's host follows.
const AZURE_KEY: &str = "fs.azure.account.key.";

impl PartialEq for Bucket {
    fn eq(&self, other: &Self) -> bool {
        (self.cloud, &self.name) == (other.cloud, &other.name)
    }
}

/// Names and values, the oldest first. They hold secrets, so nothing prints them.
#[derive(Default)]
pub(super) struct CloudSettings(Vec<(String, String)>);

impl CloudSettings {
    /// Takes a setting, whose name is in lower case, and says whether it is one of these.
    pub(super) fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let hadoop = name.strip_prefix("spark.hadoop.").unwrap_or(name);
        let key = match (name.strip_prefix(OWN_PREFIX), HADOOP_NAMES.iter().find(|(it, _)| *it == hadoop)) {
            (Some(key), _) if is_known(key) => key,
            (Some(_), _) => {
                return Err("use one of object_store's keys that start with aws_, google_ or azure_".into());
            }
            (_, Some((_, key))) => key,
            _ if hadoop.starts_with(AZURE_KEY) => hadoop,
            _ if hadoop == "fs.s3a.path.style.access" => {
                let is_as_ours = value.trim().eq_ignore_ascii_case("true");
                let remedy = format!("leave it out, or set {OWN_PREFIX}aws_virtual_hosted_style_request");
                return if is_as_ours { Ok(true) } else { Err(remedy) };
            }
            _ => return Ok(false),
        };
        let scheme = if hadoop == "fs.s3a.endpoint" && !value.contains("://") { "https://" } else { "" };
        let value = format!("{scheme}{}", value.trim());
        if key.contains("endpoint") && !key.contains("fabric") && !is_endpoint(&value) {
            return Err(ENDPOINT_REMEDY.into());
        }
        self.0.push((key.into(), value));
        Ok(true)
    }

    fn of<Key: FromStr>(&self, prefix: &str) -> impl Iterator<Item = (Key, &str)> {
        let own = self.0.iter().filter(move |(key, _)| key.starts_with(prefix));
        own.filter_map(|(key, value)| Some((key.parse().ok()?, value.as_str())))
    }

    fn latest(&self, wanted: &str) -> Option<&str> {
        self.0.iter().rfind(|(key, _)| key == wanted).map(|(_, value)| value.as_str())
    }
}

pub(super) fn is_endpoint(text: &str) -> bool {
    let is_plain = text.chars().all(|it| it.is_ascii_graphic() && !"@?#".contains(it));
    is_plain && ["http://", "https://"].iter().any(|it| text.starts_with(it)) && Url::parse(text).is_ok()
}

fn is_known(key: &str) -> bool {
    match key.split('_').next() {
        Some("aws") => key.parse::<AmazonS3ConfigKey>().is_ok(),
        Some("google") => key.parse::<GoogleConfigKey>().is_ok(),
        Some("azure") => key.parse::<AzureConfigKey>().is_ok(),
        _ => false,
    }
}
