//! Names of one to three parts.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::types::quote_name;

/// A dotted name, in lower case. It displays as SQL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(Vec<String>);

impl Name {
    /// The name with these parts, which are taken as they are.
    pub fn new(parts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(parts.into_iter().map(|part| part.as_ref().to_lowercase()).collect())
    }

    /// Reads a name, and nothing else.
    pub fn parse(text: &str) -> Result<Self> {
        crate::parser::parse_name(text).map(Self::new)
    }

    /// Its parts, the outermost first.
    pub fn parts(&self) -> &[String] {
        &self.0
    }

    /// Its innermost part.
    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// Its only part, unless it has several.
    pub fn bare(&self) -> Option<&str> {
        (self.0.len() == 1).then(|| self.last())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.iter().map(|part| quote_name(part)).format("."))
    }
}
