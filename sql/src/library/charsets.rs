//! The character sets that `encode` and `decode` know.

use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// Written with a byte order mark, and read by one if there is one.
    Utf16,
    Utf16Be,
    Utf16Le,
    Utf32,
}

const NAMES: [(&str, Charset); 7] = [
    ("US-ASCII", Charset::Ascii),
    ("ISO-8859-1", Charset::Latin1),
    ("UTF-8", Charset::Utf8),
    ("UTF-16", Charset::Utf16),
    ("UTF-16BE", Charset::Utf16Be),
    ("UTF-16LE", Charset::Utf16Le),
    ("UTF-32", Charset::Utf32),
];

impl Charset {
    pub(super) fn named(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, charset)| *charset).ok_or_else(|| {
            let known = NAMES.map(|(known, _)| known).join(", ");
            Error::runtime(format!("'{name:.100}' is not one of the character sets {known}"))
        })
    }

    /// `None` if the set lacks one of the characters.
    pub(super) fn encode(self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::Ascii if !text.is_ascii() => return None,
            Self::Ascii | Self::Utf8 => out.extend(text.as_bytes()),
            Self::Latin1 => {
                return text.chars().try_for_each(|it| u8::try_from(it).ok().map(|it| out.push(it)));
            }
            Self::Utf16 | Self::Utf16Be => {
                let mark = (self == Self::Utf16 && !text.is_empty()).then_some(0xfeff);
                out.extend(mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes));
            }
            Self::Utf16Le => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Utf32 => out.extend(text.chars().flat_map(|it| u32::from(it).to_be_bytes())),
        }
        Some(())
    }

    /// `None` if the bytes are no text in this set.
    pub(super) fn decode(self, bytes: &[u8], out: &mut String) -> Option<()> {
        match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => None,
            (Self::Ascii | Self::Utf8, _) => str::from_utf8(bytes).ok().map(|text| out.push_str(text)),
            (Self::Latin1, _) => push_all(bytes.iter().map(|byte| Some(char::from(*byte))), out),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) | (Self::Utf16Le, rest) => {
                utf16(rest, u16::from_le_bytes, out)
            }
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) | (Self::Utf16 | Self::Utf16Be, rest) => {
                utf16(rest, u16::from_be_bytes, out)
            }
            (Self::Utf32, [0xff, 0xfe, 0, 0, rest @ ..]) => utf32(rest, u32::from_le_bytes, out),
            (Self::Utf32, [0, 0, 0xfe, 0xff, rest @ ..] | rest) => utf32(rest, u32::from_be_bytes, out),
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, out: &mut String) -> Option<()> {
    let (units, []) = bytes.as_chunks() else { return None };
    push_all(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), out)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32, out: &mut String) -> Option<()> {
    let (units, []) = bytes.as_chunks() else { return None };
    push_all(units.iter().copied().map(unit).map(char::from_u32), out)
}

fn push_all(mut characters: impl Iterator<Item = Option<char>>, out: &mut String) -> Option<()> {
    characters.try_for_each(|character| character.map(|it| out.push(it)))
}
