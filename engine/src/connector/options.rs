//! Named options in any letter case, read so that none is silently ignored.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU64;

use tailrace_sql::is_secret;

use crate::{Error, Result};

/// Options as the user gave them. Names are matched without regard to case, and a later value wins.
#[derive(Clone, Default)]
pub struct Options {
    /// The name as it was typed and the value, by the name in lower case.
    entries: BTreeMap<String, (String, String)>,
}

impl Options {
    /// Sets an option.
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        let name = name.into();
        self.entries.insert(name.to_lowercase(), (name, value.to_string()));
    }

    /// Starts reading them on behalf of `owner`, such as "the csv source", whom errors name.
    pub fn reader(&self, owner: impl Into<String>) -> OptionReader<'_> {
        OptionReader { options: self, owner: owner.into(), known: Vec::new(), known_prefixes: Vec::new() }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.entries.get(&name.to_lowercase()).map(|(_, value)| value.as_str())
    }

    /// In lower case.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A hash of the names and values, which checkpoints store. Secrets are left out, and so may change.
    pub(crate) fn fingerprint(&self) -> u32 {
        let text: String = self
            .entries
            .iter()
            .filter(|(name, _)| !is_secret(name))
            .map(|(name, (_, value))| format!("{name}\0{value}\0"))
            .collect();
        xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<String> {
        self.entries.remove(&name.to_lowercase()).map(|(_, value)| value)
    }

    pub(crate) fn without(&self, names: &[&str]) -> Self {
        let mut others = self.clone();
        names.iter().for_each(|name| drop(others.remove(name)));
        others
    }

    /// Keeps those whose name, in lower case, passes.
    pub(crate) fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.entries.retain(|name, _| keeps(name));
    }

    /// The names as they were typed, and the values.
    pub(crate) fn into_pairs(self) -> Vec<(String, String)> {
        self.entries.into_values().collect()
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.entries.extend(other.entries.clone());
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self
            .entries
            .iter()
            .map(|(key, (name, value))| (name, if is_secret(key) { "..." } else { value }));
        f.debug_map().entries(shown).finish()
    }
}

impl<N: Into<String>, V: ToString> FromIterator<(N, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        let mut options = Self::default();
        entries.into_iter().for_each(|(name, value)| options.set(name, value));
        options
    }
}

/// Reads options by name. [`finish`](Self::finish) then refuses each that nobody asked for.
#[must_use = "call `finish`, or unknown options go unnoticed"]
pub struct OptionReader<'a> {
    options: &'a Options,
    owner: String,
    known: Vec<&'static str>,
    known_prefixes: Vec<&'static str>,
}

impl<'a> OptionReader<'a> {
    /// The option's text, if it was given.
    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.known.push(name);
        self.options.get(name)
    }

    /// All the options whose names start with `prefix`, by the rest of their names in lower case.
    pub fn with_prefix(&mut self, prefix: &'static str) -> BTreeMap<String, String> {
        self.known_prefixes.push(prefix);
        let (entries, prefix) = (self.options.entries.iter(), prefix.to_lowercase());
        entries
            .filter_map(|(name, (_, value))| Some((name.strip_prefix(&prefix)?.into(), value.clone())))
            .collect()
    }

    /// Takes the options with these names, for a kernel that looks them up itself.
    #[doc(hidden)]
    pub fn lookup(&mut self, names: &[&'static str]) -> impl Fn(&str) -> Option<&'a str> + use<'a> {
        let given: Vec<_> = names.iter().filter_map(|name| Some((*name, self.text(name)?))).collect();
        move |wanted| given.iter().find(|(name, _)| *name == wanted).map(|(_, value)| *value)
    }

    /// The option as `parse` reads it. If that gives nothing, the error says that `expected` was expected.
    pub fn parsed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let wrong =
            || Error::invalid(format!("'{name}' of {} is '{text}'; set it to {expected}", self.owner));
        parse(text).map(Some).ok_or_else(wrong)
    }

    /// An option that is `true` or `false`.
    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.parsed(name, "true or false", |text| text.trim().to_lowercase().parse().ok())
    }

    /// An option that is a whole number above zero.
    pub fn count(&mut self, name: &'static str) -> Result<Option<u64>> {
        self.parsed(name, "a whole number above zero", |text| text.trim().parse().ok().map(NonZeroU64::get))
    }

    /// An option that is a number of bytes, such as `4096`, `10m` or `1GiB`. Units are powers of 1024, as in Spark.
    pub fn bytes(&mut self, name: &'static str) -> Result<Option<u64>> {
        self.parsed(name, "a size above zero, such as 500m or 1GiB", parse_bytes)
    }

    /// Refuses these options, which Spark has and we lack, by name.
    pub fn refuse(&mut self, names: &[&'static str]) -> Result<()> {
        match names.iter().find(|name| self.text(name).is_some()) {
            Some(name) => {
                Err(Error::unsupported(format!("'{name}' is not supported by {}; remove it", self.owner)))
            }
            None => Ok(()),
        }
    }

    /// Accepts these tuning options, which cannot change a result, with a notice that they have no effect.
    pub fn no_effect(&mut self, names: &[&'static str]) {
        for name in names {
            if self.text(name).is_some() {
                tracing::warn!("'{name}' tunes Spark and has no effect on {}", self.owner);
            }
        }
    }

    /// Fails if an option was given that nobody asked for, and suggests the nearest name.
    pub fn finish(self) -> Result<()> {
        let is_known = |given: &str| {
            self.known.iter().any(|name| name.eq_ignore_ascii_case(given))
                || self.known_prefixes.iter().any(|it| given.to_lowercase().starts_with(&it.to_lowercase()))
        };
        let Some((given, _)) = self.options.entries.values().find(|(given, _)| !is_known(given)) else {
            return Ok(());
        };
        let remedy = match tailrace_sql::nearest(given, self.known.iter().copied()) {
            Some(nearest) => format!("did you mean '{nearest}'?"),
            None => "remove it".into(),
        };
        Err(Error::invalid(format!("unknown option '{given}' for {}; {remedy}", self.owner)))
    }
}

fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    number.parse::<NonZeroU64>().ok()?.get().checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_in_any_case_and_a_misspelling_gets_a_suggestion() {
        let options = Options::from_iter([("HEADER", "True"), ("maxFilePerTrigger", "1")]);
        let mut reader = options.reader("the csv source");
        assert_eq!(reader.flag("header").unwrap(), Some(true));
        assert_eq!(reader.count("maxFilesPerTrigger").unwrap(), None);
        assert_eq!(
            reader.finish().unwrap_err().to_string(),
            "unknown option 'maxFilePerTrigger' for the csv source; did you mean 'maxFilesPerTrigger'?"
        );
    }

    #[test]
    fn a_secret_is_neither_shown_nor_hashed() {
        let with = |password| Options::from_iter([("kafka.sasl.Password", password), ("subscribe", "a")]);
        assert_eq!(format!("{:?}", with("hunter2")), r#"{"kafka.sasl.Password": "...", "subscribe": "a"}"#);
        assert_eq!(with("hunter2").fingerprint(), with("another").fingerprint());
    }

    #[test]
    fn sizes_take_spark_and_binary_units() {
        assert_eq!(["7", "2k", "1 GiB"].map(parse_bytes), [Some(7), Some(2048), Some(1 << 30)]);
        assert_eq!(["", "0", "-1", "1.5g", "9x", "99999999999t"].map(parse_bytes), [None; 6]);
    }
}
