//! Ways in which other streaming systems have lost or doubled rows.

mod checkpoint;
mod delta;
mod delta_source;
mod operators;
