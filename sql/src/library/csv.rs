//! A line of CSV as a struct, and a struct as one.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
