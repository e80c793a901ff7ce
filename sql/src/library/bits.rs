//! The bits and digits of whole numbers.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
