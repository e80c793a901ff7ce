//! `tailrace pipeline init`.

use std::fs;
use std::path::Path;

use serde_json::json;
use tailrace::{Error, ErrorKind, Result};

use crate::cli::terminal::Terminal;

const SPEC: &str = "
configuration:
  landing: landing
libraries:
  - glob:
      include: transformations/**
";

const QUERIES: &str = "\
-- Each file that lands is read once.
CREATE OR REFRESH STREAMING TABLE raw_orders AS
SELECT * FROM STREAM read_files('${landing}', format => 'json', schema => 'id INT, customer STRING, amount INT');

CREATE OR REFRESH STREAMING TABLE orders (
  CONSTRAINT positive_amount EXPECT (amount > 0) ON VIOLATION DROP ROW
) AS SELECT * FROM STREAM raw_orders;

-- This always equals its query, and is refreshed from what has changed.
CREATE OR REFRESH MATERIALIZED VIEW totals AS
SELECT customer, sum(amount) AS total FROM orders GROUP BY customer;
";

const ORDERS: &str = r#"{"id": 1, "customer": "a", "amount": 10}
{"id": 2, "customer": "b", "amount": 25}
{"id": 3, "customer": "a", "amount": -5}
"#;

pub(super) fn run(folder: &Path, terminal: &Terminal) -> Result<()> {
    let shown = folder.display();
    let failed = |error| Error::new(ErrorKind::Storage, format!("cannot write {shown}: {error}"));
    fs::create_dir_all(folder).map_err(failed)?;
    if fs::read_dir(folder)
        .map_err(failed)?
        .flatten()
        .any(|it| !it.file_name().to_string_lossy().starts_with('.'))
    {
        return Err(Error::new(ErrorKind::AlreadyExists, format!("{shown} is not empty; name a new folder")));
    }
    let name = folder
        .canonicalize()
        .map_err(failed)?
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(['.', ' '], "_");
    let spec = format!("name: {}{SPEC}", json!(name));
    for (file, text) in
        [("pipeline.yml", &*spec), ("transformations/orders.sql", QUERIES), ("landing/1.json", ORDERS)]
    {
        let path = folder.join(file);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text))
            .map_err(failed)?;
    }
    terminal.note(format_args!(
        "Made {shown}. In it, run `tailrace pipeline run`, and then `tailrace sql -e 'TABLE totals'`."
    ));
    Ok(())
}
