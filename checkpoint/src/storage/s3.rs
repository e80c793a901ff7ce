//! An S3 client's settings, laid over the environment's. The library would panic on some that are mistyped.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::buckets::{ENDPOINT_REMEDY, is_endpoint};

pub(super) fn builder<'a>(settings: impl Iterator<Item = (Key, &'a str)>) -> Result<AmazonS3Builder, String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?;
        Some((name.to_lowercase().parse().ok()?, value.into_string().ok()?))
    });
    combine(variables.collect(), settings.collect())
}

fn combine(variables: Vec<(Key, String)>, settings: Vec<(Key, &str)>) -> Result<AmazonS3Builder, String> {
    let is_set = |wanted: Key| settings.iter().any(|(key, _)| *key == wanted);
    let inherited =
        variables.iter().map(|(key, value)| (*key, value.trim())).filter(|(key, value)| match key {
            _ if value.is_empty() => false,
            // A token belongs to its own key.
            Key::Token => !is_set(Key::AccessKeyId),
            // The library prefers this spelling to the other, wherever each came from.
            Key::S3Endpoint => !is_set(Key::Endpoint),
            _ => true,
        });
    let all = inherited.chain(settings.iter().copied());
    let builder = all.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    for key in [Key::AccessKeyId, Key::Token, Key::Region, Key::DefaultRegion] {
        if builder.get_config_value(&key).is_some_and(|it| !it.chars().all(|it| it.is_ascii_graphic())) {
            return Err(format!("its {} holds a space or a stray character", key.as_ref().to_uppercase()));
        }
    }
    match [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key)) {
        Some(endpoint) if !is_endpoint(&endpoint) => {
            Err(format!("AWS_ENDPOINT_URL is no URL; {ENDPOINT_REMEDY}"))
        }
        endpoint => Ok(builder.with_allow_http(endpoint.is_some_and(|it| it.starts_with("http:")))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combined(variables: &[(Key, &str)], settings: &[(Key, &str)]) -> Result<AmazonS3Builder, String> {
        combine(variables.iter().map(|(key, value)| (*key, value.to_string())).collect(), settings.to_vec())
    }

    #[test]
    fn a_setting_overrides_each_spelling_in_the_environment_and_a_key_brings_its_own_token() {
        let variables =
            [(Key::S3Endpoint, "http://127.0.0.1:1"), (Key::Token, "stale"), (Key::Region, "eu-west-1\r")];
        let builder =
            combined(&variables, &[(Key::Endpoint, "http://127.0.0.1:2"), (Key::AccessKeyId, "id")]).unwrap();
        let found = [Key::S3Endpoint, Key::Token, Key::Region].map(|key| builder.get_config_value(&key));
        assert_eq!(found, [None, None, Some("eu-west-1".into())]);
    }

    #[test]
    fn a_mistyped_value_is_refused_and_not_shown() {
        for variable in [
            (Key::Endpoint, "127.0.0.1:9000"),
            (Key::Endpoint, "http://127.0.0.1:900000"),
            (Key::Endpoint, "http://user:9000@127.0.0.1"),
            (Key::AccessKeyId, "9000\u{a0}x"),
        ] {
            let refusal = combined(&[variable], &[]).unwrap_err();
            assert!(refusal.contains("AWS_") && !refusal.contains("9000"), "{refusal}");
        }
    }
}
