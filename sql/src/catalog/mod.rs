//! What SQL says of a catalog: names, definitions, and the statements that make, show and guard them.

mod command;
mod function;
mod name;
mod privilege;
mod table;

pub use command::{Change, Command, Kind, Listing, NewObject, NewView, OnExisting};
pub use function::{FunctionDefinition, Namespace, Parameter, Returns, Routine, Standing};
pub use name::Name;
pub use privilege::{Privilege, Securable};
pub use table::{ColumnDefinition, Key, NewTable, Policy, PolicyCall, Structure};
