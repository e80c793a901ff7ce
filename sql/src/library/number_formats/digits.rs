//! A number as decimal digits, which are rounded and laid out alike whatever its type was.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tie {
    Up,
    ToEven,
}

/// It is reused from row to row.
#[derive(Default)]
pub(super) struct Digits {
    pub(super) is_negative: bool,
    /// From the first that is not zero to the last that is not.
    digits: Vec<u8>,
    /// How many of them are before the point. It may be negative, or more than there are.
    point: isize,
}

impl Digits {
    /// Reads a finite number as a cast to `STRING` spells it.
    pub(super) fn read(&mut self, text: &str) -> &mut Self {
        let (mantissa, exponent) = text.split_once('E').unwrap_or((text, "0"));
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        self.is_negative = text.starts_with('-');
        self.digits.clear();
        self.digits.extend(
            mantissa.bytes().filter(u8::is_ascii_digit).map(|it| it - b'0').skip_while(|it| *it == 0),
        );
        self.point = self.digits.len() as isize - places as isize + exponent.parse().unwrap_or(0);
        self.trim();
        self
    }

    /// The shortest digits that stand for a finite float. If there are too many, its exact value is rounded.
    pub(super) fn read_float(&mut self, float: f64, most_places: usize) -> &mut Self {
        if self.read(&format!("{float:E}")).places() > most_places {
            self.read(&format!("{float:.most_places$}"));
        }
        self
    }

    fn trim(&mut self) {
        while self.digits.pop_if(|last| *last == 0).is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }

    /// The power of ten of the first digit, as in scientific notation.
    pub(super) fn exponent(&self) -> isize {
        if self.digits.is_empty() { 0 } else { self.point - 1 }
    }

    /// Multiplies by a power of ten.
    pub(super) fn shift(&mut self, power: isize) {
        self.point += power;
        self.trim();
    }

    pub(super) fn whole_digits(&self) -> usize {
        self.point.max(0) as usize
    }

    pub(super) fn places(&self) -> usize {
        (self.digits.len() as isize - self.point).max(0) as usize
    }

    pub(super) fn round(&mut self, places: isize, tie: Tie) {
        let Ok(kept) = usize::try_from(self.point + places) else {
            self.digits.clear();
            return self.trim();
        };
        let goes_up = match self.digits.split_at_checked(kept) {
            Some((before, [5])) if tie == Tie::ToEven => before.last().is_some_and(|last| last % 2 == 1),
            Some((_, [next, ..])) => *next >= 5,
            _ => false,
        };
        self.digits.truncate(kept);
        if goes_up {
            while self.digits.pop_if(|last| *last == 9).is_some() {}
            match self.digits.last_mut() {
                Some(last) => *last += 1,
                None => {
                    self.digits.push(1);
                    self.point += 1;
                }
            }
        }
        self.trim();
    }

    /// The digit that counts this power of ten.
    pub(super) fn at(&self, power: isize) -> char {
        let digit = usize::try_from(self.point - 1 - power).ok().and_then(|index| self.digits.get(index));
        char::from(b'0' + digit.unwrap_or(&0))
    }

    /// Writes at least `least` digits, with commas between groups unless `group_size` is zero.
    pub(super) fn push_whole(&self, least: usize, group_size: usize, out: &mut String) {
        for power in (0..self.whole_digits().max(least)).rev() {
            out.push(self.at(power as isize));
            out.extend((power > 0 && power.is_multiple_of(group_size)).then_some(','));
        }
    }

    pub(super) fn push_fraction(&self, places: usize, out: &mut String) {
        out.extend((1..=places as isize).map(|place| self.at(-place)));
    }
}
