//! Registering functions written in Rust.

use tailrace_sql::udf::{AggregateFunction, ScalarFunction};

use super::Session;
use crate::Result;

impl Session {
    /// Makes a function callable by its name, in SQL and in this session's DataFrames, old and new.
    ///
    /// It is an error if a built-in or registered function has the name, in any letter case.
    pub fn register_function(&self, function: ScalarFunction) -> Result<()> {
        Ok(self.shared.functions.add_scalar(function)?)
    }

    /// Like [`register_function`](Self::register_function), for an aggregate.
    pub fn register_aggregate(&self, function: AggregateFunction) -> Result<()> {
        Ok(self.shared.functions.add_aggregate(function)?)
    }
}
