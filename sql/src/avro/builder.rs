//! A column that is being decoded. Unlike Arrow's builders, it can give up its last values.

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::wire::Problem;
use crate::Result;

pub(super) struct Builder {
    data_type: DataType,
    is_valid: Vec<bool>,
    /// The bytes of each value, or 0 if they vary.
    pub(super) width: usize,
    /// How many columns a null is added to: this one, and the fields of a struct.
    pub(super) breadth: usize,
    bytes: Vec<u8>,
    /// Where each value starts in the bytes or in the child, and the last one ends. Empty for fixed sizes.
    offsets: Vec<i32>,
    pub(super) children: Vec<Builder>,
}

impl Builder {
    pub(super) fn new(data_type: &DataType) -> Self {
        let (children, has_offsets) = match data_type {
            DataType::Struct(fields) => {
                (fields.iter().map(|field| Self::new(field.data_type())).collect(), false)
            }
            DataType::List(item) | DataType::Map(item, _) => (vec![Self::new(item.data_type())], true),
            other => (Vec::new(), matches!(other, DataType::Utf8 | DataType::Binary)),
        };
        let below: usize = children.iter().filter(|_| !has_offsets).map(|child| child.breadth).sum();
        Self {
            data_type: data_type.clone(),
            is_valid: Vec::new(),
            width: data_type.primitive_width().unwrap_or(usize::from(*data_type == DataType::Boolean)),
            breadth: 1 + below,
            bytes: Vec::new(),
            offsets: if has_offsets { vec![0] } else { Vec::new() },
            children,
        }
    }

    pub(super) fn is_struct(&self) -> bool {
        matches!(self.data_type, DataType::Struct(_))
    }

    pub(super) fn len(&self) -> usize {
        self.is_valid.len()
    }

    pub(super) fn push_fixed<const N: usize>(&mut self, value: [u8; N]) {
        self.bytes.extend_from_slice(&value);
        self.is_valid.push(true);
    }

    pub(super) fn push_sized(&mut self, value: &[u8]) -> Result<(), Problem> {
        self.bytes.extend_from_slice(value);
        self.end_value()
    }

    /// Ends a value whose parts have been added.
    pub(super) fn end_value(&mut self) -> Result<(), Problem> {
        if !self.offsets.is_empty() {
            let end = self.children.first().map_or(self.bytes.len(), Self::len);
            self.offsets.push(end.try_into().map_err(|_| "its column would pass 2 GiB")?);
        }
        self.is_valid.push(true);
        Ok(())
    }

    pub(super) fn push_null(&mut self) {
        match self.offsets.last() {
            Some(&end) => self.offsets.push(end),
            None => {
                self.bytes.resize(self.bytes.len() + self.width, 0);
                self.children.iter_mut().for_each(Self::push_null);
            }
        }
        self.is_valid.push(false);
    }

    /// Keeps the first `len` values, and no part of a later one.
    pub(super) fn truncate(&mut self, len: usize) {
        self.is_valid.truncate(len);
        self.offsets.truncate(len + 1);
        let end = self.offsets.last().map(|&end| end as usize);
        self.bytes.truncate(end.unwrap_or(len * self.width));
        self.children.iter_mut().for_each(|child| child.truncate(end.unwrap_or(len)));
    }

    /// Takes the values out.
    pub(super) fn finish(&mut self) -> Result<ArrayRef> {
        let empty = Self::new(&self.data_type);
        std::mem::replace(self, empty).into_data().map(make_array)
    }

    fn into_data(self) -> Result<ArrayData> {
        let len = self.len();
        let buffers = match self.data_type {
            DataType::Null => return Ok(ArrayData::new_null(&DataType::Null, len)),
            DataType::Struct(_) => Vec::new(),
            DataType::Boolean => {
                vec![BooleanBuffer::collect_bool(len, |row| self.bytes[row] != 0).into_inner()]
            }
            DataType::List(_) | DataType::Map(..) => vec![Buffer::from_vec(self.offsets)],
            DataType::Utf8 | DataType::Binary => {
                vec![Buffer::from_vec(self.offsets), Buffer::from_vec(self.bytes)]
            }
            _ => vec![Buffer::from_vec(self.bytes)],
        };
        let data = ArrayData::builder(self.data_type)
            .len(len)
            .nulls(self.is_valid.contains(&false).then(|| NullBuffer::from(self.is_valid)))
            .buffers(buffers)
            .child_data(self.children.into_iter().map(Self::into_data).try_collect()?);
        Ok(data.align_buffers(true).build()?)
    }
}
