//! AES, as Spark frames its output.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
