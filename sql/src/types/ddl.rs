//! Reads schemas and types written in Spark's DDL.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, IntervalUnit, Schema, TimeUnit};

use super::{MAX_NESTING, list_of, map_of, quote_name, struct_of, timestamp, timestamp_ntz};
use crate::{Error, Result, nearest};

const TYPE_NAMES: [&str; 17] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "INTEGER",
    "BIGINT",
    "FLOAT",
    "DOUBLE",
    "DECIMAL",
    "STRING",
    "BINARY",
    "DATE",
    "TIMESTAMP",
    "TIMESTAMP_NTZ",
    "ARRAY",
    "MAP",
    "STRUCT",
];

/// Reads a list of columns, or a struct type that holds them. Comments are accepted and dropped.
///
/// ```
/// use tailrace_sql::types::{parse_schema, schema_ddl};
///
/// let schema = parse_schema("id long NOT NULL, tags array<string> COMMENT 'free text'")?;
/// assert_eq!(schema_ddl(&schema), "id BIGINT NOT NULL, tags ARRAY<STRING>");
/// # Ok::<(), tailrace_sql::Error>(())
/// ```
pub fn parse_schema(ddl: &str) -> Result<Schema> {
    let mut parser = Parser { ddl, rest: ddl };
    let is_struct = parser.eat_word("STRUCT") && parser.eat('<');
    let fields = if is_struct {
        parser.struct_fields(0)?
    } else {
        parser.rest = ddl;
        parser.fields(0)?
    };
    parser.expect_end()?;
    Ok(Schema::new(fields))
}

/// The most characters of a `VARCHAR(n)`.
pub fn varchar_length(sql_type: &str) -> Option<u32> {
    sql_type.to_lowercase().replace(' ', "").strip_prefix("varchar(")?.strip_suffix(')')?.parse().ok()
}

/// The SQL condition that a `VARCHAR(n)` puts on a column.
pub fn length_rule(column: &str, sql_type: &str) -> Option<String> {
    let (name, most) = (quote_name(column), varchar_length(sql_type)?);
    Some(format!("{name} IS NULL OR length({name}) <= {most}"))
}

/// Reads one type, such as `DECIMAL(8, 2)` or `MAP<STRING, INT>`.
pub fn parse_type(ddl: &str) -> Result<DataType> {
    let mut parser = Parser { ddl, rest: ddl };
    let data_type = parser.data_type(0)?;
    parser.expect_end()?;
    Ok(data_type)
}

struct Parser<'a> {
    ddl: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn fields(&mut self, depth: usize) -> Result<Vec<Field>> {
        let mut fields = vec![self.field(depth)?];
        while self.eat(',') {
            fields.push(self.field(depth)?);
        }
        Ok(fields)
    }

    /// The fields of a struct whose `<` has been read.
    fn struct_fields(&mut self, depth: usize) -> Result<Vec<Field>> {
        if self.eat('>') {
            return Ok(Vec::new());
        }
        let fields = self.fields(depth)?;
        self.expect('>')?;
        Ok(fields)
    }

    fn field(&mut self, depth: usize) -> Result<Field> {
        let name = self.name()?;
        self.eat(':');
        let mut field = Field::new(name, self.data_type(depth)?, true);
        loop {
            if self.eat_word("NOT") {
                self.expect_word(&["NULL"])?;
                field.set_nullable(false);
            } else if self.eat_word("COMMENT") {
                self.skip_string()?;
            } else {
                return Ok(field);
            }
        }
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType> {
        if depth > MAX_NESTING {
            return Err(Error::parse(format!("the type is nested more than {MAX_NESTING} deep; flatten it")));
        }
        let word = self.word().ok_or_else(|| self.expected("a type"))?;
        Ok(match word.to_ascii_uppercase().as_str() {
            "VOID" => DataType::Null,
            "BOOLEAN" => DataType::Boolean,
            "TINYINT" | "BYTE" => DataType::Int8,
            "SMALLINT" | "SHORT" => DataType::Int16,
            "INT" | "INTEGER" => DataType::Int32,
            "BIGINT" | "LONG" => DataType::Int64,
            "FLOAT" | "REAL" => DataType::Float32,
            "DOUBLE" => DataType::Float64,
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "STRING" => DataType::Utf8,
            "VARCHAR" | "CHAR" | "CHARACTER" => {
                self.expect('(')?;
                self.number()?;
                self.expect(')')?;
                DataType::Utf8
            }
            "BINARY" => DataType::Binary,
            "DATE" => DataType::Date32,
            "TIMESTAMP" if self.eat_word("WITHOUT") => {
                self.expect_word(&["TIME"])?;
                self.expect_word(&["ZONE"])?;
                timestamp_ntz()
            }
            "TIMESTAMP" | "TIMESTAMP_LTZ" => timestamp(),
            "TIMESTAMP_NTZ" => timestamp_ntz(),
            "INTERVAL" => self.interval()?,
            "ARRAY" => {
                self.expect('<')?;
                let element = self.data_type(depth + 1)?;
                self.expect('>')?;
                list_of(element)
            }
            "MAP" => {
                self.expect('<')?;
                let key = self.data_type(depth + 1)?;
                self.expect(',')?;
                let value = self.data_type(depth + 1)?;
                self.expect('>')?;
                map_of(key, value)
            }
            "STRUCT" => {
                self.expect('<')?;
                let fields = self.struct_fields(depth + 1)?;
                struct_of(fields.iter().map(|field| (field.name(), field.data_type().clone())))
            }
            name @ ("VARIANT" | "TIME" | "GEOMETRY" | "GEOGRAPHY") => {
                return Err(Error::unsupported(format!("the type {name} is not supported; use STRING")));
            }
            _ => {
                let remedy = match nearest(word, TYPE_NAMES) {
                    Some(name) => format!("did you mean {name}?"),
                    None => format!("the types are {}", TYPE_NAMES.join(", ")),
                };
                return Err(Error::parse(format!("unknown type `{word}` in \"{}\"; {remedy}", self.ddl)));
            }
        })
    }

    fn decimal(&mut self) -> Result<DataType> {
        if !self.eat('(') {
            return Ok(DataType::Decimal128(10, 0));
        }
        let precision = self.number()?;
        let scale = if self.eat(',') { self.number()? } else { 0 };
        self.expect(')')?;
        if !(1..=u32::from(DECIMAL128_MAX_PRECISION)).contains(&precision) || scale > precision {
            return Err(Error::analysis(format!(
                "DECIMAL({precision},{scale}) is not a type: the precision must be from 1 to 38, \
                 and the scale no larger than the precision"
            )));
        }
        Ok(DataType::Decimal128(precision as u8, scale as i8))
    }

    fn interval(&mut self) -> Result<DataType> {
        let families = [
            (&["YEAR", "MONTH"][..], DataType::Interval(IntervalUnit::YearMonth)),
            (&["DAY", "HOUR", "MINUTE", "SECOND"][..], DataType::Duration(TimeUnit::Microsecond)),
        ];
        for (units, data_type) in families {
            if let Some(start) = units.iter().position(|unit| self.eat_word(unit)) {
                if start + 1 < units.len() && self.eat_word("TO") {
                    self.expect_word(&units[start + 1..])?;
                }
                return Ok(data_type);
            }
        }
        Ok(DataType::Interval(IntervalUnit::MonthDayNano))
    }

    fn name(&mut self) -> Result<String> {
        if !self.eat('`') {
            return self.word().map(str::to_owned).ok_or_else(|| self.expected("a column name"));
        }
        let mut name = String::new();
        loop {
            let (part, rest) =
                self.rest.split_once('`').ok_or_else(|| self.expected("a closing backtick"))?;
            name.push_str(part);
            self.rest = rest.strip_prefix('`').unwrap_or(rest);
            if !rest.starts_with('`') {
                return Ok(name);
            }
            name.push('`');
        }
    }

    fn skip_string(&mut self) -> Result<()> {
        let quote =
            ['\'', '"'].into_iter().find(|&q| self.eat(q)).ok_or_else(|| self.expected("a string"))?;
        let mut chars = self.rest.chars();
        while let Some(c) = chars.next() {
            if c == '\\' || (c == quote && chars.as_str().starts_with(quote)) {
                chars.next();
            } else if c == quote {
                self.rest = chars.as_str();
                return Ok(());
            }
        }
        Err(self.expected("a closing quote"))
    }

    fn number(&mut self) -> Result<u32> {
        let before = self.rest;
        self.word().and_then(|word| word.parse().ok()).ok_or_else(|| {
            self.rest = before;
            self.expected("a number")
        })
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
        self.rest = &text[end..];
        (end > 0).then(|| &text[..end])
    }

    fn eat_word(&mut self, wanted: &str) -> bool {
        let before = self.rest;
        let found = self.word().is_some_and(|word| word.eq_ignore_ascii_case(wanted));
        if !found {
            self.rest = before;
        }
        found
    }

    fn expect_word(&mut self, choices: &[&str]) -> Result<()> {
        let found = choices.iter().any(|word| self.eat_word(word));
        if found { Ok(()) } else { Err(self.expected(&choices.join(" or "))) }
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expect_end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.expected("a comma or the end")) }
    }

    fn expected(&self, what: &str) -> Error {
        let found = match self.rest.split_whitespace().next() {
            Some(token) => format!("at `{token}`"),
            None => "at its end".to_owned(),
        };
        Error::parse(format!(
            "cannot read \"{}\" {found}: expected {what}. A schema looks like \"id INT, `full name` STRING\"",
            self.ddl
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::schema_ddl;

    #[test]
    fn every_type_survives_a_round_trip() {
        let ddl = "a TINYINT NOT NULL, `b ``c` ARRAY<STRUCT<`x.y`: DECIMAL(5,2), z: MAP<STRING, TIMESTAMP>>>, \
                   d TIMESTAMP_NTZ, e INTERVAL DAY TO SECOND, f INTERVAL YEAR TO MONTH, g INTERVAL, h STRUCT<>";
        assert_eq!(schema_ddl(&parse_schema(ddl).unwrap()), ddl);
    }

    #[test]
    fn other_spellings_give_the_same_schema() {
        let expected = parse_schema("struct BIGINT, b STRING, c DECIMAL(10,0)").unwrap();
        for ddl in [
            "struct<struct:long,b varchar(3),c:dec>",
            "struct: long COMMENT 'it''s', b string, c numeric(10)",
        ] {
            assert_eq!(parse_schema(ddl).unwrap(), expected);
        }
    }

    #[test]
    fn mistakes_are_named() {
        let message = |ddl: &str| parse_schema(ddl).unwrap_err().to_string();
        assert!(message("a STRNG").contains("did you mean STRING?"));
        assert!(message("a INT b INT").contains("at `b`"));
        assert!(message("a DECIMAL(39)").contains("from 1 to 38"));
        assert!(message("").contains("a column name"));
        assert!(message(&format!("a {}", "ARRAY<".repeat(100_000))).contains("nested more than"));
    }
}
