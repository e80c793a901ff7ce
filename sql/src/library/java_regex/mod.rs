//! Java's regular expressions.
//!
//! The `regex` crate runs those that it can, in linear time. PCRE2 runs the rest by backtracking, and gives up at a
//! limit. Either is handed a translation that spells out what Java means, so neither's own dialect shows.

mod classes;
mod translate;

use std::ops::Range;
use std::sync::OnceLock;

use pcre2::bytes as pcre;

use self::translate::{Engine, Fault, translate};
use crate::{Error, Result};

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
/// The steps that backtracking may take from one place in a text.
const MAX_STEPS: usize = 10_000_000;
const MAX_BACKTRACKING_BYTES: usize = 64 << 20;
/// PCRE2's codes for a missing group, an unknown property, and what is too long, deep or large for it.
const BEYOND_PCRE: [i32; 8] = [105, 115, 119, 120, 125, 135, 147, 200];

pub(super) struct JavaRegex {
    pattern: String,
    /// The name of each group but the whole match, or else empty text.
    group_names: Vec<String>,
    linear: Option<regex::Regex>,
    /// Whether `linear` takes a `$` for the very end, which is wrong for text that ends with a line break.
    has_strict_end: bool,
    backtracking: OnceLock<Result<pcre::Regex>>,
}

impl JavaRegex {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        let translation = translate(pattern, Engine::Linear).map_err(|fault| refusal(pattern, fault))?;
        let regex = Self {
            pattern: pattern.to_owned(),
            linear: (!translation.needs_backtracking)
                .then(|| regex::Regex::new(&translation.text).ok())
                .flatten(),
            group_names: translation.group_names,
            has_strict_end: translation.has_strict_end,
            backtracking: OnceLock::new(),
        };
        if regex.linear.is_none() {
            regex.backtracking()?;
        }
        Ok(regex)
    }

    fn linear_for(&self, text: &str) -> Option<&regex::Regex> {
        self.linear.as_ref().filter(|_| !(self.has_strict_end && text.ends_with(LINE_ENDS)))
    }

    fn backtracking(&self) -> Result<&pcre::Regex> {
        let compile = || compile_backtracking(&self.pattern).map_err(|fault| refusal(&self.pattern, fault));
        self.backtracking.get_or_init(compile).as_ref().map_err(Error::clone)
    }

    fn gave_up(&self) -> Error {
        Error::runtime(format!(
            "the regular expression '{}' backtracks too much: the limits are {MAX_STEPS} steps and {} MiB; \
             simplify repeats that hold other repeats, or make them possessive",
            self.pattern,
            MAX_BACKTRACKING_BYTES >> 20
        ))
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        match self.linear_for(text) {
            Some(linear) => Ok(linear.is_match(text)),
            None => Ok(self.find(text)?.is_some()),
        }
    }

    /// Where the first match is.
    pub(super) fn find(&self, text: &str) -> Result<Option<Range<usize>>> {
        if let Some(linear) = self.linear_for(text) {
            return Ok(linear.find(text).map(|found| found.range()));
        }
        let found = self.backtracking()?.find(text.as_bytes()).map_err(|_| self.gave_up())?;
        Ok(found.map(|found| found.start()..found.end()))
    }

    /// The number of groups, not counting the whole match.
    pub(super) fn groups(&self) -> usize {
        self.group_names.len()
    }

    pub(super) fn group_named(&self, name: &str) -> Option<usize> {
        translate::group_number(&self.group_names, name)
    }

    /// Calls `visit` with each match and its groups, until it returns false. As in Java, an empty
    /// match may directly follow another match. `scratch` saves an allocation for each text.
    pub(super) fn each_match(
        &self,
        text: &str,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Range<usize>, &Groups) -> Result<bool>,
    ) -> Result<()> {
        scratch.clear_unless_for(&self.pattern);
        let mut from = 0;
        while let Some(groups) = self.search(text, from, scratch)?
            && let Some((start, end)) = groups.get(0)
            && visit(start..end, &groups)?
        {
            from = end;
            if start == end {
                let Some(next) = text[from..].chars().next() else { break };
                from += next.len_utf8();
            }
        }
        Ok(())
    }

    fn search<'a>(&self, text: &str, from: usize, scratch: &'a mut Scratch) -> Result<Option<Groups<'a>>> {
        if let Some(regex) = self.linear_for(text) {
            let groups = scratch.linear.get_or_insert_with(|| regex.capture_locations());
            return Ok(regex.captures_read_at(groups, text, from).map(|_| Groups::Linear(groups)));
        }
        let regex = self.backtracking()?;
        let groups = scratch.backtracking.get_or_insert_with(|| regex.capture_locations());
        let found = regex.captures_read_at(groups, text.as_bytes(), from).map_err(|_| self.gave_up())?;
        Ok(found.map(|_| Groups::Backtracking(groups)))
    }

    /// Calls `visit` with the parts between the matches: at most `limit` of them, if that is positive.
    pub(super) fn split(
        &self,
        text: &str,
        limit: i32,
        scratch: &mut Scratch,
        mut visit: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (mut start, mut parts) = (0, 1);
        self.each_match(text, scratch, |found, _| {
            // No empty part comes of an empty match at the start, nor of an empty pattern at the end.
            let is_edge = found.end == 0 || (self.pattern.is_empty() && found.end == text.len());
            if parts != limit && !is_edge {
                visit(&text[std::mem::replace(&mut start, found.end)..found.start])?;
                parts += 1;
            }
            Ok(parts != limit)
        })?;
        visit(&text[start..])
    }
}

fn compile_backtracking(pattern: &str) -> Result<pcre::Regex, Fault> {
    let translated = translate(pattern, Engine::Backtracking)?.text;
    let limited =
        format!("(*LIMIT_MATCH={MAX_STEPS})(*LIMIT_HEAP={}){translated}", MAX_BACKTRACKING_BYTES >> 10);
    let mut builder = pcre::RegexBuilder::new();
    // With `ucp`, the text is not checked for valid UTF-8 again before each match.
    builder.ucp(true).jit_if_available(true).max_jit_stack_size(Some(MAX_BACKTRACKING_BYTES));
    builder.build(&limited).map_err(|error| {
        let message = error.to_string();
        let reason = message.rsplit(": ").next().unwrap_or_default().to_owned();
        if BEYOND_PCRE.contains(&error.code()) { Fault::Unsupported(reason) } else { Fault::Invalid(reason) }
    })
}

fn refusal(pattern: &str, fault: Fault) -> Error {
    match fault {
        Fault::Invalid(why) => {
            Error::analysis(format!("'{pattern}' is not a valid regular expression: {why}"))
        }
        Fault::Unsupported(what) => {
            Error::unsupported(format!("the regular expression '{pattern}' is not supported: {what}"))
        }
    }
}

/// Where the groups of a match are. The whole match is the first.
pub(super) enum Groups<'a> {
    Linear(&'a regex::CaptureLocations),
    Backtracking(&'a pcre::CaptureLocations),
}

impl Groups<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Linear(groups) => groups.len(),
            Self::Backtracking(groups) => groups.len(),
        }
    }

    pub(super) fn get(&self, index: usize) -> Option<(usize, usize)> {
        match self {
            Self::Linear(groups) => groups.get(index),
            Self::Backtracking(groups) => groups.get(index),
        }
    }
}

/// Room for the groups of a match, kept from row to row.
#[derive(Default)]
pub(super) struct Scratch {
    pattern: String,
    linear: Option<regex::CaptureLocations>,
    backtracking: Option<pcre::CaptureLocations>,
}

impl Scratch {
    fn clear_unless_for(&mut self, pattern: &str) {
        if self.pattern != pattern {
            *self = Self { pattern: pattern.to_owned(), ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runaway_backtracking_ends_with_an_error() {
        let error =
            JavaRegex::new(r"^(a+)+\1$").unwrap().is_match(&format!("{}b", "a".repeat(60))).unwrap_err();
        assert!(error.to_string().contains("backtracks too much"), "{error}");
    }

    #[test]
    fn everyday_patterns_run_in_linear_time() {
        for pattern in
            [r"^(\w+)@[a-z.-]+$", r"(?i)\bget\s+\p{L}{2,}?", r"[a-z&&[^\d]]\Q.\E", "(?s)(?<all>.*)"]
        {
            assert!(JavaRegex::new(pattern).unwrap().linear.is_some(), "{pattern}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_pattern_panics(pattern in r"[\\()\[\]{}?*+|^$&<>=!:,.12aéQEkpuxi -]{0,12}") {
            let _ = JavaRegex::new(&pattern).and_then(|regex| regex.split("aé1\n", -1, &mut Scratch::default(), |_| Ok(())));
        }
    }
}
