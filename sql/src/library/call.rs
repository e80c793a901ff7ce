//! A call whose arguments have been coerced, and the ways to turn it into an expression.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};
use itertools::Itertools;

use super::kernel::{self, Arguments};
use super::rows::{self, Input, Output};
use super::{Parameter, UserFunction};
use crate::datetime::TimeZone;
use crate::resolve::{Typed, coerce};
use crate::types::{self, type_ddl};
use crate::{Error, Result};

pub(crate) struct Call<'a> {
    /// The name that was used, in lower case.
    pub(crate) name: String,
    pub(crate) arguments: Vec<Typed>,
    /// For each argument, its column's name or its alias.
    pub(crate) argument_names: Vec<Option<String>>,
    /// For each lambda, the fields that stand for its variables in its body.
    pub(crate) variables: Vec<Vec<String>>,
    pub(crate) distinct: bool,
    pub(crate) within_group: Vec<(Typed, SortOptions)>,
    /// For a random function, a number that no other call has.
    pub(crate) site: u32,
    /// The function, if it is not one of the library's.
    pub(crate) user_function: Option<Arc<UserFunction>>,
    pub(crate) zone: &'a TimeZone,
}

impl<'a> Call<'a> {
    pub(super) fn new(name: &str, arguments: Vec<Typed>, zone: &'a TimeZone) -> Self {
        let (argument_names, variables) = (Vec::new(), Vec::new());
        Self {
            name: name.to_owned(),
            arguments,
            argument_names,
            variables,
            distinct: false,
            within_group: Vec::new(),
            site: 0,
            user_function: None,
            zone,
        }
    }

    /// A call of another function, to build on.
    pub(super) fn other(&self, name: &str, arguments: Vec<Typed>) -> Self {
        Self::new(name, arguments, self.zone)
    }

    pub(super) fn type_of(&self, index: usize) -> DataType {
        self.arguments.get(index).map_or(DataType::Null, |argument| argument.data_type.clone())
    }

    /// Whether this is the `try_` form, which gives null where the other fails.
    pub(super) fn is_try(&self) -> bool {
        self.name.starts_with("try_")
    }

    /// The zone whose clock a timestamp argument is read by.
    pub(super) fn zone_of(&self, index: usize) -> TimeZone {
        if self.type_of(index) == types::timestamp() { self.zone.clone() } else { TimeZone::default() }
    }

    /// Takes the arguments out.
    pub(super) fn take<const N: usize>(&mut self) -> Result<[Typed; N]> {
        let arguments = std::mem::take(&mut self.arguments).try_into();
        arguments.map_err(|_| Error::analysis(format!("{} takes {N} arguments here", self.name)))
    }

    /// The error for arguments whose types do not go together.
    pub(super) fn mismatch(&self) -> Error {
        let types = self.arguments.iter().map(|argument| type_ddl(&argument.data_type)).join(" and ");
        Error::analysis(format!("`{}` cannot take {types}; add a cast", self.name))
    }

    pub(super) fn unsupported(&self, what: &str) -> Error {
        Error::unsupported(format!("{} {what} is not supported", self.name))
    }

    pub(super) fn cast(mut self, index: usize, to: &DataType) -> Result<Self> {
        let argument = self.arguments.remove(index).cast(to, self.zone)?;
        self.arguments.insert(index, argument);
        Ok(self)
    }

    /// Coerces an argument that was declared as [`Parameter::Any`].
    pub(super) fn coerce(self, index: usize, parameter: Parameter) -> Result<Self> {
        let to = parameter.accept(&self.type_of(index)).map_err(|_| self.mismatch())?;
        self.cast(index, &to)
    }

    /// Casts all the arguments to their common type.
    pub(super) fn unified(mut self) -> Result<Self> {
        self.arguments = coerce::unify(&format!("`{}`", self.name), self.arguments, self.zone)?.0;
        Ok(self)
    }

    /// Also puts them in the form in which they are compared.
    pub(super) fn comparable(mut self) -> Result<Self> {
        // Structs are compared by position, whatever their fields are called.
        for index in 1..self.arguments.len() {
            if let (DataType::Struct(first), DataType::Struct(own)) = (self.type_of(0), self.type_of(index))
                && first.len() == own.len()
            {
                let fields =
                    first.iter().zip(&own).map(|(first, own)| (first.name(), own.data_type().clone()));
                self = self.cast(index, &types::struct_of(fields))?;
            }
        }
        let mut call = self.unified()?;
        call.arguments = call.arguments.into_iter().map(Typed::comparable).collect::<Result<_>>()?;
        Ok(call)
    }

    /// An argument that must be known before any row is read. `None` if it is null.
    pub(super) fn constant_text(&self, index: usize) -> Result<Option<String>> {
        match self.constant(index)? {
            ScalarValue::Utf8(text) => Ok(text),
            _ => Err(Error::analysis(format!("argument {} of {} must be a string", index + 1, self.name))),
        }
    }

    pub(super) fn constant(&self, index: usize) -> Result<ScalarValue> {
        let value = self.arguments.get(index).map(Typed::constant).transpose()?.flatten();
        value.ok_or_else(|| {
            self.unsupported(&format!("with an argument {} that is not a constant", index + 1))
        })
    }

    /// Computes the result from whole arrays.
    pub(super) fn kernel(
        self,
        result: DataType,
        run: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(kernel::call(&self.name, self.arguments, result, run))
    }

    /// Computes a fixed-width result row by row. It is null where any argument is.
    pub(super) fn map<I: Input, O: Output>(
        self,
        result: DataType,
        each: impl Fn(I::Value<'_>) -> Result<Option<O>> + Send + Sync + 'static,
    ) -> Result<Typed> {
        Ok(kernel::map::<I, O>(&self.name, self.arguments, result, each))
    }

    /// Writes a string row by row. It is null where any argument is.
    pub(super) fn text<I: Input>(
        self,
        each: impl Fn(I::Value<'_>, &mut String) + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.try_text::<I>(move |row, out| {
            each(row, out);
            Ok(())
        })
    }

    /// Like [`text`](Self::text), for a function that can fail.
    pub(super) fn try_text<I: Input>(
        self,
        each: impl Fn(I::Value<'_>, &mut String) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Typed> {
        self.kernel(DataType::Utf8, move |arguments| {
            rows::text::<I>(arguments, |row, out| each(row, out).map(|()| true))
        })
    }

    /// Uses one of DataFusion's functions that is known to give Spark's answer, up to the spelling of its type.
    pub(super) fn delegate(self, function: Arc<ScalarUDF>, result: DataType) -> Result<Typed> {
        let field = |argument: &Typed| Arc::new(Field::new("argument", argument.data_type.clone(), true));
        let given: Vec<FieldRef> = self.arguments.iter().map(field).collect();
        let arg_fields = fields_with_udf(&given, function.as_ref())?;
        let scalar_arguments = &vec![None; given.len()];
        let return_field =
            function.return_field_from_args(ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments })?;
        let config_options = Arc::new(ConfigOptions::default());
        self.kernel(result, move |arguments| {
            let args =
                arguments.values().iter().zip(&arg_fields).map(|(it, to)| it.cast_to(to.data_type(), None));
            let output = function.invoke_with_args(ScalarFunctionArgs {
                args: args.try_collect()?,
                arg_fields: arg_fields.clone(),
                number_rows: arguments.rows(),
                return_field: return_field.clone(),
                config_options: config_options.clone(),
            })?;
            types::conform(&output.into_array(arguments.rows())?, arguments.result_type())
        })
    }
}
