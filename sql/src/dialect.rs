//! The settings that change what a query means.

use std::sync::Arc;

use crate::UserFunctions;
use crate::catalog::Namespace;
use crate::datetime::TimeZone;

/// The settings under which queries are resolved. Cheap to build and to clone.
#[derive(Debug, Clone, Default)]
pub struct Dialect {
    zone: TimeZone,
    functions: UserFunctions,
    namespace: Option<Arc<dyn Namespace>>,
}

impl Dialect {
    /// Spark's dialect in ANSI mode, with timestamps read and shown in `zone`.
    pub fn new(zone: TimeZone) -> Self {
        Self { zone, ..Self::default() }
    }

    /// The same, with `functions` besides the built-in ones.
    #[must_use]
    pub fn with_functions(self, functions: UserFunctions) -> Self {
        Self { functions, ..self }
    }

    /// The same, with a session's SQL functions and its user.
    #[must_use]
    pub fn with_namespace(self, namespace: Arc<dyn Namespace>) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub(crate) fn namespace(&self) -> Option<&dyn Namespace> {
        self.namespace.as_deref()
    }

    pub(crate) fn functions(&self) -> &UserFunctions {
        &self.functions
    }

    /// The session's time zone.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }
}
