//! The patterns that would read a date or a time which is not written as ISO 8601 has it.

use itertools::iproduct;

use super::Pattern;
use crate::datetime::TimeZone;

const DATES: [&str; 13] = [
    "d/M/yyyy",
    "M/d/yyyy",
    "yyyy/M/d",
    "d.M.yyyy",
    "yyyy.M.d",
    "d-M-yyyy",
    "M-d-yyyy",
    "d MMM yyyy",
    "d MMMM yyyy",
    "d-MMM-yyyy",
    "d-MMM-yy",
    "MMM d, yyyy",
    "MMMM d, yyyy",
];
/// These are apart, so that a version number such as `1.2.10` is not taken for a date.
const SHORT_DATES: [&str; 3] = ["d/M/yy", "M/d/yy", "dd.MM.yy"];
const TIMES: [&str; 6] = ["", " H:mm", " H:mm:ss", " H:mm:ss.SSSSSS", " h:mm a", " h:mm:ss a"];
const LONGEST: usize = 48;

/// The usual patterns that read `text`. There are two where the day and the month could be either way round.
pub fn patterns_that_read(text: &str) -> Vec<String> {
    let reads = |pattern: &String| {
        Pattern::for_parsing(pattern).is_ok_and(|it| it.parse_timestamp(text, &TimeZone::default()).is_some())
    };
    let patterns =
        iproduct!(TIMES, DATES.iter().chain(&SHORT_DATES)).map(|(time, date)| format!("{date}{time}"));
    patterns.take_while(|_| text.len() <= LONGEST).filter(reads).take(2).collect()
}

#[cfg(test)]
mod tests {
    use super::patterns_that_read;

    #[test]
    fn each_pattern_that_fits_is_offered() {
        for (text, patterns) in [
            ("05/03/2024", "d/M/yyyy or M/d/yyyy"),
            ("3/25/24", "M/d/yy"),
            ("25.03.2024 14:05", "d.M.yyyy H:mm"),
            ("3/25/2024 2:05:09 PM", "M/d/yyyy h:mm:ss a"),
            ("March 5, 2024", "MMMM d, yyyy"),
            ("1.2.10", ""),
            ("31/31/2024", ""),
            ("Berlin", ""),
        ] {
            assert_eq!(patterns_that_read(text).join(" or "), patterns, "{text}");
        }
    }
}
