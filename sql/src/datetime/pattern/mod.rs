//! Java's date and time patterns, such as `yyyy-MM-dd HH:mm`, with the limits that Spark puts on them.

mod format;
mod formats;
mod guess;
mod parse;

use std::iter::Peekable;
use std::str::Chars;

pub use formats::Formats;
pub use guess::patterns_that_read;

use crate::{Error, Result};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const MAX_OPTIONAL_DEPTH: usize = 16;

/// A compiled pattern. Names of months and days are in US English.
///
/// ```
/// use tailrace_sql::datetime::{Pattern, TimeZone};
///
/// let utc = TimeZone::default();
/// let instant = Pattern::for_parsing("d/M/yy h:mm a")?.parse_timestamp("9/8/24 1:05 pm", &utc).unwrap();
/// let mut text = String::new();
/// Pattern::for_formatting("EEE, d MMM yyyy HH:mm")?.format(instant, &utc, &mut text);
/// assert_eq!(text, "Fri, 9 Aug 2024 13:05");
/// # Ok::<(), tailrace_sql::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    items: Vec<Item>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Item {
    Literal(char),
    /// A pattern letter, and how many times it is repeated.
    Field(char, usize),
    /// A part in square brackets.
    Optional(Vec<Item>),
}

impl Pattern {
    /// Compiles a pattern for writing text.
    pub fn for_formatting(pattern: &str) -> Result<Self> {
        Self::compile(pattern, "")
    }

    /// Compiles a pattern for reading text. Spark does not read weekdays or quarters.
    pub fn for_parsing(pattern: &str) -> Result<Self> {
        Self::compile(pattern, "EFQq")
    }

    fn compile(pattern: &str, refused: &str) -> Result<Self> {
        let items = compile_section(&mut pattern.chars().peekable(), refused, 0).map_err(|reason| {
            Error::analysis(format!(
                "[INVALID_DATETIME_PATTERN] cannot use the pattern '{pattern}': {reason}"
            ))
        })?;
        Ok(Self { items })
    }
}

fn compile_section(chars: &mut Peekable<Chars>, refused: &str, depth: usize) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    while let Some(c) = chars.next() {
        match c {
            '[' if depth == MAX_OPTIONAL_DEPTH => return Err("its brackets are nested too deeply".to_owned()),
            '[' => items.push(Item::Optional(compile_section(chars, refused, depth + 1)?)),
            ']' if depth > 0 => break,
            ']' | '{' | '}' | '#' => return Err(format!("put `{c}` in single quotes to mean it literally")),
            '\'' if chars.next_if_eq(&'\'').is_some() => items.push(Item::Literal('\'')),
            '\'' => loop {
                match chars.next().ok_or("a quote is not closed")? {
                    '\'' if chars.next_if_eq(&'\'').is_none() => break,
                    quoted => items.push(Item::Literal(quoted)),
                }
            },
            _ if refused.contains(c) => return Err(format!("`{c}` can be written but not read")),
            _ if c.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                check_field(c, count)?;
                items.push(Item::Field(c, count));
            }
            _ => items.push(Item::Literal(c)),
        }
    }
    Ok(items)
}

fn check_field(letter: char, count: usize) -> Result<(), String> {
    let allowed = match letter {
        'a' | 'F' => count == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' => count <= 3,
        'z' if count == 4 => return Err("full names of zones are not supported; use z or VV".to_owned()),
        'G' | 'M' | 'L' | 'Q' | 'q' | 'E' | 'z' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            return Err(format!(
                "`{letter}` counts by weeks, which Spark does not allow; the year is `yyyy`"
            ));
        }
        _ => return Err(format!("`{letter}` is not a pattern letter; put literal text in single quotes")),
    };
    if allowed { Ok(()) } else { Err(format!("`{letter}` cannot appear {count} times in a row")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datetime::{DateTime, TimeZone, parse_timestamp};

    #[test]
    fn every_letter_is_written_as_java_writes_it() {
        let zone = TimeZone::parse("America/St_Johns").unwrap();
        let instant = parse_timestamp("2024-03-05 00:07:09.012345", &zone).unwrap();
        for (pattern, expected) in [
            ("G GGGG y yy yyyyy", "AD Anno Domini 2024 24 02024"),
            ("M MM MMM LLLL d dd D DDD F", "3 03 Mar March 5 05 65 065 5"),
            ("Q QQ QQQ QQQQ E EEEE", "1 01 Q1 1st quarter Tue Tuesday"),
            ("a h K k HH m ss S SSS SSSSSSSSS", "AM 12 0 24 00 7 09 0 012 012345000"),
            ("VV z O OOOO", "America/St_Johns NST GMT-3:30 GMT-03:30"),
            ("X XX XXX Z ZZZZ ZZZZZ", "-0330 -0330 -03:30 -0330 GMT-03:30 -03:30"),
            ("'at' H[:mm] 'o''clock' ''", "at 0:07 o'clock '"),
        ] {
            let mut text = String::new();
            Pattern::for_formatting(pattern).unwrap().format(instant, &zone, &mut text);
            assert_eq!(text, expected);
        }
    }

    #[test]
    fn an_era_makes_early_years_positive() {
        let (days, mut text) = (crate::datetime::parse_date("-0005-01-01").unwrap(), String::new());
        Pattern::for_formatting("yyyy G ").unwrap().format_date(days, &mut text);
        Pattern::for_formatting("yyyy").unwrap().format_date(days, &mut text);
        assert_eq!(text, "0006 BC -0005");
    }

    #[test]
    fn text_is_read_as_java_reads_it() {
        for (text, pattern, expected) in [
            ("20240809101112", "yyyyMMddHHmmss", Some("2024-08-09 10:11:12")),
            ("20240809101112345", "yyyyMMddHHmmssSSS", Some("2024-08-09 10:11:12.345")),
            ("2024222", "yyyyDDD", Some("2024-08-09 00:00:00")),
            ("905", "Hmm", Some("1970-01-01 09:05:00")),
            ("12:30 AM", "hh:mm a", Some("1970-01-01 00:30:00")),
            ("09/aug/99:22:11 -0700", "dd/MMM/yy:HH:mm Z", Some("2099-08-10 05:11:00")),
            ("2024-08-09T10:11:12.5Z", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", Some("2024-08-09 10:11:12.5")),
            ("2024-08-09 10:11", "yyyy-MM-dd[ HH:mm[:ss]]", Some("2024-08-09 10:11:00")),
            ("2024-07-15 20:00 Asia/Dubai", "yyyy-MM-dd HH:mm VV", Some("2024-07-15 16:00:00")),
            ("2024-07-15 20:00 PDT", "yyyy-MM-dd HH:mm z", Some("2024-07-16 03:00:00")),
            ("2024-07-15 20:00 IST", "yyyy-MM-dd HH:mm z", None),
            ("8/9/2024", "MM/dd/yyyy", None),
            ("2023-02-30", "yyyy-MM-dd", None),
            ("13:00 AM", "HH:mm a", None),
            ("2024-08-09 10:11:12.345", "yyyy-MM-dd HH:mm:ss", None),
        ] {
            let instant = Pattern::for_parsing(pattern).unwrap().parse_timestamp(text, &TimeZone::default());
            assert_eq!(instant.map(|t| DateTime::from_micros(t).to_string()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn patterns_that_spark_refuses_are_refused() {
        for pattern in ["YYYY-MM-dd", "yyyy-MM-ddTHH", "MMMMM", "'open", "a]", "EEE"] {
            assert!(Pattern::for_parsing(pattern).is_err(), "{pattern}");
        }
    }
}
