//! The starting points of a [`Column`]: names, constants and function calls.
//!
//! Only the commonest functions have a builder here. [`call`] and [`expr`] reach all the others.

use datafusion::common::ScalarValue;

use crate::column::{Column, Kind};
use crate::parser;

/// The column of this name, in any letter case.
///
/// `a.b` is column `b` of table `a`, or field `b` of struct `a`. Backticks protect a dot that is
/// part of a name. `*` and `a.*` stand for all the columns or fields.
pub fn col(name: &str) -> Column {
    Column::or_invalid(parser::parse_column_name(name))
}

/// A Rust value that [`lit`] accepts: a boolean, a signed integer, a float, text or bytes, or an
/// `Option` of one.
#[derive(Debug, Clone)]
pub struct Literal(ScalarValue);

macro_rules! literals {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Literal {
            fn from(value: $rust) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$rust>> for Literal {
            fn from(value: Option<$rust>) -> Self {
                Self(ScalarValue::$variant(value.map(Into::into)))
            }
        }
    )*};
}
literals!(
    bool => Boolean, i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, f32 => Float32, f64 => Float64,
    &str => Utf8, String => Utf8, &[u8] => Binary, Vec<u8> => Binary
);

/// A constant. For other types, cast text: `lit("2024-01-31").cast("DATE")`.
pub fn lit(value: impl Into<Literal>) -> Column {
    Column::leaf(Kind::Literal(value.into().0))
}

/// An expression written in SQL, with or without an alias: `expr("price * qty AS total")`.
pub fn expr(sql: &str) -> Column {
    Column::or_invalid(parser::parse_expression(sql))
}

/// A call of any SQL function: `call("date_trunc", [lit("HOUR"), col("ts")])`.
pub fn call(name: &str, arguments: impl IntoIterator<Item = impl Into<Column>>) -> Column {
    Column::new(Kind::call(name), arguments.into_iter().map(Into::into).collect())
}

/// Begins a `CASE` expression, to be continued with [`Column::when`] and [`Column::otherwise`].
pub fn when(condition: impl Into<Column>, value: impl Into<Column>) -> Column {
    call("when", [condition.into(), value.into()])
}

/// The tumbling window that holds `time`: a struct named `window`, with fields `start` and `end`.
pub fn window(time: impl Into<Column>, duration: &str) -> Column {
    call("window", [time.into(), lit(duration)])
}

/// Like [`window`], but one begins every `slide`, and a row is repeated for each that holds it.
pub fn sliding_window(time: impl Into<Column>, duration: &str, slide: &str) -> Column {
    call("window", [time.into(), lit(duration), lit(slide)])
}

/// A grouping key that gathers rows into sessions, each of which ends when `gap` passes without a row.
/// It is a struct named `session_window`, with fields `start` and `end`.
pub fn session_window(time: impl Into<Column>, gap: &str) -> Column {
    dynamic_session_window(time, lit(gap))
}

/// Like [`session_window`], with a gap for each row: text such as `"5 minutes"`, or an interval.
/// A row whose gap is null, zero or negative is in no session.
pub fn dynamic_session_window(time: impl Into<Column>, gap: Column) -> Column {
    call("session_window", [time.into(), gap])
}

/// The number of different values that are not null.
pub fn count_distinct(value: impl Into<Column>) -> Column {
    Column::new(
        Kind::Call { name: "count".to_owned(), distinct: true, ignore_nulls: false },
        vec![value.into()],
    )
}

/// The first of `values` that is not null.
pub fn coalesce(values: impl IntoIterator<Item = impl Into<Column>>) -> Column {
    call("coalesce", values)
}

/// Parses JSON text as `schema`, such as `"id INT, tags ARRAY<STRING>"`. What does not fit becomes null.
pub fn from_json(text: impl Into<Column>, schema: &str) -> Column {
    call("from_json", [text.into(), lit(schema)])
}

/// Decodes Avro's binary encoding of the type that the JSON `schema` describes. A damaged value fails the query.
pub fn from_avro(bytes: impl Into<Column>, schema: &str) -> Column {
    call("from_avro", [bytes.into(), lit(schema)])
}

/// A value in Avro's binary encoding of the type that the JSON `schema` describes.
pub fn to_avro(value: impl Into<Column>, schema: &str) -> Column {
    call("to_avro", [value.into(), lit(schema)])
}

macro_rules! builders {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*);)*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: impl Into<Column>),*) -> Column {
            call(stringify!($name), [$($argument.into()),*])
        }
    )*};
}
builders! {
    /// The number of values that are not null; `count("*")` counts rows.
    count(value);
    /// The number of rows for which `condition` is true.
    count_if(condition);
    /// The sum of the values that are not null.
    sum(value);
    /// The mean of the values that are not null.
    avg(value);
    /// The smallest value.
    min(value);
    /// The largest value.
    max(value);
    /// `value` in the row with the smallest `key`.
    min_by(value, key);
    /// `value` in the row with the largest `key`.
    max_by(value, key);
    /// `value` in the first row.
    first(value);
    /// `value` in the last row.
    last(value);
    /// The sample standard deviation.
    stddev(value);
    /// An array of the values that are not null.
    collect_list(value);
    /// An array of the different values that are not null.
    collect_set(value);
    /// A row for each element of an array or entry of a map.
    explode(collection);
    /// The last instant of a time window, which can serve as an event time in turn.
    window_time(window);
    /// A struct, array or map as JSON text.
    to_json(value);
    /// Text in upper case.
    upper(text);
    /// Text in lower case.
    lower(text);
}
