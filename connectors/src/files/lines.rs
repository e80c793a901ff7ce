//! A text file as lines of UTF-8, whatever its compression, encoding and line ends.

use std::borrow::Cow;
use std::io::{self, Read};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr2, memmem, memrchr2};
use parking_lot::Mutex;
use tailrace_engine::connector::{Emit, FileInfo, Location, OptionReader, Rejects};
use tailrace_engine::{Error, Result};

use super::reader::{Fault, Piece, Wanted, Warnings};

/// The longest line, and the longest record that spans lines.
pub(super) const MAX_RECORD_BYTES: usize = 128 << 20;
/// Small enough that one file of a micro-batch keeps every core busy.
const PART_BYTES: u64 = 2 << 20;
/// Small enough to stay in the processor's cache between reading and decoding.
const BLOCK_BYTES: u64 = 256 << 10;
/// How much is read to tell a file's kind, or to find the end of a line.
const PROBE_BYTES: u64 = 16 << 10;

/// Files that are not text, by their first bytes or the ends of their names.
const FOREIGN_SIGNATURES: [(&[u8], &str); 7] = [
    (b"Obj\x01", "an Avro file; read it with the format avro"),
    (b"PAR1\x15", "a Parquet file; read it with the format parquet"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as text"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet; save it as text"),
    (b"\xff\xfe\0\0", "in UTF-32; save it as UTF-8"),
    (b"\0\0\xfe\xff", "in UTF-32; save it as UTF-8"),
    (b"\xfd7zXZ\0", OTHER_COMPRESSION),
];
const FOREIGN_EXTENSIONS: [&str; 4] = [".bz2", ".deflate", ".lz4", ".snappy"];
const OTHER_COMPRESSION: &str = "compressed with something other than gzip or zstd; unpack it";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compression {
    None,
    Gzip,
    Zstd,
}

/// The options `encoding` and `lineSep`.
#[derive(Clone)]
pub(super) struct LineOptions {
    encoding: &'static Encoding,
    /// Without one, a line ends at LF, CRLF or CR.
    separator: Option<Arc<str>>,
}

impl LineOptions {
    pub(super) fn new(options: &mut OptionReader<'_>) -> Result<Self> {
        let mut encoding = |name| {
            let by_label = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
            options.parsed(name, "an encoding such as UTF-8, UTF-16LE or windows-1252", by_label)
        };
        Ok(Self {
            encoding: encoding("encoding")?.or(encoding("charset")?).unwrap_or(UTF_8),
            separator: options
                .parsed("lineSep", "some text", |text| (!text.is_empty()).then(|| text.into()))?,
        })
    }

    /// The whole of a file, for inferring a schema. Warnings are left until its rows are read.
    pub(super) fn whole(&self, file: &FileInfo) -> Result<Part, Fault> {
        Ok(self.open(file, &Warnings::muted())?.0)
    }

    /// Has `read` decode a file in parts of whole lines. There is one part if the file can only be read from its
    /// start, or if `lines_stand_alone` is false.
    pub(super) fn pieces(
        &self,
        file: &FileInfo,
        wanted: &Wanted,
        lines_stand_alone: bool,
        read: impl Fn(&Part, &Wanted, &mut Emit<'_>) -> Result<(), Fault> + Clone + Send + 'static,
    ) -> Result<Vec<Piece>, Fault> {
        let (whole, head) = self.open(file, &wanted.warnings)?;
        let is_plain = whole.compression == Compression::None
            && whole.options.encoding == UTF_8
            && self.separator.is_none();
        let part_bytes =
            if lines_stand_alone && is_plain && head.contains(&b'\n') { PART_BYTES } else { file.size };
        let piece = |number: u64| -> Piece {
            let part = Part {
                range: number * part_bytes..file.size.min((number + 1) * part_bytes),
                ..whole.clone()
            };
            let (read, wanted) = (read.clone(), wanted.clone());
            Box::new(move |emit| read(&part, &wanted, emit))
        };
        Ok((0..file.size.div_ceil(part_bytes)).map(piece).collect())
    }

    fn open(&self, file: &FileInfo, warnings: &Warnings) -> Result<(Part, Bytes), Fault> {
        let head = file.location.read_range(0..file.size.min(PROBE_BYTES))?;
        let name = file.location.name();
        let by_signature = FOREIGN_SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature));
        let by_name = FOREIGN_EXTENSIONS.iter().any(|end| name.ends_with(end)).then_some(OTHER_COMPRESSION);
        if let Some(kind) = by_signature.map(|(_, kind)| *kind).or(by_name) {
            return Err(Fault::Corrupt(format!("it is {kind}")));
        }
        let compression = match name.rsplit_once('.').map(|(_, extension)| extension) {
            _ if head.starts_with(b"\x1f\x8b") => Compression::Gzip,
            _ if head.starts_with(b"\x28\xb5\x2f\xfd") => Compression::Zstd,
            Some("gz") => Compression::Gzip,
            Some("zst" | "zstd") => Compression::Zstd,
            _ => Compression::None,
        };
        let encoding = match (Encoding::for_bom(&head), head.as_ref()) {
            _ if compression != Compression::None => self.encoding,
            (Some((marked, _)), _) => marked,
            (None, [1..=127, 0, 1..=127, 0, ..]) => UTF_16LE,
            (None, [0, 1..=127, 0, 1..=127, ..]) => UTF_16BE,
            _ => self.encoding,
        };
        let options = Self { encoding, ..self.clone() };
        Ok((
            Part {
                file: file.clone(),
                range: 0..file.size,
                compression,
                options,
                warnings: warnings.clone(),
                lines_in_parts: Arc::default(),
            },
            head,
        ))
    }
}

/// The lines of a file that start within a range of its bytes.
#[derive(Clone)]
pub(super) struct Part {
    file: FileInfo,
    range: Range<u64>,
    compression: Compression,
    options: LineOptions,
    warnings: Warnings,
    /// How many lines each of the file's first parts has, as far as any part has needed to know.
    lines_in_parts: Arc<Mutex<Vec<u64>>>,
}

impl Part {
    pub(super) fn is_first(&self) -> bool {
        self.range.start == 0
    }

    pub(super) fn location(&self) -> &Location {
        &self.file.location
    }

    /// Gives `visit` each line, without its ending, and its index in this part.
    pub(super) fn for_each_line(
        &self,
        mut visit: impl FnMut(&str, u64) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<(), Fault> {
        let (mut input, mut buffer, mut index) = (self.input()?, Vec::new(), 0);
        loop {
            let carried = buffer.len();
            // The whole lines before a failure still count.
            let read = input.by_ref().take(BLOCK_BYTES).read_to_end(&mut buffer);
            let is_last = matches!(read, Ok(0));
            let whole_lines = if is_last { buffer.len() } else { self.end_of_last_line(&buffer, carried) };
            let text = self.as_text(&buffer[..whole_lines]);
            let mut rest = text.as_ref();
            while !rest.is_empty() {
                let line;
                (line, rest) = self.first_line(rest);
                // Files that were joined end to end have byte-order marks in the middle too.
                if visit(line.strip_prefix('\u{feff}').unwrap_or(line), index)?.is_break() {
                    return Ok(());
                }
                index += 1;
            }
            if read.map_err(input_fault)? == 0 {
                return Ok(());
            }
            buffer.drain(..whole_lines);
            if buffer.len() > MAX_RECORD_BYTES {
                return Err(too_long(&format!("line {}", self.line_number(index))));
            }
        }
    }

    /// All the text, as one record.
    pub(super) fn text(&self) -> Result<String, Fault> {
        let mut bytes = Vec::new();
        self.input()?.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(input_fault)?;
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(too_long("the file, which is read as one record,"));
        }
        Ok(self.as_text(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// The file and the line that has `index` in this part. It reads the earlier parts, so it is only for messages.
    pub(super) fn place(&self, index: u64) -> String {
        format!("{}, line {}", self.file.location, self.line_number(index))
    }

    /// Hands in a record that starts on the line that has `index` in this part.
    pub(super) fn reject(&self, rejects: &Rejects, record: &str, index: u64, detail: &str) -> Result<()> {
        rejects.unparseable(record, &self.file.location.to_string(), Some(self.line_number(index)), detail)
    }

    fn line_number(&self, index: u64) -> u64 {
        let (earlier_parts, mut counts) = (self.range.start / PART_BYTES, self.lines_in_parts.lock());
        for number in counts.len() as u64..earlier_parts {
            let earlier = Self { range: number * PART_BYTES..(number + 1) * PART_BYTES, ..self.clone() };
            // Its own message about a line that is too long must not wait for this lock.
            let (earlier, mut lines) =
                (Self { lines_in_parts: Arc::new(Mutex::new(counts.clone())), ..earlier }, 0);
            // If that fails, so does the split that it belongs to.
            let _ = earlier.for_each_line(|_, _| {
                lines += 1;
                Ok(ControlFlow::Continue(()))
            });
            counts.push(lines);
        }
        counts.iter().take(earlier_parts as usize).sum::<u64>() + index + 1
    }

    fn input(&self) -> Result<Box<dyn Read>, Fault> {
        let range = self.next_line_start(self.range.start)?..self.next_line_start(self.range.end)?;
        let mut input: Box<dyn Read> =
            Box::new(Blocks { file: self.file.location.clone(), range, block: Bytes::new() });
        input = match self.compression {
            Compression::None => input,
            Compression::Gzip => Box::new(MultiGzDecoder::new(input)),
            Compression::Zstd => Box::new(zstd::Decoder::new(input).map_err(input_fault)?),
        };
        if self.compression != Compression::None || self.options.encoding != UTF_8 {
            let declared = Some(self.options.encoding).filter(|encoding| *encoding != UTF_8);
            input =
                Box::new(DecodeReaderBytesBuilder::new().encoding(declared).bom_override(true).build(input));
        }
        Ok(input)
    }

    /// The first position from `position` on that follows a line feed, or is an end of the file.
    fn next_line_start(&self, position: u64) -> Result<u64, Fault> {
        if position == 0 || position >= self.file.size {
            return Ok(position);
        }
        for start in (position - 1..self.file.size).step_by(PROBE_BYTES as usize) {
            if start > position + MAX_RECORD_BYTES as u64 {
                return Err(too_long(&format!("the line at byte {position}")));
            }
            let probe = self.file.location.read_range(start..self.file.size.min(start + PROBE_BYTES))?;
            if let Some(offset) = memchr(b'\n', &probe) {
                return Ok(start + offset as u64 + 1);
            }
        }
        Ok(self.file.size)
    }

    /// Where the last whole line stops, given that no line stops in the first `searched` bytes.
    fn end_of_last_line(&self, buffer: &[u8], searched: usize) -> usize {
        let separator = self.options.separator.as_deref();
        let start = searched.saturating_sub(separator.map_or(1, str::len));
        let fresh = &buffer[start..];
        let end = match separator {
            Some(separator) => {
                memmem::find_iter(fresh, separator).last().map(|found| found + separator.len())
            }
            // A carriage return at the very end may be half of a CRLF.
            None => memrchr2(b'\n', b'\r', fresh.strip_suffix(b"\r").unwrap_or(fresh)).map(|found| found + 1),
        };
        end.map_or(0, |end| start + end)
    }

    #[inline]
    fn first_line<'a>(&self, text: &'a str) -> (&'a str, &'a str) {
        if let Some(separator) = &self.options.separator {
            return text.split_once(separator.as_ref()).unwrap_or((text, ""));
        }
        let Some(end) = memchr2(b'\n', b'\r', text.as_bytes()) else { return (text, "") };
        let (line, rest) = text.split_at(end);
        (line, rest.strip_prefix("\r\n").unwrap_or(&rest[1..]))
    }

    fn as_text<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        simdutf8::basic::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
            self.warnings.once("encoding", || {
                format!(
                    "{} is not valid UTF-8, so some characters are read as \u{fffd}; \
                     set 'encoding', for example to windows-1252",
                    self.file.location
                )
            });
            String::from_utf8_lossy(bytes)
        })
    }
}

pub(super) fn too_long(what: &str) -> Fault {
    Fault::Corrupt(format!("{what} is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20))
}

/// Tells a failure of storage, which [`Blocks`] wraps, from one of decompression.
fn input_fault(error: io::Error) -> Fault {
    match error.downcast::<Error>() {
        Ok(storage) => Fault::Other(storage),
        Err(other) => Fault::Corrupt(format!("its compressed data is damaged or cut short ({other})")),
    }
}

/// A range of a file, fetched a block at a time.
struct Blocks {
    file: Location,
    range: Range<u64>,
    block: Bytes,
}

impl Read for Blocks {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.block.is_empty() && !self.range.is_empty() {
            // Each request to a bucket takes long, whatever its size.
            let length = if self.file.local_path().is_some() { BLOCK_BYTES } else { 2 * PART_BYTES };
            let next = self.range.start..self.range.end.min(self.range.start + length);
            self.block = self.file.read_range(next).map_err(|error| io::Error::other(Error::from(error)))?;
            self.range.start += self.block.len() as u64;
        }
        let count = out.len().min(self.block.len());
        self.block.copy_to_slice(&mut out[..count]);
        Ok(count)
    }
}
