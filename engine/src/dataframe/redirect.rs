//! Sending a query's output somewhere else, so that a test of it changes nothing real.

use std::path::Path;

use tailrace_sql::types::schema_ddl;

use super::StreamWriter;

/// A table that a redirected query writes.
#[derive(Clone, Debug)]
pub struct Destination {
    /// Whether it is the rejects table, and not the sink.
    pub is_rejects: bool,
    /// Its name in the folder.
    pub folder: &'static str,
    /// Its format, in lower case.
    pub format: String,
    /// The query's columns, as SQL spells them.
    pub columns: String,
}

impl StreamWriter {
    /// Refuses the paths that `start` would, which it cannot do once they are redirected.
    #[doc(hidden)]
    pub fn check_paths(&self) -> crate::Result<()> {
        self.plan().map(drop)
    }
    /// Moves the sink's path and the rejects table into `folder`. A sink that takes no path stays as it is.
    #[doc(hidden)]
    pub fn redirect(mut self, folder: &Path) -> (Self, Vec<Destination>) {
        let (columns, mut destinations) = (schema_ddl(&self.target.frame.schema()), Vec::new());
        let mut add = |is_rejects, name, format: &str| {
            let (format, columns) = (format.to_lowercase(), columns.clone());
            destinations.push(Destination { is_rejects, folder: name, format, columns });
            folder.join(name)
        };
        let format = self.target.format();
        let always_has_path = self.target.frame.session.home_of(&format).is_folder();
        if self.sink.is_none() && (always_has_path || self.target.options.contains("path")) {
            self.target.set_path(add(false, "out", &format));
        }
        // Headers would be read back as rows, and their number is that of the files.
        if format == "csv"
            && self.target.options.get("header").is_some_and(|it| it.eq_ignore_ascii_case("true"))
        {
            self.target.options.remove("header");
        }
        if self.rejects_table.is_some() {
            self = self.rejects_table(add(true, "rejects", "delta"));
        }
        (self, destinations)
    }
}
