//! `DISTINCT` over several arguments, which are made one struct since DataFusion takes only one.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::logical_expr::EmitTo;

use super::fold::{Fold, NewFold};
use crate::Result;
use crate::library::Call;
use crate::resolve::Typed;

/// With `skip_nulls`, the struct is null where any argument is.
pub(super) fn pack_arguments(call: &mut Call, skip_nulls: bool) -> Result<()> {
    let arguments = std::mem::take(&mut call.arguments);
    let field = |(index, it): (usize, &Typed)| Field::new(index.to_string(), it.data_type.clone(), true);
    let fields: Fields = arguments.iter().enumerate().map(field).collect();
    let name = if skip_nulls { "pack_complete" } else { "pack" };
    let packed = call.other(name, arguments).kernel(DataType::Struct(fields.clone()), move |arguments| {
        let nulls = skip_nulls.then(|| arguments.nulls()).flatten();
        Ok(Arc::new(StructArray::try_new(fields.clone(), arguments.arrays_from(0)?, nulls)?))
    })?;
    call.arguments = vec![packed];
    Ok(())
}

/// The same fold, taking its arguments as the fields of a struct.
pub(super) fn unpacking(new: NewFold) -> NewFold {
    Arc::new(move || Box::new(Unpacking(new())))
}

struct Unpacking(Box<dyn Fold>);

impl Fold for Unpacking {
    fn resize(&mut self, groups: usize) {
        self.0.resize(groups);
    }

    fn update(&mut self, arguments: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.0.update(arguments[0].as_struct().columns(), groups)
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.0.merge(states, groups)
    }

    fn take_states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.take_states(groups)
    }

    fn take_results(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        self.0.take_results(groups)
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
