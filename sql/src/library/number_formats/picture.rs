//! The formats of `to_number` and `to_char`, such as `S$9,999.00`, which have a character for each of the number's.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::digits::Digits;
use super::{eat, take_while};
use crate::resolve::coerce::{self, MAX_PRECISION};
use crate::{Error, Result};

/// What may stand before or after the digits.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Dollar,
    /// `S`: plus or minus.
    Sign,
    /// `MI`: minus or nothing.
    Minus,
    /// `PR`, which puts a negative number between `<` and `>`, makes these two.
    Opening,
    Closing,
}

/// Digits between commas.
struct Group {
    size: usize,
    /// Whether it starts with `0`, and so is always full.
    is_padded: bool,
}

pub(super) struct Picture {
    before: Vec<Mark>,
    groups: Vec<Group>,
    has_point: bool,
    places: usize,
    after: Vec<Mark>,
}

impl Picture {
    pub(super) fn new(format: &str) -> Result<Self> {
        Self::parse(&format.to_uppercase().replace('G', ",").replace('D', ".")).ok_or_else(|| {
            Error::analysis(format!(
                "'{format}' is not a number format, which has in this order: perhaps S or MI, perhaps $, \
                 0s and 9s with commas between them, perhaps a point and more digits, and perhaps S, MI or PR"
            ))
        })
    }

    fn parse(mut rest: &str) -> Option<Self> {
        let mut before = take_marks(&mut rest);
        let number = take_while(&mut rest, |it| "09,.".contains(it));
        let after = take_marks(&mut rest);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let groups = whole.split(',').filter(|_| !whole.is_empty());
        let groups = groups.map(|it| Group { size: it.len(), is_padded: it.starts_with('0') }).collect_vec();
        let is_valid = rest.is_empty()
            && number.contains(['0', '9'])
            && groups.iter().all(|group| group.size > 0)
            && !fraction.contains([',', '.'])
            && matches!(
                before[..],
                [] | [Mark::Sign | Mark::Minus | Mark::Dollar] | [Mark::Sign | Mark::Minus, Mark::Dollar]
            )
            && matches!(after[..], [] | [Mark::Sign | Mark::Minus | Mark::Closing])
            && after.iter().all(|mark| !before.contains(mark));
        if after.contains(&Mark::Closing) {
            before.insert(0, Mark::Opening);
        }
        is_valid.then_some(Self {
            before,
            groups,
            has_point: number.contains('.'),
            places: fraction.len(),
            after,
        })
    }

    fn whole_digits(&self) -> usize {
        self.groups.iter().map(|group| group.size).sum()
    }

    pub(super) fn data_type(&self) -> Result<DataType> {
        match self.whole_digits() + self.places {
            digits if digits <= MAX_PRECISION as usize => {
                Ok(coerce::decimal(digits as i32, self.places as i32))
            }
            _ => Err(Error::analysis(format!("a number format can read at most {MAX_PRECISION} digits"))),
        }
    }

    /// The unscaled value of a [`data_type`](Self::data_type). White space among the digits is passed over.
    pub(super) fn read(&self, mut rest: &str) -> Option<i128> {
        let is_digit = |it: char| it.is_ascii_digit() || it.is_whitespace();
        let mut signs = Signs::default();
        signs.read(&self.before, &mut rest)?;
        let whole = take_while(&mut rest, |it| !self.groups.is_empty() && (is_digit(it) || it == ','));
        let fraction =
            if self.has_point && eat(&mut rest, ".") { take_while(&mut rest, is_digit) } else { "" };
        signs.read(&self.after, &mut rest)?;
        let missing_places = self.places.checked_sub(digits_of(fraction).count())?;
        if !rest.is_empty() || signs.is_open || !self.fits_groups(whole) {
            return None;
        }
        let digits = digits_of(whole).chain(digits_of(fraction));
        let value = digits.reduce(|value, digit| value * 10 + digit)? * 10_i128.pow(missing_places as u32);
        Some(if signs.is_negative { -value } else { value })
    }

    fn fits_groups(&self, whole: &str) -> bool {
        let mut sizes = whole.rsplit(',').filter(|_| !whole.is_empty()).map(|group| digits_of(group).count());
        let fits = |group: &Group| {
            let size = sizes.next().unwrap_or(0);
            size == group.size || (size < group.size && !group.is_padded)
        };
        self.groups.iter().rev().all(fits) && sizes.next().is_none()
    }

    /// A number with too many digits, on either side of the point, is written as `#`s.
    pub(super) fn write(&self, number: &Digits, out: &mut String) {
        let overflows = number.whole_digits() > self.whole_digits() || number.places() > self.places;
        let digit = |power: isize| if overflows { '#' } else { number.at(power) };
        self.before.iter().for_each(|mark| mark.write(number.is_negative, out));
        let mut power = self.whole_digits();
        for (index, group) in self.groups.iter().enumerate() {
            if index > 0 {
                if out.ends_with(|it: char| it.is_ascii_digit()) { out.push(',') } else { push_blank(out) }
            }
            for _ in 0..group.size {
                power -= 1;
                let is_shown = overflows || group.is_padded || power < number.whole_digits();
                if is_shown { out.push(digit(power as isize)) } else { push_blank(out) }
            }
        }
        if self.has_point {
            if out.ends_with(' ') {
                out.replace_range(out.len() - 1.., "0");
            }
            out.push(if self.places == 0 { ' ' } else { '.' });
            out.extend((1..=self.places as isize).map(|place| digit(-place)));
        }
        self.after.iter().for_each(|mark| mark.write(number.is_negative, out));
    }
}

impl Mark {
    fn write(self, is_negative: bool, out: &mut String) {
        let mut push_before_blanks = |sign| out.insert(out.trim_end().len(), sign);
        match (self, is_negative) {
            (Self::Sign | Self::Minus, true) => push_before_blanks('-'),
            (Self::Sign, false) => push_before_blanks('+'),
            (Self::Closing, true) => push_before_blanks('>'),
            (Self::Dollar, _) => out.push('$'),
            (Self::Minus, false) => out.push(' '),
            (Self::Opening, true) => out.push('<'),
            (Self::Opening, false) => {}
            (Self::Closing, false) => out.push_str("  "),
        }
    }
}

/// A blank goes before a sign, so that the sign stays next to the digits.
fn push_blank(out: &mut String) {
    out.insert(out.trim_end_matches(['+', '-', '<']).len(), ' ');
}

/// What the marks of a text have said so far.
#[derive(Default)]
struct Signs {
    is_negative: bool,
    /// Whether a `<` waits for its `>`.
    is_open: bool,
}

impl Signs {
    fn read(&mut self, marks: &[Mark], rest: &mut &str) -> Option<()> {
        for mark in marks {
            match mark {
                Mark::Dollar => *rest = rest.strip_prefix('$')?,
                Mark::Sign if eat(rest, "+") => {}
                Mark::Sign | Mark::Minus => self.is_negative ^= eat(rest, "-"),
                Mark::Opening => self.is_open = eat(rest, "<"),
                Mark::Closing if self.is_open && eat(rest, ">") => {
                    *self = Self { is_negative: !self.is_negative, is_open: false }
                }
                Mark::Closing => {}
            }
        }
        Some(())
    }
}

fn take_marks(rest: &mut &str) -> Vec<Mark> {
    let marks = [("$", Mark::Dollar), ("S", Mark::Sign), ("MI", Mark::Minus), ("PR", Mark::Closing)];
    std::iter::from_fn(|| marks.into_iter().find(|(text, _)| eat(rest, text)).map(|(_, mark)| mark)).collect()
}

fn digits_of(text: &str) -> impl Iterator<Item = i128> {
    text.chars().filter_map(|it| it.to_digit(10)).map(i128::from)
}
