//! Numbers written and read by a pattern.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
