//! `LIKE`, and the functions that take a regular expression.

use std::sync::Arc;

use arrow::array::StringBuilder;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Like};

use super::Parameter::{IntOr, Optional, Text, TextOr};
use super::entry::scalar;
use super::java_regex::{Groups, JavaRegex, Scratch};
use super::lists::Lists;
use super::rows::{self, Compiled, Str, append_text, check_text_size};
use super::{Call, Function, maps, strings};
use crate::resolve::Typed;
use crate::{Error, Result, types};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("like", &[Text, Text, Optional(&Text)], like).spelled(|_, it| format!("{} LIKE {}", it[0], it[1])),
    scalar("ilike", &[Text, Text, Optional(&Text)], like),
    scalar("rlike, regexp, regexp_like", &[Text, Text], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(DataType::Boolean, move |arguments| {
            let mut regexes = ahead.clone();
            rows::map::<(Str, Str), bool>(arguments, |(text, regex)| {
                regexes.get(regex, compile)?.is_match(text).map(Some)
            })
        })
    })
    .in_capitals(),
    scalar("regexp_extract", &[Text, Text, IntOr(1)], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(DataType::Utf8, move |arguments| {
            let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
            rows::text::<(Str, Str, i32)>(arguments, |(text, regex, number), out| {
                let first = |_, groups: &Groups| {
                    group(text, groups, number).map(|it| out.push_str(it)).map(|()| false)
                };
                regexes.get(regex, compile)?.each_match(text, &mut scratch, first).map(|()| true)
            })
        })
    }),
    scalar("regexp_extract_all", &[Text, Text, IntOr(1)], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(types::list_of(DataType::Utf8), move |arguments| {
            let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
            rows::text_list::<(Str, Str, i32)>(arguments, |(text, regex, number), out| {
                let each = |_, groups: &Groups| append_text(out, group(text, groups, number)?).map(|()| true);
                regexes.get(regex, compile)?.each_match(text, &mut scratch, each).map(|()| true)
            })
        })
    }),
    scalar("regexp_replace", &[Text, Text, Text, IntOr(1)], replace),
    scalar("regexp_substr", &[Text, Text], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(DataType::Utf8, move |arguments| {
            let mut regexes = ahead.clone();
            rows::text::<(Str, Str)>(arguments, |(text, regex), out| {
                out.extend(regexes.get(regex, compile)?.find(text)?.map(|found| &text[found]));
                Ok(!out.is_empty())
            })
        })
    }),
    // Spark takes the number of a group, and makes no use of it.
    scalar("regexp_instr", &[Text, Text, IntOr(0)], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(DataType::Int32, move |arguments| {
            let mut regexes = ahead.clone();
            rows::map::<(Str, Str), i32>(arguments, |(text, regex)| {
                let found = regexes.get(regex, compile)?.find(text)?;
                Ok(Some(found.map_or(0, |found| strings::length(&text[..found.start]) + 1)))
            })
        })
    }),
    scalar("regexp_count", &[Text, Text], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(DataType::Int32, move |arguments| {
            let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
            rows::map::<(Str, Str), i32>(arguments, |(text, regex)| {
                let mut count = 0_i32;
                regexes.get(regex, compile)?.each_match(text, &mut scratch, |_, _| {
                    count = count.saturating_add(1);
                    Ok(true)
                })?;
                Ok(Some(count))
            })
        })
    }),
    scalar("split", &[Text, Text, IntOr(-1)], |call| {
        let ahead = Compiled::ahead(&call.arguments[1], compile)?;
        call.kernel(types::list_of(DataType::Utf8), move |arguments| {
            let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
            rows::text_list::<(Str, Str, i32)>(arguments, |(text, regex, limit), out| {
                let regex = regexes.get(regex, compile)?;
                regex.split(text, limit, &mut scratch, |part| append_text(out, part)).map(|()| true)
            })
        })
    }),
    scalar("str_to_map", &[Text, TextOr(","), TextOr(":")], text_to_map),
];

fn compile(pattern: &str) -> Result<Arc<JavaRegex>> {
    JavaRegex::new(pattern).map(Arc::new)
}

fn like(mut call: Call) -> Result<Typed> {
    if call.arguments.len() == 3 && call.constant_text(2)?.as_deref() != Some("\\") {
        return Err(call.unsupported("with an ESCAPE other than the backslash"));
    }
    call.arguments.truncate(2);
    let [text, pattern] = call.take()?.map(|argument| Box::new(argument.expr));
    Ok(Typed::boolean(Expr::Like(Like::new(false, text, pattern, None, call.name == "ilike"))))
}

/// Empty for a group that took no part in the match.
fn group<'a>(text: &'a str, groups: &Groups, number: i32) -> Result<&'a str> {
    let index = usize::try_from(number).ok().filter(|index| *index < groups.len());
    let index = index.ok_or_else(|| {
        Error::runtime(format!("the regular expression has no group {number}; 0 is the whole match"))
    })?;
    Ok(groups.get(index).map_or("", |(start, end)| &text[start..end]))
}

fn replace(call: Call) -> Result<Typed> {
    if !matches!(call.arguments[3].constant()?, Some(ScalarValue::Int32(None | Some(1..)))) {
        return Err(Error::analysis("the position in regexp_replace must be a positive constant"));
    }
    let ahead = Compiled::ahead(&call.arguments[1], compile)?;
    call.kernel(DataType::Utf8, move |arguments| {
        let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
        rows::text::<(Str, Str, Str, i32)>(arguments, |(text, regex, template, start), out| {
            let regex = regexes.get(regex, compile)?;
            let (skipped, text) = text.split_at(strings::offset(text, start - 1));
            out.push_str(skipped);
            let mut copied = 0;
            if start == 1 || !text.is_empty() {
                regex.each_match(text, &mut scratch, |found, groups| {
                    out.push_str(&text[std::mem::replace(&mut copied, found.end)..found.start]);
                    expand(template, regex, |number| group(text, groups, number), out)?;
                    check_text_size(out.len()).map(|()| true)
                })?;
            }
            out.push_str(&text[copied..]);
            Ok(true)
        })
    })
}

/// Java's replacement syntax: `$1` or `${name}` is a group, and a backslash makes the next character plain.
fn expand<'a>(
    template: &str,
    regex: &JavaRegex,
    group: impl Fn(i32) -> Result<&'a str>,
    out: &mut String,
) -> Result<()> {
    let invalid = || {
        Error::runtime(format!(
            "in the replacement '{template}', `$` needs a group's number or {{name}}, and `\\` a character"
        ))
    };
    let digit = |character: &char| character.to_digit(10).map(|digit| digit as usize);
    let mut rest = template.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' => out.push(rest.next().ok_or_else(invalid)?),
            '$' if rest.next_if_eq(&'{').is_some() => {
                let name: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_alphanumeric)).collect();
                let number = rest.next_if_eq(&'}').and_then(|_| regex.group_named(&name));
                out.push_str(group(number.ok_or_else(invalid)? as i32)?);
            }
            '$' => {
                let mut number = rest.next().as_ref().and_then(digit).ok_or_else(invalid)?;
                while let Some(longer) = rest
                    .peek()
                    .and_then(digit)
                    .map(|next| number * 10 + next)
                    .filter(|it| *it <= regex.groups())
                {
                    number = longer;
                    rest.next();
                }
                out.push_str(group(number as i32)?);
            }
            _ => out.push(character),
        }
    }
    Ok(())
}

fn text_to_map(call: Call) -> Result<Typed> {
    let between_entries = Compiled::ahead(&call.arguments[1], compile)?;
    let after_key = Compiled::ahead(&call.arguments[2], compile)?;
    call.kernel(types::map_of(DataType::Utf8, DataType::Utf8), move |arguments| {
        let (mut between_entries, mut after_key) = (between_entries.clone(), after_key.clone());
        let (mut outer, mut inner, mut values) =
            (Scratch::default(), Scratch::default(), StringBuilder::new());
        let keys = rows::text_list::<(Str, Str, Str)>(arguments, |(text, between, after), keys| {
            let after_key = after_key.get(after, compile)?;
            between_entries.get(between, compile)?.split(text, -1, &mut outer, |entry| {
                let mut parts = 0;
                after_key.split(entry, 2, &mut inner, |part| {
                    parts += 1;
                    append_text(if parts == 1 { &mut *keys } else { &mut values }, part)
                })?;
                values.append_nulls(2 - parts);
                Ok(())
            })?;
            Ok(true)
        })?;
        let keys = Lists::of(&keys)?;
        maps::assemble(keys.elements.clone(), Arc::new(values.finish()), keys)
    })
}
