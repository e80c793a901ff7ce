//! Resolves function calls, and sets aside those that need a plan node.

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition};
use itertools::Itertools;

use super::{Clause, Label, Resolved, Resolver, Typed};
use crate::column::{Column, Kind};
use crate::library::sessions::SESSION_WINDOW;
use crate::library::{self, Analytic, Build, Call, Function, Generated};
use crate::plan::{WindowSpec, window_type};
use crate::{Dialect, Error, Result};

/// What the expressions resolved so far need below them in the plan, bottom first.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) time_window: Option<TimeWindow>,
    pub(crate) session_window: Option<SessionWindow>,
    pub(crate) aggregates: Vec<Computed>,
    pub(crate) analytics: Vec<Computed>,
    pub(crate) generators: Vec<Generator>,
    /// The number of each call of a random function, so that one call resolved twice is still one.
    sites: Vec<(Column, u32)>,
}

/// An expression, and the field that will hold its result.
pub(crate) struct Computed {
    pub(crate) expr: Expr,
    pub(crate) field: String,
}

pub(crate) struct TimeWindow {
    pub(crate) time: Typed,
    pub(crate) spec: WindowSpec,
    pub(crate) field: String,
}

impl TimeWindow {
    pub(super) fn column(&self) -> Resolved {
        let value = Typed::column(&self.field, window_type(&self.time.data_type));
        Resolved::new(value, Label::new("window")).named("window")
    }
}

pub(crate) struct SessionWindow {
    /// The session that a row would make on its own.
    pub(crate) own_window: Typed,
    pub(crate) field: String,
}

impl SessionWindow {
    pub(crate) fn column(&self) -> Resolved {
        let value = Typed::column(&self.field, self.own_window.data_type.clone());
        Resolved::new(value, Label::new(SESSION_WINDOW)).named(SESSION_WINDOW)
    }
}

/// A list whose elements become rows.
pub(crate) struct Generator {
    pub(crate) list: Computed,
    pub(crate) outer: bool,
}

/// A call with its `FILTER` and `OVER` taken off.
struct Parts<'a> {
    call: &'a Column,
    name: &'a str,
    function: &'static Function,
    distinct: bool,
    ignore_nulls: bool,
    filter: Option<&'a Column>,
    over: Option<&'a Column>,
}

impl<'a> Parts<'a> {
    fn of(column: &'a Column, dialect: &Dialect) -> Result<Self> {
        let (mut call, mut filter, mut over) = (column, None, None);
        loop {
            match (call.kind(), call.children()) {
                (Kind::Over { .. }, [inner, ..]) => (over, call) = (Some(call), inner),
                (Kind::Filter, [inner, condition]) => (filter, call) = (Some(condition), inner),
                (Kind::Call { name, distinct, ignore_nulls }, _) => {
                    let (function, distinct, ignore_nulls) =
                        (library::find(name, dialect.functions())?, *distinct, *ignore_nulls);
                    return Self { call, name, function, distinct, ignore_nulls, filter, over }.checked();
                }
                _ => return Err(Error::analysis("expected a function call")),
            }
        }
    }

    fn checked(self) -> Result<Self> {
        let is_aggregate = matches!(self.function.build, Build::Aggregate(_));
        let is_analytic = matches!(self.function.build, Build::Analytic(_));
        let misplaced = [
            ("DISTINCT", self.distinct && !is_aggregate),
            ("DISTINCT with OVER", self.distinct && self.over.is_some()),
            ("FILTER", self.filter.is_some() && !is_aggregate),
            ("IGNORE NULLS", self.ignore_nulls && !self.function.takes_ignore_nulls),
            ("OVER", self.over.is_some() && !is_aggregate && !is_analytic),
        ];
        match misplaced.into_iter().find(|(_, misplaced)| *misplaced) {
            Some((modifier, _)) => Err(Error::analysis(format!("{} does not take {modifier}", self.name))),
            None => Ok(self),
        }
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn call(&mut self, column: &Column) -> Result<Resolved> {
        let parts = Parts::of(column, self.context.dialect)?;
        if parts.over.is_some() {
            return self.analytic(&parts);
        }
        match parts.function.build {
            Build::Scalar(build) => {
                let (call, label) = self.arguments(&parts)?;
                Ok(Resolved::new(build(call)?, label))
            }
            Build::Aggregate(_) => self.aggregate(&parts),
            Build::TimeWindow(_) => self.time_window(&parts),
            Build::SessionWindow(build) => self.session_window(&parts, build),
            Build::Analytic(_) => Err(Error::analysis(format!("{} needs an OVER clause", parts.name))),
            Build::Generator(_) => Err(Error::analysis(format!(
                "{} makes rows, so it must be a whole item of a select list, or a LATERAL VIEW",
                parts.name
            ))),
        }
    }

    fn arguments(&mut self, parts: &Parts) -> Result<(Call<'a>, Label)> {
        let (mut arguments, mut variables) = (Vec::new(), Vec::new());
        for child in parts.call.children() {
            match child.kind() {
                Kind::Lambda(names) => {
                    let (body, fields) = self.lambda(parts, names, child, &arguments)?;
                    arguments.push(body);
                    variables.push(fields);
                }
                Kind::Star { qualifier, .. }
                    if parts.name == "count" && qualifier.is_empty() && !parts.distinct =>
                {
                    arguments.push(Resolved::literal(1.into()));
                }
                _ => arguments.extend(self.expand(child)?),
            }
            // As fields of a struct, these two are named the other way round from columns.
            match (child.kind(), arguments.last_mut()) {
                (Kind::Cast(..) | Kind::IntervalCast(..), Some(last)) => last.name = None,
                (Kind::Field(name), Some(last)) => last.name = Some(name.clone()),
                _ => {}
            }
        }
        self.assemble(parts, arguments, variables)
    }

    fn assemble(
        &mut self,
        parts: &Parts,
        arguments: Vec<Resolved>,
        variables: Vec<Vec<String>>,
    ) -> Result<(Call<'a>, Label)> {
        let (name, zone) = (parts.name, self.context.zone());
        let arguments = parts.function.complete(name, arguments, parts.ignore_nulls)?;
        let label = parts.function.label(name, &arguments, parts.distinct);
        let site = if parts.function.is_random { self.site(parts.call) } else { 0 };
        let user_function = self.context.dialect.functions().get(name);
        if user_function.is_some() && parts.function.is_random && !self.variables.is_empty() {
            return Err(Error::unsupported(format!(
                "{name} is volatile, which is not supported in a lambda"
            )));
        }
        let call = parts.function.call(name, arguments, zone)?;
        Ok((Call { variables, site, user_function, distinct: parts.distinct, ..call }, label))
    }

    fn site(&mut self, call: &Column) -> u32 {
        let known = self.found.sites.iter().find(|(other, _)| other.is(call)).map(|(_, site)| *site);
        known.unwrap_or_else(|| {
            let site = self.context.fresh_id();
            self.found.sites.push((call.clone(), site));
            site
        })
    }

    /// The body of a lambda, and the fields that stand for its variables in it.
    fn lambda(
        &mut self,
        parts: &Parts,
        names: &[String],
        lambda: &Column,
        earlier: &[Resolved],
    ) -> Result<(Resolved, Vec<String>)> {
        let types = parts.function.lambda_variables(parts.name, earlier, names.len())?;
        let enclosing = self.variables.len();
        // Numbered by depth, so that lambdas written alike are equal.
        let fields: Vec<String> =
            (enclosing..enclosing + names.len()).map(|depth| format!("${depth}")).collect();
        let values = fields.iter().zip(types).map(|(field, data_type)| Typed::column(field, data_type));
        self.variables.extend(names.iter().cloned().zip(values));
        let body = self.resolve(&lambda.children()[0]);
        self.variables.truncate(enclosing);
        let body = body?;
        let variables = ", namedlambdavariable()".repeat(names.len());
        let label = Label::compose([&body.label], |parts| format!("lambdafunction({}{variables})", parts[0]));
        Ok((Resolved::new(body.value, label), fields))
    }

    fn require_clause(&self, allowed: &[Clause], what: &str) -> Result<()> {
        if allowed.contains(&self.clause) {
            return Ok(());
        }
        let hint = if self.clause == Clause::Row("WHERE") { "; select it first, or use HAVING" } else { "" };
        Err(Error::analysis(format!("{what} cannot stand in {}{hint}", self.clause.name())))
    }

    /// Runs `resolve` as if in `clause`, out of reach of any lambda's variables.
    fn within<T>(&mut self, clause: Clause, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let saved = (std::mem::replace(&mut self.clause, clause), std::mem::take(&mut self.variables));
        let resolved = resolve(self);
        (self.clause, self.variables) = saved;
        resolved
    }

    fn aggregation(&mut self, parts: &Parts) -> Result<(AggregateFunction, DataType, Label)> {
        let Build::Aggregate(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not an aggregate", parts.name)));
        };
        let (call, mut label) = self.arguments(parts)?;
        let aggregation = build(call)?;
        let mut function = aggregation.function;
        if let Some(condition) = parts.filter {
            let condition = self.condition(condition)?;
            label = Label::compose([&label, &condition.label], |parts| {
                format!("{} FILTER (WHERE {})", parts[0], parts[1])
            });
            function.params.filter = Some(Box::new(condition.value.expr));
        }
        Ok((function, aggregation.data_type, label))
    }

    fn aggregate(&mut self, parts: &Parts) -> Result<Resolved> {
        let allowed = [Clause::Select, Clause::Having, Clause::Qualify, Clause::OrderBy];
        self.require_clause(&allowed, &format!("the aggregate {}", parts.name))?;
        let (function, data_type, label) =
            self.within(Clause::Aggregate, |resolver| resolver.aggregation(parts))?;
        let fresh = || self.context.fresh_field(&label.meaning);
        let field = register(&mut self.found.aggregates, Expr::AggregateFunction(function), fresh);
        Ok(Resolved::new(Typed::column(&field, data_type), label))
    }

    /// A call with `OVER`.
    fn analytic(&mut self, parts: &Parts) -> Result<Resolved> {
        self.require_clause(&[Clause::Select, Clause::Qualify, Clause::OrderBy], "a function with OVER")?;
        let Some((Kind::Over { partition_keys, frame }, [_, keys @ ..])) =
            parts.over.map(|over| (over.kind(), over.children()))
        else {
            return Err(Error::analysis("expected an OVER clause"));
        };
        let (partition, order) = keys.split_at(*partition_keys);
        let (analytic, filter, label) = match parts.function.build {
            Build::Analytic(_) if order.is_empty() || frame.is_some() => {
                return Err(Error::analysis(format!(
                    "{} needs ORDER BY, and no frame, in its OVER clause",
                    parts.name
                )));
            }
            Build::Analytic(build) => {
                let (call, label) = self.arguments(parts)?;
                (build(call)?, None, label)
            }
            _ => {
                let (AggregateFunction { func, params }, data_type, label) = self.aggregation(parts)?;
                let function = WindowFunctionDefinition::AggregateUDF(func);
                let analytic =
                    Analytic { function, arguments: params.args, yields: data_type.clone(), data_type };
                (analytic, params.filter, label)
            }
        };
        let mut partition_by = Vec::new();
        let mut specification = Vec::new();
        for (index, key) in partition.iter().enumerate() {
            let key = self.resolve(key)?;
            specification.push(format!("{}{}", if index == 0 { "PARTITION BY " } else { ", " }, key.label));
            partition_by.push(key.value.comparable()?.expr);
        }
        let (order_by, order_labels): (Vec<_>, Vec<_>) =
            order.iter().map(|key| self.sort_key(key)).process_results(|keys| keys.unzip())?;
        let default_frame = || {
            WindowFrame::new(
                (!order.is_empty()).then_some(matches!(parts.function.build, Build::Analytic(_))),
            )
        };
        let window_frame = frame.as_deref().cloned().unwrap_or_else(default_frame);
        let ordering = (!order.is_empty()).then(|| format!("ORDER BY {}", order_labels.iter().join(", ")));
        let clauses = [Some(specification.concat()), ordering, Some(window_frame.to_string())];
        let label =
            format!("{label} OVER ({})", clauses.iter().flatten().filter(|it| !it.is_empty()).join(" "));

        let null_treatment = (parts.ignore_nulls && matches!(parts.function.build, Build::Analytic(_)))
            .then_some(NullTreatment::IgnoreNulls);
        let (args, distinct) = (analytic.arguments, false);
        let params = WindowFunctionParams {
            args,
            partition_by,
            order_by,
            window_frame,
            filter,
            null_treatment,
            distinct,
        };
        let expr = Expr::from(WindowFunction { fun: analytic.function, params });
        let field = register(&mut self.found.analytics, expr, || self.context.fresh_field(parts.name));
        let mut value = Typed::column(&field, analytic.data_type.clone());
        if analytic.yields != analytic.data_type {
            value.expr = datafusion::logical_expr::cast(value.expr, analytic.data_type);
        }
        Ok(Resolved::new(value, Label::new(label)))
    }

    fn time_window(&mut self, parts: &Parts) -> Result<Resolved> {
        let Build::TimeWindow(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not a time window", parts.name)));
        };
        if matches!(self.clause, Clause::Row(_)) {
            let clause = self.clause.name();
            return Err(Error::unsupported(format!(
                "window() is not supported in {clause}; select it first"
            )));
        }
        let (call, _) = self.within(Clause::Row("window()"), |resolver| resolver.arguments(parts))?;
        let (time, spec) = build(call)?;
        let fresh = || TimeWindow { time: time.clone(), spec, field: self.context.fresh_field("window") };
        let window = self.found.time_window.get_or_insert_with(fresh);
        if window.time.expr != time.expr || window.spec != spec {
            return Err(Error::analysis(
                "one SELECT can use only one time window; put the other in a subquery",
            ));
        }
        Ok(window.column())
    }

    fn session_window(&mut self, parts: &Parts, build: fn(Call) -> Result<Typed>) -> Result<Resolved> {
        if matches!(self.clause, Clause::Row(_) | Clause::Aggregate) {
            let clause = self.clause.name();
            return Err(Error::analysis(format!("session_window() cannot stand in {clause}; group by it")));
        }
        let (call, _) = self.within(Clause::Row("session_window()"), |resolver| resolver.arguments(parts))?;
        let own_window = build(call)?;
        let session = self.found.session_window.get_or_insert_with(|| SessionWindow {
            own_window: own_window.clone(),
            field: self.context.fresh_field(SESSION_WINDOW),
        });
        if session.own_window.expr != own_window.expr {
            return Err(Error::analysis(
                "one SELECT can use only one session window; put the other in a subquery",
            ));
        }
        Ok(session.column())
    }

    pub(crate) fn is_generator(column: &Column) -> bool {
        matches!(column.kind(), Kind::Call { name, .. }
            if library::built_in(name).is_some_and(|function| matches!(function.build, Build::Generator(_))))
    }

    /// The columns that a generator gives, under `names` if there are any.
    pub(crate) fn generate(&mut self, call: &Column, names: &[String], outer: bool) -> Result<Vec<Resolved>> {
        let columns = self.generator_columns(call, outer).and_then(|columns| match names.len() {
            0 => Ok(columns),
            given if given == columns.len() => {
                Ok(columns.into_iter().zip(names).map(|(it, name)| it.aliased(name)).collect())
            }
            given => {
                Err(Error::analysis(format!("this generator gives {} columns, not {given}", columns.len())))
            }
        });
        columns.map_err(|error| self.context.locate(error, call.position()))
    }

    fn generator_columns(&mut self, call: &Column, outer: bool) -> Result<Vec<Resolved>> {
        let parts = Parts::of(call, self.context.dialect)?;
        let Build::Generator(build) = parts.function.build else {
            return Err(Error::analysis(format!("{} is not a generator, such as explode", parts.name)));
        };
        let Generated { list, is_struct } = build(self.arguments(&parts)?.0)?;
        let outer = outer || parts.name.ends_with("_outer");
        let field = self.context.fresh_field("col");
        let element = Typed::column(&field, library::element_type(&list.data_type).clone());
        let list = if outer { library::null_if_empty(list) } else { list };
        self.found.generators.push(Generator { list: Computed { expr: list.expr, field }, outer });
        let column = |name: &str, value| Resolved::new(value, Label::new(name)).named(name);
        Ok(match &element.data_type {
            DataType::Struct(fields) if is_struct => (fields.iter().enumerate())
                .map(|(index, field)| {
                    column(field.name(), library::access::struct_field(element.clone(), index, field))
                })
                .collect(),
            _ => vec![column("col", element)],
        })
    }
}

/// The field for `expr`, which is computed only once however often it is written.
fn register(known: &mut Vec<Computed>, expr: Expr, fresh_field: impl FnOnce() -> String) -> String {
    if let Some(same) = known.iter().find(|computed| computed.expr == expr) {
        return same.field.clone();
    }
    let field = fresh_field();
    known.push(Computed { expr, field: field.clone() });
    field
}
