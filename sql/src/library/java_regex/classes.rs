//! The parts of a pattern that match one character: literals, escapes and classes.

use super::translate::{Engine, Fault, Translator, invalid, unsupported};

const MAX_CLASS_NESTING: usize = 32;
pub(super) const VERTICAL_SPACE: &str = r"\n-\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str = r"\t\x{180e}\p{Zs}";
const CASED_LETTERS: &str = r"\p{Lu}\p{Ll}\p{Lt}";
const CATEGORIES: &str =
    "L Lu Ll Lt Lm Lo M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po S Sm Sc Sk So Z Zs Zl Zp C Cc Cf Cs Co Cn";

/// The names of a class, its members in ASCII, and its members in Unicode.
const NAMED_CLASSES: &[(&[&str], &str, &str)] = &[
    (&["Lower", "Lowercase"], "a-z", r"\p{Lowercase}"),
    (&["Upper", "Uppercase"], "A-Z", r"\p{Uppercase}"),
    (&["Alpha", "Alphabetic"], "a-zA-Z", r"\p{Alphabetic}"),
    (&["Letter"], "a-zA-Z", r"\p{L}"),
    (&["Digit"], "0-9", r"\p{Nd}"),
    (&["Alnum"], "a-zA-Z0-9", r"\p{Alphabetic}\p{Nd}"),
    (&["Word"], "a-zA-Z0-9_", r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d}"),
    (&["Punct", "Punctuation"], r"!-/:-@\[-`{-\x{7e}", r"\p{P}"),
    (&["Graph"], r"!-\x{7e}", r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}"),
    (&["Print"], r" -\x{7e}", r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}\p{Zs}"),
    (&["Blank"], r" \t", r"\t\p{Zs}"),
    (&["Cntrl", "Control"], r"\x{0}-\x{1f}\x{7f}", r"\p{Cc}"),
    (&["XDigit", "Hex_Digit"], "0-9a-fA-F", r"\p{Nd}\p{Hex_Digit}"),
    (&["Space", "White_Space", "WhiteSpace"], r" \t-\r", r"\p{White_Space}"),
    (&["ASCII"], r"\x{0}-\x{7f}", r"\x{0}-\x{7f}"),
];

pub(super) enum Escape {
    Character(char),
    Class(String),
}

/// A character in a form that is plain everywhere, to Java and to both engines.
pub(super) fn code(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

/// What a class holds between its brackets and any `&&`.
#[derive(Default)]
struct Union {
    ranges: String,
    classes: Vec<String>,
}

impl Union {
    fn is_empty(&self) -> bool {
        self.ranges.is_empty() && self.classes.is_empty()
    }

    fn alternatives(&self) -> String {
        let ranges = (!self.ranges.is_empty()).then(|| format!("[{}]", self.ranges));
        format!("(?>{})", itertools::join(ranges.iter().chain(&self.classes), "|"))
    }
}

impl Translator<'_> {
    pub(super) fn literal(&self, character: char) -> String {
        match self.flags.ignores_case {
            true => self.in_any_case(format!("[{}]", self.range(character, character))),
            false => code(character),
        }
    }

    /// Under `(?iu)` the engine folds case. Under `(?i)` alone Java folds only ASCII, which [`Self::range`] does.
    pub(super) fn in_any_case(&self, class: String) -> String {
        if self.flags.ignores_case && self.flags.unicode_case { format!("(?i:{class})") } else { class }
    }

    fn range(&self, first: char, last: char) -> String {
        let mut members = format!("{}-{}", code(first), code(last));
        if self.flags.ignores_case {
            let letters = ('A'..='Z').chain('a'..='z').filter(|letter| (first..=last).contains(letter));
            members.extend(
                letters.flat_map(|letter| [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]),
            );
        }
        members
    }

    /// What follows `[`.
    pub(super) fn class(&mut self, depth: usize) -> Result<String, Fault> {
        if depth > MAX_CLASS_NESTING {
            return unsupported(&format!("more than {MAX_CLASS_NESTING} classes inside one another"));
        }
        let (is_negated, mut operands, mut union) = (self.eat("^"), Vec::new(), Union::default());
        loop {
            match self.next_token() {
                None => return invalid("a class is not closed"),
                Some(']') if !(union.is_empty() && operands.is_empty()) => break,
                Some('[') => union.classes.push(self.class(depth + 1)?),
                Some('&') if self.eat("&") => operands.push(std::mem::take(&mut union)),
                Some(first) => self.add_member(first, &mut union)?,
            }
        }
        operands.push(union);
        if operands.iter().any(Union::is_empty) {
            return unsupported("`&&` with nothing on one side");
        }
        Ok(self.intersection(&operands, is_negated))
    }

    fn add_member(&mut self, first: char, union: &mut Union) -> Result<(), Fault> {
        match self.member(first)? {
            Escape::Class(class) => union.classes.push(class),
            Escape::Character(first)
                if self.rest.starts_with("-]") || self.rest.starts_with("-[") || !self.eat("-") =>
            {
                union.ranges += &self.range(first, first);
            }
            Escape::Character(first) => match self.next_token().map(|last| self.member(last)).transpose()? {
                Some(Escape::Character(last)) if first <= last => union.ranges += &self.range(first, last),
                _ => return invalid("a range must end with a character that is not before its first"),
            },
        }
        Ok(())
    }

    fn member(&mut self, first: char) -> Result<Escape, Fault> {
        match (first == '\\').then(|| self.next()).flatten() {
            Some(letter) => self.escape(letter),
            None => Ok(Escape::Character(first)),
        }
    }

    /// PCRE2 has no classes inside classes, so there they become groups and look-ahead.
    fn intersection(&self, operands: &[Union], is_negated: bool) -> String {
        let is_flat = matches!(operands, [only] if only.classes.is_empty());
        if is_flat || self.engine == Engine::Linear {
            let operands = operands.iter().map(|union| union.ranges.clone() + &union.classes.concat());
            return bracket(&itertools::join(operands, "&&"), is_negated);
        }
        let conditions: String =
            operands.iter().map(|union| format!("(?={})", union.alternatives())).collect();
        if is_negated { format!("(?s:(?!{conditions}).)") } else { format!("(?s:{conditions}.)") }
    }

    /// An escape that means the same inside a class and outside.
    pub(super) fn escape(&mut self, letter: char) -> Result<Escape, Fault> {
        let members = match letter {
            'd' | 'D' => self.property("Digit")?,
            'w' | 'W' => self.property("Word")?,
            's' | 'S' => self.property("Space")?,
            'h' | 'H' => HORIZONTAL_SPACE.to_owned(),
            'v' | 'V' => VERTICAL_SPACE.to_owned(),
            'p' | 'P' => {
                let name =
                    if self.eat("{") { self.until('}')?.to_owned() } else { String::from_iter(self.next()) };
                self.property(&name)?
            }
            _ => return self.escaped_character(letter).map(Escape::Character),
        };
        Ok(Escape::Class(bracket(&members, letter.is_ascii_uppercase())))
    }

    fn escaped_character(&mut self, letter: char) -> Result<char, Fault> {
        let number = match letter {
            't' => Some(0x09),
            'n' => Some(0x0a),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'a' => Some(0x07),
            'e' => Some(0x1b),
            'c' => self.next().map(|control| u32::from(control) ^ 0x40),
            '0' => [3, 2, 1].into_iter().find_map(|digits| self.number(digits, 8, 0xff)),
            'x' if self.eat("{") => u32::from_str_radix(self.until('}')?, 16).ok(),
            'x' => self.number(2, 16, 0xff),
            'u' => self.utf16_escape(),
            'N' => return unsupported("a character given by its name"),
            _ => (!letter.is_ascii_alphanumeric()).then_some(letter.into()),
        };
        let Some(number) = number else {
            return invalid(&format!(r"the escape \{letter} is unknown or incomplete"));
        };
        char::from_u32(number).map_or_else(|| unsupported("half of a surrogate pair"), Ok)
    }

    fn utf16_escape(&mut self) -> Option<u32> {
        let first = self.number(4, 16, 0xffff)?;
        if !(0xd800..0xdc00).contains(&first) || !self.eat(r"\u") {
            return Some(first);
        }
        let pair = [first as u16, self.number(4, 16, 0xffff)? as u16];
        Some(char::decode_utf16(pair).next()?.map_or(first, u32::from))
    }

    /// Takes exactly `digits` digits, if they are there and make a number up to `most`.
    fn number(&mut self, digits: usize, radix: u32, most: u32) -> Option<u32> {
        let (text, rest) = self.rest.split_at_checked(digits).filter(|(text, _)| !text.starts_with('+'))?;
        let number = u32::from_str_radix(text, radix).ok().filter(|number| *number <= most)?;
        self.rest = rest;
        Some(number)
    }

    /// The members of `\p{name}`.
    fn property(&self, name: &str) -> Result<String, Fault> {
        let prefixes = ["Is", "gc=", "general_category=", "sc=", "script="];
        let prefixed = prefixes.into_iter().find_map(|prefix| name.strip_prefix(prefix));
        let (bare, is_unicode) = (prefixed.unwrap_or(name), prefixed.is_some() || self.flags.unicode_classes);
        let bare = match bare {
            "Lu" | "Ll" | "Lt" if self.flags.ignores_case => "LC",
            "Lower" | "Upper" | "Lowercase" | "Uppercase" if self.flags.ignores_case => {
                if is_unicode {
                    "LC"
                } else {
                    "Alpha"
                }
            }
            other => other,
        };
        let named =
            NAMED_CLASSES.iter().find(|(names, ..)| names.iter().any(|it| it.eq_ignore_ascii_case(bare)));
        Ok(match named {
            Some((_, ascii, unicode)) => (*if is_unicode { unicode } else { ascii }).to_owned(),
            None if bare == "LC" => CASED_LETTERS.to_owned(),
            None if CATEGORIES.split(' ').any(|category| category == bare) => format!(r"\p{{{bare}}}"),
            None if prefixed.is_some() => format!(r"\p{{sc={bare}}}"),
            None => return unsupported(&format!(r"the class \p{{{name}}}")),
        })
    }
}

fn bracket(members: &str, is_negated: bool) -> String {
    format!("[{}{members}]", if is_negated { "^" } else { "" })
}
