//! Two writers that each find no table, and both make one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use tailrace::testing::FaultyStore;
use tailrace::{Environment, ErrorKind, Result, SaveMode, Session};

use super::{Upstream, ids_of};
use crate::library::support::files_below;

type Maker = fn(&Session, &Upstream) -> Result<()>;

fn statement(session: &Session, table: &Upstream, sql: &str) -> Result<()> {
    let place = format!("USING delta LOCATION '{}'", table.path().display());
    session.sql(&sql.replace("$place", &place)).map(drop)
}

fn save(session: &Session, table: &Upstream, id: i64, mode: SaveMode) -> Result<()> {
    session.sql(&format!("SELECT {id}L AS id"))?.write().format("delta").mode(mode).save(table.path())
}

const DECLARE: Maker = |session, table| statement(session, table, "CREATE TABLE t (id BIGINT) $place");
const APPEND_ONE: Maker = |session, table| save(session, table, 1, SaveMode::Append);

/// Lets `rival` make the table before each operation of `late` in turn, up to its commit. `late` must end as it would
/// have, had the table been there all along.
fn race(rival: Maker, late: Maker, expected: (Option<ErrorKind>, &[i64])) {
    for place in 0.. {
        let table = Arc::new(Upstream::new());
        let store = FaultyStore::new(table.path(), 0);
        let (other, count) = (Arc::clone(&table), AtomicUsize::new(0));
        store.before_each(move |_| {
            if count.fetch_add(1, SeqCst) == place && !other.entry(0).exists() {
                thread::scope(|scope| scope.spawn(|| rival(&other.session, &other)).join().unwrap().unwrap());
            }
        });
        let session = Session::with_environment(Environment::default().with_faults(&store)).unwrap();
        let failure = late(&session, &table).err().map(|error| error.kind());
        let mut ids = ids_of(&table.read());
        ids.sort_unstable();
        assert_eq!((failure, &ids[..]), expected, "at operation {place}");
        if failure.is_some() {
            let files = files_below(&table.path());
            let data = files.iter().filter(|file| file.extension().is_some_and(|it| it == "parquet"));
            assert_eq!(data.count(), ids.len(), "the loser leaves no file");
        }
        if store.operations()[place].to_string().starts_with("write:_delta_log") {
            return;
        }
    }
}

#[test]
fn a_declaration_that_comes_second_names_the_table() {
    race(APPEND_ONE, DECLARE, (None, &[1]));
    race(
        APPEND_ONE,
        |it, table| statement(it, table, "CREATE TABLE t (id INT) $place"),
        (Some(ErrorKind::Invalid), &[1]),
    );
}

#[test]
fn a_query_that_comes_second_makes_the_table_only_if_it_may_replace_it() {
    let create: Maker = |it, table| statement(it, table, "CREATE TABLE t $place AS SELECT 2L AS id");
    race(APPEND_ONE, create, (Some(ErrorKind::AlreadyExists), &[1]));
    let replace: Maker =
        |it, table| statement(it, table, "CREATE OR REPLACE TABLE t $place AS SELECT 2L AS id, 0 AS v");
    race(APPEND_ONE, replace, (None, &[2]));
}

#[test]
fn a_write_that_comes_second_follows_its_mode() {
    race(DECLARE, APPEND_ONE, (None, &[1]));
    race(APPEND_ONE, |it, table| save(it, table, 2, SaveMode::Append), (None, &[1, 2]));
    race(APPEND_ONE, |it, table| save(it, table, 2, SaveMode::Overwrite), (None, &[2]));
    race(APPEND_ONE, |it, table| save(it, table, 2, SaveMode::Ignore), (None, &[1]));
    let create: Maker = |it, table| save(it, table, 2, SaveMode::ErrorIfExists);
    race(APPEND_ONE, create, (Some(ErrorKind::AlreadyExists), &[1]));
}
