//! The integration tests: the library as a program uses it, and the binary as a person does.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod cli;
mod library;
mod services;

/// As in the binary. With the system's, the sweep spends a fifth of its time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
