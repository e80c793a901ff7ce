//! Changes to a table's columns under a stream.
//!
//! A running query stops at any change. After a restart it reads every file by the table's present columns. That is
//! harmless where columns were only added, and otherwise takes the user's consent.

use std::fmt;

use itertools::Itertools;
use tailrace_engine::connector::OptionReader;
use tailrace_engine::{Error, ErrorKind, Result};

use crate::delta::log::Log;
use crate::delta::shape::Leaf;

const DROP: &str = "allowSourceColumnDrop";
const RENAME: &str = "allowSourceColumnRename";
const RETYPE: &str = "allowSourceColumnTypeChange";

pub(super) struct Difference {
    words: String,
    /// The option that consents to it, unless it is harmless.
    option: Option<&'static str>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Difference {
    pub(super) fn needs_consent(&self) -> bool {
        self.option.is_some()
    }
}

pub(super) fn differences(before: &[Leaf], after: &[Leaf]) -> Vec<Difference> {
    let name = |leaf: &Leaf| format!("`{}`", leaf.name.join("."));
    let mut found = Vec::new();
    let mut note = |option, words| found.push(Difference { words, option });
    for old in before {
        let Some(new) = after.iter().find(|new| new.stored == old.stored) else {
            let is_reused = after.iter().any(|new| new.name == old.name);
            let warning = if is_reused { " (the new column of that name is NULL in older rows)" } else { "" };
            note(Some(DROP), format!("{} was dropped{warning}", name(old)));
            continue;
        };
        if new.name != old.name {
            note(Some(RENAME), format!("{} was renamed to {}", name(old), name(new)));
        }
        if new.sql_type != old.sql_type {
            note(Some(RETYPE), format!("{} went from {} to {}", name(old), old.sql_type, new.sql_type));
        }
    }
    let added = after.iter().filter(|new| before.iter().all(|old| old.stored != new.stored));
    added.for_each(|new| note(None, format!("{} was added", name(new))));
    found
}

/// The options that consent to a change, each with the version that it names, or `None` for all.
#[derive(Clone)]
pub(super) struct Consent(Vec<(&'static str, Option<u64>)>);

impl Consent {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        let mut given = Vec::new();
        for name in [DROP, RENAME, RETYPE] {
            let version = options.parsed(name, "the version of the change, or 'always'", |text| {
                let is_always = text.trim().eq_ignore_ascii_case("always");
                if is_always { Some(None) } else { text.trim().parse().ok().map(Some) }
            })?;
            given.extend(version.map(|version| (name, version)));
        }
        Ok(Self(given))
    }

    /// Fails unless it covers each of the differences, of which the first that matters came at `version`.
    pub(super) fn check(&self, log: &Log, version: u64, differences: &[Difference]) -> Result<()> {
        let is_given = |option| [None, Some(version)].iter().any(|&at| self.0.contains(&(option, at)));
        let lacking = differences.iter().filter_map(|it| it.option).filter(|&it| !is_given(it)).unique();
        let lacking = lacking.map(|option| format!("'{option}'")).join(" and ");
        if lacking.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the columns of Delta table {} changed at version {version}: {}. Rows that are still to be read would \
             come with the new columns, and those in the sink and the state keep the old. To go on like that, set \
             {lacking} to {version}; or else start again with a new checkpoint location and an empty sink",
            log.table,
            differences.iter().format(", ")
        );
        Err(Error::new(ErrorKind::Data, message))
    }
}
