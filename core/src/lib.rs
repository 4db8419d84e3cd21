//! Every decision of meris-agent. `docs/architecture.md` is the map.
//!
//! This crate has no file, socket, clock, thread or environment: its `clippy.toml` bans them.

#![deny(clippy::print_stdout, clippy::print_stderr, clippy::dbg_macro)]

pub mod agent;
pub mod byte_order_mark;
pub mod config;
pub mod history;
pub mod power;
pub mod processes;
pub mod protocol;
pub mod state;
pub mod status;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
