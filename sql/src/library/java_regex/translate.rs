//! Rewrites a pattern of Java's for one of the engines. Flags are applied here, and never passed on.

use super::LINE_ENDS;
use super::classes::{self, Escape};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Engine {
    Linear,
    Backtracking,
}

pub(super) enum Fault {
    Invalid(String),
    Unsupported(String),
}

pub(super) fn invalid<T>(why: &str) -> Result<T, Fault> {
    Err(Fault::Invalid(why.to_owned()))
}

pub(super) fn unsupported<T>(what: &str) -> Result<T, Fault> {
    Err(Fault::Unsupported(format!("it has {what}")))
}

#[derive(Default)]
pub(super) struct Translation {
    pub(super) text: String,
    pub(super) group_names: Vec<String>,
    /// If so, `text` is of no use to the linear engine.
    pub(super) needs_backtracking: bool,
    pub(super) has_strict_end: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) ignores_case: bool,
    pub(super) unicode_case: bool,
    pub(super) unicode_classes: bool,
    dot_takes_all: bool,
    multiline: bool,
    unix_lines: bool,
    has_comments: bool,
}

pub(super) struct Translator<'a> {
    pub(super) rest: &'a str,
    pub(super) engine: Engine,
    pub(super) flags: Flags,
    /// The flags to go back to at the end of each open group.
    outer_flags: Vec<Flags>,
    out: Translation,
}

pub(super) fn translate(pattern: &str, engine: Engine) -> Result<Translation, Fault> {
    let rest = &without_quotes(pattern);
    let (flags, out) = Default::default();
    let mut translator = Translator { rest, engine, flags, outer_flags: Vec::new(), out };
    while let Some(character) = translator.next_token() {
        let piece = translator.piece(character)?;
        translator.out.text += &piece;
    }
    if translator.outer_flags.is_empty() { Ok(translator.out) } else { invalid("a group is not closed") }
}

pub(super) fn group_number(names: &[String], name: &str) -> Option<usize> {
    names.iter().position(|known| known == name && !name.is_empty()).map(|index| index + 1)
}

/// Escapes one by one the characters between `\Q` and `\E`.
fn without_quotes(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        out += plain;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (quoted, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            out.extend(quoted.chars().map(classes::code));
            rest = after;
        } else {
            let mut characters = escaped.chars();
            out.extend(['\\'].into_iter().chain(characters.next()));
            rest = characters.as_str();
        }
    }
    out + rest
}

impl<'a> Translator<'a> {
    pub(super) fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    pub(super) fn next_token(&mut self) -> Option<char> {
        self.skip_comments();
        self.next()
    }

    fn skip_comments(&mut self) {
        while self.flags.has_comments {
            self.rest = self.rest.trim_ascii_start();
            if !self.eat("#") {
                break;
            }
            self.rest = self.rest.trim_start_matches(|it| !LINE_ENDS.contains(&it));
        }
    }

    pub(super) fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Takes the text up to `end`, and that too.
    pub(super) fn until(&mut self, end: char) -> Result<&'a str, Fault> {
        let Some((text, rest)) = self.rest.split_once(end) else {
            return invalid(&format!("`{end}` is missing"));
        };
        self.rest = rest;
        Ok(text)
    }

    fn backtracking(&mut self, piece: impl Into<String>) -> String {
        self.out.needs_backtracking = true;
        piece.into()
    }

    /// What starts with `first`, together with its repeat.
    fn piece(&mut self, first: char) -> Result<String, Fault> {
        let atom = match first {
            '(' => return self.open_group(),
            '|' => return Ok("|".to_owned()),
            '*' | '+' | '?' => return invalid("a repeat has nothing to repeat"),
            '{' => {
                return self.counts().and_then(|_| unsupported("a count that follows no character or group"));
            }
            ')' => {
                let Some(outer) = self.outer_flags.pop() else { return invalid("`)` closes no group") };
                self.flags = outer;
                ")".to_owned()
            }
            '[' => self.class(0).map(|class| self.in_any_case(class))?,
            '.' if self.flags.dot_takes_all => "(?s:.)".to_owned(),
            '.' => format!("[^{}]", self.line_ends()),
            '^' => self.start(),
            '$' => self.end(self.flags.multiline),
            '\\' => self.escaped()?,
            literal => self.literal(literal),
        };
        Ok(atom + &self.repeat()?)
    }

    fn repeat(&mut self) -> Result<String, Fault> {
        self.skip_comments();
        let repeat = match ["*", "+", "?", "{"].into_iter().find(|sign| self.eat(sign)) {
            None => return Ok(String::new()),
            Some("{") => self.counts()?,
            Some(sign) => sign.to_owned(),
        };
        Ok(match ["?", "+"].into_iter().find(|sign| self.eat(sign)) {
            Some("+") => self.backtracking(repeat + "+"),
            lazy => repeat + lazy.unwrap_or_default(),
        })
    }

    fn counts(&mut self) -> Result<String, Fault> {
        let counts = self.until('}')?;
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        if least.is_empty() || !least.bytes().chain(most.bytes()).all(|it| it.is_ascii_digit()) {
            return invalid("`{` starts a count, as in {2} or {2,5}");
        }
        Ok(format!("{{{counts}}}"))
    }

    fn open_group(&mut self) -> Result<String, Fault> {
        self.outer_flags.push(self.flags);
        if let Some(kind) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            return Ok(self.backtracking(format!("({kind}")));
        }
        let mut name = "";
        if self.eat("?<") {
            name = self.until('>')?;
            let is_word =
                name.starts_with(char::is_alphabetic) && name.bytes().all(|it| it.is_ascii_alphanumeric());
            if !is_word || group_number(&self.out.group_names, name).is_some() {
                return invalid("a group needs a name of its own, of letters and digits");
            }
        } else if self.eat("?") {
            return self.set_flags();
        }
        self.out.group_names.push(name.to_owned());
        Ok("(".to_owned())
    }

    /// Reads the rest of `(?i-s)` or `(?i-s:`.
    fn set_flags(&mut self) -> Result<String, Fault> {
        let mut is_on = true;
        loop {
            match self.next() {
                Some(':') => return Ok("(?:".to_owned()),
                Some(')') => {
                    self.outer_flags.pop();
                    return Ok(String::new());
                }
                Some('-') if is_on => is_on = false,
                Some('i') => self.flags.ignores_case = is_on,
                Some('u') => self.flags.unicode_case = is_on,
                Some('U') => (self.flags.unicode_classes, self.flags.unicode_case) = (is_on, is_on),
                Some('s') => self.flags.dot_takes_all = is_on,
                Some('m') => self.flags.multiline = is_on,
                Some('d') => self.flags.unix_lines = is_on,
                Some('x') => self.flags.has_comments = is_on,
                Some('c') => return unsupported("the flag c"),
                _ => return invalid("`(?` is followed by an unknown flag"),
            }
        }
    }

    fn line_ends(&self) -> String {
        String::from_iter(&LINE_ENDS[..if self.flags.unix_lines { 1 } else { LINE_ENDS.len() }])
    }

    /// A condition that keeps a line from starting or ending in the middle of CR LF.
    fn outside_crlf(&self) -> &'static str {
        if self.flags.unix_lines { "" } else { r"(?!(?<=\r)\n)" }
    }

    fn start(&mut self) -> String {
        if !self.flags.multiline {
            return r"(?:\A)".to_owned();
        }
        self.backtracking(format!(r"(?:(?<![^{}]){}(?!\z))", self.line_ends(), self.outside_crlf()))
    }

    /// The end of any line, or else of the last.
    fn end(&mut self, of_any_line: bool) -> String {
        let (ends, outside_crlf) = (self.line_ends(), self.outside_crlf());
        if of_any_line {
            return self.backtracking(format!("(?:(?![^{ends}]){outside_crlf})"));
        }
        self.out.has_strict_end = true;
        let crlf = if self.flags.unix_lines { "" } else { r"\r\n|" };
        match self.engine {
            Engine::Linear => r"(?:\z)".to_owned(),
            Engine::Backtracking => format!(r"(?:(?=(?:{crlf}[{ends}])?\z){outside_crlf})"),
        }
    }

    /// What follows a backslash outside a class.
    fn escaped(&mut self) -> Result<String, Fault> {
        let Some(letter) = self.next() else { return invalid("it ends with a backslash") };
        Ok(match letter {
            'b' if self.rest.starts_with("{g}") => return unsupported(r"\b{g}"),
            'G' => return unsupported(r"\G"),
            'A' | 'z' | 'b' | 'B' => format!(r"(?:\{letter})"),
            'Z' => self.end(false),
            'R' => format!(r"(?:\r\n|[{}])", classes::VERTICAL_SPACE),
            'X' => self.backtracking(r"\X"),
            '1'..='9' | 'k' => self.back_reference(letter)?,
            _ => match self.escape(letter)? {
                Escape::Character(literal) => self.literal(literal),
                Escape::Class(class) => class,
            },
        })
    }

    fn back_reference(&mut self, first: char) -> Result<String, Fault> {
        let named = if first == 'k' && self.eat("<") { self.until('>')? } else { "" };
        let number = first.to_digit(10).map(|digit| digit as usize);
        let Some(mut number) = number.or_else(|| group_number(&self.out.group_names, named)) else {
            return invalid(r"\k needs the <name> of an earlier group");
        };
        // A further digit counts only if there is such a group.
        while first != 'k'
            && let Some(digit) = self.rest.chars().next().and_then(|it| it.to_digit(10))
            && number * 10 + digit as usize <= self.out.group_names.len()
        {
            number = number * 10 + digit as usize;
            self.next();
        }
        let flag = if self.flags.ignores_case { "i" } else { "" };
        Ok(self.backtracking(format!(r"(?{flag}:\g{{{number}}})")))
    }
}
