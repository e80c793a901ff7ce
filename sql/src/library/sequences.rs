//! Functions that make an array longer than their arguments.

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[];
