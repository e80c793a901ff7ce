//! SQL functions, which are inlined, and the functions that tell who is asking.
//!
//! A body is resolved on its own, with its owner's names and rights, over a column for each parameter. A call then
//! puts its arguments in the place of those columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};
use parking_lot::Mutex;

use super::{Attribute, Clause, Context, Label, Resolved, Resolver, Typed};
use crate::catalog::{FunctionDefinition, Name, Namespace, Returns};
use crate::column::{Column, Kind};
use crate::functions::{call, coalesce, lit};
use crate::parser::{parse_body, parse_expression, parse_query};
use crate::types::parse_type;
use crate::{Dialect, Error, Relation, Result, Tables, library};

/// The functions of the session, which have no entry in the library.
pub(crate) const OF_SESSION: [&str; 8] = [
    "current_catalog",
    "current_database",
    "current_schema",
    "current_user",
    "is_account_group_member",
    "is_member",
    "session_user",
    "user",
];

/// A SQL function whose body is resolved.
pub struct Routine {
    name: Name,
    /// Each with its default.
    parameters: Vec<(Attribute, Option<Typed>)>,
    body: Body,
    seal: Box<dyn Fn(Relation) -> Result<Relation> + Send>,
    next_id: u32,
    deepest: usize,
}

enum Body {
    Value(Typed),
    Rows(Relation),
}

impl FunctionDefinition {
    /// Looks up the names in the body. Its fields get ids from `first_id` up, so that none is also the caller's.
    pub fn resolve(
        &self,
        name: &Name,
        tables: &dyn Tables,
        dialect: &Dialect,
        first_id: u32,
    ) -> Result<Routine> {
        let context = Context::new(dialect, Some(tables));
        // From zero, the first table would keep its own ids.
        context.build_on(first_id.max(1), 0);
        let (mut attributes, mut defaults) = (Vec::new(), Vec::new());
        for parameter in &self.parameters {
            let (field, data_type) = (context.fresh_field(&parameter.name), parse_type(&parameter.sql_type)?);
            let default = parameter.default.as_deref().map(|sql| {
                let value = Resolver::new(&context, &[], Clause::Row("a default"))
                    .resolve(&parse_expression(sql)?)?;
                value.value.cast(&data_type, context.zone())
            });
            defaults.push(default.transpose()?);
            let qualifier = Some(name.last().to_owned());
            attributes.push(Attribute { qualifier, ..Attribute::new(&parameter.name, field, data_type) });
        }
        let body = match &self.returns {
            Returns::Value(sql_type) => {
                let body = sql_type.iter().fold(parse_body(&self.body)?, |body, to| body.cast(to));
                let clause = Clause::Row("the body of a function");
                Body::Value(Resolver::new(&context, &attributes, clause).resolve(&body)?.value)
            }
            Returns::Table(columns) => {
                let context = context.correlated_with(&attributes);
                let rows = parse_query(&self.body)?.relation(&context)?;
                if rows.is_streaming() {
                    return Err(Error::analysis("a function cannot read a stream; use a view"));
                }
                let names = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
                Body::Rows(rows.renamed(&context, &names)?.map_columns(&context, |index, value| {
                    match columns.get(index) {
                        Some(column) => value.cast(&parse_type(&column.sql_type)?, context.zone()),
                        None => Ok(value),
                    }
                })?)
            }
        };
        let (next_id, deepest) = (context.next_id(), context.deepest());
        let parameters = attributes.into_iter().zip(defaults).collect();
        Ok(Routine { name: name.clone(), parameters, body, seal: Box::new(Ok), next_id, deepest })
    }
}

impl Routine {
    /// The same, with the rows of each call passed through `seal`, if it gives a table.
    #[must_use]
    pub fn with_seal(self, seal: impl Fn(Relation) -> Result<Relation> + Send + 'static) -> Self {
        Self { seal: Box::new(seal), ..self }
    }

    /// The type of its result, unless that is a table.
    pub fn data_type(&self) -> Option<&DataType> {
        match &self.body {
            Body::Value(value) => Some(&value.data_type),
            Body::Rows(_) => None,
        }
    }

    /// The SQL function that a call names, if it is not one of Spark's or one that a program registered.
    pub(crate) fn called(context: &Context, call: &Column) -> Result<Option<Self>> {
        let (Kind::Call { name, distinct, ignore_nulls }, Some(namespace)) =
            (call.kind(), context.dialect.namespace())
        else {
            return Ok(None);
        };
        if library::is_built_in(name) || context.dialect.functions().get(name).is_some() {
            return Ok(None);
        }
        let name = Name::parse(name).unwrap_or_else(|_| Name::new([name]));
        let routine = namespace.routine(&name, context.next_id())?;
        if let Some(routine) = &routine {
            if *distinct || *ignore_nulls {
                return Err(Error::analysis(format!("{name} takes neither DISTINCT nor IGNORE NULLS")));
            }
            context.build_on(routine.next_id, routine.deepest);
        }
        Ok(routine)
    }

    /// The rows of a table function. Its arguments are constants, or columns of the left side of `LATERAL`.
    pub(crate) fn rows(&self, context: &Context, arguments: &[Column]) -> Result<Relation> {
        let Body::Rows(rows) = &self.body else {
            return Err(Error::analysis(format!("{} gives a value and not a table; select it", self.name)));
        };
        let mut resolver = Resolver::new(context, &[], Clause::Row("a table function"));
        let given =
            arguments.iter().map(|argument| resolver.resolve(argument)).collect::<Result<Vec<_>>>()?;
        let bound = self.bind(context, &given, &[])?;
        (self.seal)(rows.with_plan(context, bound.in_plan(rows.plan().clone())?)?)?.adopted(context)
    }

    fn bind<'a>(&'a self, context: &Context, given: &[Resolved], row: &'a [Attribute]) -> Result<Bound<'a>> {
        let wrong_count = || {
            let names = itertools::join(self.parameters.iter().map(|(parameter, _)| &parameter.name), ", ");
            Error::analysis(format!("{} takes ({names}), and is given {} arguments", self.name, given.len()))
        };
        if given.len() > self.parameters.len() {
            return Err(wrong_count());
        }
        let mut values = HashMap::new();
        for (index, (parameter, default)) in self.parameters.iter().enumerate() {
            let value = given.get(index).map(|it| &it.value).or(default.as_ref()).ok_or_else(wrong_count)?;
            values
                .insert(parameter.field.as_str(), value.clone().cast(&parameter.data_type, context.zone())?);
        }
        Ok(Bound { values, row, used: Mutex::default() })
    }
}

/// The arguments of one call.
struct Bound<'a> {
    /// By the field of their parameter.
    values: HashMap<&'a str, Typed>,
    /// The columns that they may read.
    row: &'a [Attribute],
    used: Mutex<Vec<String>>,
}

impl Bound<'_> {
    fn value(&self, field: &str) -> Result<Option<Expr>> {
        let Some(value) = self.values.get(field) else { return Ok(None) };
        let mut used = self.used.lock();
        if used.iter().any(|earlier| earlier == field) {
            return Ok(Some(value.again()?.expr));
        }
        used.push(field.to_owned());
        Ok(Some(value.expr.clone()))
    }

    fn in_expr(&self, expr: Expr) -> Result<Expr> {
        let bound = expr.transform_up(|mut expr| {
            let value = match &mut expr {
                Expr::Column(column) => self.value(&column.name)?,
                Expr::OuterReferenceColumn(_, column) => {
                    self.value(&column.name)?.map(|value| self.seen_from_subquery(value)).transpose()?
                }
                Expr::ScalarSubquery(subquery) => self.in_subquery(subquery).map(|()| None)?,
                Expr::Exists(test) => self.in_subquery(&mut test.subquery).map(|()| None)?,
                Expr::InSubquery(test) => self.in_subquery(&mut test.subquery).map(|()| None)?,
                _ => None,
            };
            Ok(Transformed::yes(value.unwrap_or(expr)))
        });
        Ok(bound?.data)
    }

    fn in_subquery(&self, subquery: &mut Subquery) -> Result<()> {
        subquery.subquery = Arc::new(self.in_plan(LogicalPlan::clone(&subquery.subquery))?);
        subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
        Ok(())
    }

    fn in_plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let bound = plan.transform_up(|step| {
            // A step that reads no parameter may be of a view, whose fields are numbered on their own.
            if !step.expressions().iter().any(Expr::contains_outer) {
                return Ok(Transformed::no(step));
            }
            step.map_expressions(|expr| Ok(Transformed::yes(self.in_expr(expr)?)))
        });
        Ok(bound?.data)
    }

    fn seen_from_subquery(&self, value: Expr) -> Result<Expr> {
        let outer = value.transform_up(|expr| {
            let column = match expr {
                Expr::Column(column) => column,
                Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) => {
                    return Err(too_far().into());
                }
                other => return Ok(Transformed::no(other)),
            };
            let attribute = self.row.iter().find(|it| it.field == column.name).ok_or_else(too_far)?;
            let field = Arc::new(Field::new(&attribute.field, attribute.data_type.clone(), true));
            Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
        });
        Ok(outer?.data)
    }
}

fn too_far() -> Error {
    Error::unsupported(
        "a function that reads a table takes only columns and constants here; compute its argument in a subquery",
    )
}

impl Resolver<'_> {
    /// A call of a SQL function. If there is none of that name, it fails as `unknown`.
    pub(super) fn inline(&mut self, call: &Column, unknown: Error) -> Result<Resolved> {
        let (routine, arguments) = (Routine::called(self.context, call)?.ok_or(unknown)?, call.children());
        let (Body::Value(body), name) = (&routine.body, &routine.name) else {
            return Err(Error::analysis(format!("{} gives a table; call it in FROM", routine.name)));
        };
        let given = arguments.iter().map(|argument| self.resolve(argument)).collect::<Result<Vec<_>>>()?;
        let expr = routine.bind(self.context, &given, self.attributes)?.in_expr(body.expr.clone())?;
        let label =
            Label::compose(given.iter().map(|it| &it.label), |parts| format!("{name}({})", parts.join(", ")));
        Ok(Resolved::new(Typed { expr, ..body.clone() }, label))
    }

    /// One of [`OF_SESSION`]. Its value is fixed when the query is resolved.
    pub(super) fn of_session(&mut self, name: &str, arguments: &[Column]) -> Result<Resolved> {
        let namespace: &dyn Namespace = self.context.dialect.namespace().ok_or_else(|| {
            Error::analysis(format!("{name}() depends on who asks, so it cannot be used here"))
        })?;
        let (value, shown) = match (name, arguments) {
            ("is_member" | "is_account_group_member", [group]) => {
                let test = call("lower", [group.clone()]).is_in(namespace.groups()?.into_iter().map(lit));
                let label =
                    Label::compose([&self.resolve(group)?.label], |parts| format!("{name}({})", parts[0]));
                return Ok(Resolved::new(self.resolve(&coalesce([test, lit(false)]))?.value, label));
            }
            ("current_catalog", []) => (namespace.standing()?.catalog, name),
            ("current_database" | "current_schema", []) => (namespace.standing()?.schema, "current_schema"),
            ("current_user" | "session_user" | "user", []) => (namespace.standing()?.user, name),
            _ => return Err(Error::analysis(format!("{name} does not take {} arguments", arguments.len()))),
        };
        Ok(Resolved::new(Typed::literal(value.as_str()), Label::new(format!("{shown}()"))))
    }
}
