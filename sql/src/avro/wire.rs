//! The numbers, strings and blocks that Avro's binary encoding is made of.

use super::MAX_VALUES;
use super::schema::Type;

/// Why some bytes are not a value of their schema, as the end of a sentence.
pub(super) type Problem = std::borrow::Cow<'static, str>;

/// Reads a `long` a byte at a time, or gives `None` if it has more than 64 bits.
#[inline]
pub fn read_long<E>(mut next_byte: impl FnMut() -> Result<u8, E>) -> Result<Option<i64>, E> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)));
        }
    }
    Ok(None)
}

/// The rest of one record's bytes.
pub(super) struct Input<'a> {
    pub(super) bytes: &'a [u8],
    values_left: usize,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, values_left: MAX_VALUES }
    }

    pub(super) fn count_values(&mut self, values: usize) -> Result<(), Problem> {
        let left = self.values_left.checked_sub(values);
        self.values_left = left.ok_or_else(|| format!("it has more than {MAX_VALUES} values"))?;
        Ok(())
    }

    pub(super) fn values_read(&self) -> usize {
        MAX_VALUES - self.values_left
    }

    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8], Problem> {
        Ok(self.bytes.split_off(..length).ok_or("it ends too soon")?)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let (first, rest) = self.bytes.split_first_chunk().ok_or("it ends too soon")?;
        self.bytes = rest;
        Ok(*first)
    }

    pub(super) fn long(&mut self) -> Result<i64, Problem> {
        Ok(read_long(|| self.array().map(|[byte]| byte))?.ok_or("a number has more than 64 bits")?)
    }

    pub(super) fn int(&mut self) -> Result<i32, Problem> {
        Ok(self.long()?.try_into().map_err(|_| "an int has more than 32 bits")?)
    }

    /// Bytes that follow their length.
    pub(super) fn sized(&mut self) -> Result<&'a [u8], Problem> {
        let length = self.long()?.try_into().map_err(|_| "a length is negative")?;
        self.take(length)
    }

    /// The branch of a union, or the symbol of an enum, and its index.
    pub(super) fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<(usize, &'c T), Problem> {
        let index = self.long()?;
        let chosen = usize::try_from(index).ok().and_then(|index| Some((index, choices.get(index)?)));
        Ok(chosen.ok_or_else(|| format!("a union or an enum of {} has index {index}", choices.len()))?)
    }

    /// Calls `item` at each item of an array, or entry of a map.
    pub(super) fn items(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // A negative count announces the block's length in bytes.
                ..0 => drop(self.long()?),
                _ => {}
            }
            self.count_values(count.unsigned_abs().try_into().unwrap_or(usize::MAX))?;
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    /// Passes over a value.
    pub(super) fn skip(&mut self, kind: &Type) -> Result<(), Problem> {
        match kind {
            Type::Null => Ok(()),
            Type::Int | Type::Long | Type::Enum(_) | Type::Date | Type::Timestamp { .. } => {
                self.long().map(drop)
            }
            Type::Boolean => self.take(1).map(drop),
            Type::Float => self.take(4).map(drop),
            Type::Double => self.take(8).map(drop),
            Type::Fixed(size) | Type::Decimal { size: Some(size), .. } => self.take(*size).map(drop),
            Type::Bytes | Type::String | Type::Decimal { size: None, .. } => self.sized().map(drop),
            Type::Array(item) => self.items(|input| input.skip(item)),
            Type::Map(value) => self.items(|input| input.sized().and_then(|_| input.skip(value))),
            Type::Union(union) => self.choice(&union.branches).and_then(|(_, branch)| self.skip(branch)),
            Type::Record(record) => {
                self.count_values(record.fields.len())?;
                record.fields.iter().try_for_each(|field| self.skip(&field.kind))
            }
        }
    }

    /// Calls `read` on bytes that were passed earlier, and comes back.
    pub(super) fn revisit(
        &mut self,
        earlier: &'a [u8],
        read: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let rest = std::mem::replace(&mut self.bytes, earlier);
        read(self).map(|()| self.bytes = rest)
    }
}

pub(super) fn write_long(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub(super) fn write_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    write_long(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Writes the items of an array, or the entries of a map, as one block.
pub(super) fn write_items<T, E>(
    out: &mut Vec<u8>,
    mut items: impl ExactSizeIterator<Item = T>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    if items.len() > 0 {
        write_long(out, items.len() as i64);
    }
    items.try_for_each(|item| write(item, out))?;
    write_long(out, 0);
    Ok(())
}
