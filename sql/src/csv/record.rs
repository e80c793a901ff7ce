//! Cuts lines into fields.
//!
//! It is ours because Spark's syntax is not that of the CSV libraries: a separator may be several characters, the
//! escape counts only before a quote or itself, and `""` differs from an empty field.

use std::ops::Range;

use super::{Manner, character, separator};
use crate::Result;
use crate::json::flag;

/// How fields are separated and quoted.
#[derive(Clone)]
pub struct Syntax {
    separator: String,
    is_separator_given: bool,
    quote: Option<char>,
    escape: Option<char>,
    comment: Option<char>,
    trims_start: bool,
    trims_end: bool,
    manner: Manner,
}

impl Syntax {
    /// The options that it looks up.
    pub const OPTIONS: [&str; 7] = [
        "sep",
        "delimiter",
        "quote",
        "escape",
        "comment",
        "ignoreLeadingWhiteSpace",
        "ignoreTrailingWhiteSpace",
    ];

    /// `option` looks up an option by name.
    pub fn new<'a>(option: impl Fn(&str) -> Option<&'a str>, manner: Manner) -> Result<Self> {
        let given = separator(&option)?;
        let character =
            |name, default| character(&option, name, default).map(|it| (it != '\0').then_some(it));
        let flag = |name| flag(name, option(name), false);
        Ok(Self {
            is_separator_given: given.is_some(),
            separator: given.unwrap_or_else(|| ",".to_owned()),
            quote: character("quote", '"')?,
            escape: character("escape", '\\')?,
            comment: character("comment", '\0')?,
            trims_start: flag("ignoreLeadingWhiteSpace")?,
            trims_end: flag("ignoreTrailingWhiteSpace")?,
            manner,
        })
    }

    /// The character that starts a line which is no record.
    pub fn comment(&self) -> Option<char> {
        self.comment
    }

    /// This syntax and then, unless the user chose the separator, the same with each of the other usual ones.
    pub fn variants(&self) -> impl Iterator<Item = Self> {
        let others = [";", "\t", "|"].into_iter().filter(|_| !self.is_separator_given);
        std::iter::once(self.clone())
            .chain(others.map(|other| Self { separator: other.into(), ..self.clone() }))
    }

    /// The text before the first separator, and the text after it if there is one.
    #[inline]
    fn split<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let end = match self.separator.as_bytes() {
            [separator] => text.bytes().position(|byte| byte == *separator),
            _ => text.find(&self.separator),
        };
        end.map_or((text, None), |end| (&text[..end], Some(&text[end + self.separator.len()..])))
    }

    fn is_padding(&self, c: char) -> bool {
        c <= ' ' && !self.separator.starts_with(c)
    }
}

/// The fields of one record. It is reused, so that reading allocates nothing.
#[derive(Default)]
pub struct Record {
    raw: String,
    /// The values of the quoted fields, one after another.
    unquoted: String,
    fields: Vec<Span>,
    /// Where the last field starts in `raw`, if its quote is not closed.
    open_quote: Option<usize>,
}

enum Span {
    Raw(Range<usize>),
    Unquoted(Range<usize>),
}

impl Record {
    /// Cuts one line.
    pub fn of(text: &str, syntax: &Syntax) -> Self {
        let mut record = Self::default();
        record.start(text, syntax);
        record
    }

    /// Begins another record, with this line.
    pub fn start(&mut self, line: &str, syntax: &Syntax) {
        line.clone_into(&mut self.raw);
        self.unquoted.clear();
        self.fields.clear();
        self.open_quote = None;
        self.read_fields(line, syntax);
    }

    /// Goes on with a quoted field that the last line left open.
    pub fn add_line(&mut self, line: &str, syntax: &Syntax) {
        self.raw.extend(["\n", line]);
        self.unquoted.push('\n');
        if let (Some(opening), Some(Span::Unquoted(so_far))) = (self.open_quote.take(), self.fields.pop())
            && let Some(rest) = self.read_quoted(line, opening, so_far.start, syntax)
        {
            self.read_fields(rest, syntax);
        }
    }

    /// Its text.
    pub fn raw(&self) -> &str {
        &self.raw
    }

    /// Whether its last field may go on in the next line.
    pub fn has_open_quote(&self) -> bool {
        self.open_quote.is_some()
    }

    /// The number of its fields.
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// `None` if the field is absent, or is empty and has no quotes.
    #[inline]
    pub fn field(&self, position: usize) -> Option<&str> {
        match self.fields.get(position)? {
            Span::Raw(span) if span.is_empty() => None,
            Span::Raw(span) => self.raw.get(span.clone()),
            Span::Unquoted(span) => self.unquoted.get(span.clone()),
        }
    }

    /// Every field, with empty text for an empty one.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|position| self.field(position).unwrap_or_default())
    }

    /// `text` is the end of `raw`, as in the functions below.
    fn read_fields(&mut self, text: &str, syntax: &Syntax) {
        let mut next = Some(text);
        while let Some(mut text) = next {
            if syntax.trims_start {
                text = text.trim_start_matches(|c| syntax.is_padding(c));
            }
            let start = self.raw.len() - text.len();
            next = match syntax.quote.and_then(|quote| text.strip_prefix(quote)) {
                Some(quoted) => self.read_quoted(quoted, start, self.unquoted.len(), syntax),
                None => self.read_plain(text, start, syntax),
            };
        }
    }

    /// Adds a field from `start` in `raw` to the first separator in `text`, and gives what follows that.
    #[inline]
    fn read_plain<'a>(&mut self, text: &'a str, start: usize, syntax: &Syntax) -> Option<&'a str> {
        let (value, rest) = syntax.split(text);
        let value = if syntax.trims_end { value.trim_end_matches(|c| c <= ' ') } else { value };
        self.fields.push(Span::Raw(start..self.raw.len() - text.len() + value.len()));
        rest
    }

    /// Adds the field that opened at `opening` in `raw`, whose value begins at `start` in `unquoted`.
    fn read_quoted<'a>(
        &mut self,
        mut text: &'a str,
        opening: usize,
        start: usize,
        syntax: &Syntax,
    ) -> Option<&'a str> {
        let is_special = |c: char| Some(c) == syntax.quote || Some(c) == syntax.escape;
        while let Some((plain, rest)) = text.find(is_special).map(|found| text.split_at(found)) {
            self.unquoted.push_str(plain);
            let mut chars = rest.chars();
            let (special, after) = (chars.next(), chars.as_str());
            let following = chars.next().filter(|c| is_special(*c));
            let is_doubled = following == special && syntax.manner == Manner::Forgiving;
            if following.is_some() && (special == syntax.escape || is_doubled) {
                self.unquoted.extend(following);
                text = chars.as_str();
            } else if special != syntax.quote {
                self.unquoted.extend(special);
                text = after;
            } else {
                let (stray, rest) = syntax.split(after);
                if !stray.chars().all(|c| c <= ' ') {
                    // The quote did not end the field, so it was no quoted field after all.
                    if syntax.manner == Manner::Forgiving {
                        return self.read_plain(after, opening, syntax);
                    }
                    // Spark puts the quotes back, but not the escapes.
                    special.iter().for_each(|quote| self.unquoted.insert(start, *quote));
                    self.unquoted.extend(special.into_iter().chain(stray.chars()));
                }
                self.fields.push(Span::Unquoted(start..self.unquoted.len()));
                return rest;
            }
        }
        self.unquoted.push_str(text);
        self.fields.push(Span::Unquoted(start..self.unquoted.len()));
        self.open_quote = Some(opening);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(text: &str, options: &[(&str, &str)]) -> Vec<String> {
        let syntax =
            Syntax::new(|name| options.iter().find(|it| it.0 == name).map(|it| it.1), Manner::Forgiving)
                .unwrap();
        let (mut record, mut lines) = (Record::default(), text.lines());
        record.start(lines.next().unwrap(), &syntax);
        lines.for_each(|line| record.add_line(line, &syntax));
        record.fields().map(str::to_owned).collect()
    }

    #[test]
    fn quotes_and_escapes_are_undone() {
        assert_eq!(fields(r#"a,,"b,c" ,"", d"e,"#, &[]), ["a", "", "b,c", "", r#" d"e"#, ""]);
        assert_eq!(
            fields(r#""a\"b","C:\temp\\","say ""hi"", ok""#, &[]),
            [r#"a"b"#, r"C:\temp\", r#"say "hi", ok"#]
        );
        assert_eq!(fields(r#""dir\","x""y""#, &[("escape", "\"")]), [r"dir\", r#"x"y"#]);
        assert_eq!(fields(r#""a"b,"open, c"#, &[]), [r#""a"b"#, "open, c"]);
        assert_eq!(fields(r#""a,b""#, &[("quote", "")]), [r#""a"#, r#"b""#]);
    }

    #[test]
    fn a_quoted_field_goes_on_over_lines() {
        assert_eq!(fields("é,\"a\n\nb\",\"c\nd\",e", &[]), ["é", "a\n\nb", "c\nd", "e"]);
    }

    #[test]
    fn separators_and_padding_follow_the_options() {
        assert_eq!(fields("a||b|c||", &[("sep", "||")]), ["a", "b|c", ""]);
        let trimmed =
            [("sep", "\\t"), ("ignoreLeadingWhiteSpace", "true"), ("ignoreTrailingWhiteSpace", "true")];
        assert_eq!(fields(" a \t\t \" b \"", &trimmed), ["a", "", " b "]);
    }
}
