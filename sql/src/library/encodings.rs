//! Text as bytes, and bytes as text.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
