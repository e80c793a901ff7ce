//! The frame of an Avro file: a header with the schema, and compressed blocks of records.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use tailrace_engine::connector::FileInfo;
use tailrace_sql::avro::{MAX_VALUES, Schema, read_long};

use crate::files::lines::MAX_RECORD_BYTES;
use crate::files::reader::Fault;

const MAGIC: &[u8] = b"Obj\x01";
const MARKER_BYTES: usize = 16;
const READ_AHEAD_BYTES: u64 = 1 << 20;

pub(super) struct Container<'a> {
    pub(super) schema: Schema,
    codec: String,
    /// It ends the header and every block.
    marker: Bytes,
    input: Input<'a>,
}

impl<'a> Container<'a> {
    pub(super) fn open(file: &'a FileInfo) -> Result<Self, Fault> {
        let mut input = Input { file, fetched: 0, ahead: Bytes::new() };
        if file.size < MAGIC.len() as u64 || input.take(MAGIC.len())? != MAGIC {
            return Err(corrupt("it is not an Avro file"));
        }
        let (mut schema, mut codec) = (String::new(), "null".to_owned());
        while let count @ (..=-1 | 1..) = input.long()? {
            if count < 0 {
                input.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) = (input.sized()?, input.sized()?);
                match &key[..] {
                    b"avro.schema" => schema = String::from_utf8_lossy(&value).into(),
                    b"avro.codec" => codec = String::from_utf8_lossy(&value).into(),
                    _ => {}
                }
            }
        }
        let schema = Schema::parse(&schema).map_err(corrupt)?;
        Ok(Self { schema, codec, marker: input.take(MARKER_BYTES)?, input })
    }

    /// The next block's number of records, which may be 0, and their bytes.
    pub(super) fn next_block(&mut self) -> Result<Option<(u64, Bytes)>, Fault> {
        if self.input.left() == 0 {
            return Ok(None);
        }
        let (count, stored) = (self.input.long()?, self.input.sized()?);
        let count = u64::try_from(count).ok().filter(|count| *count <= MAX_VALUES as u64);
        let is_whole = self.input.take(MARKER_BYTES)? == self.marker;
        let count = count.filter(|_| is_whole).ok_or_else(|| corrupt("one of its blocks is damaged"))?;
        let block = unpack(&self.codec, stored)
            .map_err(|error| corrupt(format!("a block cannot be unpacked: {error}")))?;
        Ok(Some((count, block)))
    }
}

fn unpack(codec: &str, stored: Bytes) -> io::Result<Bytes> {
    let packed = &stored[..];
    let unpacker: Box<dyn Read> = match codec {
        "null" => return Ok(stored),
        "snappy" => return unpack_snappy(packed),
        "deflate" => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
        "zstandard" => Box::new(zstd::Decoder::with_buffer(packed)?),
        "bzip2" => Box::new(bzip2::bufread::BzDecoder::new(packed)),
        "xz" => Box::new(liblzma::bufread::XzDecoder::new(packed)),
        other => return Err(io::Error::other(format!("Avro has no codec '{other:.40}'"))),
    };
    let mut block = Vec::new();
    unpacker.take(MAX_RECORD_BYTES as u64 + 1).read_to_end(&mut block)?;
    within_limit(block.len()).map(|()| block.into())
}

/// The block's checksum follows it.
fn unpack_snappy(stored: &[u8]) -> io::Result<Bytes> {
    let (packed, checksum) = stored.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    within_limit(snap::raw::decompress_len(packed)?)?;
    let block = snap::raw::Decoder::new().decompress_vec(packed)?;
    if crc32fast::hash(&block) != u32::from_be_bytes(*checksum) {
        return Err(io::Error::other("its checksum is wrong"));
    }
    Ok(block.into())
}

fn within_limit(length: usize) -> io::Result<()> {
    if length <= MAX_RECORD_BYTES {
        return Ok(());
    }
    Err(io::Error::other(format!("it is larger than {} MiB", MAX_RECORD_BYTES >> 20)))
}

struct Input<'a> {
    file: &'a FileInfo,
    /// Where the bytes after `ahead` start.
    fetched: u64,
    ahead: Bytes,
}

impl Input<'_> {
    fn left(&self) -> u64 {
        self.file.size - self.fetched + self.ahead.len() as u64
    }

    fn take(&mut self, length: usize) -> Result<Bytes, Fault> {
        if self.ahead.len() < length && length as u64 <= self.left() {
            let start = self.fetched - self.ahead.len() as u64;
            self.fetched = self.file.size.min(start + length as u64 + READ_AHEAD_BYTES);
            self.ahead = self.file.location.read_range(start..self.fetched)?;
        }
        if self.ahead.len() < length {
            Err(corrupt("it is cut short"))
        } else {
            Ok(self.ahead.split_to(length))
        }
    }

    fn long(&mut self) -> Result<i64, Fault> {
        read_long(|| self.take(1).map(|mut byte| byte.get_u8()))?.ok_or_else(|| corrupt("it is damaged"))
    }

    fn sized(&mut self) -> Result<Bytes, Fault> {
        let length = usize::try_from(self.long()?).map_err(|_| corrupt("it is damaged"))?;
        within_limit(length).map_err(|error| corrupt(format!("a block cannot be read: {error}")))?;
        self.take(length)
    }
}

fn corrupt(reason: impl ToString) -> Fault {
    Fault::Corrupt(reason.to_string())
}
