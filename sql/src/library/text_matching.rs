//! Functions that compare, search and disguise text without a pattern.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::DataType::{self, Boolean, Float64, Int32};
use arrow::datatypes::Int32Type;
use datafusion_spark::function::string;
use itertools::Itertools;
use regex::RegexSet;

use super::Parameter::{Any, Int, Optional, Rest, Text, TextOr};
use super::entry::scalar;
use super::kernel::Arguments;
use super::rows::Str;
use super::{Call, Function};
use crate::resolve::Typed;
use crate::{Error, Result};

/// Bounds the product of the lengths of two texts, where every character of one meets every character of the other.
const MAX_COMPARISONS: usize = 1_000_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("mask", &[Text, TextOr("X"), TextOr("x"), TextOr("n"), Optional(&Text)], mask).spelled(
        |name, it| format!("{name}({}{})", it.join(", "), if it.len() == 4 { ", NULL" } else { "" }),
    ),
    scalar("levenshtein", &[Text, Text, Optional(&Int)], |mut call| {
        if call.arguments.len() == 2 {
            call.arguments.push(Typed::literal(i32::MAX));
        }
        call.map::<(Str, Str, i32), i32>(Int32, |(a, b, most)| {
            check_comparisons(a, b)?;
            let distance = strsim::levenshtein(a, b) as i32;
            Ok(Some(if distance <= most { distance } else { -1 }))
        })
    }),
    scalar("jaro_winkler_similarity", &[Text, Text], |call| {
        call.map::<(Str, Str), f64>(Float64, |(a, b)| {
            check_comparisons(a, b).map(|()| Some(jaro_winkler(a, b)))
        })
    }),
    scalar("soundex", &[Text], |call| call.text::<Str>(soundex)),
    scalar("luhn_check", &[Text], |call| call.delegate(string::luhn_check(), Boolean)),
    scalar("find_in_set", &[Text, Text], |call| {
        call.map::<(Str, Str), i32>(Int32, |(item, set)| {
            Ok(Some(set.split(',').position(|it| it == item).map_or(0, |index| index as i32 + 1)))
        })
    }),
    scalar("elt", &[Int, Any, Rest(&Any)], |mut call| {
        if call.arguments[1..].iter().any(|choice| choice.data_type != DataType::Binary) {
            call = (1..call.arguments.len()).try_fold(call, |call, index| call.coerce(index, Text))?;
        }
        let result = call.type_of(1);
        call.kernel(result, choose_by_number)
    }),
];

fn check_comparisons(a: &str, b: &str) -> Result<()> {
    if a.len().saturating_mul(b.len()) <= MAX_COMPARISONS {
        return Ok(());
    }
    Err(Error::runtime(format!(
        "two texts are too long to compare: the limit for the product of their sizes in bytes is {MAX_COMPARISONS}"
    )))
}

/// The arguments after the text stand for capitals, small letters, digits and the rest. Null keeps a character.
fn mask(mut call: Call) -> Result<Typed> {
    let mut substitutes = [None; 4];
    for index in 1..call.arguments.len() {
        let substitute = call.constant_text(index)?.map(|text| text.chars().exactly_one().ok());
        let wrong =
            || Error::analysis(format!("argument {} of mask must be one character, or null", index + 1));
        substitutes[index - 1] = substitute.map(|it| it.ok_or_else(wrong)).transpose()?;
    }
    let kinds =
        RegexSet::new([r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"]).map_err(|it| Error::runtime(it.to_string()))?;
    let kind = move |character: char| match character {
        'A'..='Z' => 0,
        'a'..='z' => 1,
        '0'..='9' => 2,
        _ if character.is_ascii() => 3,
        _ => kinds.matches(character.encode_utf8(&mut [0; 4])).iter().next().unwrap_or(3),
    };
    // A null argument must not make the result null, so the substitutes go into the name, which tells calls apart.
    call.name = format!("mask<{substitutes:?}>");
    call.arguments.truncate(1);
    call.text::<Str>(move |text, out| out.extend(text.chars().map(|it| substitutes[kind(it)].unwrap_or(it))))
}

/// Unlike `strsim`, Spark counts half transpositions, and rewards a common prefix however unlike the rest is.
fn jaro_winkler(a: &str, b: &str) -> f64 {
    if a == b {
        return 1.0;
    }
    let (mut short, mut long) = (a.encode_utf16().collect_vec(), b.encode_utf16().collect_vec());
    if short.len() > long.len() {
        std::mem::swap(&mut short, &mut long);
    }
    let (reach, mut is_taken, mut matched) =
        ((long.len() / 2).saturating_sub(1), vec![false; long.len()], Vec::new());
    for (index, character) in short.iter().enumerate() {
        let mut near = index.saturating_sub(reach)..(index + reach + 1).min(long.len());
        if let Some(found) = near.find(|other| !is_taken[*other] && long[*other] == *character) {
            is_taken[found] = true;
            matched.push(character);
        }
    }
    if matched.is_empty() {
        return 0.0;
    }
    let partners =
        long.iter().zip(is_taken).filter_map(|(character, is_taken)| is_taken.then_some(character));
    let misplaced = partners.zip(&matched).filter(|(a, b)| a != *b).count() as f64;
    let count = matched.len() as f64;
    let jaro =
        (count / short.len() as f64 + count / long.len() as f64 + (count - misplaced / 2.0) / count) / 3.0;
    let prefix = short.iter().zip(&long).take(4).take_while(|(a, b)| a == b).count() as f64;
    jaro + 0.1 * prefix * (1.0 - jaro)
}

/// Text that does not start with a letter of ASCII is its own code.
fn soundex(text: &str, out: &mut String) {
    if !text.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return out.push_str(text);
    }
    let sound = |letter: char| {
        let mut groups = ["BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"].into_iter().zip('1'..);
        groups.find(|(group, _)| group.contains(letter)).map(|(_, digit)| digit)
    };
    let letters = text.chars().map(|letter| letter.to_ascii_uppercase());
    out.extend(letters.clone().next());
    let heard = letters.enumerate().filter(|(index, letter)| *index == 0 || !matches!(letter, 'H' | 'W'));
    let digits = heard.map(|(_, letter)| sound(letter)).dedup().skip(1).flatten();
    out.extend(digits.chain(std::iter::repeat('0')).take(3));
}

fn choose_by_number(arguments: &Arguments) -> Result<ArrayRef> {
    let (numbers, mut choices) = (arguments.array(0)?, arguments.arrays_from(1)?);
    let count = choices.len();
    choices.push(new_null_array(arguments.result_type(), 1));
    let pick = |(row, number): (usize, Option<i32>)| match number {
        None => Ok((count, 0)),
        Some(number) if (1..=count).contains(&(number as usize)) => Ok((number as usize - 1, row)),
        Some(number) => {
            Err(Error::runtime(format!("elt has the choices 1 to {count}, so {number} is no index")))
        }
    };
    let picks: Vec<_> = numbers.as_primitive::<Int32Type>().iter().enumerate().map(pick).try_collect()?;
    Ok(interleave(&choices.iter().map(ArrayRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
}
