//! The patterns of `format_number`, such as `$#,##0.00;(#)`, which are those of Java's `DecimalFormat`.

use super::digits::{Digits, Tie};
use super::{eat, take_while};
use crate::{Error, Result};

const MAX_PLACES: usize = 340;

/// The text around the digits.
#[derive(Clone, Default, PartialEq)]
struct Affixes {
    prefix: String,
    suffix: String,
}

#[derive(Clone, Default)]
pub(super) struct DecimalFormat {
    positive: Affixes,
    /// Without these, a minus sign leads the others.
    negative: Option<Affixes>,
    least_whole_digits: usize,
    least_places: usize,
    most_places: usize,
    group_size: usize,
    always_has_point: bool,
    /// The power of ten by which `%` or `‰` multiplies.
    scale: u8,
}

impl DecimalFormat {
    pub(super) fn with_places(places: usize) -> Result<Self> {
        if places > MAX_PLACES {
            return Err(Error::unsupported(format!(
                "format_number writes at most {MAX_PLACES} decimal places"
            )));
        }
        Ok(Self {
            least_whole_digits: 1,
            least_places: places,
            most_places: places,
            group_size: 3,
            ..Self::default()
        })
    }

    pub(super) fn new(pattern: &str) -> Result<Self> {
        if pattern.is_empty() {
            return Self::with_places(0);
        }
        let (mut format, mut rest) = (Self::default(), pattern);
        let (positive, digits) = format.take_part(&mut rest)?;
        if eat(&mut rest, ";") && !rest.is_empty() {
            format.negative = Some(Self::default().take_part(&mut rest)?.0).filter(|it| *it != positive);
        }
        if !rest.is_empty() || digits.is_empty() {
            let what = "needs its digits in one run";
            return Err(Error::unsupported(format!("the pattern '{pattern}' of format_number {what}")));
        }
        let invalid =
            || Error::analysis(format!("'{pattern}' is not a pattern for a number, such as #,##0.0#"));
        Self { positive, ..format }.with_digits(digits).ok_or_else(invalid)
    }

    fn take_part<'a>(&mut self, rest: &mut &'a str) -> Result<(Affixes, &'a str)> {
        let (prefix, digits) = (self.take_affix(rest), take_while(rest, |it| "#0,.".contains(it)));
        if rest.starts_with('E') || prefix.contains('¤') || rest.contains('¤') {
            return Err(Error::unsupported("format_number with E or ¤ in its pattern is not supported"));
        }
        Ok((Affixes { prefix, suffix: self.take_affix(rest) }, digits))
    }

    fn take_affix(&mut self, rest: &mut &str) -> String {
        let (mut affix, mut is_quoted) = (String::new(), false);
        loop {
            let text = take_while(rest, |it| it != '\'' && (is_quoted || !"#0,.;".contains(it)));
            if !is_quoted && text.contains(['%', '‰']) {
                self.scale = if text.contains('%') { 2 } else { 3 };
            }
            affix += text;
            if eat(rest, "''") {
                affix.push('\'');
            } else if eat(rest, "'") {
                is_quoted = !is_quoted;
            } else {
                return affix;
            }
        }
    }

    fn with_digits(mut self, digits: &str) -> Option<Self> {
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let optional_places = fraction.trim_start_matches('0');
        if whole.trim_start_matches(['#', ',']).contains('#')
            || whole.ends_with(',')
            || optional_places.contains(['0', ',', '.'])
        {
            return None;
        }
        self.group_size = whole.rsplit_once(',').map_or(0, |(_, last)| last.len());
        self.least_whole_digits = whole.matches('0').count();
        (self.least_places, self.most_places) = (fraction.len() - optional_places.len(), fraction.len());
        self.always_has_point = digits.starts_with('.') || digits.ends_with('.');
        // With a point and no zero, the `#` next to the point counts as one.
        if digits.contains('.') && !digits.contains('0') {
            if whole.is_empty() {
                self.least_places = fraction.len().min(1)
            } else {
                self.least_whole_digits = 1
            }
        }
        Some(self)
    }

    /// `number` is spelt as by a cast to `STRING`.
    pub(super) fn write(&self, number: &str, is_float: bool, digits: &mut Digits, out: &mut String) {
        if number == "NaN" {
            return out.push_str(number);
        }
        let (sign, affixes) = match (number.starts_with('-'), &self.negative) {
            (true, Some(negative)) => ("", negative),
            (true, None) => ("-", &self.positive),
            (false, _) => ("", &self.positive),
        };
        out.extend([sign, &affixes.prefix]);
        match number.parse::<f64>().ok().filter(|_| is_float).map(|it| it * 10_f64.powi(self.scale.into())) {
            Some(float) if float.is_infinite() => out.push('∞'),
            Some(float) => self.write_digits(digits.read_float(float, self.most_places), out),
            None => {
                digits.read(number).shift(self.scale.into());
                digits.round(self.most_places as isize, Tie::ToEven);
                self.write_digits(digits, out);
            }
        }
        out.push_str(&affixes.suffix);
    }

    fn write_digits(&self, digits: &Digits, out: &mut String) {
        let places = digits.places().max(self.least_places);
        digits.push_whole(self.least_whole_digits.max(usize::from(places == 0)), self.group_size, out);
        out.extend((places > 0 || self.always_has_point).then_some('.'));
        digits.push_fraction(places, out);
    }
}
