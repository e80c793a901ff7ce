//! Typed loops over the rows of a batch, so that a function need only say what it does with one.
//!
//! Values are read and written by their width: a `DATE` is an `i32`, a `TIMESTAMP` an `i64`, and a
//! `DECIMAL` an `i128`. The loops are monomorphised, and allocate nothing for a row.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray, ListArray, StringArray,
    StringBuilder, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::DataType;

use super::kernel::Arguments;
use crate::{Error, Result, types};

/// The type of an argument, or a tuple of the types of the first few.
pub(crate) trait Input: 'static {
    type Reader;
    type Value<'a>;

    fn reader(arguments: &Arguments, index: usize) -> Result<Self::Reader>;
    fn get(reader: &Self::Reader, row: usize) -> Self::Value<'_>;
}

/// A result of fixed width.
pub(crate) trait Output: Copy + Default + 'static {
    fn finish(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef>;
}

fn unexpected(array: &dyn Array) -> Error {
    Error::runtime(format!("a function was given an unexpected {}", array.data_type()))
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Input for $number {
            type Reader = (ScalarBuffer<Self>, usize);
            type Value<'a> = Self;

            fn reader(arguments: &Arguments, index: usize) -> Result<Self::Reader> {
                let (array, mask) = arguments.masked(index)?;
                if array.data_type().primitive_width() != Some(size_of::<Self>()) {
                    return Err(unexpected(&array));
                }
                let data = array.to_data();
                Ok((ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()), mask))
            }

            #[inline]
            fn get((values, mask): &Self::Reader, row: usize) -> Self {
                values[row & mask]
            }
        }

        impl Output for $number {
            fn finish(values: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> Result<ArrayRef> {
                let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
                Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
            }
        }
    )*};
}
numbers!(i8, i16, i32, i64, i128, f32, f64);

impl Output for bool {
    fn finish(values: Vec<Self>, nulls: Option<NullBuffer>, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }
}

/// A `STRING` argument, read as `&str`.
pub(super) enum Str {}

impl Input for Str {
    type Reader = (StringArray, usize);
    type Value<'a> = &'a str;

    fn reader(arguments: &Arguments, index: usize) -> Result<Self::Reader> {
        let (array, mask) = arguments.masked(index)?;
        Ok((array.as_string_opt().ok_or_else(|| unexpected(&array))?.clone(), mask))
    }

    #[inline]
    fn get((values, mask): &Self::Reader, row: usize) -> &str {
        values.value(row & mask)
    }
}

/// A `BINARY` argument, read as `&[u8]`.
pub(super) enum Bytes {}

impl Input for Bytes {
    type Reader = (BinaryArray, usize);
    type Value<'a> = &'a [u8];

    fn reader(arguments: &Arguments, index: usize) -> Result<Self::Reader> {
        let (array, mask) = arguments.masked(index)?;
        Ok((array.as_binary_opt().ok_or_else(|| unexpected(&array))?.clone(), mask))
    }

    #[inline]
    fn get((values, mask): &Self::Reader, row: usize) -> &[u8] {
        values.value(row & mask)
    }
}

/// The number of the row, for a function that reads its arguments itself.
pub(super) enum RowNumber {}

impl Input for RowNumber {
    type Reader = ();
    type Value<'a> = usize;

    fn reader(_: &Arguments, _: usize) -> Result<()> {
        Ok(())
    }

    fn get((): &(), row: usize) -> usize {
        row
    }
}

macro_rules! tuples {
    ($(($($input:ident $index:tt),*))*) => {$(
        impl<$($input: Input),*> Input for ($($input,)*) {
            type Reader = ($($input::Reader,)*);
            type Value<'a> = ($($input::Value<'a>,)*);

            fn reader(arguments: &Arguments, first: usize) -> Result<Self::Reader> {
                Ok(($($input::reader(arguments, first + $index)?,)*))
            }

            #[inline]
            fn get(reader: &Self::Reader, row: usize) -> Self::Value<'_> {
                ($($input::get(&reader.$index, row),)*)
            }
        }
    )*};
}
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4, F 5));

/// Applies `each` to the rows with no null argument.
pub(super) fn map<I: Input, O: Output>(
    arguments: &Arguments,
    mut each: impl FnMut(I::Value<'_>) -> Result<Option<O>>,
) -> Result<ArrayRef> {
    let (reader, nulls, rows) = (I::reader(arguments, 0)?, arguments.nulls(), arguments.rows());
    let mut values = vec![O::default(); rows];
    let mut defined: Option<Vec<bool>> = None;
    let mut visit = |row: usize| -> Result<()> {
        match each(I::get(&reader, row))? {
            Some(value) => values[row] = value,
            None => defined.get_or_insert_with(|| vec![true; rows])[row] = false,
        }
        Ok(())
    };
    match &nulls {
        Some(nulls) => nulls.valid_indices().try_for_each(&mut visit)?,
        None => (0..rows).try_for_each(&mut visit)?,
    }
    let nulls = NullBuffer::union(nulls.as_ref(), defined.map(NullBuffer::from).as_ref());
    O::finish(values, nulls, arguments.result_type())
}

/// The most text that an array of strings can hold.
const MAX_TEXT_BYTES: usize = i32::MAX as usize;

pub(super) fn check_text_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_TEXT_BYTES {
        return Ok(());
    }
    Err(Error::runtime("a function made more than 2 GiB of text from one batch of rows"))
}

/// Appends to a builder that would panic if it overflowed.
pub(super) fn append_text(texts: &mut StringBuilder, text: &str) -> Result<()> {
    check_text_size(texts.values_slice().len() + text.len())?;
    texts.append_value(text);
    Ok(())
}

/// `each` writes a row's string, and says whether there is one.
pub(super) fn text<I: Input>(
    arguments: &Arguments,
    mut each: impl FnMut(I::Value<'_>, &mut String) -> Result<bool>,
) -> Result<ArrayRef> {
    let (reader, nulls) = (I::reader(arguments, 0)?, arguments.nulls());
    let (mut texts, mut text) = (StringBuilder::with_capacity(arguments.rows(), 0), String::new());
    for row in 0..arguments.rows() {
        text.clear();
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && each(I::get(&reader, row), &mut text)? {
            append_text(&mut texts, &text)?;
        } else {
            texts.append_null();
        }
    }
    Ok(Arc::new(texts.finish()))
}

/// `each` writes a row's bytes, and says whether it has a value.
pub(super) fn bytes<I: Input>(
    arguments: &Arguments,
    mut each: impl FnMut(I::Value<'_>, &mut Vec<u8>) -> Result<bool>,
) -> Result<ArrayRef> {
    let (reader, nulls) = (I::reader(arguments, 0)?, arguments.nulls());
    let (mut values, mut value) = (BinaryBuilder::with_capacity(arguments.rows(), 0), Vec::new());
    for row in 0..arguments.rows() {
        value.clear();
        let is_valid =
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && each(I::get(&reader, row), &mut value)?;
        check_text_size(values.values_slice().len() + value.len())?;
        values.append_option(is_valid.then_some(&value));
    }
    Ok(Arc::new(values.finish()))
}

/// `each` appends the elements of a row's array of strings, and says whether there is one.
pub(super) fn text_list<I: Input>(
    arguments: &Arguments,
    mut each: impl FnMut(I::Value<'_>, &mut StringBuilder) -> Result<bool>,
) -> Result<ArrayRef> {
    let (reader, nulls) = (I::reader(arguments, 0)?, arguments.nulls());
    let (mut texts, mut offsets, mut valid) = (StringBuilder::new(), vec![0], Vec::new());
    for row in 0..arguments.rows() {
        valid.push(
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && each(I::get(&reader, row), &mut texts)?,
        );
        offsets.push(super::lists::offset(texts.offsets_slice().len() - 1)?);
    }
    let (element, offsets) = (types::list_field(DataType::Utf8), OffsetBuffer::new(offsets.into()));
    Ok(Arc::new(ListArray::try_new(element, offsets, Arc::new(texts.finish()), Some(valid.into()))?))
}

/// Remembers what the last text compiled to, since a pattern or a zone seldom changes from row to row.
#[derive(Clone)]
pub(super) struct Compiled<T>(Option<(String, T)>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Compiled<T> {
    /// Starts with a constant argument compiled, so that it is checked early and compiled only once.
    pub(super) fn ahead(
        argument: &crate::resolve::Typed,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Self> {
        Ok(Self(argument.constant_text()?.map(|text| compile(&text).map(|it| (text, it))).transpose()?))
    }

    pub(super) fn get(&mut self, text: &str, compile: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        if self.0.as_ref().is_none_or(|(known, _)| known != text) {
            self.0 = Some((text.to_owned(), compile(text)?));
        }
        self.0.as_ref().map(|(_, compiled)| compiled).ok_or_else(|| Error::runtime("nothing was compiled"))
    }
}
