//! Row filters and masks.

use std::sync::Arc;

use tailrace_sql::catalog::Policy;
use tailrace_sql::functions::{col, expr};
use tailrace_sql::types::{quote_name, type_ddl};
use tailrace_sql::{Column, Relation};

use super::Session;
use crate::Result;
use crate::catalog::Origin;
use crate::connector::Table;
use crate::sealed::Sealed;

impl Session {
    /// What the user may see of `table`, and then `further` columns, which are worked out before any mask.
    pub(super) fn guarded(
        &self,
        table: Arc<dyn Table>,
        origin: &Origin,
        policy: &Policy,
        further: Vec<Column>,
    ) -> Result<Sealed> {
        let all = self.read_table("stored", Arc::clone(&table), false)?;
        Ok(Sealed::new(self, origin, self.apply_policy(&all, origin, policy, further)?, Some(table)))
    }

    pub(crate) fn apply_policy(
        &self,
        all: &Relation,
        origin: &Origin,
        policy: &Policy,
        further: Vec<Column>,
    ) -> Result<Relation> {
        self.on_behalf_of(origin, |owner| {
            let all = all.under(owner.dialect());
            let seen =
                policy.row_filter.iter().try_fold(all, |rows, filter| rows.filter(expr(&filter.sql())))?;
            let schema = seen.schema();
            let shown =
                schema.fields().iter().map(|field| match policy.masks.get(&field.name().to_lowercase()) {
                    Some(mask) => expr(&mask.sql()).cast(&type_ddl(field.data_type())).alias(field.name()),
                    None => col(&quote_name(field.name())),
                });
            Ok(seen.select(shown.chain(further).collect())?)
        })
    }
}
