//! `CREATE`, of anything but a table.

use std::collections::BTreeMap;

use super::Parser;
use crate::catalog::{
    ColumnDefinition, Command, FunctionDefinition, Kind, Name, NewObject, NewView, OnExisting, Parameter,
    Returns,
};
use crate::column::{Column, Kind as ColumnKind, SubqueryKind};
use crate::resolve::same_name;
use crate::{Error, Result, library};

const KINDS: [(&str, Kind); 9] = [
    ("CATALOG", Kind::Catalog),
    ("SCHEMA", Kind::Schema),
    ("DATABASE", Kind::Schema),
    ("NAMESPACE", Kind::Schema),
    ("TABLE", Kind::Table),
    ("VIEW", Kind::View),
    ("FUNCTION", Kind::Function),
    ("USER", Kind::User),
    ("GROUP", Kind::Group),
];

/// What a function may declare of itself. Its body shows the same.
const TRAITS: &[&str] = &[
    "LANGUAGE SQL",
    "DETERMINISTIC",
    "NOT DETERMINISTIC",
    "CONTAINS SQL",
    "READS SQL DATA",
    "SQL SECURITY DEFINER",
];

impl Parser<'_> {
    pub(super) fn kind(&mut self) -> Option<Kind> {
        let own = KINDS.iter().find(|(word, _)| self.eat(word)).map(|(_, kind)| *kind);
        own.or_else(|| self.dataset_kind().map(|_| Kind::Table))
    }

    /// The kind that follows `verb`.
    pub(super) fn kind_after(&mut self, verb: &str) -> Result<Kind> {
        self.kind()
            .ok_or_else(|| self.unsupported(&format!("the statement `{verb} {} ...`", self.peek().text)))
    }

    pub(super) fn name(&mut self) -> Result<Name> {
        self.dotted_name().map(Name::new)
    }

    /// A user or a group, which may be in quotes.
    pub(super) fn principal(&mut self) -> Result<Name> {
        self.identifier().or_else(|error| self.one_string().map_err(|_| error)).map(|name| Name::new([name]))
    }

    pub(super) fn name_of(&mut self, kind: Kind) -> Result<Name> {
        if matches!(kind, Kind::User | Kind::Group) { self.principal() } else { self.name() }
    }

    /// `USER a, b GROUP c`.
    pub(super) fn members(&mut self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        while self.eat_any(&["USER", "GROUP"]).is_some() {
            names.extend(self.list(Self::principal)?);
        }
        if names.is_empty() { Err(self.expected("USER or GROUP")) } else { Ok(names) }
    }

    pub(super) fn properties(&mut self) -> Result<BTreeMap<String, String>> {
        Ok(self.bracketed(|parser| parser.list(Self::option))?.into_iter().collect())
    }

    pub(super) fn comment(&mut self) -> Result<Option<String>> {
        self.eat("COMMENT").then(|| self.string()).transpose()
    }

    pub(super) fn create(&mut self) -> Result<Command> {
        let replaces = self.eat("OR REPLACE");
        let is_temporary = self.eat_any(&["TEMPORARY", "TEMP"]).is_some();
        let is_external = self.eat("EXTERNAL");
        let kind = self.kind_after("CREATE")?;
        let on_existing = match (replaces, self.sees("IF NOT EXISTS")) {
            (true, true) => return Err(self.expected("only one of OR REPLACE and IF NOT EXISTS")),
            (true, false) => OnExisting::Replace,
            _ if self.eat("IF NOT EXISTS") => OnExisting::Keep,
            _ => OnExisting::Fail,
        };
        let position = self.peek().position;
        let object = NewObject { is_temporary, ..NewObject::named(self.name_of(kind)?, on_existing) };
        if is_temporary && object.name.bare().is_none() {
            return Err(
                position.locate(Error::analysis("a temporary name has one part; leave its schema out"))
            );
        }
        match kind {
            Kind::Table => self.create_table(object, is_external),
            Kind::View if is_temporary && self.sees_using() => self.create_table(object, false),
            Kind::View => self.create_view(object),
            Kind::Function if object.name.bare().is_some_and(library::is_built_in) => {
                Err(position.locate(Error::analysis("a built-in function has this name; choose another")))
            }
            Kind::Function => self.create_function(object),
            _ if replaces || is_temporary => {
                Err(position
                    .locate(Error::analysis(format!("a {kind} can be neither replaced nor temporary"))))
            }
            _ => self.create_container(kind, object),
        }
    }

    /// Whether `USING` comes next, or after a list of columns.
    fn sees_using(&mut self) -> bool {
        let first = self.next;
        let is_seen = (!self.sees("(") || self.skip_group('(', ')').is_ok()) && self.sees("USING");
        self.next = first;
        is_seen
    }

    fn create_container(&mut self, kind: Kind, mut object: NewObject) -> Result<Command> {
        object.comment = self.comment()?;
        self.refuse(&["LOCATION", "MANAGED LOCATION"])?;
        if self.eat_any(&["WITH DBPROPERTIES", "WITH PROPERTIES"]).is_some() {
            object.properties = self.properties()?;
        }
        let members = if kind == Kind::Group && self.eat("WITH") { self.members()? } else { Vec::new() };
        Ok(Command::Create { kind, object, members })
    }

    fn create_view(&mut self, mut object: NewObject) -> Result<Command> {
        let column = |parser: &mut Self| Ok((parser.identifier()?, parser.comment()?));
        let columns = if self.sees("(") { self.bracketed(|parser| parser.list(column))? } else { Vec::new() };
        loop {
            if self.sees("COMMENT") {
                object.comment = self.comment()?;
            } else if self.eat("TBLPROPERTIES") {
                object.properties = self.properties()?;
            } else if !self.eat("WITH SCHEMA COMPENSATION") {
                break;
            }
        }
        self.refuse(&["WITH SCHEMA", "WITH METRICS"])?;
        self.expect("AS")?;
        Ok(Command::CreateView(object, self.view_query(columns)?))
    }

    pub(super) fn view_query(&mut self, columns: Vec<(String, Option<String>)>) -> Result<NewView> {
        let (query, text) = self.as_written(Self::query)?;
        Ok(NewView { columns, text, query })
    }

    fn create_function(&mut self, mut object: NewObject) -> Result<Command> {
        self.refuse(&["AS"])?;
        let position = self.peek().position;
        let parameters =
            self.bracketed(
                |parser| if parser.sees(")") { Ok(Vec::new()) } else { parser.list(Self::parameter) },
            )?;
        let mut earlier = parameters.iter().enumerate().map(|(index, it)| (it, &parameters[..index]));
        if let Some((twice, _)) =
            earlier.find(|(it, others)| others.iter().any(|other| same_name(&other.name, &it.name)))
        {
            return Err(
                position.locate(Error::analysis(format!("two parameters are called `{}`", twice.name)))
            );
        }
        let returns = if self.eat("RETURNS TABLE") {
            let columns = self.sees("(").then(|| self.bracketed(|parser| parser.list(Self::result_column)));
            Returns::Table(columns.transpose()?.unwrap_or_default())
        } else {
            Returns::Value(self.eat("RETURNS").then(|| self.type_text()).transpose()?)
        };
        while self.sees("COMMENT") || self.eat_any(TRAITS).is_some() {
            object.comment = self.comment()?.or(object.comment);
        }
        self.refuse(&["LANGUAGE PYTHON", "LANGUAGE", "SQL SECURITY"])?;
        self.expect("RETURN")?;
        let body = match returns {
            Returns::Value(_) => self.as_written(Self::function_body)?.1,
            Returns::Table(_) => self.as_written(Self::query)?.1,
        };
        Ok(Command::CreateFunction(object, FunctionDefinition { parameters, returns, body }))
    }

    fn parameter(&mut self) -> Result<Parameter> {
        let (name, sql_type) = (self.identifier()?, self.type_text()?);
        let default =
            self.eat("DEFAULT").then(|| self.as_written(Self::expression)).transpose()?.map(|(_, text)| text);
        self.comment()?;
        Ok(Parameter { name, sql_type, default })
    }

    fn result_column(&mut self) -> Result<ColumnDefinition> {
        let (name, sql_type) = (self.identifier()?, self.type_text()?);
        Ok(ColumnDefinition { name, sql_type, comment: self.comment()?, ..ColumnDefinition::default() })
    }

    /// An expression, or a query of one value.
    pub(super) fn function_body(&mut self) -> Result<Column> {
        let body = if self.sees_any(&["SELECT", "WITH", "FROM", "VALUES"]) {
            Column::leaf(ColumnKind::Subquery(SubqueryKind::Scalar, self.query()?))
        } else {
            self.expression()?
        };
        let simpler = if let ColumnKind::Subquery(SubqueryKind::Scalar, query) = body.kind() {
            query.only_value()
        } else {
            None
        };
        Ok(simpler.unwrap_or(body))
    }

    /// What `parse` gives, and the text that it takes, with its line breaks and comments.
    pub(super) fn as_written<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, String)> {
        let start = self.peek().offset;
        let parsed = parse(self)?;
        let end = self.tokens.get(self.next.saturating_sub(1)).map_or(start, |last| last.end());
        Ok((parsed, self.sql.get(start..end).unwrap_or_default().to_owned()))
    }

    pub(super) fn type_text(&mut self) -> Result<String> {
        let first = self.next;
        if self.eat("TIMESTAMP WITHOUT TIME ZONE") {
            return Ok("TIMESTAMP_NTZ".to_owned());
        }
        self.cast_target(crate::cast::CastMode::Ansi).map(|_| self.text_since(first))
    }
}
