//! Functions that compare, search and disguise text without a pattern.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
