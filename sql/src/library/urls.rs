//! The parts of URLs, as Java's `URI` finds them: nothing is normalised or decoded.

use std::net::Ipv6Addr;

use arrow::datatypes::DataType::Utf8;
use datafusion_spark::function::url;

use super::Parameter::{Optional, Text};
use super::entry::scalar;
use super::java_regex::{JavaRegex, Scratch};
use super::rows::{self, Compiled, Str};
use super::{Call, Function};
use crate::resolve::Typed;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    scalar("parse_url, try_parse_url", &[Text, Text, Optional(&Text)], |call| match call.arguments.len() {
        2 => part(call),
        _ => query_parameter(call),
    }),
    scalar("url_encode", &[Text], |call| call.delegate(url::url_encode(), Utf8)),
    scalar("url_decode, try_url_decode", &[Text], |call| {
        let is_try = call.is_try();
        call.kernel(Utf8, move |arguments| {
            let mut bytes = Vec::new();
            rows::text::<Str>(arguments, |text, out| match unescape(text, &mut bytes) {
                None if !is_try => Err(Error::runtime(format!(
                    "'{text:.100}' has a % without two hexadecimal digits; try_url_decode gives null instead"
                ))),
                unescaped => Ok(unescaped.map(|it| out.push_str(&String::from_utf8_lossy(it))).is_some()),
            })
        })
    }),
];

fn unescape<'a>(text: &str, bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    bytes.clear();
    for (index, mut plain) in text.split('%').enumerate() {
        if index > 0 {
            bytes.push(u8::from_str_radix(plain.get(..2)?, 16).ok()?);
            plain = &plain[2..];
        }
        bytes.extend(plain.bytes().map(|byte| if byte == b'+' { b' ' } else { byte }));
    }
    Some(bytes)
}

fn part(call: Call) -> Result<Typed> {
    let is_try = call.is_try();
    call.kernel(Utf8, move |arguments| {
        rows::text::<(Str, Str)>(arguments, |(text, name), out| {
            Ok(Url::read(text, is_try)?.and_then(|url| url.part(name)).map(|it| out.push_str(it)).is_some())
        })
    })
}

/// Spark takes the key for a regular expression.
fn query_parameter(call: Call) -> Result<Typed> {
    let compile = |key: &str| JavaRegex::new(&format!("(&|^){key}=([^&]*)")).map(std::sync::Arc::new);
    let (ahead, is_try) = (Compiled::ahead(&call.arguments[2], compile)?, call.is_try());
    call.kernel(Utf8, move |arguments| {
        let (mut regexes, mut scratch) = (ahead.clone(), Scratch::default());
        rows::text::<(Str, Str, Str)>(arguments, |(text, name, key), out| {
            let url = if name == "QUERY" { Url::read(text, is_try)? } else { None };
            let Some(query) = url.and_then(|url| url.query) else { return Ok(false) };
            let mut value = None;
            regexes.get(key, compile)?.each_match(query, &mut scratch, |_, groups| {
                value = groups.get(2);
                Ok(false)
            })?;
            Ok(value.map(|(start, end)| out.push_str(&query[start..end])).is_some())
        })
    })
}

#[derive(Default)]
struct Url<'a> {
    scheme: Option<&'a str>,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: Option<&'a str>,
    /// The path and the query.
    file: Option<&'a str>,
    path: Option<&'a str>,
    query: Option<&'a str>,
    fragment: Option<&'a str>,
}

impl<'a> Url<'a> {
    fn read(text: &'a str, is_try: bool) -> Result<Option<Self>> {
        match Self::parse(text) {
            None if !is_try => Err(Error::runtime(format!(
                "'{text:.100}' is not a valid URL; try_parse_url gives null instead"
            ))),
            url => Ok(url),
        }
    }

    fn part(&self, name: &str) -> Option<&'a str> {
        match name {
            "PROTOCOL" => self.scheme,
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user,
            "HOST" => self.host,
            "FILE" => self.file,
            "PATH" => self.path,
            "QUERY" => self.query,
            "REF" => self.fragment,
            _ => None,
        }
    }

    fn parse(text: &'a str) -> Option<Self> {
        let (mut rest, fragment) = split_off(text, '#');
        let mut url = Self { fragment, ..Self::default() };
        require(is_escaped(rest) && fragment.is_none_or(is_escaped))?;
        if let Some((scheme, after)) = rest.split_once(':').filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            require(
                scheme.starts_with(char::is_alphabetic) && is_made_of(scheme, b"+-.") && !after.is_empty(),
            )?;
            (url.scheme, rest) = (Some(scheme), after);
            // As in `mailto:a@example.com`, there are no further parts.
            if !rest.starts_with('/') {
                return Some(url);
            }
        }
        if let Some(after) = rest.strip_prefix("//") {
            require(!after.is_empty() || fragment.is_some())?;
            let (authority, file) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
            url.set_authority(authority)?;
            rest = file;
        }
        let (path, query) = split_off(rest, '?');
        require(!path.contains(['[', ']']))?;
        Some(Self { file: Some(rest), path: Some(path), query, ..url })
    }

    /// An authority that is no `user@host:port` is valid too, but has no parts.
    fn set_authority(&mut self, authority: &'a str) -> Option<()> {
        self.authority = Some(authority).filter(|it| !it.is_empty());
        let (user, server) =
            authority.split_once('@').map_or((None, authority), |(user, it)| (Some(user), it));
        let host_end =
            if server.starts_with('[') { server.find(']').map(|it| it + 1) } else { server.find(':') };
        let (host, port) = server.split_at(host_end.unwrap_or(server.len()));
        let is_number = |it: &str| it.is_empty() || (is_made_of(it, b"") && it.parse::<i32>().is_ok());
        if is_host(host) && (port.is_empty() || port.strip_prefix(':').is_some_and(is_number)) {
            (self.user, self.host) = (user, Some(host));
            return require(!user.unwrap_or_default().contains(['[', ']']));
        }
        require(!authority.contains(['[', ']']))
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Whether it has only letters and digits of ASCII, and `others`.
fn is_made_of(text: &str, others: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || others.contains(&byte))
}

/// Whether each character may stand in a URL, and each `%` starts an escape.
fn is_escaped(text: &str) -> bool {
    let is_forbidden = |it: char| it.is_control() || it.is_whitespace() || "\"#<>\\^`{|}".contains(it);
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !text.contains(is_forbidden) && text.split('%').skip(1).all(is_escape)
}

fn is_host(host: &str) -> bool {
    if let Some(address) = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        return split_off(address, '%').0.parse::<Ipv6Addr>().is_ok();
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |it: &str| !it.is_empty() && is_made_of(it, b"-") && it.trim_matches('-') == it;
    let ends_well = name.rsplit_once('.').is_none_or(|(_, last)| last.starts_with(char::is_alphabetic));
    let is_address =
        host.split('.').count() == 4 && host.split('.').all(|it| is_label(it) && it.parse::<u8>().is_ok());
    is_address || (ends_well && name.split('.').all(is_label))
}
