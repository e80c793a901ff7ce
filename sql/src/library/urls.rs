//! The parts of URLs.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
