//! The one state layer that operators and sources share.
//!
//! A [`StateTable`] maps a time and a key to a value, both bytes that a [`RowCodec`] makes from Arrow columns. The
//! time orders the table, so that the watermark evicts a range. State that is looked up by key alone uses time 0,
//! and a [`ListTable`] adds several rows a key and an expiry index to that. A join's [`MatchTable`] builds on both.
//!
//! | Layer | Holds | Written |
//! | --- | --- | --- |
//! | Hot | records of a key and its value under a hash index, within a budget | by every change |
//! | RocksDB | what was written back, in sorted runs; a cache that may be lost | at snapshots, and when over budget |
//! | Checkpoint | a changelog for each batch, and snapshots of RocksDB's files | at each commit, and in the background |
//!
//! Keys hash into [`KEY_GROUPS`] groups with a lock each. A thread owns a range of groups, and nothing stored
//! depends on which, so a restart may use any number of threads.

mod bucket;
mod changelog;
mod codec;
mod cold;
mod group;
mod lists;
mod matching;
mod rows;
mod store;
mod table;
mod wire;

pub use codec::RowCodec;
pub use lists::{Item, ListTable, Lists, NEVER, StoredRow};
pub use matching::{Candidates, MatchTable, OnMatch};
pub use rows::{KEY_GROUPS, Key, Keys, Rows};
pub use store::{StateStore, TableId};
pub use table::{Found, StateTable};

#[cfg(test)]
mod tests;
